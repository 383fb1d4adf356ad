#include "collnet/strand/meter.h"

#include <algorithm>

namespace weft::collnet {
namespace {

constexpr Nanos kLeastBusy = 250 * kMillisecond;
constexpr Nanos kMostBusy = 2 * kSecond;
// Quick owners run up to a window ahead of slow ones. So a sample ends with a collective, unless it
// is many windows long.
constexpr uint64_t kLeastBytes = 1 << 20;
constexpr uint64_t kAmpleBytes = 8 << 20;
// A longer wait for a collective's first result is for a rank that has not called yet.
constexpr Nanos kLongestFirstWait = 10 * kMillisecond;

}  // namespace

void Meter::Answered(const Flight& flight, Nanos now) {
  Nanos gap = now - std::max(last_answer_, flight.issued_at);
  last_answer_ = now;
  if (flight.sequence >= answered_collectives_) {
    answered_collectives_ = flight.sequence + 1;
    gap = std::min(gap, kLongestFirstWait);
  }
  if (flight.header.epoch != epoch_) return;
  busy_ += gap;
  Sum& sum = answers_[flight.chunk.owner < ranks_ ? 0 : flight.chunk.owner];
  sum.total += now - flight.issued_at;
  ++sum.count;
}

// An epoch is measured from when the last one's chunks are out of the way.
void Meter::Retired(const Flight& flight) {
  if (flight.header.epoch != epoch_) {
    epoch_ = flight.header.epoch;
    return Restart();
  }
  bytes_ += flight.result_bytes;
  const bool enough = bytes_ >= (flight.after.done ? kLeastBytes : kAmpleBytes);
  if (busy_ >= (enough ? kLeastBusy : kMostBusy)) Close();
}

void Meter::Close() {
  Sample& sample = sample_.emplace(
      Sample{epoch_, static_cast<double>(bytes_ * 8 * kMicrosecond) / static_cast<double>(busy_)});
  for (const auto& [owner, sum] : answers_)
    (owner == 0 ? sample.ranks_answer : sample.reducers_answer[owner - ranks_]) =
        sum.total / sum.count;
  Restart();
}

void Meter::Restart() {
  busy_ = 0;
  bytes_ = 0;
  answers_.clear();
}

}  // namespace weft::collnet
