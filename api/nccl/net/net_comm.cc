#include "api/nccl/net/net_comm.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "api/nccl/net/ordered_copy.h"
#include "api/nccl/net/piece_codec.h"
#include "base/bytes.h"
#include "base/encoding.h"
#include "transport/loop/task.h"

namespace weft::nccl {
namespace {

using transport::FabricChannel;

// Data may trail the goodbye that promises it, since they take different ways.
constexpr int kGraceTicks = transport::Ticks(2 * kSecond);

template <typename T>
bool Read(std::span<const std::byte> record, T& value) {
  if (record.size() < sizeof(value)) return false;
  std::memcpy(&value, record.data(), sizeof(value));
  return true;
}

template <typename T>
bool Write(FabricChannel& channel, const T& head, std::span<const std::byte> tail = {}) {
  std::byte* record = channel.Reserve(0, sizeof(head) + tail.size());
  if (record == nullptr) return false;
  std::memcpy(record, &head, sizeof(head));
  base::CopyBytes(record + sizeof(head), tail);
  channel.Commit(0, sizeof(head) + tail.size());
  return true;
}

absl::Status Malformed() { return absl::DataLossError("it sent a malformed message"); }

}  // namespace

void NetComm::Open(std::unique_ptr<transport::Connection> connection, const Hello& hello,
                   BounceBuffers& bounce_buffers, transport::Slack& slack, Payoff* payoff,
                   uint32_t mbps) {
  slack_ = &slack;
  payoff_ = payoff;
  mbps_ = mbps;
  direct_only_ = hello.device_memory;
  bounce_buffers_ = &bounce_buffers;
  connection_ = std::move(connection);
  connection_->Send(base::Encode(Message{hello}));
}

std::string NetComm::Pending() const { return connection_->Pending(); }

Transfer* NetComm::Prepare(std::span<std::byte> buffer, const Registration* registration,
                           bool polled) {
  Transfer& transfer = Numbered(prepared_);
  if (transfer.state.load(std::memory_order_acquire) != Transfer::State::kFree) return nullptr;
  transfer.buffer = buffer;
  transfer.registration = registration;
  transfer.bounce = nullptr;
  transfer.polled = polled;
  transfer.state.store(Transfer::State::kActive, std::memory_order_relaxed);
  ++prepared_;
  return &transfer;
}

void NetComm::Post() {
  Transfer& transfer = Numbered(posted_++);
  if (!transfer.polled || !direct_only_ || transfer.buffer.empty() || connection_ == nullptr)
    return;
  const absl::StatusOr<Bounce*> bounce = bounce_buffers_->Take(transfer.buffer.size());
  transfer.bounce = bounce.value_or(nullptr);
  fault_.Update(bounce.status());
}

transport::Pace NetComm::pace() const {
  if (last_bytes_ > kPieceBytes) return transport::Pace::kStreaming;
  return idle() ? transport::Pace::kIndifferent : transport::Pace::kUrgent;
}

bool NetComm::Poll() {
  if (idle() || !connected()) return false;
  if (!fault_.ok()) return true;
  FabricChannel& channel = *connection_->fabric_channel();
  TendOffers(channel);
  while (started_ < posted_ && fault_.ok() && Start(channel, Numbered(started_))) {
    slack_->AddBytes(Numbered(started_).bytes);
    Numbered(started_++).writes = writes_;
    staged_bytes_ = 0;
    TendOffers(channel);
  }
  channel.Flush();
  // A goodbye stands in for an acknowledgement that the peer's closing may have cut off.
  while (finished_ < started_ && (Numbered(finished_).writes <= WritesFinished(channel) ||
                                  finished_ < peer_finished_.value_or(0))) {
    if (Numbered(finished_).bounce != nullptr && !bounce_buffers_->Advance(Numbered(finished_)))
      break;
    last_bytes_ = Numbered(finished_).bytes;
    OnFinished(last_bytes_);
    Numbered(finished_++).state.store(Transfer::State::kDone, std::memory_order_release);
    moved_ = true;
  }
  return std::exchange(moved_, false) || !fault_.ok();
}

void NetComm::ReadControl() {
  while (connection_ != nullptr) {
    const std::optional<std::string> bytes = connection_->Receive();
    if (!bytes) return;
    const std::optional<Message> message = base::Decode<Message>(*bytes);
    if (!message) {
      if (!base::IsUnknown<Message>(*bytes)) fault_.Update(Malformed());
    } else if (const auto* hello = std::get_if<Hello>(&*message)) {
      peer_ = *hello;
      direct_only_ |= hello->device_memory;
      greeted_ = true;
    } else if (const auto* goodbye = std::get_if<Goodbye>(&*message)) {
      peer_finished_ = goodbye->finished;
    } else {
      peer_failure_ = absl::AbortedError(std::get<Failure>(*message).cause);
    }
  }
}

int NetComm::silent_ticks() const {
  return connected() && !peer_finished_ && connection_->status().ok() ? connection_->silent_ticks()
                                                                      : 0;
}

void NetComm::Tick(int timeout_ticks) {
  // A small send is done before it has arrived, so this cannot wait for a transfer that is not.
  if (connected() && !peer_finished_) stall_.Update(connection_->CheckProgress(timeout_ticks));
  if (!Waiting()) return;
  if (peer_finished_) {
    ++ticks_after_goodbye_;
  } else if (connection_->silent_ticks() >= timeout_ticks) {
    fault_.Update(absl::DeadlineExceededError("it has been silent for WEFT_PEER_TIMEOUT"));
  }
}

absl::Status NetComm::status() const {
  if (!Waiting() && stall_.ok()) return absl::OkStatus();
  // It is the first cause, in the words of the rank that saw it.
  if (!peer_failure_.ok()) return peer_failure_;
  absl::Status status = stall_;
  status.Update(fault_);
  if (!peer_finished_) {
    status.Update(connection_->status());
  } else if (posted_ > *peer_finished_ || ticks_after_goodbye_ >= kGraceTicks) {
    status.Update(absl::UnavailableError("it closed its communicator before this transfer"));
  }
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(PeerName(), ": ", status.message())};
}

std::string NetComm::PeerName() const {
  return peer_.sender.in_job < 0 ? "a peer" : absl::StrCat("rank ", peer_.sender.in_job);
}

bool NetComm::Uses(const Registration& registration) const {
  for (uint64_t number = finished_; number < posted_; ++number) {
    if (transfers_[number % kDepth].registration == &registration) return true;
  }
  return false;
}

bool NetComm::Drained() {
  return !connected() || peer_finished_ || !peer_failure_.ok() || !connection_->status().ok() ||
         connection_->channel()->Drain();
}

metrics::Traffic NetComm::TakeTraffic() {
  if (!connected()) return {};
  const metrics::Traffic& now = connection_->channel()->traffic();
  const metrics::Traffic before = std::exchange(taken_, now);
  return {now.sent_bytes - before.sent_bytes, now.received_bytes - before.received_bytes,
          now.retries - before.retries, now.credit_stalls - before.credit_stalls};
}

void NetComm::SayGoodbye() {
  if (connection_ != nullptr) connection_->Send(base::Encode(Message{Goodbye{finished_}}));
  connection_.reset();
}

void NetComm::Disconnect(const absl::Status& cause) {
  const Failure failure{std::string(cause.message())};
  if (connection_ != nullptr) connection_->Send(base::Encode(Message{failure}));
  connection_.reset();
}

void NetComm::FailTransfers() {
  while (!idle()) {
    Numbered(finished_++).state.store(Transfer::State::kFailed, std::memory_order_release);
  }
  started_ = finished_;
}

bool SendComm::RingCoversPath(const FabricChannel& channel) {
  // Later ones include the queues that this connection itself has built.
  for (int lane = 0; lane < channel.lanes().size(); ++lane) {
    const Nanos round_trip = channel.lanes()[lane].round_trip;
    if (round_trip > 0 && (least_round_trip_ == 0 || round_trip < least_round_trip_))
      least_round_trip_ = round_trip;
  }
  return least_round_trip_ <= Nanos{kGeometry.send[0]} * 8 * kMicrosecond / std::max(mbps_, 1U);
}

void SendComm::ChooseForm(const FabricChannel& channel, std::span<const std::byte> message,
                          bool eager) {
  using enum metrics::RawReason;
  // NCCL polls only small messages.
  const bool staged = eager || (offer_->staged != 0 && !direct_only_);
  form_ = staged ? Header::kRaw : Header::kDirect;
  if (payoff_ == nullptr) {
    why_raw_ = kOff;
  } else if (staged || direct_only_) {
    why_raw_ = staged ? kSmall : kDeviceMemory;
  } else if (offer_->duty == 0) {
    why_raw_ = PeerHasCodecs() ? kOff : kOldPeer;
  } else if (!RingCoversPath(channel)) {
    why_raw_ = kLongPath;
  } else if (!slack_->Draw(offer_->duty)) {
    why_raw_ = kCpu;
  } else {
    const Sampled best = BestForm(message);
    const bool pays = payoff_->Pays(best.saving);
    why_raw_ = pays || best.form == Header::kRaw ? kIncompressible : kCpu;
    if (pays) form_ = best.form;
  }
}

bool SendComm::Stage(FabricChannel& channel, std::span<const std::byte> message) {
  do {
    const auto piece =
        message.subspan(staged_bytes_, std::min(kPieceBytes, message.size() - staged_bytes_));
    std::byte* record = channel.Reserve(0, sizeof(Header) + piece.size());
    if (record == nullptr) return false;
    Header header{static_cast<uint32_t>(message.size()), *form_};
    const size_t size = WritePiece(piece, header.form, record + sizeof(header));
    std::memcpy(record, &header, sizeof(header));
    channel.Commit(0, sizeof(header) + size);
    header.form == Header::kRaw ? codec_bytes_.AddRaw(why_raw_, size)
                                : codec_bytes_.AddCoded(/*int8=*/false, piece.size(), size);
    staged_bytes_ += piece.size();
    moved_ = true;
  } while (staged_bytes_ < message.size());
  form_.reset();
  return true;
}

bool SendComm::Start(FabricChannel& channel, Transfer& transfer) {
  static_assert(sizeof(Header) + kPieceBytes <= FabricChannel::MaxRecord(kGeometry.send[0]));
  static_assert(kPieceBytes % kLineBytes == 0);
  const size_t bytes = transfer.bytes = transfer.buffer.size();
  const bool eager = direct_only_ ? bytes == 0 : bytes <= kPieceBytes;
  if (!eager && !offer_) return false;

  if (!form_.has_value()) ChooseForm(channel, transfer.buffer, eager);
  if (form_ != Header::kDirect) return Stage(channel, transfer.buffer);

  if (!Write(channel, Header{static_cast<uint32_t>(bytes), Header::kDirect})) return false;
  form_.reset();
  codec_bytes_.AddRaw(why_raw_, bytes);
  // The receiver refuses a message that does not fit, on seeing its size.
  if (bytes > offer_->capacity) writes_ += 1;
  transfer.targets = targets_;
  const size_t stripe = channel.direct().stripe_bytes();
  for (size_t offset = 0; offset < bytes && bytes <= offer_->capacity;
       offset += stripe, ++writes_) {
    channel.direct().Write(transfer.registration->regions,
                           transfer.buffer.subspan(offset, std::min(stripe, bytes - offset)),
                           transfer.targets.data(), offset);
  }
  return moved_ = true;
}

void SendComm::TendOffers(FabricChannel& channel) {
  while (!offer_ || offer_->number < started_) {
    offer_.reset();
    const std::span<const std::byte> record = channel.Peek(0);
    if (record.empty()) return;
    if (!Read(record, offer_.emplace())) return fault_.Update(Malformed());
    std::memcpy(targets_.data(), record.data() + sizeof(Offer),
                std::min(record.size() - sizeof(Offer), sizeof(targets_)));
    channel.Release(0, channel.Skip(0));
  }
}

bool RecvComm::Start(FabricChannel& channel, Transfer& transfer) {
  do {
    const std::span<const std::byte> record = channel.Peek(0);
    if (record.empty()) return false;
    Header header{};
    const bool whole = Read(record, header);
    const size_t bytes = transfer.bytes = header.bytes;
    if (bytes > transfer.buffer.size()) {
      fault_ = absl::FailedPreconditionError(
          absl::StrCat("it sent ", bytes, " bytes to a receive of ", transfer.buffer.size(),
                       "; check that all ranks pass the same sizes and NCCL settings"));
      return false;
    }
    if (!whole || (direct_only_ && record.size() > sizeof(header)) ||
        staged_bytes_ + record.size() - sizeof(header) > bytes) {
      fault_ = Malformed();
      return false;
    }
    const std::span<const std::byte> piece = record.subspan(sizeof(header));
    std::byte* to = transfer.buffer.data() + staged_bytes_;
    std::optional<size_t> filled = piece.size();
    if (header.form > Header::kDirect) {
      filled = transfer.polled ? std::nullopt
                               : DecodePiece(header.form, piece, {to, bytes - staged_bytes_});
    } else if (transfer.polled) {
      OrderedCopy(to, piece.data(), piece.size());
    } else {
      base::CopyBytes(to, piece);
    }
    if (!filled.has_value()) {
      fault_ =
          absl::DataLossError("it sent a record that cannot be decoded; check its memory and link");
      return false;
    }
    staged_bytes_ += *filled;
    channel.Release(0, channel.Skip(0));
    moved_ = true;
    if (header.form == Header::kDirect) {
      writes_ += (bytes + channel.direct().stripe_bytes() - 1) / channel.direct().stripe_bytes();
      channel.CountInPlace(0, bytes);
      return true;
    }
  } while (staged_bytes_ < transfer.bytes);
  return true;
}

void RecvComm::TendOffers(FabricChannel& channel) {
  for (offered_ = std::max(offered_, started_); offered_ < posted_; ++offered_) {
    const Transfer& transfer = Numbered(offered_);
    const Bounce* bounce = transfer.bounce;
    const bool staged = (transfer.polled && bounce == nullptr) || transfer.buffer.empty();
    const Offer offer{offered_, static_cast<uint32_t>(transfer.buffer.size()),
                      static_cast<uint8_t>(staged),
                      payoff_ != nullptr && PeerHasCodecs() ? slack_->duty() : uint8_t{0}};
    decltype(Transfer::targets) targets;
    size_t rails = 0;
    if (!staged) {
      for (const auto& region :
           bounce != nullptr ? bounce->regions : transfer.registration->regions) {
        targets[rails++] =
            region->Remote(bounce != nullptr ? bounce->memory.data() : transfer.buffer.data());
      }
    }
    if (!Write(channel, offer, std::as_bytes(std::span(targets).first(rails)))) return;
  }
}

}  // namespace weft::nccl
