#include "transport/link/control_link.h"

#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/encoding.h"

namespace weft::transport {
namespace {

constexpr int kHeartbeatTicks = Ticks(500 * kMillisecond);
constexpr int kRedialTicks = Ticks(2 * kSecond);

}  // namespace

void ControlLink::Dial(const ListenHandle& peer, uint32_t index_there, const ListenHandle& own) {
  dials_ = true;
  dialler_.emplace(loop_, static_cast<Loop::Watcher&>(*this), peer, index_there, own).Call();
}

void ControlLink::Accept(Listener& listener, uint32_t peer_index) {
  listener_ = &listener;
  peer_index_ = peer_index;
  listener.Expect(peer_index, [this](auto& socket, const Hello& hello) { Adopt(socket, hello); });
}

void ControlLink::Adopt(std::unique_ptr<FrameSocket>& socket, const Hello& hello) {
  if (closed_ || (ever_up_ && hello.caller != caller_)) return;
  caller_ = hello.caller;
  back_ = hello.back;
  probe_.reset();
  socket_ = std::move(socket);
  socket_->SetWatcher(this);
  Resume();
}

void ControlLink::Resume() {
  ever_up_ = true;
  down_ticks_ = unheard_ticks_ = 0;
  SendFrame(Heartbeat{received_});
  for (const Letter& letter : unacknowledged_) SendFrame(letter);
}

void ControlLink::Send(std::string_view message) {
  if (closed_) return;
  unacknowledged_.push_back({sent_++, std::string(message)});
  if (socket_ != nullptr) SendFrame(unacknowledged_.back());
}

void ControlLink::SendFrame(Frame frame) { socket_->Send(base::Encode(std::move(frame))); }

std::optional<std::string> ControlLink::Receive() {
  if (inbox_.empty()) return std::nullopt;
  std::string message = std::move(inbox_.front());
  inbox_.pop_front();
  return message;
}

void ControlLink::OnReady(int fd) {
  if (socket_ != nullptr && fd == socket_->fd()) return Read();
  dials_ ? OnCallReady(fd) : OnProbeReady();
}

void ControlLink::OnProbeReady() {
  probe_->Pump();
  if (probe_->error() == ECONNREFUSED) return Fail(absl::UnavailableError(kDied));
  if (probe_->established() || !probe_->open()) probe_.reset();
}

void ControlLink::OnCallReady(int fd) {
  absl::StatusOr<std::unique_ptr<FrameSocket>> call = dialler_->OnReady(fd);
  // What the peer said before it went comes first, and its link is about to close.
  if (!call.ok() && !lively()) return Fail(call.status());
  // The peer keeps the call that it took last, and closes the others.
  if (!call.ok() || *call == nullptr || (lively() && !(*call)->open())) return;
  socket_ = *std::move(call);
  if (!ever_up_) {
    first_from_ = socket_->local();
    first_to_ = dialler_->answered();
  }
  dialler_->Rest();
  Resume();
  Read();
}

void ControlLink::OnClosed() {
  hung_up_ = socket_->hung_up();
  socket_.reset();
  dials_ ? dialler_->Call() : Probe();
}

void ControlLink::Probe() {
  if (back_.port == 0 || probe_ != nullptr) return;
  probe_ = FrameSocket::Dial(loop_, back_).value_or(nullptr);
  if (probe_ == nullptr) return;
  probe_->Send("");  // So that it wakes when it connects.
  probe_->SetWatcher(this);
}

void ControlLink::Read() {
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
  if (socket_ != nullptr)
    SendFrame(Heartbeat{received_});  // A peer that is closing waits for this.
  changed_();
}

void ControlLink::Handle(Frame frame) {
  unheard_ticks_ = 0;
  if (const auto* heartbeat = std::get_if<Heartbeat>(&frame)) {
    while (!unacknowledged_.empty() && unacknowledged_.front().number < heartbeat->received) {
      unacknowledged_.pop_front();
    }
  } else if (auto* letter = std::get_if<Letter>(&frame);
             letter != nullptr && letter->number == received_) {
    ++received_;
    inbox_.push_back(std::move(letter->text));
  }
}

void ControlLink::Tick() {
  if (closed_) return;
  // Nothing else bounds the wait for a first call, since the peer may be late for good reason.
  if (!ever_up_ && listener_ != nullptr && !listener_->Starved().ok())
    return Fail(listener_->Starved());
  unheard_ticks_ += static_cast<int>(ever_up_);
  const bool beat = ++ticks_ % kHeartbeatTicks == 0;
  // A process that is dying may close its listener after the last probe has reached it.
  if (beat && !dials_ && socket_ == nullptr) Probe();
  if (socket_ != nullptr) {
    if (beat) SendFrame(Heartbeat{received_});
  } else if (hung_up_ && ++down_ticks_ > kRedialTicks) {
    return Fail(
        absl::UnavailableError("it has died: its control link closed, and stayed closed for 2 s"));
  }
  if (dials_) lively() ? dialler_->Rest() : dialler_->Call();
}

void ControlLink::Close() {
  if (listener_ != nullptr) std::exchange(listener_, nullptr)->Expect(peer_index_, nullptr);
  socket_.reset();
  probe_.reset();
  dialler_.reset();
  closed_ = true;
}

void ControlLink::Fail(absl::Status status) {
  status_ = std::move(status);
  Close();
  changed_();
}

std::string ControlLink::Pending() const {
  if (dialler_.has_value()) return dialler_->Tried();
  if (listener_ == nullptr) return "the link is closed";
  const auto show = [](std::string* out, const base::Address& address) {
    out->append(address.ToString());
  };
  return absl::StrCat("it has not dialled, or cannot reach this end at ",
                      absl::StrJoin(listener_->handle().addresses, ", ", show));
}

int ControlLink::silent_ticks() const {
  return !closed_ && unheard_ticks_ > 2 * kHeartbeatTicks ? unheard_ticks_ : 0;
}

}  // namespace weft::transport
