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
#include "transport/link/frame_socket.h"
#include "transport/link/frames.h"
#include "transport/link/listen_handle.h"
#include "transport/link/listener.h"
#include "transport/loop/loop.h"

namespace weft::transport {

// Reliable, ordered messages to one peer over TCP, and the source of truth on whether it lives:
// fabric providers do not report a dead peer. A link that closes is redialled and loses nothing.
// The peer is dead if it refuses the redial, or if the link stays closed for two seconds. Silence
// on an open link is only counted; meanwhile a *spare* is dialled, to each of the peer's addresses
// in turn, and takes over if it is answered. Belongs to one progress loop.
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
  bool lively() const { return up_ && silent_ticks() == 0; }
  // Why it is not up.
  std::string Pending() const;
  // Beyond the usual gap between heartbeats.
  int silent_ticks() const;

 private:
  void OnReady(int fd) override;
  void OnSpareReady();
  void OnClosed();
  std::unique_ptr<FrameSocket> Call();
  void Adopt(std::unique_ptr<FrameSocket>& socket, const Hello& hello);
  void Resume();
  void Handle(Frame frame);
  void SendFrame(Frame frame);
  void Fail(absl::Status status);

  Loop& loop_;
  const std::function<void()> changed_;
  std::optional<ListenHandle> peer_;  // On the dialling end.
  Listener* listener_ = nullptr;      // On the other.
  uint32_t peer_index_ = 0;
  uint64_t caller_ = 0;
  ListenHandle own_;
  base::Address back_;
  size_t address_ = 0;  // Of the peer's, the one that was dialled last.
  size_t refusals_ = 0;
  int dial_ticks_ = 0;
  std::unique_ptr<FrameSocket> socket_;
  // On the accepting end, a call to `back_` after the link has closed.
  std::unique_ptr<FrameSocket> spare_;
  bool up_ = false;
  bool ever_up_ = false;
  bool closed_ = false;
  int last_error_ = 0;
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
