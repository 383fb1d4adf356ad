#ifndef WEFT_CONTROL_SIDECAR_WATCHED_PROCESS_H_
#define WEFT_CONTROL_SIDECAR_WATCHED_PROCESS_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "collnet/agent/messages.h"
#include "control/proto/jobs.pb.h"
#include "metrics/page/reader.h"

namespace weft::control {

// One process as its sidecar sees it: its page, which outlives it, and what only a series of looks
// at the page can tell. Not thread-safe.
class WatchedProcess {
 public:
  static absl::StatusOr<std::unique_ptr<WatchedProcess>> Attach(agent::Announce announce,
                                                                const base::Fd& page);

  // Keeps the job and the attempt.
  void Reidentify(agent::Identity identity);
  void SetLink(const agent::LinkReport& report);
  // Does nothing unless it is about this process.
  void NoteStopping(const agent::Stopping& stopping);
  // Reads the page again. After an error, drop this object.
  absl::Status Sample();
  // The process has gone. Sample first.
  void End() { ended_at_ = sampled_at_; }

  uint64_t incarnation() const { return announce_.incarnation; }
  // Printable, and of bounded length.
  const agent::Identity& identity() const { return announce_.identity; }
  const std::string& release() const { return announce_.release; }
  // By this process's clock.
  std::optional<Nanos> ended_at() const { return ended_at_; }

  // The rest are as of the last sample.
  const metrics::PageSnapshot& page() const { return page_; }
  Nanos OldestInFlight() const;
  // Whether it ended by force or after an error, so that its records are worth keeping elsewhere.
  bool EndedBadly() const;
  v1::Process Summary() const { return Describe(page_); }
  // With every call that the page still holds.
  v1::Process Records() const;

 private:
  struct Point {
    Nanos at = 0;
    Nanos busy = 0;
    uint64_t calls = 0;
  };
  struct History {
    uint64_t moved = 0;  // Grows when data moves.
    Nanos moved_at = 0;
    std::deque<Point> points;  // Newest first.
  };

  WatchedProcess(agent::Announce announce, base::Mapping memory);

  // Times below are by the writer's clock, which a time namespace may have shifted.
  Nanos Now() const;
  // Now, or the process's end.
  Nanos Last() const { return Now() - (sampled_at_ - ended_at_.value_or(sampled_at_)); }
  double Ago(Nanos then) const;
  void Track(const metrics::GroupSnapshot& group, History& history) const;
  bool Killed() const;
  v1::Process Describe(const metrics::PageSnapshot& page) const;
  void Describe(const metrics::GroupSnapshot& group, v1::Group& out) const;

  agent::Announce announce_;
  const base::Mapping memory_;
  metrics::PageSnapshot page_;
  Nanos sampled_at_ = 0;
  std::optional<Nanos> ended_at_;
  // The most that a heartbeat has been ahead of this process's clock.
  Nanos lead_ = INT64_MIN;
  std::optional<Nanos> frozen_at_;
  std::optional<Nanos> told_to_stop_at_;  // By this process's clock.
  v1::LinkLoad link_;
  std::map<uint64_t, History> histories_;  // By the group's stamp.
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_SIDECAR_WATCHED_PROCESS_H_
