#ifndef WEFT_TRANSPORT_LINK_DIALLER_H_
#define WEFT_TRANSPORT_LINK_DIALLER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "transport/link/frame_socket.h"
#include "transport/link/frames.h"
#include "transport/loop/loop.h"

namespace weft::transport {

// Finds an address at which a peer answers, as a browser does: it calls the likeliest, and adds a
// call to the next at each tick, or at once when one fails. Only an answer to the hello counts,
// since an address may lead to another host, or back to this one.
//
// Data will take the first path that answers. So where there is a choice, and until one answers, a
// *scout* goes ahead of the first call to each address. One that loses large packets is called
// last, and that call is withdrawn if another address passes.
//
// Belongs to one progress loop.
class Dialler {
 public:
  // `watcher` must call OnReady for descriptors that are not its own. It and `loop` must outlive
  // this.
  Dialler(Loop& loop, Loop::Watcher& watcher, const ListenHandle& peer, uint32_t index_there,
          const ListenHandle& own);

  // Makes the next call. To start with, and after an answered one is lost, that is the likeliest.
  void Call();
  // Gives a call that the peer has answered, or null. An error means that the peer is gone, or
  // refuses.
  absl::StatusOr<std::unique_ptr<FrameSocket>> OnReady(int fd);
  // While no call is wanted. Those that the peer may yet take are kept.
  void Rest();

  // Where the last answer came from.
  const base::Address& answered() const { return targets_[answered_.value_or(0)].address; }
  // Each address, and what became of the last call to it.
  std::string Tried() const;

 private:
  enum class Packets : uint8_t { kUnknown, kAnySize, kOnlySmall };
  struct Target {
    base::Address address;
    bool own = false;  // This host has it too.
    Packets packets = Packets::kUnknown;
    std::unique_ptr<FrameSocket> call;  // A scout, while `packets` is unknown.
    int turns = 0;                      // That `call` has been waiting for.
    int error = 0;
    std::string refusal;
  };

  void Pass(Target& scouted);
  void Open(Target& target);
  absl::Status OnFailed(size_t index);

  Loop& loop_;
  Loop::Watcher& watcher_;
  Hello hello_;
  const std::vector<base::Address> own_addresses_;
  std::vector<Target> targets_;
  size_t next_ = 0;
  size_t untried_ = 0;  // In this search.
  std::optional<size_t> answered_;
};

inline constexpr char kDied[] = "it has died: its control link closed, and it no longer listens";
inline constexpr size_t kMaxFrameBytes = 1 << 20;

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_LINK_DIALLER_H_
