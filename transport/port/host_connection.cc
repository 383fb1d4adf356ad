#include "transport/port/host_connection.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/headroom.h"
#include "base/log.h"
#include "base/status.h"

namespace weft::transport {

namespace {

// TCP backs off for minutes, and a firewall that has forgotten a flow never lets it through again.
constexpr int kSilenceBeforeRenewal = Ticks(5 * kSecond);
constexpr int kPatienceWithFastLanes = Ticks(2 * kSecond);
// Acknowledgements are lazy, so a lane is briefly quiet even when all is well.
constexpr int kUsualLaneSilence = Ticks(kSecond);

}  // namespace

HostConnection::HostConnection(HostPort& port, int peer_index, std::string_view keys)
    : port_(port),
      peer_index_(peer_index),
      keys_(keys),
      link_(port.loop(), [this] { OnLinkChanged(); }) {}

HostConnection::~HostConnection() { port_.Remove(this); }

void HostConnection::Dial(std::string_view handle, int index_there) {
  const absl::StatusOr<ListenHandle> peer = ListenHandle::Parse(handle, port_.options().versions);
  if (!peer.ok()) return Fail(peer.status());
  if (port_.listener().handle().mapped_lanes) {
    auto offer = port_.listener().OfferMapped(*peer, index_there,
                                              MappedChannel::MemoryBytes(port_.geometry()));
    absl::Status status = offer.status();
    if (offer.ok() && offer->has_value()) status = OpenMapped(**std::move(offer), /*dialled=*/true);
    if (!status.ok()) return Fail(status);
  }
  SendOffer();
  link_.Dial(*peer, index_there, port_.listener().handle());
}

void HostConnection::Accept() {
  SendOffer();
  link_.Accept(port_.listener(), peer_index_);
}

void HostConnection::SendOffer() {
  const Offer offer{static_cast<uint32_t>(peer_index_), port_.geometry(), mapped_ != nullptr,
                    keys_.empty(), port_.options().versions};
  link_.Send(Tagged(Tag::kOffer, base::Encode(offer)));
}

void HostConnection::OnLinkChanged() {
  while (const std::optional<std::string> message = link_.Receive()) {
    if (status_.ok()) status_ = Handle(*message);
  }
  if (fabric_ != nullptr && !status().ok()) fabric_->Stop();
  port_.CountEvent();
}

absl::Status HostConnection::Handle(std::string_view bytes) {
  if (bytes.empty()) return absl::DataLossError("it sent an empty message");
  const std::string_view content = bytes.substr(1);
  switch (static_cast<Tag>(bytes[0])) {
    case Tag::kUser:
      inbox_.emplace_back(content);
      return absl::OkStatus();
    case Tag::kOffer:
      if (const auto offer = base::Decode<Offer>(content); offer && !index_there_)
        return HandleOffer(*offer);
      break;
    case Tag::kKeys:
      keys_ = content;
      if (index_there_ && mapped_ == nullptr) return HandleKeys();
      break;
    case Tag::kPath:
      if (const auto path = base::Decode<Path>(content); path && fabric_ && awaits_path())
        return TakePath({path->there, path->here});
      break;
    case Tag::kReady:
      if (mapped_ != nullptr || fabric_ != nullptr) return HandleReady(content);
      break;
    default:
      return absl::OkStatus();  // Of a later release.
  }
  return absl::DataLossError("it sent a handshake message out of turn");
}

absl::Status HostConnection::HandleOffer(const Offer& offer) {
  if (offer.geometry != port_.geometry().Mirrored() || offer.peer_index >= Port::kMaxPeers) {
    return absl::FailedPreconditionError("it was set up for a group of another size");
  }
  index_there_ = offer.peer_index;
  // The link is up, so the two ranges overlap.
  common_versions_ = Common(port_.options().versions, offer.versions);
  if (offer.mapped) {
    WEFT_ASSIGN_OR_RETURN(Listener::MappedOffer lane, port_.listener().TakeMapped(peer_index_));
    WEFT_RETURN_IF_ERROR(OpenMapped(std::move(lane), /*dialled=*/false));
  }
  if (mapped_ != nullptr) {
    link_.Send(Tagged(Tag::kReady));
    return absl::OkStatus();
  }
  WEFT_ASSIGN_OR_RETURN(fabric_, port_.OpenChannel(peer_index_));
  if (awaits_path()) {
    keys_.clear();
    if (!link_.dials()) return absl::OkStatus();
    Path path{link_.first_from(), link_.first_to()};
    path.here.port = path.there.port = 0;
    path.here = port_.Source(path.here);
    link_.Send(Tagged(Tag::kPath, base::Encode(path)));
    return TakePath(path);
  }
  if (offer.wants_keys || port_.generation() > 0)
    link_.Send(Tagged(Tag::kKeys, port_.contact().keys));
  return HandleKeys();
}

absl::Status HostConnection::TakePath(const Path& path) {
  path_ = path;
  WEFT_RETURN_IF_ERROR(port_.OpenRailAt(path.here));
  link_.Send(Tagged(Tag::kKeys, port_.contact().keys));
  return absl::OkStatus();
}

absl::Status HostConnection::OpenMapped(Listener::MappedOffer offer, bool dialled) {
  WEFT_ASSIGN_OR_RETURN(mapped_, MappedChannel::Create(port_.loop(), std::move(offer.socket),
                                                       offer.memfd, port_.geometry(), dialled));
  return absl::OkStatus();
}

absl::Status HostConnection::HandleKeys() {
  if (keys_.empty()) return absl::OkStatus();
  const std::optional<PortKeys> peer = base::Decode<PortKeys>(keys_);
  if (!peer.has_value()) return absl::DataLossError("its memory keys are malformed");
  if (peer->generation > port_.generation()) {
    if (!port_.renewable())
      return absl::UnavailableError("its link went down, and this end cannot reconnect");
    port_.Renew(peer->generation);  // Which comes back here.
    return status_;
  }
  if (peer->generation < port_.generation() || plan_.has_value()) return absl::OkStatus();
  WEFT_ASSIGN_OR_RETURN(
      plan_, port_.Bind(*fabric_, peer_index_, *peer, static_cast<int>(*index_there_), path_));
  link_.Send(Tagged(Tag::kReady, base::Encode(Ready{port_.generation(), plan_->fingerprint})));
  return absl::OkStatus();
}

absl::Status HostConnection::HandleReady(std::string_view content) {
  if (mapped_ != nullptr) {
    channel_ = mapped_.get();
    return absl::OkStatus();
  }
  const std::optional<Ready> ready = base::Decode<Ready>(content);
  if (!ready || ready->generation != port_.generation() || !plan_) return absl::OkStatus();
  if (ready->plan != plan_->fingerprint) {
    return absl::UnimplementedError(
        "it chose other lanes than this end; run the same Weft release on both");
  }
  fabric_->Start();
  return absl::OkStatus();
}

bool HostConnection::wedged() const {
  if (!plan_.has_value() || !link_.lively()) return false;
  // The next generation tries the lanes that this one left out.
  if (channel_ == nullptr) return plan_->has_more && unconnected_ticks_ >= kPatienceWithFastLanes;
  return fabric_->wedged() || fabric_->silent_ticks() >= (plan_->has_more ? kPatienceWithFastLanes
                                                                          : kSilenceBeforeRenewal);
}

void HostConnection::Unbind() {
  if (fabric_ != nullptr) fabric_->Unbind();
  plan_.reset();
}

void HostConnection::OnRenewed() {
  if (fabric_ == nullptr || !status().ok() || awaits_path()) return;
  link_.Send(Tagged(Tag::kKeys, port_.contact().keys));
  if (absl::Status status = HandleKeys(); !status.ok()) Fail(std::move(status));
}

std::vector<std::string> HostConnection::Lanes() const {
  if (mapped_ != nullptr) return {"shared memory"};
  return plan_.has_value() ? plan_->description : std::vector<std::string>();
}

void HostConnection::LookForShortage() {
  constexpr int kPeriod = Ticks(kSecond);
  const int ticks = std::max(unconnected_ticks_, stalled_ticks());
  if (ticks == 0 || ticks % kPeriod != 0 || !status().ok()) return;
  // A lane that is up has what it needs, and may only be slow.
  for (int index = 0; index < fabric_->lanes().size(); ++index) {
    if (fabric_->lanes()[index].up) return;
  }
  if (const absl::Status shortage = base::FindShortage(); !shortage.ok())
    Fail(absl::ResourceExhaustedError(
        absl::StrCat("this end cannot connect to it: ", shortage.message())));
}

void HostConnection::LogLaneChanges() {
  const LaneSet& lanes = fabric_->lanes();
  for (int index = 0; index < lanes.size(); ++index) {
    const uint32_t bit = 1U << index;
    const bool was_down = (lanes_down_ & bit) != 0;
    if (was_down ? !lanes[index].up : !lanes[index].down()) continue;
    lanes_down_ ^= bit;
    base::Log(was_down ? base::LogLevel::kInfo : base::LogLevel::kWarning,
              absl::StrCat(
                  "a lane to member ", peer_index_,
                  was_down ? " works again: " : " does not answer: ", plan_->description[index]));
  }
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
  if (!plan_.has_value()) return "it has not finished the handshake";
  return absl::StrCat(
      "its control link is up, but nothing crosses the fabric on ", LaneNames(),
      "; check that the provider's ports are open, and that the MTU suits every switch on the way");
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
  if (fabric_ != nullptr) {
    fabric_->Tick();
    // Data that a frozen or cut-off peer has not taken says nothing of the path.
    stalled_ticks_ =
        std::min(fabric_->undelivered_ticks(), stalled_ticks_ + (link_.lively() ? 1 : 0));
  }
  if (plan_.has_value()) LogLaneChanges();
  unconnected_ticks_ = plan_.has_value() && channel_ == nullptr ? unconnected_ticks_ + 1 : 0;
  LookForShortage();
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
