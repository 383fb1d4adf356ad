#include "collnet/strand/owner.h"

#include <optional>
#include <utility>

#include "collnet/plan/ring_sizes.h"

namespace weft::collnet {

Owner::Owner(const std::vector<transport::Channel*>& channels, bool results_held)
    : results_held_(results_held), contributions_(static_cast<int>(channels.size())) {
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
               .op = header.op};
    chunk_ = chunk;
    counted_taken_ = false;
    contributions_.Begin(header_, chunk.bytes);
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
  if (chunk_.scattered) return true;
  for (int rank = 0; rank < std::ssize(peers_); ++rank) {
    Peer& peer = peers_[rank];
    if (peer.channel != nullptr && rank != chunk_.contributor && !ReserveResult(peer)) return false;
  }
  return true;
}

bool Owner::TakeContribution(Peer& peer) {
  const std::optional<Contributions::Taken> taken =
      contributions_.Take(peer.channel->Peek(kContributions), peer.channel);
  if (!taken.has_value()) return false;
  peer.contributed = true;
  peer.in_lent = taken->in_lent;
  peer.out = taken->lent_out;
  peer.out_lent = peer.out != nullptr;
  if (!std::exchange(counted_taken_, true) ||
      static_cast<int32_t>(taken->results_taken - header_.taken) < 0) {
    header_.taken = taken->results_taken;
  }
  return true;
}

size_t Owner::ResultBytes(const Peer& peer) const {
  return WireBytes(kResults, {.out_lent = static_cast<uint8_t>(peer.out_lent)}, chunk_.bytes);
}

bool Owner::ReserveResult(Peer& peer) const {
  peer.result = peer.channel->Reserve(kResults, ResultBytes(peer));
  if (peer.result == nullptr) return false;
  if (!peer.out_lent && (!results_held_ || &peer == peers_.data()))
    peer.out = peer.result + DataOffset({});
  return true;
}

void Owner::Reduce(size_t offset, size_t bytes, const std::byte* own_in, std::byte* own_out,
                   Stores stores) {
  outputs_.clear();
  if (own_out != nullptr) outputs_.push_back(own_out);
  for (const Peer& peer : peers_) {
    if (peer.out == nullptr) continue;
    outputs_.push_back(peer.out + offset);
    // A record is about to be sent, so it should stay in the cache.
    if (!peer.out_lent && stores == Stores::kNonTemporal)
      stores = own_out != nullptr ? Stores::kFirstNonTemporal : Stores::kCached;
  }
  if (chunk_.contributor == kEveryone) {
    contributions_.Reduce(offset, bytes, own_in, outputs_, stores);
  } else {
    contributions_.Copy(offset, bytes, own_in, outputs_);
  }
}

bool Owner::Finish() {
  for (const Peer& peer : peers_) halted_ |= peer.in_lent && peer.channel->Revoked();
  if (halted_) return false;
  for (const Peer& peer : peers_) {
    if (peer.contributed) {
      const uint64_t end = peer.channel->Skip(kContributions);
      // With no result to tell it, a lender learns from the release that it has its buffer back.
      if (peer.in_lent && peer.result == nullptr) {
        peer.channel->ReleaseNow(kContributions, end);
      } else {
        peer.channel->Release(kContributions, end);
      }
    }
    if (peer.result != nullptr) {
      header_.out_lent = static_cast<uint8_t>(peer.out_lent);
      std::byte* data = WriteHeader(peer.result, header_);
      peer.channel->Commit(kResults, ResultBytes(peer));
      if (peer.out == nullptr) peer.channel->Attach(kResults, data, {peers_[0].out, chunk_.bytes});
    }
    if (peer.in_lent || peer.out_lent) {
      peer.channel->CountInPlace(peer.out_lent ? chunk_.bytes : 0, peer.in_lent ? chunk_.bytes : 0);
    }
  }
  started_ = false;

  return true;
}

}  // namespace weft::collnet
