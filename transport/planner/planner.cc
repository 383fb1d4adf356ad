#include "transport/planner/planner.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/log.h"

namespace weft::transport {
namespace {

// Cover() tries one link and two, which is every cover of two types.
constexpr std::array<MemoryTypes, 2> kTypes = {kHostMemory, kCudaMemory};
constexpr MemoryTypes kKnownTypes = kHostMemory | kCudaMemory;

std::string TypeNames(MemoryTypes types) {
  if (types == kKnownTypes) return "host+cuda";
  return types == kHostMemory ? "host" : "cuda";
}

uint32_t LinkMbps(const LaneDevice& a, const LaneDevice& b) {
  const auto speed = [](uint32_t mbps) { return mbps != 0 ? mbps : LaneDevice::kAssumedMbps; };
  return std::min(speed(a.mbps), speed(b.mbps));
}

// One end's devices, sorted, so that the order of its offer decides nothing.
struct End {
  End(const LaneOffer& offer, bool is_local)
      : local(is_local), offered_as(offer.devices.size()), used(offer.devices.size()) {
    std::iota(offered_as.begin(), offered_as.end(), 0);
    std::ranges::stable_sort(offered_as, {},
                             [&](uint16_t i) -> const LaneDevice& { return offer.devices[i]; });
    for (const uint16_t i : offered_as) devices.push_back(offer.devices[i]);
  }

  bool local;
  std::vector<LaneDevice> devices;
  std::vector<uint16_t> offered_as;
  std::vector<uint16_t> used;  // Paths.
};

struct Link {
  std::array<int, 2> device;  // At each end.
  MemoryTypes memory;
  uint32_t mbps;
  bool routed;
  MemoryTypes fast_for = 0;  // The types whose filter it passes.
};

class Planner {
 public:
  Planner(const LaneOffer& local, const LaneOffer& remote)
      : ends_{End(local, true), End(remote, false)},
        limit_(std::min(local.max_lanes, remote.max_lanes)) {
    // Both ends then make the same computation, ties included.
    if (ends_[1].devices < ends_[0].devices) std::swap(ends_[0], ends_[1]);
    ListLinks();
    RankLinks();
  }

  absl::StatusOr<LanePlan> Run() && {
    if (links_.empty()) {
      Explain();
      return absl::FailedPreconditionError(absl::StrCat("no device reaches one of the peer's: [",
                                                        absl::StrJoin(plan_.left_out, "] ["), "]"));
    }
    if (!Cover()) {
      return absl::FailedPreconditionError(
          absl::StrCat("a limit of ", limit_, " lanes cannot carry ", TypeNames(reachable_),
                       " memory; raise the lane limit, or give each type a device or path"));
    }
    while (plan_.lanes.size() < limit_) {
      const Link* next = NextLink();
      if (next == nullptr) break;
      Add(*next, next->fast_for);
    }
    Explain();
    return std::move(plan_);
  }

 private:
  const LaneDevice& DeviceOf(const Link& link, int end) const {
    return ends_[end].devices[link.device[end]];
  }
  int Used(const Link& link, int end) const { return ends_[end].used[link.device[end]]; }
  bool HasFreePaths(const Link& link) const {
    return Used(link, 0) < DeviceOf(link, 0).paths && Used(link, 1) < DeviceOf(link, 1).paths;
  }

  void ListLinks() {
    // Equal ends cannot tell which is which, so their plan has to be its own mirror image.
    const bool twins = ends_[0].devices == ends_[1].devices;
    MemoryTypes direct = 0;
    for (int i = 0; i < std::ssize(ends_[0].devices); ++i) {
      for (int j = 0; j < std::ssize(ends_[1].devices); ++j) {
        const LaneDevice& a = ends_[0].devices[i];
        const LaneDevice& b = ends_[1].devices[j];
        const MemoryTypes memory = a.memory & b.memory & kKnownTypes;
        const bool routed = a.network != b.network;
        if ((twins && i != j) || a.medium != b.medium || a.medium > Medium::kFabric ||
            memory == 0 || a.paths == 0 || b.paths == 0 ||
            (routed && !(a.medium == Medium::kFabric && a.routed && b.routed))) {
          continue;
        }
        links_.push_back({{i, j}, memory, LinkMbps(a, b), routed});
        if (!routed) direct |= memory;
        reachable_ |= memory;
      }
    }
    std::erase_if(links_,
                  [&](const Link& link) { return link.routed && (link.memory & ~direct) == 0; });
  }

  void RankLinks() {
    std::ranges::stable_sort(links_, {}, [&](const Link& link) {
      const LaneDevice& a = DeviceOf(link, 0);
      const LaneDevice& b = DeviceOf(link, 1);
      // Like names and positions are usually on one rail. Routes may not cross rails at all.
      const bool crosses = a.name != b.name;
      return std::tuple(-int64_t{link.mbps}, a.medium, link.routed, link.routed && crosses,
                        a.distance + b.distance, crosses,
                        std::abs(link.device[0] - link.device[1]));
    });
    for (const MemoryTypes type : kTypes) {
      for (Link& link : links_) {
        if ((link.memory & type) != 0 && uint64_t{link.mbps} * kSlowRatio >= BestMbps(type)) {
          link.fast_for |= type;
        }
      }
    }
  }

  // Of the best link that has any of `types`.
  uint32_t BestMbps(MemoryTypes types) const {
    return std::ranges::find_if(links_,
                                [&](const Link& link) { return (link.memory & types) != 0; })
        ->mbps;
  }

  // Whether these two links, or one given twice, fit and carry every type.
  bool Covers(const Link& first, const Link& second) const {
    if ((first.memory | second.memory) != reachable_) return false;
    if (&first == &second) return limit_ >= 1;
    const auto clash = [&](int end) {
      return first.device[end] == second.device[end] && DeviceOf(first, end).paths < 2;
    };
    return limit_ >= 2 && !clash(0) && !clash(1);
  }

  bool Cover() {
    // Finds the fastest slower link that any cover has, then the best partner of any that fast.
    std::optional<std::pair<size_t, size_t>> best;
    for (size_t slower = 0; slower < links_.size(); ++slower) {
      if (best && links_[slower].mbps < links_[best->second].mbps) break;
      for (size_t faster = 0; faster <= slower && (!best || faster < best->first); ++faster) {
        if (Covers(links_[faster], links_[slower])) best = {faster, slower};
      }
    }
    if (!best) return false;
    const Link& first = links_[best->first];
    const Link& second = links_[best->second];
    // The filter never takes a type's only lane.
    Add(first, first.memory);
    if (first.memory != reachable_) Add(second, second.fast_for | (reachable_ & ~first.memory));
    return true;
  }

  const Link* NextLink() const {
    const Link* next = nullptr;
    const auto load = [&](const Link& link) { return Used(link, 0) + Used(link, 1); };
    for (const Link& link : links_) {
      if (link.fast_for == 0 || !HasFreePaths(link)) continue;
      if (next == nullptr || load(link) < load(*next)) next = &link;
    }
    return next;
  }

  void Add(const Link& link, MemoryTypes memory) {
    PlannedLane lane{.medium = DeviceOf(link, 0).medium,
                     .memory = memory,
                     .mbps = link.mbps,
                     .routed = link.routed};
    for (const int side : {0, 1}) {
      End& end = ends_[side];
      const int device = link.device[side];
      (end.local ? lane.local : lane.remote) = {end.offered_as[device], end.used[device]++};
    }
    plan_.lanes.push_back(lane);
    for (const int word : {link.device[0], link.device[1], int{memory}}) {
      plan_.fingerprint = (plan_.fingerprint ^ (word + 1)) * 0x100000001b3;  // FNV's prime.
    }
  }

  std::string WhyNoLink(int side, const LaneDevice& device) const {
    if (device.paths == 0) return "it has no path";
    bool medium = false;
    bool network = false;
    for (const LaneDevice& other : ends_[1 - side].devices) {
      if (other.medium != device.medium || other.paths == 0) continue;
      medium = true;
      network |= other.network == device.network;
    }
    if (!medium) return "the other end has no device of its kind";
    if (network) return "it shares no memory type with a device that it reaches";
    if (device.medium != Medium::kFabric) return "the other end is on another host";
    return absl::StrCat("the other end has no device on ",
                        device.network.empty() ? "its fabric" : base::Printable(device.network));
  }

  std::string WhyUnused(int side, int device) const {
    const Link* best = nullptr;
    bool fast = false;
    for (const Link& link : links_) {
      if (link.device[side] != device) continue;
      if (link.fast_for != 0 && HasFreePaths(link)) {
        return absl::StrCat("the limit of ", limit_, " lanes is reached");
      }
      fast |= link.fast_for != 0;
      if (best == nullptr) best = &link;
    }
    if (best == nullptr) return WhyNoLink(side, ends_[side].devices[device]);
    if (fast) return "the devices that it could use at the other end have no path left";
    return absl::StrCat(best->mbps, " Mbit/s is under 1/", kSlowRatio, " of the best link's ",
                        BestMbps(best->memory));
  }

  void Explain() {
    const int local_side = ends_[0].local ? 0 : 1;
    for (const int side : {local_side, 1 - local_side}) {
      const End& end = ends_[side];
      for (int i = 0; i < std::ssize(end.devices); ++i) {
        const LaneDevice& device = end.devices[i];
        if (end.used[i] != 0 && end.used[i] == device.paths) continue;
        std::string line = absl::StrCat(end.local ? "" : "peer's ", base::Printable(device.name));
        if (end.used[i] != 0) {
          absl::StrAppend(&line, ", ", device.paths - end.used[i], " of ", device.paths, " paths");
        }
        plan_.left_out.push_back(absl::StrCat(line, ": ", WhyUnused(side, i)));
      }
    }
  }

  std::array<End, 2> ends_;
  const size_t limit_;
  std::vector<Link> links_;  // Best first.
  MemoryTypes reachable_ = 0;
  LanePlan plan_;
};

}  // namespace

absl::StatusOr<LanePlan> PlanLanes(const LaneOffer& local, const LaneOffer& remote) {
  if (const size_t most = std::max(local.devices.size(), remote.devices.size());
      most > LaneOffer::kMaxDevices) {
    return absl::InvalidArgumentError(absl::StrCat("one end offers ", most, " devices, of at most ",
                                                   LaneOffer::kMaxDevices,
                                                   "; name fewer in WEFT_IFNAME"));
  }
  return Planner(local, remote).Run();
}

std::string Describe(const PlannedLane& lane, const LaneOffer& local, const LaneOffer& remote) {
  const auto name = [](const LaneOffer& offer, const LaneEnd& end) {
    return absl::StrCat(base::Printable(offer.devices[end.device].name), "/", end.path);
  };
  return absl::StrCat(name(local, lane.local), " -> ", name(remote, lane.remote), ", ", lane.mbps,
                      " Mbit/s, ", TypeNames(lane.memory), lane.routed ? ", routed" : "");
}

}  // namespace weft::transport
