#include "transport/host_connection.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "transport/os/codec.h"
#include "transport/os/status.h"

namespace weft::transport {

struct HostConnection::Offer {
  uint32_t seat = 0;  // The receiver's, at the sender.
  Geometry geometry;
  bool mapped = false;
  bool wants_keys = false;

  void Fields(auto& visit) { visit(seat, geometry, mapped, wants_keys); }
};

namespace {

// A handshake message is one of these bytes, then its content.
enum class Tag : char { kOffer = 'O', kKeys = 'K', kReady = 'R', kUser = 'U' };

std::string Tagged(Tag tag, std::string_view content = {}) {
  return static_cast<char>(tag) + std::string(content);
}

// Acknowledgements are lazy, so a lane is briefly quiet even when all is well.
constexpr int kUsualLaneSilence = Ticks(kSecond);

}  // namespace

HostConnection::HostConnection(HostPort& port, int seat, std::string_view keys)
    : port_(port), seat_(seat), keys_(keys), link_(port.loop(), [this] { OnLinkChanged(); }) {}

HostConnection::~HostConnection() { port_.Remove(this); }

void HostConnection::Dial(std::string_view handle, int seat_there) {
  const absl::StatusOr<ListenHandle> peer = ListenHandle::Parse(handle);
  if (!peer.ok()) return Fail(peer.status());
  if (port_.listener().handle().mapped_lanes) {
    auto offer =
        Listener::OfferMapped(*peer, seat_there, MappedChannel::MemoryBytes(port_.geometry()));
    absl::Status status = offer.status();
    if (offer.ok() && offer->has_value()) status = OpenMapped(**std::move(offer), /*dialled=*/true);
    if (!status.ok()) return Fail(status);
  }
  SendOffer();
  link_.Dial(*peer, seat_there);
}

void HostConnection::Accept() {
  SendOffer();
  link_.Accept(port_.listener(), seat_);
}

void HostConnection::SendOffer() {
  const Offer offer{static_cast<uint32_t>(seat_), port_.geometry(), mapped_ != nullptr,
                    keys_.empty()};
  link_.Send(Tagged(Tag::kOffer, os::Encode(offer)));
}

void HostConnection::OnLinkChanged() {
  while (const std::optional<std::string> message = link_.Receive()) {
    if (status_.ok()) status_ = Handle(*message);
  }
  if (fabric_ != nullptr && !status().ok()) fabric_->Stop();
  port_.CountEvent();
}

absl::Status HostConnection::Handle(std::string_view bytes) {
  const std::string_view content = bytes.substr(std::min<size_t>(1, bytes.size()));
  const bool has_channel = mapped_ != nullptr || fabric_ != nullptr;
  switch (static_cast<Tag>(bytes.empty() ? 0 : bytes[0])) {
    case Tag::kUser:
      inbox_.emplace_back(content);
      return absl::OkStatus();
    case Tag::kOffer:
      if (const auto offer = os::Decode<Offer>(content); offer && !seat_there_)
        return HandleOffer(*offer);
      break;
    case Tag::kKeys:
      keys_ = content;
      return has_channel ? absl::OkStatus() : OpenFabric();
    case Tag::kReady:
      if (!has_channel) break;
      if (fabric_ != nullptr) fabric_->Start();
      if (mapped_ != nullptr) channel_ = mapped_.get();
      return absl::OkStatus();
  }
  return absl::DataLossError("it sent a handshake message out of turn");
}

absl::Status HostConnection::HandleOffer(const Offer& offer) {
  if (offer.geometry != port_.geometry().Mirrored() || offer.seat >= Port::kMaxSeats) {
    return absl::FailedPreconditionError("it was set up for a group of another size");
  }
  seat_there_ = offer.seat;
  if (offer.mapped) {
    WEFT_ASSIGN_OR_RETURN(Listener::MappedOffer lane, port_.listener().TakeMapped(seat_));
    WEFT_RETURN_IF_ERROR(OpenMapped(std::move(lane), /*dialled=*/false));
  }
  if (mapped_ != nullptr) {
    link_.Send(Tagged(Tag::kReady));
    return absl::OkStatus();
  }
  if (offer.wants_keys) link_.Send(Tagged(Tag::kKeys, port_.contact().keys));
  return keys_.empty() ? absl::OkStatus() : OpenFabric();
}

absl::Status HostConnection::OpenMapped(Listener::MappedOffer offer, bool dialled) {
  WEFT_ASSIGN_OR_RETURN(mapped_, MappedChannel::Create(port_.loop(), std::move(offer.socket),
                                                       offer.memfd, port_.geometry(), dialled));
  return absl::OkStatus();
}

absl::Status HostConnection::OpenFabric() {
  if (!seat_there_.has_value()) return absl::DataLossError("it sent keys before its offer");
  WEFT_ASSIGN_OR_RETURN(fabric_, port_.OpenChannel(seat_, keys_, static_cast<int>(*seat_there_)));
  link_.Send(Tagged(Tag::kReady));
  return absl::OkStatus();
}

void HostConnection::Send(std::string_view message) { link_.Send(Tagged(Tag::kUser, message)); }

std::optional<std::string> HostConnection::Receive() {
  if (inbox_.empty()) return std::nullopt;
  std::string message = std::move(inbox_.front());
  inbox_.pop_front();
  return message;
}

absl::Status HostConnection::status() const {
  if (!status_.ok()) return status_;
  return channel_ != nullptr && !channel_->status().ok() ? channel_->status() : link_.status();
}

std::string HostConnection::Pending() const {
  if (!link_.ever_up()) return link_.Pending();
  if (fabric_ == nullptr) return "it has not finished the handshake";
  return "its control link is up, but nothing crosses the fabric; check that the provider's ports "
         "are open";
}

int HostConnection::silent_ticks() const {
  const int lane = fabric_ != nullptr && channel_ != nullptr ? fabric_->silent_ticks() : 0;
  return std::max(link_.silent_ticks(), lane > kUsualLaneSilence ? lane : 0);
}

void HostConnection::HangUp() {
  link_.Close();
  if (fabric_ != nullptr) fabric_->Stop();
}

bool HostConnection::Poll() {
  if (fabric_ == nullptr) return false;
  fabric_->Flush();
  if (channel_ != nullptr || !fabric_->connected()) return false;
  channel_ = fabric_.get();
  port_.CountEvent();
  return true;
}

void HostConnection::Tick() {
  link_.Tick();
  if (fabric_ != nullptr) fabric_->Tick();
  if (mapped_ != nullptr) mapped_->Tick();
  if (!status().ok()) port_.CountEvent();  // A channel's failure has no event of its own.
}

void HostConnection::PrepareSleep(SleepPlan& plan) {
  if (fabric_ != nullptr) plan.briefly |= fabric_->blocked();
  if (mapped_ != nullptr) mapped_->PrepareSleep();
}

void HostConnection::Fail(absl::Status status) {
  status_ = std::move(status);
  port_.CountEvent();
}

}  // namespace weft::transport
