// A slow link holds all ranks up alike, so time in calls cannot show it. Queues can: data waits on
// the way to and from one host, and nowhere else. That alone is not enough, since of equal links
// that are all full, one ends up with the whole queue. The link must also carry far less than it is
// known to be able to.
#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "control/diagnosis/scene.h"

namespace weft::diagnosis {
namespace {

constexpr double kLeastSeconds = 7;
constexpr double kLeastQueued = 0.3;
constexpr double kQueueRatio = 4;
constexpr double kRateRatio = 2.5;
// A host that leaves data unread this often acknowledges late too, as if its link were slow.
constexpr double kMostUnread = 0.3;
constexpr int kNoHost = -1;

// The ranks that have an address in common.
struct Host {
  Ranks ranks;
  double outward = 0;  // Shares of the time for which data was queued.
  double inward = 0;
  double unread = 0;
  double mbps = 0;
  double peak_mbps = 0;
  double link_mbps = 0;

  double queued() const { return std::max(outward, inward); }
};

struct Path {
  int from = 0;
  int to = kNoHost;  // Or a reducer.
  double queued = 0;
};

struct Network {
  std::vector<Host> hosts;
  std::vector<Path> paths;
};

Network Survey(const Scene& scene) {
  Network network;
  std::map<std::string_view, int> host_at;
  std::vector<std::pair<int, const v1::LinkLoad*>> loads;
  for (const auto& [rank, process] : scene.processes()) {
    const v1::LinkLoad& load = process->link();
    if (!Current(*process) || load.own_addresses().empty()) continue;
    if (load.seconds() < kLeastSeconds) return {};
    int index = static_cast<int>(network.hosts.size());
    for (const std::string& address : load.own_addresses()) {
      if (host_at.contains(address)) index = host_at[address];
    }
    if (index == std::ssize(network.hosts)) network.hosts.emplace_back();
    for (const std::string& address : load.own_addresses()) host_at[address] = index;
    loads.emplace_back(index, &load);
    Host& host = network.hosts[index];
    host.ranks.insert(rank);
    host.outward = std::max(host.outward, load.queued_share());
    host.unread = std::max(host.unread, load.unread_share());
    host.mbps += load.mbps();
    host.peak_mbps = std::max(host.peak_mbps, load.peak_mbps());
    host.link_mbps = load.link_mbps();
  }
  for (const auto& [from, load] : loads) {
    for (const v1::LinkLoad::Remote& remote : load->remotes()) {
      const auto found = host_at.find(remote.address());
      const int to = found == host_at.end() ? kNoHost : found->second;
      network.paths.push_back({from, to, remote.queued_share()});
      if (to == kNoHost) continue;
      network.hosts[to].inward = std::max(network.hosts[to].inward, remote.queued_share());
    }
  }
  return network;
}

// Whether other paths carry data too, and with next to no queue.
bool StandsOut(const Network& network, int index) {
  const double queued = network.hosts[index].queued();
  bool witnessed = false;
  int own = 0;
  bool to_a_rank = false;
  for (const Path& path : network.paths) {
    if (path.from == index || path.to == index) {
      const bool counts = kQueueRatio * path.queued > queued;
      own += counts ? 1 : 0;
      to_a_rank |= counts && path.to != kNoHost;
      continue;
    }
    if (kQueueRatio * path.queued > queued) return false;
    witnessed = true;
  }
  // One queue on the way to a reducer may be the reducer's.
  return witnessed && (own > 1 || to_a_rank);
}

// How it is known that the host's link should do far better. Empty if that is not known.
std::string Shortfall(const Network& network, const Host& host) {
  const double mbps = host.mbps / host.queued();
  if (kRateRatio * mbps < host.peak_mbps) {
    return absl::StrCat("it carries about ", base::SpeedText(mbps), ", and has carried ",
                        base::SpeedText(host.peak_mbps));
  }
  std::vector<double> speeds;
  speeds.reserve(network.hosts.size());
  for (const Host& other : network.hosts) speeds.push_back(other.link_mbps);
  std::ranges::sort(speeds);
  const double usual = speeds[speeds.size() / 2];
  if (host.link_mbps == 0 || kRateRatio * host.link_mbps >= usual) return "";
  return absl::StrCat("it reports ", base::SpeedText(host.link_mbps), ", and the others ",
                      base::SpeedText(usual));
}

}  // namespace

Finding FindSlowLink(const Scene& scene) {
  const Network network = Survey(scene);
  std::vector<const Host*> suspects;
  for (int index = 0; index < std::ssize(network.hosts); ++index) {
    const Host& host = network.hosts[index];
    if (host.queued() < kLeastQueued || !StandsOut(network, index)) continue;
    if (host.unread > kMostUnread) return std::nullopt;
    suspects.push_back(&host);
  }
  // Where only one path is queued, either end may be at fault, unless one of them says so.
  if (suspects.size() == 2) {
    std::ranges::sort(suspects, {}, &Host::link_mbps);
    if (suspects[0]->link_mbps > 0 && kRateRatio * suspects[0]->link_mbps < suspects[1]->link_mbps)
      suspects.pop_back();
  }
  const std::string shortfall = suspects.empty() ? "" : Shortfall(network, *suspects[0]);
  if (shortfall.empty()) return std::nullopt;
  Ranks ranks;
  for (const Host* host : suspects) ranks.insert(host->ranks.begin(), host->ranks.end());
  const std::string evidence = absl::StrFormat(": %s; data queues there %.0f%% of the time",
                                               shortfall, 100 * suspects[0]->queued());
  v1::Verdict verdict =
      suspects.size() > 1
          ? scene.Verdict(kSlow, {},
                          absl::StrCat("one of ", List(ranks),
                                       " holds the job up by its link, not its compute", evidence,
                                       "; `weftctl probe` can tell which"))
          : scene.Verdict(kSlow, ranks,
                          absl::StrCat(scene.Who(ranks), Plural(ranks, "", " are on a host that"),
                                       " holds the job up by its link, not its compute", evidence));
  verdict.set_cause(kLink);
  return verdict;
}

}  // namespace weft::diagnosis
