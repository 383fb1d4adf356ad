#ifndef WEFT_TRANSPORT_LINK_LISTENER_H_
#define WEFT_TRANSPORT_LINK_LISTENER_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "transport/link/frame_socket.h"
#include "transport/link/frames.h"
#include "transport/link/listen_handle.h"
#include "transport/loop/loop.h"

namespace weft::transport {

// A port's listening sockets. It lets through only callers that hold the handle, and keeps each
// until its peer index is expected. Belongs to one progress loop, which must outlive it.
class Listener final : private Loop::Watcher {
 public:
  // Takes a caller's socket, or leaves it to refuse the caller.
  using Taker = std::function<void(std::unique_ptr<FrameSocket>& socket, const Hello& hello)>;

  // A mapped lane that a peer has offered.
  struct MappedOffer {
    base::Fd socket;
    base::Fd memfd;
  };

  static absl::StatusOr<std::unique_ptr<Listener>> Open(Loop& loop,
                                                        const std::vector<base::Address>& addresses,
                                                        base::PortRange ports, bool mapped_lanes,
                                                        const base::Versions& versions);
  ~Listener() override;

  const ListenHandle& handle() const { return handle_; }

  // Gives `taker` every call for this peer index, a waiting one too. An empty one ends that.
  void Expect(uint32_t peer_index, Taker taker);
  void Tick();
  // Not OK once callers have waited for a descriptor for longer than strangers can hold any.
  absl::Status Starved() const;

  // Nothing if the peer is not on this host, or takes no mapped lanes.
  absl::StatusOr<std::optional<MappedOffer>> OfferMapped(const ListenHandle& peer,
                                                         uint32_t peer_index, size_t bytes) const;
  // Only after the peer has said, on its control link, that it made an offer.
  absl::StatusOr<MappedOffer> TakeMapped(uint32_t peer_index);

 private:
  struct Caller {
    std::unique_ptr<FrameSocket> socket;
    std::optional<Hello> hello;  // Once it has been checked.
    int ticks = 0;
  };

  explicit Listener(Loop& loop) : loop_(loop) {}

  void OnReady(int fd) override;
  absl::Status Listen(base::Address address);
  void AcceptCallers(const base::Fd& socket);
  // Returns whether to keep the caller.
  bool Hear(Caller& caller);

  Loop& loop_;
  ListenHandle handle_;
  std::vector<base::Fd> tcp_;
  bool paused_ = false;    // AcceptCallers had to stop.
  absl::Status shortage_;  // Why, if for want of a descriptor.
  int short_ticks_ = 0;
  base::Fd unix_;
  std::map<int, Caller> callers_;
  std::map<uint32_t, Taker> takers_;
  std::vector<base::Fd> unix_callers_;  // Accepted before their offer was sent.
  std::map<uint32_t, MappedOffer> offers_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_LINK_LISTENER_H_
