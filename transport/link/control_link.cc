#include "transport/link/control_link.h"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/process.h"

namespace weft::transport {
namespace {

constexpr size_t kMaxFrameBytes = 1 << 20;
constexpr int kHeartbeatTicks = Ticks(500 * kMillisecond);
// How long one address may leave a call unanswered before the next is tried.
constexpr int kDialTicks = Ticks(500 * kMillisecond);
constexpr char kDied[] = "it has died: its control link closed, and it no longer listens";
constexpr int kRedialTicks = Ticks(2 * kSecond);

}  // namespace

void ControlLink::Dial(const ListenHandle& peer, uint32_t index_there, const ListenHandle& own) {
  peer_ = peer;
  peer_index_ = index_there;
  own_ = own;
  caller_ = base::RandomWord();
  socket_ = Call();
}

void ControlLink::Accept(Listener& listener, uint32_t peer_index) {
  listener_ = &listener;
  peer_index_ = peer_index;
  listener.Expect(peer_index, [this](auto& socket, const Hello& hello) { Adopt(socket, hello); });
}

std::unique_ptr<FrameSocket> ControlLink::Call() {
  dial_ticks_ = 0;
  auto socket = FrameSocket::Dial(loop_, peer_->addresses[address_ % peer_->addresses.size()]);
  if (!socket.ok()) {
    if (!up_) Fail(socket.status());
    return nullptr;
  }
  Hello hello{.preamble = own_.preamble,
              .credentials = peer_->credentials,
              .peer_index = peer_index_,
              .caller = caller_};
  const auto own = std::ranges::find(own_.addresses, (*socket)->local().ip, &base::Address::ip);
  if (own != own_.addresses.end()) hello.back = *own;
  (*socket)->Send(base::Encode(hello));
  (*socket)->SetWatcher(this);
  return *std::move(socket);
}

void ControlLink::Adopt(std::unique_ptr<FrameSocket>& socket, const Hello& hello) {
  if (closed_ || (ever_up_ && hello.caller != caller_)) return;
  caller_ = hello.caller;
  back_ = hello.back;
  spare_.reset();
  socket_ = std::move(socket);
  socket_->SetWatcher(this);
  Resume();
}

void ControlLink::Resume() {
  up_ = ever_up_ = true;
  down_ticks_ = unheard_ticks_ = 0;
  refusals_ = 0;
  SendFrame(Heartbeat{received_});
  for (const Letter& letter : unacknowledged_) SendFrame(letter);
}

void ControlLink::Send(std::string_view message) {
  if (closed_) return;
  unacknowledged_.push_back({sent_++, std::string(message)});
  if (up_) SendFrame(unacknowledged_.back());
}

void ControlLink::SendFrame(Frame frame) { socket_->Send(base::Encode(std::move(frame))); }

std::optional<std::string> ControlLink::Receive() {
  if (inbox_.empty()) return std::nullopt;
  std::string message = std::move(inbox_.front());
  inbox_.pop_front();
  return message;
}

void ControlLink::OnSpareReady() {
  spare_->Pump();
  if (!peer_.has_value()) {
    if (spare_->error() == ECONNREFUSED) return Fail(absl::UnavailableError(kDied));
    if (spare_->established() || !spare_->open()) spare_.reset();
  } else if (const std::optional<std::string> first = spare_->Take(kMaxFrameBytes)) {
    const std::optional<Frame> frame = base::Decode<Frame>(*first);
    if (!frame || !std::holds_alternative<Heartbeat>(*frame)) return spare_.reset();
    socket_ = std::move(spare_);
    Resume();
    OnReady(socket_->fd());
  } else if (!spare_->open()) {
    spare_.reset();
  }
}

void ControlLink::OnClosed() {
  last_error_ = socket_->error();
  socket_.reset();
  const bool was_up = std::exchange(up_, false);
  if (!peer_.has_value()) {
    if (back_.port == 0) return;
    spare_ = FrameSocket::Dial(loop_, back_).value_or(nullptr);
    if (spare_ == nullptr) return;
    spare_->Send("");  // So that it wakes when it connects.
    spare_->SetWatcher(this);
  } else if (last_error_ == ECONNREFUSED && ++refusals_ >= peer_->addresses.size()) {
    // Its handle was issued while it listened, so it has gone since.
    Fail(absl::UnavailableError(
        ever_up_ ? kDied
                 : absl::StrCat(Pending(), "; it has died, or a firewall rejects that port")));
  } else if (spare_ == nullptr && (was_up || last_error_ == ECONNREFUSED)) {
    if (!was_up) ++address_;
    socket_ = Call();
  }
}

void ControlLink::OnReady(int fd) {
  if (spare_ != nullptr && fd == spare_->fd()) return OnSpareReady();
  const uint64_t received_before = received_;
  socket_->Pump();
  while (socket_ != nullptr) {
    const std::optional<std::string> bytes = socket_->Take(kMaxFrameBytes);
    if (!bytes.has_value()) break;
    if (std::optional<Frame> frame = base::Decode<Frame>(*bytes)) {
      Handle(*std::move(frame));
    } else if (!base::IsUnknown<Frame>(*bytes)) {
      Fail(absl::DataLossError("it sent a malformed control frame"));
    }
  }
  if (socket_ != nullptr && !socket_->open()) OnClosed();
  if (received_ == received_before) return;
  if (up_) SendFrame(Heartbeat{received_});  // A peer that is closing waits for this.
  changed_();
}

void ControlLink::Handle(Frame frame) {
  unheard_ticks_ = 0;
  if (const auto* refusal = std::get_if<Refusal>(&frame)) {
    // Another of a host's addresses may lead to some other host.
    if (peer_ && !refusal->incompatible && ++refusals_ < peer_->addresses.size())
      return socket_.reset();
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
  }
  if (closed_ || !peer_.has_value() || lively()) return;
  // A frozen peer's kernel takes the call, which then waits for it.
  std::unique_ptr<FrameSocket>& call = up_ || spare_ != nullptr ? spare_ : socket_;
  if (call == nullptr || (!call->established() && ++dial_ticks_ >= kDialTicks)) {
    ++address_;
    call = Call();
  }
}

void ControlLink::Close() {
  if (listener_ != nullptr) std::exchange(listener_, nullptr)->Expect(peer_index_, nullptr);
  socket_.reset();
  spare_.reset();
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
      "connecting to ", peer_->addresses[address_ % peer_->addresses.size()].ToString(), ": ",
      last_error_ == 0 ? "no answer" : std::generic_category().message(last_error_));
}

int ControlLink::silent_ticks() const {
  return up_ && unheard_ticks_ > 2 * kHeartbeatTicks ? unheard_ticks_ : 0;
}

}  // namespace weft::transport
