#ifndef WEFT_TRANSPORT_LINK_CONTROL_LINK_H_
#define WEFT_TRANSPORT_LINK_CONTROL_LINK_H_

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "transport/link/dialler.h"
#include "transport/link/frame_socket.h"
#include "transport/link/frames.h"
#include "transport/link/listen_handle.h"
#include "transport/link/listener.h"
#include "transport/loop/loop.h"

namespace weft::transport {

// Reliable, ordered messages to one peer over TCP, and the source of truth on whether it lives:
// fabric providers do not report a dead peer. A link that closes is redialled and loses nothing.
// The peer is dead if it refuses the redial, or if it hung up and two seconds pass with no new
// call. Silence, and the time after a reset, are only counted; meanwhile the peer's addresses are
// dialled, and a call that is answered takes over. Belongs to one progress loop.
class ControlLink final : private Loop::Watcher {
 public:
  // `changed` runs when a message has come or status() has changed. It must not destroy the link.
  ControlLink(Loop& loop, std::function<void()> changed)
      : loop_(loop), changed_(std::move(changed)) {}
  ~ControlLink() override { Close(); }

  // One of these, once. `listener` must outlive the link.
  void Dial(const ListenHandle& peer, uint32_t index_there, const ListenHandle& own);
  void Accept(Listener& listener, uint32_t peer_index);

  void Send(std::string_view message);
  std::optional<std::string> Receive();
  void Tick();
  // Leaves status() as it is.
  void Close();

  const absl::Status& status() const { return status_; }
  bool delivered() const { return unacknowledged_.empty(); }
  bool ever_up() const { return ever_up_; }
  // Whether heartbeats are coming.
  bool lively() const { return socket_ != nullptr && silent_ticks() == 0; }
  // Why it is not up.
  std::string Pending() const;
  // Beyond the usual gap between heartbeats.
  int silent_ticks() const;
  // On the dialling end, once it has been up: the addresses of the first call that was answered.
  const base::Address& first_from() const { return first_from_; }
  const base::Address& first_to() const { return first_to_; }
  bool dials() const { return dials_; }

 private:
  void OnReady(int fd) override;
  void OnProbeReady();
  void OnCallReady(int fd);
  void Read();
  void OnClosed();
  // Calls the dialler back, only to see whether it is refused.
  void Probe();
  void Adopt(std::unique_ptr<FrameSocket>& socket, const Hello& hello);
  void Resume();
  void Handle(Frame frame);
  void SendFrame(Frame frame);
  void Fail(absl::Status status);

  Loop& loop_;
  const std::function<void()> changed_;
  bool dials_ = false;
  std::optional<Dialler> dialler_;  // On the dialling end, until it is closed.
  Listener* listener_ = nullptr;    // On the other.
  uint32_t peer_index_ = 0;
  uint64_t caller_ = 0;
  base::Address back_;
  base::Address first_from_;
  base::Address first_to_;
  std::unique_ptr<FrameSocket> socket_;  // Null unless it is up.
  // On the accepting end, a call to `back_` after the link has closed.
  std::unique_ptr<FrameSocket> probe_;
  bool ever_up_ = false;
  bool hung_up_ = false;
  bool closed_ = false;
  int ticks_ = 0;
  int down_ticks_ = 0;
  int unheard_ticks_ = 0;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  std::deque<Letter> unacknowledged_;
  std::deque<std::string> inbox_;
  absl::Status status_;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_LINK_CONTROL_LINK_H_
