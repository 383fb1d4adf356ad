#include "collnet/strand/owner.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/bytes.h"
#include "collnet/plan/ring_sizes.h"

namespace weft::collnet {

Owner::Owner(const std::vector<transport::Channel*>& channels, CodecChoice& choice,
             bool results_held, uint32_t max_chunk)
    : choice_(choice),
      results_held_(results_held),
      contributions_(static_cast<int>(channels.size()), max_chunk) {
  for (transport::Channel* channel : channels) peers_.push_back({.channel = channel});
  outputs_.reserve(peers_.size());
}

bool Owner::Gather(const PieceHeader& header, const Chunk& chunk) {
  if (halted_) return false;
  if (!std::exchange(started_, true)) {
    header_ = {.chunk = header.chunk,
               .digest = header.digest,
               .epoch = header.epoch,
               .type = header.type,
               .op = header.op,
               .duty = choice_.Duty(header.duty != 0)};
    int8_ = header.codec == Codec::kInt8;
    least_duty_ = header.duty;
    codec_.reset();
    payload_ = {};
    chunk_ = chunk;
    counted_taken_ = false;
    PieceHeader expected = header_;
    expected.has_term = header.has_term;
    contributions_.Begin(expected, chunk.bytes);
  }
  while (!contributions_.complete()) {
    const int rank = contributions_.next();
    Peer& peer = peers_[rank];
    peer = {.channel = peer.channel};
    if (!chunk_.HasContributor(rank)) {
      contributions_.Skip();
    } else if (peer.channel == nullptr) {
      contributions_.TakeOwn();
    } else if (!TakeContribution(peer)) {
      header_.last_rank = static_cast<uint16_t>(rank);
      return false;
    }
  }
  if (!codec_.has_value()) {
    ChooseCodec();
    ChooseSlot();
  }
  if (chunk_.scattered) return true;
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    Peer& peer = peers_[rank];
    if (peer.channel != nullptr && chunk_.GoesTo(rank) && !ReserveResult(peer)) return false;
  }
  return true;
}

bool Owner::TakeContribution(Peer& peer) {
  const std::optional<Contributions::Taken> taken =
      contributions_.Take(peer.channel->Peek(kContributions), peer.channel);
  if (!taken.has_value()) return false;
  // The last of a rank's records is skipped in Finish, which releases them all.
  if (taken->more) peer.channel->Skip(kContributions);
  peer.contributed = true;
  least_duty_ = std::min(least_duty_, taken->duty);
  peer.in_lent = taken->in_lent != 0;
  peer.in_bulletin = taken->in_lent == kInBulletin;
  peer.out = taken->lent_out;
  peer.out_lent = peer.out != nullptr;
  if (!std::exchange(counted_taken_, true) ||
      static_cast<int32_t>(taken->results_taken - header_.taken) < 0) {
    header_.taken = taken->results_taken;
  }
  return true;
}

void Owner::ChooseCodec() {
  codec_ = Codec::kRaw;
  why_raw_ = metrics::RawReason::kCpu;
  const auto could_decode = [&](const Peer& peer) {
    return peer.channel != nullptr && !choice_.Obstacle(least_duty_, *peer.channel).has_value();
  };
  // Every rank must get the same bits, whether one of them sums for all or each for itself.
  if (int8_ && (!chunk_.scattered || chunk_.owner == kEveryone)) {
    codec_ = Codec::kInt8;
  } else if (!chunk_.scattered && least_duty_ != 0 && std::ranges::any_of(peers_, could_decode) &&
             choice_.slack().Draw(least_duty_)) {
    codec_ = Codec::kLossless;
  }
  if (codec_ != Codec::kRaw && sum_.size() < chunk_.bytes) sum_.resize(chunk_.bytes);
}

void Owner::ChooseSlot() {
  slot_ = nullptr;
  if (bulletin_ == nullptr || chunk_.scattered || chunk_.bytes < kMinLoanBytes ||
      codec_ != Codec::kRaw)
    return;
  std::byte* const slot = bulletin_->FindSlot();
  for (int rank = 0; slot != nullptr && rank < std::ssize(peers_); ++rank) {
    Peer& peer = peers_[rank];
    if (peer.channel == nullptr || peer.out_lent || !chunk_.GoesTo(rank)) continue;
    peer.posted = bulletin_->Lend(*peer.channel, slot);
    if (peer.posted.id != 0) slot_ = slot;
  }
}

size_t Owner::ResultBytes(const Peer& peer) const {
  if (peer.posted.id != 0) return DataOffset({.in_lent = kInBulletin});
  if (rounds()) return DataOffset({}) + Int8Bytes(header_.type, chunk_.bytes);
  return WireBytes(kResults, {.out_lent = static_cast<uint8_t>(peer.out_lent)}, chunk_.bytes);
}

bool Owner::ReserveResult(Peer& peer) const {
  peer.result = peer.channel->Reserve(kResults, ResultBytes(peer));
  if (peer.result == nullptr) return false;
  peer.gets_payload = rounds() || (codec_ == Codec::kLossless && !peer.channel->lends());
  if (!peer.gets_payload && !peer.out_lent && peer.posted.id == 0 &&
      (!results_held_ || &peer == peers_.data()))
    peer.out = peer.result + DataOffset({});
  return true;
}

void Owner::Reduce(size_t offset, size_t bytes, const std::byte* own_in, std::byte* own_out,
                   Stores stores) {
  outputs_.clear();
  if (rounds()) own_out = nullptr;
  if (own_out != nullptr) outputs_.push_back(own_out);
  // What is about to be encoded or sent should stay in the cache.
  const auto add_cached = [&](std::byte* output) {
    outputs_.push_back(output + offset);
    if (stores == Stores::kNonTemporal)
      stores = own_out != nullptr ? Stores::kFirstNonTemporal : Stores::kCached;
  };
  if (codec_ != Codec::kRaw) add_cached(sum_.data());
  if (slot_ != nullptr) add_cached(slot_);
  for (const Peer& peer : peers_) {
    if (peer.out == nullptr) continue;
    peer.out_lent ? outputs_.push_back(peer.out + offset) : add_cached(peer.out);
  }
  if (chunk_.contributor == kEveryone) {
    contributions_.Reduce(offset, bytes, own_in, outputs_, stores);
  } else {
    contributions_.Copy(offset, bytes, own_in, outputs_);
  }
}

// Into the first record that needs it.
void Owner::Encode() {
  const auto first = std::ranges::find(peers_, true, &Peer::gets_payload);
  const std::span<const std::byte> sum(sum_.data(), chunk_.bytes);
  if (first == peers_.end() && !rounds()) return;
  if (first == peers_.end()) unsent_.resize(Int8Bytes(header_.type, sum.size()));
  std::byte* const to = first != peers_.end() ? first->result + DataOffset({}) : unsent_.data();
  payload_ = {to,
              rounds() ? EncodeInt8(header_.type, sum, to) : EncodeLossless(header_.type, sum, to)};
  if (!payload_.empty()) return;
  why_raw_ = metrics::RawReason::kIncompressible;
  for (Peer& peer : peers_) {
    if (!std::exchange(peer.gets_payload, false) || (results_held_ && &peer != peers_.data()))
      continue;
    peer.out = peer.result + DataOffset({});
    base::CopyBytes(peer.out, sum);
  }
}

void Owner::SendResult(Peer& peer) {
  transport::Channel& channel = *peer.channel;
  header_.out_lent = static_cast<uint8_t>(peer.out_lent && !peer.gets_payload);
  header_.codec = peer.gets_payload ? *codec_ : Codec::kRaw;
  header_.in_lent = peer.posted.id != 0 ? kInBulletin : 0;
  std::byte* data = WriteHeader(peer.result, header_, Loans{.in = peer.posted});
  if (!peer.gets_payload) {
    const uint64_t end = channel.Commit(kResults, ResultBytes(peer));
    if (peer.posted.id != 0) {
      bulletin_->Hold(slot_, channel, kResults, end);
      channel.CountInPlace(chunk_.bytes, 0);
    } else if (peer.out == nullptr) {
      channel.Attach(kResults, data, {peers_[0].out, chunk_.bytes});
    }
    choice_.bytes().AddRaw(choice_.Obstacle(least_duty_, channel).value_or(why_raw_), chunk_.bytes);
    return;
  }
  channel.Commit(kResults, DataOffset({}) + payload_.size());
  if (data != payload_.data())
    results_held_ ? channel.Attach(kResults, data, payload_) : base::CopyBytes(data, payload_);
  choice_.bytes().AddCoded(rounds(), chunk_.bytes, payload_.size());
}

bool Owner::Finish() {
  halted_ |= contributions_.corrupt() >= 0;
  for (const Peer& peer : peers_)
    halted_ |= peer.in_lent && !peer.in_bulletin && peer.channel->Revoked();
  if (halted_) return false;
  if (codec_ != Codec::kRaw) Encode();
  size_t pieces = 0;
  for (Peer& peer : peers_) {
    pieces += static_cast<size_t>(peer.contributed) + static_cast<size_t>(peer.result != nullptr);
    if (peer.contributed) {
      const uint64_t end = peer.channel->Skip(kContributions);
      // With no result to tell it, a lender learns from the release that it has its buffer back.
      if (peer.in_bulletin || ((peer.in_lent || chunk_.paced) && peer.result == nullptr)) {
        peer.channel->ReleaseNow(kContributions, end);
      } else {
        peer.channel->Release(kContributions, end);
      }
    }
    if (peer.result != nullptr) SendResult(peer);
    if (peer.in_lent || peer.out_lent) {
      peer.channel->CountInPlace(peer.out_lent ? chunk_.bytes : 0, peer.in_lent ? chunk_.bytes : 0);
    }
  }
  choice_.slack().AddBytes(pieces * chunk_.bytes);
  started_ = false;
  return true;
}

}  // namespace weft::collnet
