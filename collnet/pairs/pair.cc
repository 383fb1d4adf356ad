#include "collnet/pairs/pair.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "base/signature_check.h"
#include "collnet/codec/codec.h"

namespace weft::collnet {
namespace {

using transport::Channel;

constexpr size_t kMostPieceBytes = 128 << 10;
constexpr size_t kMostHeadBytes = 64 << 10;
// What the receiver spends on keeping an offer, besides its head.
constexpr uint64_t kOfferCost = 256;
constexpr size_t kBytesPerTurn = 512 << 10;
// Encoding less would delay it by more than it saves.
constexpr size_t kLeastEncodedBytes = 16 << 10;

uint64_t CostOf(const Note& offer, size_t head_bytes) {
  return offer.whole != 0 || head_bytes > 0 ? kOfferCost + head_bytes : 0;
}

Note OfferOf(const Transfer& send) {
  return {.kind = Note::Kind::kOffer,
          .type = send.signature.type,
          .tag = send.tag,
          .count = send.signature.count};
}

std::string Amount(uint64_t count, DataType type) {
  return absl::StrCat(count, " ", Name(type), " elements (", count * SizeOf(type), " bytes)");
}

// False if the record is too short.
bool ReadNote(std::span<const std::byte>& record, Note& note) {
  if (record.size() < sizeof(note)) return false;
  std::memcpy(&note, record.data(), sizeof(note));
  record = record.subspan(sizeof(note));
  return true;
}

}  // namespace

Pair::Pair(int rank, int peer, const transport::Geometry& geometry, Listener& listener,
           CodecChoice& choice)
    : rank_(rank),
      peer_(peer),
      piece_bytes_(std::min<size_t>(kMostPieceBytes, geometry.send[kPairData] / 4)),
      head_bytes_(std::min<size_t>(kMostHeadBytes, geometry.send[kPairNotes] / 4)),
      budget_(geometry.send[kPairNotes]),
      listener_(listener),
      choice_(choice) {}

void Pair::Send(const Posted& send) {
  if (peer_ != rank_) return unoffered_.push_back({send});
  Note offer = OfferOf(send.transfer);
  offer.whole = 1;
  TakeOffer(offer, {send.transfer.data, send.transfer.signature.bytes()});
  if (!failure_.has_value()) listener_.OnFinished(send);
}

bool Pair::HasOffer(int32_t tag) const {
  return std::ranges::any_of(
      unmatched_, [&](const IncomingPtr& incoming) { return incoming->offer.tag == tag; });
}

void Pair::Receive(const Posted& receive) {
  const auto found =
      std::ranges::find(unmatched_, receive.transfer.tag,
                        [](const IncomingPtr& incoming) { return incoming->offer.tag; });
  if (found == unmatched_.end()) return receives_.push_back(receive);
  const IncomingPtr incoming = std::move(*found);
  unmatched_.erase(found);
  const bool absorbed = incoming->absorbed.data() != nullptr;
  Match(incoming, receive,
        {absorbed ? incoming->absorbed.data() : incoming->head.data(), incoming->arrived});
}

const Transfer* Pair::Waiting() const {
  if (!unoffered_.empty()) return &unoffered_.front().posted.transfer;
  if (!offered_.empty()) return &offered_.begin()->second.posted.transfer;
  if (!granted_.empty()) return &granted_.front().posted.transfer;
  if (!receives_.empty()) return &receives_.front().transfer;
  for (const IncomingPtr& incoming : awaited_) {
    if (incoming->receive.has_value()) return &incoming->receive->transfer;
  }
  return nullptr;
}

bool Pair::Poll(Channel& channel) {
  bool moved = TakeNotes(channel);
  moved |= SendNotes(channel);
  if (!unmatched_.empty() && unanswered() && Absorb()) moved |= SendNotes(channel);
  if (moved) channel.Flush();
  moved |= SendData(channel);
  moved |= TakeData(channel);
  if (moved) channel.Flush();
  return moved;
}

void Pair::Refuse(std::string_view what) {
  if (failure_.has_value()) return;
  failure_ = {.kind = metrics::ErrorKind::kMismatch,
              .culprit = peer_,
              .message = absl::StrCat("rank ", rank_, " cannot use ", what, " from rank ", peer_,
                                      "; check the sender's memory and link")};
}

bool Pair::TakeNotes(Channel& channel) {
  size_t spent = 0;
  while (spent < kBytesPerTurn && !failure_.has_value()) {
    std::span<const std::byte> record = channel.Peek(kPairNotes);
    if (record.empty()) break;
    spent += record.size();
    Note note;
    if (!ReadNote(record, note) || note.freed > spent_ || note.kind >= Note::Kind::kData) {
      Refuse("a note");
      break;
    }
    freed_there_ = note.freed;
    if (note.kind == Note::Kind::kOffer) TakeOffer(note, record);
    if (note.kind == Note::Kind::kGrant) TakeGrant(note);
    channel.Release(kPairNotes, channel.Skip(kPairNotes));
  }
  return spent > 0;
}

void Pair::TakeOffer(const Note& offer, std::span<const std::byte> head) {
  const auto incoming = std::make_shared<Incoming>(
      Incoming{offer, offers_taken_++, head.size(), CostOf(offer, head.size())});
  if (!InRange(static_cast<int>(offer.type), kDataTypes) || offer.count > kMaxCount ||
      (offer.whole != 0 ? head.size() != incoming->bytes() : head.size() > incoming->bytes())) {
    return Refuse("an offer");
  }
  const auto own = std::ranges::find(receives_, offer.tag,
                                     [](const Posted& posted) { return posted.transfer.tag; });
  std::optional<Posted> receive =
      listener_.TakeReceiveFromAny(offer.tag, own != receives_.end() ? own->number : UINT64_MAX);
  if (!receive.has_value() && own != receives_.end()) {
    receive = *own;
    receives_.erase(own);
  }
  if (receive.has_value()) return Match(incoming, *receive, head);
  incoming->head.assign(head.begin(), head.end());
  unmatched_.push_back(incoming);
}

void Pair::Match(const IncomingPtr& incoming, const Posted& receive,
                 std::span<const std::byte> so_far) {
  const Note& offer = incoming->offer;
  const Signature& wanted = receive.transfer.signature;
  if (wanted.count != offer.count || wanted.type != offer.type) {
    const std::string call = offer.tag == Transfer::kAlltoallvTag
                                 ? "alltoallv"
                                 : absl::StrCat("a message with tag ", offer.tag);
    failure_ = {.code = absl::StatusCode::kFailedPrecondition,
                .kind = metrics::ErrorKind::kMismatch,
                .message = absl::StrCat("ranks disagree on ", call, ": rank ", peer_, " sends ",
                                        Amount(offer.count, offer.type), ", but rank ", rank_,
                                        " expects ", Amount(wanted.count, wanted.type))};
    return;
  }
  if (receive.transfer.sender != nullptr) *receive.transfer.sender = peer_;
  if (!so_far.empty()) std::memmove(receive.transfer.data, so_far.data(), so_far.size());
  incoming->receive = receive;
  incoming->head = {};
  freed_ += incoming->cost;
  if (std::exchange(incoming->absorbed, {}).data() != nullptr) {
    absorbing_ = false;
  } else if (offer.whole == 0) {
    Grant(incoming);
  }
  if (incoming->arrived == incoming->bytes()) listener_.OnFinished(receive);
}

void Pair::Grant(const IncomingPtr& incoming) {
  grants_.push_back(incoming->number);
  if (incoming->arrived < incoming->bytes()) awaited_.push_back(incoming);
}

// An alltoallv posts its receives with its sends, so it needs none of this.
bool Pair::unanswered() const {
  return std::ranges::any_of(offered_,
                             [](const auto& item) { return item.second.posted.transfer.tag >= 0; });
}

bool Pair::Absorb() {
  if (absorbing_) return false;
  const auto found = std::ranges::find_if(unmatched_, [](const IncomingPtr& incoming) {
    return incoming->offer.whole == 0 && incoming->offer.tag >= 0;
  });
  if (found == unmatched_.end()) return false;
  Incoming& incoming = **found;
  // It takes no memory before its data comes, and the receive is usually posted by then.
  absl::StatusOr<base::Mapping> memory =
      base::Mapping::Anonymous(std::max<uint64_t>(1, incoming.bytes()));
  if (!memory.ok()) return false;
  incoming.absorbed = *std::move(memory);
  base::CopyBytes(incoming.absorbed.data(), std::exchange(incoming.head, {}));
  absorbing_ = true;
  Grant(*found);
  return true;
}

void Pair::TakeGrant(const Note& grant) {
  const auto node = offered_.extract(grant.count);
  if (node.empty()) return Refuse("a grant");
  peers_duty_ = grant.duty;
  const Outgoing& send = node.mapped();
  if (send.sent == send.posted.transfer.signature.bytes()) return listener_.OnFinished(send.posted);
  granted_.push_back(send);
}

bool Pair::SendNote(Channel& channel, Note note, std::span<const std::byte> head) {
  std::byte* const record = channel.Reserve(kPairNotes, sizeof(note) + head.size());
  if (record == nullptr) return false;
  note.freed = freed_told_ = freed_;
  if (!head.empty()) base::CopyBytes(record + sizeof(note), head);
  std::memcpy(record, &note, sizeof(note));
  channel.Commit(kPairNotes, sizeof(note) + head.size());
  return true;
}

bool Pair::SendNotes(Channel& channel) {
  bool moved = false;
  for (; !grants_.empty(); grants_.pop_front(), moved = true) {
    if (!SendNote(channel, {.kind = Note::Kind::kGrant,
                            .count = grants_.front(),
                            .duty = choice_.Duty(/*worthwhile=*/true)}))
      return moved;
  }
  for (; !unoffered_.empty(); unoffered_.pop_front(), moved = true) {
    Outgoing& send = unoffered_.front();
    const Transfer& transfer = send.posted.transfer;
    Note offer = OfferOf(transfer);
    size_t head = std::min<uint64_t>(transfer.signature.bytes(), head_bytes_);
    const bool affordable = spent_ - freed_there_ + kOfferCost + head <= budget_;
    if (!affordable) head = 0;
    // Both ranks must hear in the call itself of counts that disagree.
    offer.whole =
        static_cast<uint8_t>(affordable && head == transfer.signature.bytes() && transfer.tag >= 0);
    if (!SendNote(channel, offer, {transfer.data, head})) return moved;
    spent_ += CostOf(offer, head);
    send.sent = head;
    const uint64_t number = offers_sent_++;
    if (offer.whole != 0) {
      listener_.OnFinished(send.posted);
    } else {
      offered_.emplace(number, send);
    }
  }
  return (freed_ - freed_told_ > budget_ / 4 && SendNote(channel, {})) || moved;
}

bool Pair::SendData(Channel& channel) {
  size_t spent = 0;
  while (spent < kBytesPerTurn && !granted_.empty()) {
    Outgoing& send = granted_.front();
    const Transfer& transfer = send.posted.transfer;
    const std::span<const std::byte> data(
        transfer.data + send.sent,
        std::min<uint64_t>(transfer.signature.bytes() - send.sent, piece_bytes_));
    std::byte* const record = channel.Reserve(kPairData, sizeof(Note) + data.size());
    if (record == nullptr) break;
    std::optional<metrics::RawReason> why_raw =
        choice_.Obstacle(data.size() < kLeastEncodedBytes ? 0 : peers_duty_, channel);
    if (!why_raw.has_value() && !choice_.slack().Draw(peers_duty_))
      why_raw = metrics::RawReason::kCpu;
    const size_t payload =
        why_raw.has_value() ? 0
                            : EncodeLossless(transfer.signature.type, data, record + sizeof(Note));
    if (payload == 0) {
      base::CopyBytes(record + sizeof(Note), data);
      choice_.bytes().AddRaw(why_raw.value_or(metrics::RawReason::kIncompressible), data.size());
    } else {
      choice_.bytes().AddCoded(/*int8=*/false, data.size(), payload);
    }
    const Note note{.kind = Note::Kind::kData,
                    .codec = payload == 0 ? Codec::kRaw : Codec::kLossless};
    std::memcpy(record, &note, sizeof(note));
    channel.Commit(kPairData, sizeof(Note) + (payload == 0 ? data.size() : payload));
    channel.Flush();
    choice_.slack().AddBytes(data.size());
    spent += data.size();
    send.sent += data.size();
    if (send.sent < transfer.signature.bytes()) continue;
    listener_.OnFinished(send.posted);
    granted_.pop_front();
  }
  return spent > 0;
}

bool Pair::TakeData(Channel& channel) {
  size_t spent = 0;
  while (spent < kBytesPerTurn && !awaited_.empty() && !failure_.has_value()) {
    std::span<const std::byte> record = channel.Peek(kPairData);
    if (record.empty()) break;
    Incoming& incoming = *awaited_.front();
    const std::span<std::byte> to(
        incoming.data() + incoming.arrived,
        std::min<uint64_t>(incoming.bytes() - incoming.arrived, piece_bytes_));
    Note note;
    Decoder decoder;
    const bool sound =
        ReadNote(record, note) && note.kind == Note::Kind::kData &&
        (note.codec == Codec::kRaw
             ? record.size() == to.size()
             : note.codec == Codec::kLossless &&
                   decoder.Open(note.codec, incoming.offer.type, record, to.size()) &&
                   decoder.Read(to));
    if (!sound) {
      Refuse("a record");
      break;
    }
    if (note.codec == Codec::kRaw) base::CopyBytes(to.data(), record);
    channel.Release(kPairData, channel.Skip(kPairData));
    choice_.slack().AddBytes(to.size());
    spent += to.size();
    incoming.arrived += to.size();
    if (incoming.arrived < incoming.bytes()) continue;
    if (incoming.receive.has_value()) listener_.OnFinished(*incoming.receive);
    awaited_.pop_front();
  }
  return spent > 0;
}

}  // namespace weft::collnet
