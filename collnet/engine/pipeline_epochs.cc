// How a Pipeline changes its plan, and goes on without a reducer.
#include <algorithm>
#include <cstring>
#include <utility>

#include "collnet/engine/pipeline.h"

namespace weft::collnet {
namespace {

using transport::Channel;

// A stage hands over after this much, so that its data is still in cache for the next one. A
// network does better with more under way.
constexpr size_t kBytesPerTurnOnHost = 128 << 10;
constexpr size_t kBytesPerTurn = 512 << 10;

}  // namespace

uint64_t Pipeline::Pause() { return pause_at_ = chunks_issued(); }

void Pipeline::Schedule(Epoch epoch) {
  epochs_.push_back(std::move(epoch));
  EnterEpoch();
  Resume();
}

void Pipeline::EnterEpoch() {
  for (; !epochs_.empty() && epochs_.front().first_chunk <= chunks_issued(); epochs_.pop_front()) {
    plan_.emplace(ranks_, staging_, std::move(epochs_.front()));
    bytes_per_turn_ = plan_->epoch().one_host ? kBytesPerTurnOnHost : kBytesPerTurn;
    observer_.EnteredEpoch(plan_->epoch().number, static_cast<int>(plan_->epoch().reducers.size()));
  }
}

void Pipeline::AddReducer(uint32_t id, Channel* channel) {
  const int owner = ranks_ + static_cast<int>(id);
  if (owner >= std::ssize(remotes_)) remotes_.resize(owner + 1);
  if (std::exchange(remotes_[owner].channel, channel) == nullptr) in_use_.push_back(owner);
}

bool Pipeline::NeedsReducer(uint32_t id) const {
  const size_t owner = size_t{id} + ranks_;
  if (owner >= remotes_.size()) return false;
  const auto names_it = [&](const Epoch& epoch) {
    return std::ranges::find(epoch.reducers, id, &ReducerShare::id) != epoch.reducers.end();
  };
  return !remotes_[owner].awaited.empty() || (plan_.has_value() && names_it(plan_->epoch())) ||
         std::ranges::any_of(epochs_, names_it);
}

uint64_t Pipeline::Taken(uint32_t id) const { return remotes_[ranks_ + id].awaited.first_number(); }

std::vector<std::string> Pipeline::LeaveReducer(uint32_t id) {
  const int owner = ranks_ + static_cast<int>(id);
  Remote& remote = remotes_[owner];
  std::vector<std::string> results;
  for (; !remote.held.empty(); remote.held.Pop()) {
    const std::span<const std::byte> record = remote.held.front().record;
    results.emplace_back(reinterpret_cast<const char*>(record.data()), record.size());
  }
  remote.channel = nullptr;
  std::erase(in_use_, owner);
  orphans_.push_back(owner);
  return results;
}

// A chunk's index at its reducer is its number in `awaited`.
bool Pipeline::Rescue(int owner) {
  Remote& remote = remotes_[owner];
  const auto id = static_cast<uint32_t>(owner - ranks_);
  if (const std::optional<uint64_t> first = salvage_.RedoFrom(id)) {
    for (remote.redone = std::max({remote.redone, *first, remote.awaited.first_number()});
         remote.redone < remote.awaited.next_number(); ++remote.redone) {
      const Flight& flight = chunks_.Numbered(remote.awaited.Numbered(remote.redone));
      std::string piece(sizeof(PieceHeader) + flight.chunk.bytes, '\0');
      CopyInput(flight, WriteHeader(reinterpret_cast<std::byte*>(piece.data()), flight.header));
      salvage_.Contribute(id, remote.redone, std::move(piece));
    }
  }
  const size_t before = remote.awaited.size();
  while (!remote.awaited.empty()) {
    const std::optional<std::string> result = salvage_.Take(id, remote.awaited.first_number());
    Piece piece;
    if (!result.has_value() || !piece.Read(std::as_bytes(std::span(*result))) ||
        !CopyResult(chunks_.Numbered(remote.awaited.front()), piece, nullptr)) {
      break;
    }
    Collected(remote);
  }
  return remote.awaited.size() != before;
}

void Pipeline::CopyInput(const Flight& flight, std::byte* data) const {
  backlog_.ForEachSegment(flight.range, flight.chunk, [&](const Backlog::Segment& segment) {
    std::memcpy(data + segment.offset, segment.in, segment.bytes);
  });
}

}  // namespace weft::collnet
