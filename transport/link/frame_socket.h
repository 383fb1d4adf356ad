#ifndef WEFT_TRANSPORT_LINK_FRAME_SOCKET_H_
#define WEFT_TRANSPORT_LINK_FRAME_SOCKET_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "base/fd.h"
#include "transport/loop/loop.h"

namespace weft::transport {

// A non-blocking TCP connection that carries length-prefixed frames. Belongs to one progress loop,
// which must outlive it.
class FrameSocket {
 public:
  // Connecting goes on in the background, and frames may be sent meanwhile.
  static absl::StatusOr<std::unique_ptr<FrameSocket>> Dial(Loop& loop,
                                                           const base::Address& address);
  // Sends more than a jumbo packet of empty frames, in packets of the interface's full size. A
  // listener hangs up on those, which shows that such packets pass.
  static absl::StatusOr<std::unique_ptr<FrameSocket>> Scout(Loop& loop,
                                                            const base::Address& address);
  FrameSocket(Loop& loop, base::Fd fd);
  ~FrameSocket() { loop_.Unwatch(fd_.get()); }

  // `watcher` must call Pump when told.
  void SetWatcher(Loop::Watcher* watcher);
  // Never fails: a broken connection shows when it is read, after what the peer sent before it.
  void Send(std::string_view frame);
  // Writes what is queued and reads what has come.
  void Pump();
  // The next whole frame. One longer than `max_bytes` breaks the connection.
  std::optional<std::string> Take(size_t max_bytes);

  int fd() const { return fd_.get(); }
  // Where it is bound, once it has been dialled.
  base::Address local() const;
  // Whether the kernels have shaken hands. It shows only after something has been sent.
  bool established() const { return established_; }
  // Whether the peer's kernel has all that was sent, even if its process is frozen.
  bool Acknowledged() const;
  bool open() const { return error_ == 0; }
  // The errno that ended it. A plain close is ECONNRESET.
  int error() const { return error_; }
  // Whether the peer's kernel closed it in order. Anything on the way can send a reset.
  bool hung_up() const { return hung_up_; }

 private:
  // A `segment` of 0 leaves its size to the kernel.
  static absl::StatusOr<std::unique_ptr<FrameSocket>> Connect(Loop& loop,
                                                              const base::Address& address,
                                                              int segment);
  void Write();
  void Rewatch();

  Loop& loop_;
  const base::Fd fd_;
  Loop::Watcher* watcher_ = nullptr;
  bool watching_output_ = false;
  bool established_ = false;
  bool hung_up_ = false;
  std::string unsent_;
  std::string received_;
  int write_error_ = 0;
  int error_ = 0;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_LINK_FRAME_SOCKET_H_
