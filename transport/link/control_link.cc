#include "transport/link/control_link.h"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "transport/os/codec.h"
#include "transport/os/process.h"

namespace weft::transport {
namespace {

constexpr size_t kMaxFrameBytes = 1 << 20;
constexpr int kHeartbeatTicks = Ticks(500 * kMillisecond);
constexpr int kRedialTicks = Ticks(2 * kSecond);

}  // namespace

void ControlLink::Dial(const ListenHandle& peer, uint32_t seat_there) {
  peer_ = peer;
  seat_ = seat_there;
  caller_ = os::RandomWord();
  Redial();
}

void ControlLink::Accept(Listener& listener, uint32_t seat) {
  listener_ = &listener;
  seat_ = seat;
  listener.Expect(seat, [this](auto& socket, uint64_t caller) { Adopt(socket, caller); });
}

void ControlLink::Redial() {
  if (!peer_.has_value()) return;
  auto socket = FrameSocket::Dial(loop_, peer_->address);
  if (!socket.ok()) return Fail(socket.status());
  socket_ = *std::move(socket);
  socket_->Send(
      os::Encode(Hello{.credentials = peer_->credentials, .seat = seat_, .caller = caller_}));
  socket_->SetWatcher(this);
}

void ControlLink::Adopt(std::unique_ptr<FrameSocket>& socket, uint64_t caller) {
  if (closed_ || (ever_up_ && caller != caller_)) return;
  caller_ = caller;
  socket_ = std::move(socket);
  socket_->SetWatcher(this);
  Resume();
}

void ControlLink::Resume() {
  up_ = ever_up_ = true;
  down_ticks_ = unheard_ticks_ = 0;
  SendFrame(Heartbeat{received_});
  for (const Letter& letter : unacknowledged_) SendFrame(letter);
}

void ControlLink::Send(std::string_view message) {
  if (closed_) return;
  unacknowledged_.push_back({sent_++, std::string(message)});
  if (up_) SendFrame(unacknowledged_.back());
}

void ControlLink::SendFrame(Frame frame) { socket_->Send(os::Encode(std::move(frame))); }

std::optional<std::string> ControlLink::Receive() {
  if (inbox_.empty()) return std::nullopt;
  std::string message = std::move(inbox_.front());
  inbox_.pop_front();
  return message;
}

void ControlLink::OnReady(int /*fd*/) {
  const uint64_t received_before = received_;
  socket_->Pump();
  while (socket_ != nullptr) {
    const std::optional<std::string> bytes = socket_->Take(kMaxFrameBytes);
    if (!bytes.has_value()) break;
    if (std::optional<Frame> frame = os::Decode<Frame>(*bytes)) {
      Handle(*std::move(frame));
    } else {
      Fail(absl::DataLossError("it sent a malformed control frame"));
    }
  }
  if (socket_ != nullptr && !socket_->open()) {
    last_error_ = socket_->error();
    socket_.reset();
    if (last_error_ == ECONNREFUSED) {
      // Its handle was issued while it listened, so it has gone since.
      Fail(absl::UnavailableError(
          ever_up_ ? "it has died: its control link closed, and it no longer listens"
                   : absl::StrCat(Pending(), "; it has died, or a firewall rejects that port")));
    } else if (std::exchange(up_, false)) {
      Redial();
    }
  }
  if (received_ == received_before) return;
  if (up_) SendFrame(Heartbeat{received_});  // A peer that is closing waits for this.
  changed_();
}

void ControlLink::Handle(Frame frame) {
  unheard_ticks_ = 0;
  if (const auto* refusal = std::get_if<Refusal>(&frame)) {
    Fail({refusal->incompatible ? absl::StatusCode::kUnimplemented : absl::StatusCode::kUnavailable,
          refusal->reason});
  } else if (const auto* heartbeat = std::get_if<Heartbeat>(&frame)) {
    while (!unacknowledged_.empty() && unacknowledged_.front().number < heartbeat->received) {
      unacknowledged_.pop_front();
    }
    if (!up_) Resume();
  } else if (auto& letter = std::get<Letter>(frame); letter.number == received_) {
    ++received_;
    inbox_.push_back(std::move(letter.text));
  }
}

void ControlLink::Tick() {
  if (closed_) return;
  if (up_) {
    ++unheard_ticks_;
    if (++ticks_ % kHeartbeatTicks == 0) SendFrame(Heartbeat{received_});
  } else if (ever_up_ && ++down_ticks_ > kRedialTicks) {
    Fail(absl::UnavailableError("it has died: its control link closed, and stayed closed for 2 s"));
  } else if (socket_ == nullptr) {
    Redial();
  }
}

void ControlLink::Close() {
  if (listener_ != nullptr) std::exchange(listener_, nullptr)->Expect(seat_, nullptr);
  socket_.reset();
  up_ = false;
  closed_ = true;
}

void ControlLink::Fail(absl::Status status) {
  status_ = std::move(status);
  Close();
  changed_();
}

std::string ControlLink::Pending() const {
  if (!peer_.has_value()) return "it has not dialled";
  return absl::StrCat(
      "connecting to ", peer_->address.ToString(), ": ",
      last_error_ == 0 ? "no answer" : std::generic_category().message(last_error_));
}

int ControlLink::silent_ticks() const {
  return up_ && unheard_ticks_ > 2 * kHeartbeatTicks ? unheard_ticks_ : 0;
}

}  // namespace weft::transport
