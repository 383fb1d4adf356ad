#include "control/sidecar/job_series.h"

#include <algorithm>
#include <array>
#include <span>

#include "absl/strings/str_cat.h"
#include "metrics/codec_series.h"

namespace weft::control {
namespace {

using metrics::Labels;
using metrics::Report;
using metrics::Totals;
namespace counter = metrics::counter;

constexpr size_t kMaxCallHistograms = 16;

Labels With(Labels labels, std::string_view name, std::string_view value) {
  labels.emplace_back(name, value);
  return labels;
}

void Add(std::span<uint64_t> sum, std::span<const uint64_t> more) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += more[i];
}

void Histogram(Report& report, std::string_view name, std::string_view help,
               std::span<const uint64_t> words, uint64_t unit, const Labels& labels) {
  std::array<double, metrics::kBounds.size()> bounds{};
  for (size_t i = 0; i < bounds.size(); ++i)
    bounds[i] = static_cast<double>(metrics::kBounds[i] * unit) / kSecond;
  report.Histogram(name, help, bounds, words.first(metrics::kBuckets),
                   static_cast<double>(words[metrics::kBuckets]) / kSecond, labels);
}

void CollectSteps(const Totals& totals, const Labels& job, Report& report) {
  Histogram(report, "weft_step_seconds", "Time between calls of weft_step.",
            std::span(totals).subspan(counter::kStepHistogram), metrics::kStepUnitNanos, job);
  for (const auto& [state, count] :
       {std::pair("posted", totals[counter::kProxyPosted]),
        {"done", metrics::Observations(totals, counter::kProxyHistogram)},
        {"failed", totals[counter::kProxyFailed]}}) {
    report.Counter("weft_proxy_steps_total", "FIFO steps, and CollNet calls from NCCL.", count,
                   With(job, "state", state));
  }
  Histogram(report, "weft_proxy_step_seconds", "Time from posting a proxy step to its result.",
            std::span(totals).subspan(counter::kProxyHistogram), metrics::kCallUnitNanos, job);
}

void CollectTraffic(const Totals& totals, const Labels& job, Report& report) {
  using metrics::Direction;
  using metrics::LaneKind;
  for (const metrics::Flow flow : metrics::kFlows) {
    for (const auto& [lane, lane_name] :
         {std::pair(LaneKind::kFabric, "fabric"), {LaneKind::kMapped, "mapped"}}) {
      for (const auto& [direction, dir] :
           {std::pair(Direction::kSent, "sent"), {Direction::kReceived, "received"}}) {
        report.Counter("weft_bytes_total",
                       "Bytes exchanged with ranks, with reducers, or for NCCL's own algorithms.",
                       totals[counter::Bytes(flow, lane, direction)],
                       With(With(With(job, "dir", dir), "lane", lane_name), "path", Name(flow)));
      }
    }
  }
  report.Counter("weft_retries_total", "Posts that the provider refused, and frames sent again.",
                 totals[counter::kRetries], job);
  report.Counter("weft_credit_stalls_total", "Times that a sender ran out of slots.",
                 totals[counter::kCreditStalls], job);
}

void CollectTrouble(const Totals& totals, const Labels& job, Report& report) {
  for (int kind = 0; kind < metrics::kErrorKinds; ++kind) {
    report.Counter("weft_errors_total", "Communicators that failed, counted on each rank.",
                   totals[counter::kErrors + kind],
                   With(job, "kind", Name(static_cast<metrics::ErrorKind>(kind))));
  }
  for (int reason = 0; reason < metrics::kFallbackReasons; ++reason) {
    report.Counter("weft_fallback_total",
                   "Times that a reducer could not be used, counted on each rank.",
                   totals[counter::kFallbacks + reason],
                   With(job, "reason", Name(static_cast<metrics::FallbackReason>(reason))));
  }
  report.Counter("weft_strangers_total", "Callers and messages turned away by the data plane.",
                 totals[counter::kStrangers], job);
  report.Counter(kDroppedName, kDroppedHelp, totals[counter::kDroppedGroups],
                 With(job, "what", "group"));
  report.Counter(kDroppedName, kDroppedHelp, totals[counter::kDroppedCalls],
                 With(job, "what", "call"));
}

// Only in a communicator of the whole job is a peer's number its rank.
void CollectWaits(const std::vector<const WatchedProcess*>& processes, const Labels& job,
                  Report& report) {
  std::vector<double> seconds;
  for (const WatchedProcess* process : processes) {
    for (const metrics::GroupSnapshot& group : process->page().groups) {
      if (group.size != process->identity().world_size || group.rank != process->identity().rank)
        continue;
      seconds.resize(std::max(seconds.size(), group.waited_nanos.size()));
      for (size_t peer = 0; peer < group.waited_nanos.size(); ++peer) {
        seconds[peer] += static_cast<double>(group.waited_nanos[peer]) / kSecond;
      }
    }
  }
  for (size_t peer = 0; peer < seconds.size(); ++peer) {
    report.Counter("weft_waited_seconds_total",
                   "Time that this pod's ranks waited for a peer's data.", seconds[peer],
                   With(job, "peer", absl::StrCat(peer)));
  }
}

}  // namespace

void JobSeries::Retire(const WatchedProcess& process) {
  Add(retired_, process.page().totals);
  retired_codec_bytes_ += process.page().codec_bytes;
  retired_steps_[process.identity().rank] += process.page().totals[counter::kSteps];
}

void JobSeries::CollectCalls(const Totals& totals, const Labels& job, Report& report) {
  const auto emit = [&](std::span<const uint64_t> words, std::string_view op,
                        std::string_view size_class, std::string_view path) {
    Histogram(report, "weft_collective_seconds",
              "Time from the start of a collective to its success.", words, metrics::kCallUnitNanos,
              With(With(With(job, "op", op), "size_class", size_class), "path", path));
  };
  std::array<uint64_t, metrics::kHistogramWords> rest{};
  for (int op = 0; op < metrics::kOps; ++op) {
    for (size_t size_class = 0; size_class < metrics::kSizeClasses.size(); ++size_class) {
      for (int route = 0; route < metrics::kRoutes; ++route) {
        const size_t first = counter::CallHistogram(static_cast<metrics::Op>(op), size_class,
                                                    static_cast<metrics::Route>(route));
        if (metrics::Observations(totals, first) == 0) continue;
        if (named_.size() < kMaxCallHistograms) named_.insert(first);
        const auto words = std::span(totals).subspan(first, metrics::kHistogramWords);
        if (named_.contains(first)) {
          emit(words, Name(static_cast<metrics::Op>(op)), metrics::kSizeClasses[size_class],
               Name(static_cast<metrics::Route>(route)));
        } else {
          Add(rest, words);
        }
      }
    }
  }
  if (rest != decltype(rest){}) emit(rest, "other", "other", "other");
}

void JobSeries::Collect(const std::string& job, const std::vector<const WatchedProcess*>& processes,
                        bool per_peer, Report& report) {
  const Labels labels = {{"train_job", job}};
  Totals totals = retired_;
  metrics::CodecBytes codec_bytes = retired_codec_bytes_;
  std::map<int, uint64_t> steps = retired_steps_;
  std::map<int, Nanos> oldest;
  std::set<Labels> builds;
  for (const WatchedProcess* process : processes) {
    const agent::Identity& who = process->identity();
    Add(totals, process->page().totals);
    codec_bytes += process->page().codec_bytes;
    steps[who.rank] += process->page().totals[counter::kSteps];
    oldest[who.rank] = std::max(oldest[who.rank], process->OldestInFlight());
    builds.insert({labels[0],
                   {"version", process->release()},
                   {"provider", who.provider},
                   {"iface", who.interfaces},
                   {"nccl_abi", who.nccl_abi}});
  }
  for (const Labels& build : builds)
    report.Gauge("weft_info", "What the job's ranks run.", 1, build);
  for (const auto& [rank, count] : steps) {
    const Labels own = With(labels, "rank", absl::StrCat(rank));
    report.Counter("weft_steps_total", "Training steps, marked by weft_step.", count, own);
    report.Gauge("weft_oldest_inflight_seconds",
                 "Age of the oldest operation that has not finished.",
                 static_cast<double>(oldest[rank]) / kSecond, own);
  }
  CollectSteps(totals, labels, report);
  CollectCalls(totals, labels, report);
  CollectTraffic(totals, labels, report);
  metrics::CollectCodecs(codec_bytes, labels, report);
  CollectTrouble(totals, labels, report);
  if (per_peer) CollectWaits(processes, labels, report);
}

}  // namespace weft::control
