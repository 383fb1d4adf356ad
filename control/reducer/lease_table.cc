#include "control/reducer/lease_table.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "collnet/plan/ring_sizes.h"
#include "collnet/reducer/shard.h"
#include "transport/port/worker.h"

namespace weft::control {
namespace {

// Longer than the gap between a training job's bursts.
constexpr Nanos kIdleAfter = 2 * kSecond;

uint64_t ShardBytes(int ranks) { return collnet::RingSizes::For(ranks).bytes_per_shard(ranks); }

// The most that a group can use of one reducer. Links often carry somewhat more than they report.
uint64_t Demand(const LeaseTable::Request& request) {
  return request.link_mbps != 0 ? uint64_t{2} * request.link_mbps * request.ranks : UINT32_MAX;
}

// Those that hold one share between them.
using Tenant = std::tuple<std::string_view, uint64_t, uint64_t>;
Tenant TenantOf(const LeaseTable::Request& request) {
  return {request.job, request.link, request.link != 0 ? 0 : request.group};
}

std::string Describe(const LeaseTable::Request& request) {
  return absl::StrCat("a group of ", request.ranks, " ranks in job ", request.job);
}

}  // namespace

// A shard, for use from outside its progress loop.
class LeaseTable::RunningShard {
 public:
  static absl::StatusOr<std::unique_ptr<RunningShard>> Open(transport::Host& host,
                                                            const Request& request) {
    auto shard = std::make_unique<RunningShard>();
    WEFT_ASSIGN_OR_RETURN(const auto worker, host.AcquireWorker());
    const std::scoped_lock lock(worker->loop());
    WEFT_ASSIGN_OR_RETURN(
        shard->shard_,
        collnet::Shard::Open(*worker, request.ranks, collnet::RingSizes::For(request.ranks),
                             request.versions));
    shard->worker_ = worker;
    shard->contact = shard->shard_->contact();
    worker->loop().Add(shard->shard_.get());
    return shard;
  }

  ~RunningShard() {
    if (worker_ == nullptr) return;
    const std::scoped_lock lock(worker_->loop());
    worker_->loop().Remove(shard_.get());
    shard_.reset();
  }

  // Returns whether anything was reduced since the last call.
  bool Refresh(metrics::CodecBytes& codec_bytes) {
    const std::scoped_lock lock(worker_->loop());
    ended = shard_->ended();
    traffic = shard_->traffic();
    codec_bytes += shard_->TakeCodecBytes();
    return std::exchange(reduced_, shard_->reduced_bytes()) != shard_->reduced_bytes();
  }

  // A group that was asked to leave is on its way, and takes a new lease to come back.
  void SetGrant(uint32_t mbps) {
    if (grant_ == 0 || std::exchange(grant_, mbps) == mbps) return;
    const std::scoped_lock lock(worker_->loop());
    shard_->SetGrant(mbps);
  }

  transport::Contact contact;
  metrics::Traffic traffic;
  bool ended = false;

 private:
  std::shared_ptr<transport::Worker> worker_;
  std::unique_ptr<collnet::Shard> shard_;
  uint64_t reduced_ = 0;
  uint32_t grant_ = UINT32_MAX;
};

LeaseTable::LeaseTable(transport::Host& host, Capacity capacity)
    : host_(host), capacity_(capacity) {}

LeaseTable::~LeaseTable() = default;

absl::StatusOr<LeaseTable::Granted> LeaseTable::Open(const Request& request) {
  const std::scoped_lock lock(mutex_);
  if (draining_ || groups_.contains(request.group)) return Granted();
  const uint64_t each = ShardBytes(request.ranks);
  const uint64_t room = capacity_.memory_bytes - MemoryUsed();
  if (room < each) {
    return absl::ResourceExhaustedError(
        absl::StrCat("it is full: the lease needs ", base::BytesText(static_cast<double>(each)),
                     ", and ", base::BytesText(static_cast<double>(room)),
                     " is left; raise its --memory, or add reducers"));
  }
  const uint64_t threads = host_.threads();
  const uint64_t to_fill_link =
      (std::min<uint64_t>(capacity_.link_mbps, Demand(request)) * threads - 1) /
          capacity_.cpu_mbps +
      1;
  const uint64_t strands = std::max(1U, request.strands);
  const uint64_t wanted = (std::min(to_fill_link, threads) + strands - 1) / strands * strands;
  uint64_t count = std::min<uint64_t>(
      {wanted, room / each, static_cast<uint64_t>(std::max(1, request.max_shards))});
  if (count > strands) count -= count % strands;

  Group group{.row = {.request = request}, .busy_at = base::Now()};
  Granted granted;
  for (uint64_t i = 0; i < count; ++i) {
    absl::StatusOr<std::unique_ptr<RunningShard>> shard = RunningShard::Open(host_, request);
    if (!shard.ok() && i == 0) return shard.status();
    if (!shard.ok()) break;  // Fewer are of use too.
    granted.shards.push_back((*shard)->contact);
    group.shards.push_back(*std::move(shard));
  }
  const Group& stored = groups_[request.group] = std::move(group);
  ++opened_;
  Grant();
  granted.mbps_per_shard = stored.row.granted_mbps / granted.shards.size();
  base::LogInfo("leased to " + Describe(request));
  return granted;
}

void LeaseTable::SetDraining(bool draining) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(draining_, draining) == draining) return;
  base::LogInfo(draining ? "draining" : "taking groups again");
  Grant();
}

void LeaseTable::Balance() {
  const std::scoped_lock lock(mutex_);
  const Nanos now = base::Now();
  metrics::Traffic open;
  for (auto& [id, group] : groups_) {
    for (const auto& shard : group.shards) {
      if (shard->Refresh(codec_bytes_)) group.busy_at = now;
      (shard->ended ? closed_traffic_ : open) += shard->traffic;
    }
    std::erase_if(group.shards, [](const auto& shard) { return shard->ended; });
    group.row.idle = now - group.busy_at > kIdleAfter;
    if (group.shards.empty()) base::LogInfo(Describe(group.row.request) + " has left");
  }
  std::erase_if(groups_, [](const auto& item) { return item.second.shards.empty(); });
  Grant();

  traffic_ = open += closed_traffic_;
  if (now - load_since_ >= kSecond) {
    load_mbps_ = (traffic_.received_bytes - load_from_) * 8 * kMicrosecond / (now - load_since_);
    load_since_ = now;
    load_from_ = traffic_.received_bytes;
  }
}

void LeaseTable::Grant() {
  const uint32_t total = std::min(capacity_.link_mbps, capacity_.cpu_mbps);
  // What a slow group cannot use goes to the others.
  std::map<Tenant, uint64_t> busy;  // Their demands.
  std::set<Tenant> tenants;
  for (const auto& [id, group] : groups_) {
    const Request& request = group.row.request;
    tenants.insert(TenantOf(request));
    if (!group.row.idle)
      busy[TenantOf(request)] = std::max(busy[TenantOf(request)], Demand(request));
  }
  std::vector<uint64_t> demands;
  for (const auto& [tenant, demand] : busy) demands.push_back(demand);
  std::ranges::sort(demands, std::greater());
  uint64_t left = total;
  for (; demands.size() > 1 && demands.back() < left / demands.size(); demands.pop_back())
    left -= demands.back();
  for (auto& [id, group] : groups_) {
    const auto shards = static_cast<uint32_t>(group.shards.size());
    const auto share = static_cast<uint32_t>(
        std::min(Demand(group.row.request), busy.contains(TenantOf(group.row.request))
                                                ? left / demands.size()
                                                : total / tenants.size()));
    const uint32_t per_thread = capacity_.cpu_mbps / host_.threads();
    const uint32_t each = draining_ ? 0 : std::max(1U, std::min(share / shards, per_thread));
    group.row.shards = static_cast<int>(shards);
    group.row.granted_mbps = each * shards;
    for (const auto& shard : group.shards) shard->SetGrant(each);
  }
}

uint64_t LeaseTable::MemoryUsed() const {
  uint64_t used = 0;
  for (const auto& [id, group] : groups_) {
    used += group.shards.size() * ShardBytes(group.row.request.ranks);
  }
  return used;
}

LeaseTable::Snapshot LeaseTable::Read() const {
  const std::scoped_lock lock(mutex_);
  Snapshot snapshot{{}, MemoryUsed(), load_mbps_, draining_, opened_, traffic_, codec_bytes_};
  for (const auto& [id, group] : groups_) snapshot.leases.push_back(group.row);
  return snapshot;
}

}  // namespace weft::control
