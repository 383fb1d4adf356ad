#include "control/diagnosis/gain.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "collnet/agent/conventions.h"
#include "control/diagnosis/scene.h"
#include "control/diagnosis/tally.h"

namespace weft::diagnosis {
namespace {

constexpr double kLeastBusy = 0.2;
constexpr double kSmallCallBytes = 32 << 10;
constexpr double kLeastGain = 1.1;
// What the codecs give on gradients.
constexpr double kLosslessGain = 1.3;
constexpr double kInt8Gain = 3.9;
// A path with less of the bytes only carries heartbeats and probes.
constexpr double kLeastShare = 0.005;

struct Answer {
  const char* code = "";
  std::string text;
};

// What the ranks have been doing in the last few seconds.
struct Activity {
  explicit Activity(const Scene& scene) {
    int ranks = 0;
    for (const auto& [rank, process] : scene.processes()) {
      if (!Current(*process)) continue;
      double own = 0;
      for (const v1::Group& group : process->groups()) {
        double sum = 0;
        for (const v1::Group::Interval& interval : group.seconds()) {
          sum += interval.busy() > 0 ? std::min(interval.busy(), 1.0F) : 0;
          calling |= interval.calls() > 0;
        }
        own = std::max(own, sum / std::max(1, group.seconds_size()));
      }
      busy += (own - busy) / ++ranks;
      const v1::LinkLoad& link = process->link();
      queues_known |= !link.own_addresses().empty();
      queued = std::max(queued, link.queued_share());
      unread = std::max(unread, link.unread_share());
      if (link.link_mbps() > 0) filled = std::max(filled, link.mbps() / link.link_mbps());
    }
  }

  bool calling = false;
  double busy = 0;  // The share of the time that is spent in calls, on average.
  bool queues_known = false;
  // These are of the worst rank.
  double queued = 0;
  double unread = 0;
  double filled = 0;
};

// The part of the allreduces that reducers sum. A host sends them each byte once.
double ReducedShare(const Tally& tally, double shrinkage) {
  if (tally.to_reducers == 0) return 0;
  const double buffers = tally.allreduce_buffers;
  return buffers > 0 ? std::min(1.0, tally.to_reducers * shrinkage / buffers)
                     : tally.to_reducers / tally.wire_bytes();
}

std::string NoCollNetNote(const Scene& scene) {
  for (const auto& [rank, process] : scene.processes()) {
    for (const std::string& note : process->notes()) {
      if (note.starts_with(agent::kNoCollNet)) return note;
    }
  }
  return "";
}

bool Bypassed(const Tally& tally) {
  return tally.plugin && !tally.weft_net && tally.hosts > 1 && tally.wire_bytes() == 0;
}

std::string WhyUnused(const Scene& scene, const Tally& tally) {
  if (Bypassed(tally))
    return "NCCL has loaded the plugin, but uses another network; NCCL_NET=weft makes it say why";
  if (tally.plugin && tally.hosts == 1 && scene.Unseen().empty())
    return "all ranks are on one node, where NCCL needs no network";
  if (tally.wire_bytes() + tally.shared == 0) return "the ranks have sent nothing through Weft yet";
  if (tally.to_reducers >= kLeastShare * tally.wire_bytes()) return "";
  if (tally.plugin && tally.between_ranks < kLeastShare * tally.wire_bytes()) {
    if (std::string note = NoCollNetNote(scene); !note.empty()) return note;
    return absl::StrCat(agent::kNoCollNet,
                        tally.collnet ? "it is set up, but NCCL chooses its ring for these calls"
                                      : "NCCL has not set it up; NCCL_DEBUG=INFO says why");
  }
  if (tally.hosts < 3) return "";
  const auto commonest =
      std::ranges::max_element(tally.fallbacks, {}, [](const auto& entry) { return entry.second; });
  if (commonest != tally.fallbacks.end()) {
    return absl::StrCat("reducers are not used, as they are ", commonest->first,
                        "; see `weftctl reducers` and rank 0's log");
  }
  return "reducers are not used: WEFT_REDUCERS is off, or there is no large allreduce";
}

Answer FindLimit(const v1::Verdict& verdict, const Tally& tally, const Activity& now,
                 double reduced) {
  const std::string& kind = verdict.verdict();
  if (verdict.ended()) return {"unknown", "the job has ended"};
  if (verdict.cause() == kLink || kind == kLinkDown) return {"link", verdict.summary()};
  if (verdict.cause() == kReducer) return {"reducers", verdict.summary()};
  if (kind == kSlow || kind == kLate || kind == kFrozen || kind == kStuck)
    return {"late_rank", verdict.summary()};
  if (IsFault(verdict)) return {"unknown", verdict.summary()};
  if (!now.calling && now.busy < kLeastBusy)
    return {"unknown", "no collective has been seen in the last few seconds"};
  const std::string busy =
      absl::StrFormat("ranks spend %.0f%% of the time in calls", 100 * now.busy);
  if (now.busy < kLeastBusy) return {"compute", absl::StrCat("its own work: ", busy)};
  if (tally.bytes_per_call >= 0 && tally.bytes_per_call < kSmallCallBytes)
    return {"latency", absl::StrCat("latency: ", busy, ", which are small")};
  if (tally.shared > 0 && tally.wire_bytes() < kLeastShare * tally.shared)
    return {"cpu", absl::StrCat("the CPUs: ", busy, ", which go through shared memory")};
  if (!now.queues_known) return {"unknown", absl::StrCat(busy, ", but only tcp shows on what")};
  if (now.filled < 0.7 * now.busy && now.queued < std::max(0.4 * now.busy, now.unread))
    return {"cpu", absl::StrCat("the CPUs: ", busy, ", but the links are seldom full")};
  if (reduced > kLeastShare && reduced < 0.85) {
    return {"reducers", absl::StrFormat("too few reducers: the links are full, and reducers sum "
                                        "only %.0f%% of the allreduces",
                                        100 * reduced)};
  }
  return {"link", absl::StrCat("the links: ", busy, ", and the links are full")};
}

// What would take most bytes off full links.
Answer Lighten(const Tally& tally, double reduced) {
  const double allreduce = tally.ring_bytes > 0 ? tally.ring_allreduce_bytes / tally.ring_bytes
                           : tally.collnet      ? 1
                                                : 0;
  const auto overall = [&](double gain) { return 1 / (1 - allreduce + allreduce / gain); };
  const auto text = [](std::string_view change, double gain) {
    return absl::StrFormat("%s: up to %.1fx in the calls", change, gain);
  };
  double best = kLeastGain;
  Answer answer{"none", "none in Weft; only faster links would gain"};
  if (const double gain = overall(reduced + (1 - reduced) * 2 * (tally.hosts - 1) / tally.hosts);
      gain > best) {
    best = gain;
    const bool off = tally.plugin && !tally.collnet;
    answer =
        off ? Answer{"enable_collnet", text("let NCCL use CollNet, with reducers", gain)}
            : Answer{"add_reducers",
                     text("add reducers, until they have as much bandwidth as the workers", gain)};
  }
  if (tally.raw_off > (tally.raw + tally.codec_input) / 2 && kLosslessGain > best) {
    best = kLosslessGain;
    answer = {"compress", text("set WEFT_COMPRESS=lossless, which keeps every bit", best)};
  }
  // Last, however much it gains, since it changes results.
  const double int8 = overall(kInt8Gain / kLosslessGain);
  if (best == kLeastGain && int8 > best && tally.int8_input == 0 &&
      (tally.collnet || !tally.plugin))
    answer = {"int8", text("set WEFT_COMPRESS=int8, if sums may be rounded twice", int8)};
  return answer;
}

Answer FindChange(const Scene& scene, const v1::Verdict& verdict, const Tally& tally,
                  std::string_view limit, double reduced) {
  const std::string who = scene.Who({verdict.ranks().begin(), verdict.ranks().end()});
  if (limit == "late_rank") return {"fix_rank", absl::StrCat("mend ", who)};
  if (limit == "link" && (verdict.cause() == kLink || verdict.verdict() == kLinkDown))
    return {"fix_link", "mend the link that `weftctl why` names"};
  if (limit == "reducers" && !verdict.reducers().empty())
    return {"fix_reducer", absl::StrCat("mend or drain reducer ", verdict.reducers(0))};
  if (Bypassed(tally)) return {"load_net", "set NCCL_NET=weft, so that NCCL uses Weft's network"};
  if (limit == "compute") return {"none", "none in Weft; the collectives take little of the time"};
  if (limit == "latency")
    return {"larger_calls", "make fewer and larger calls, as with larger buckets"};
  if (limit == "cpu")
    return {"more_cpus",
            "give the ranks more CPUs, and WEFT_LINK_SPEED if their links report none"};
  if (limit == "unknown") return {"none", "not known, until the limit is"};
  return Lighten(tally, reduced);
}

uint64_t Whole(double bytes) { return static_cast<uint64_t>(std::clamp(bytes, 0.0, 1e19)); }

}  // namespace

v1::Gain Assess(const Evidence& evidence, const v1::Verdict& verdict) {
  const Scene scene(evidence);
  const Tally tally(scene);
  v1::Gain gain;
  const double total = tally.wire_bytes() + tally.shared;
  for (const auto& [path, bytes] : {std::pair("ring", tally.net),
                                    {tally.collnet ? "collnet" : "ranks", tally.between_ranks},
                                    {"reducers", tally.to_reducers},
                                    {"shared_memory", tally.shared}}) {
    if (bytes > kLeastShare * total) (*gain.mutable_paths())[path] = bytes / total;
  }
  const bool coded = tally.codec_output > 0 && tally.codec_input > kLeastShare * tally.raw;
  gain.set_codec(!coded ? "none" : 2 * tally.int8_input > tally.codec_input ? "int8" : "lossless");
  gain.set_shrinkage(coded ? (tally.codec_input + tally.raw) / (tally.codec_output + tally.raw)
                           : 1);
  gain.set_wire_bytes(Whole(tally.wire_bytes()));
  gain.set_ring_bytes(Whole(tally.ring_bytes));
  gain.set_unused(WhyUnused(scene, tally));

  const double reduced = ReducedShare(tally, gain.shrinkage());
  const Answer limit = FindLimit(verdict, tally, Activity(scene), reduced);
  gain.set_limit(limit.code);
  gain.set_limit_text(limit.text);
  const Answer change = FindChange(scene, verdict, tally, limit.code, reduced);
  gain.set_change(change.code);
  gain.set_change_text(change.text);
  return gain;
}

}  // namespace weft::diagnosis
