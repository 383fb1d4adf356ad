#include "control/reducer/lease_table.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "collnet/engine/lease.h"
#include "collnet/plan/staging.h"
#include "control/text.h"
#include "metrics/log.h"
#include "transport/os/status.h"
#include "transport/worker.h"

namespace weft::control {
namespace {

// Longer than the gap between a training job's bursts.
constexpr Nanos kIdleAfter = 2 * kSecond;

uint64_t ShardBytes(int ranks) {
  return collnet::Staging::For(ranks).bytes_per_reducer_link() * ranks;
}

std::string Describe(const LeaseTable::Request& request) {
  return absl::StrCat("a group of ", request.ranks, " ranks in job ", request.job);
}

}  // namespace

// A lease's engine, for use from outside its progress loop.
class LeaseTable::Shard {
 public:
  static absl::StatusOr<std::unique_ptr<Shard>> Open(transport::Host& host, int ranks) {
    auto shard = std::make_unique<Shard>();
    WEFT_ASSIGN_OR_RETURN(const auto worker, host.AcquireWorker());
    const std::scoped_lock lock(worker->loop());
    WEFT_ASSIGN_OR_RETURN(shard->lease_,
                          collnet::Lease::Open(*worker, ranks, collnet::Staging::For(ranks)));
    shard->worker_ = worker;
    shard->contact = shard->lease_->contact();
    worker->loop().Add(shard->lease_.get());
    return shard;
  }

  ~Shard() {
    if (worker_ == nullptr) return;
    const std::scoped_lock lock(worker_->loop());
    worker_->loop().Remove(lease_.get());
    lease_.reset();
  }

  // Returns whether anything was reduced since the last call.
  bool Refresh() {
    const std::scoped_lock lock(worker_->loop());
    ended = lease_->ended();
    traffic = lease_->traffic();
    return std::exchange(reduced_, lease_->reduced_bytes()) != lease_->reduced_bytes();
  }

  // A group that was asked to leave is on its way, and takes a new lease to come back.
  void SetGrant(uint32_t mbps) {
    if (grant_ == 0 || std::exchange(grant_, mbps) == mbps) return;
    const std::scoped_lock lock(worker_->loop());
    lease_->SetGrant(mbps);
  }

  transport::Contact contact;
  metrics::Traffic traffic;
  bool ended = false;

 private:
  std::shared_ptr<transport::Worker> worker_;
  std::unique_ptr<collnet::Lease> lease_;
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
    return absl::ResourceExhaustedError(absl::StrCat(
        "it is full: the lease needs ", BytesText(static_cast<double>(each)), ", and ",
        BytesText(static_cast<double>(room)), " is left; raise its --memory, or add reducers"));
  }
  const uint64_t threads = host_.threads();
  const uint64_t to_fill_link = (capacity_.link_mbps * threads - 1) / capacity_.cpu_mbps + 1;
  const uint64_t count = std::min(
      {to_fill_link, threads, room / each, static_cast<uint64_t>(std::max(1, request.max_shards))});

  Group group{.row = {.request = request}, .busy_at = os::Now()};
  Granted granted;
  for (uint64_t i = 0; i < count; ++i) {
    WEFT_ASSIGN_OR_RETURN(auto shard, Shard::Open(host_, request.ranks));
    granted.shards.push_back(shard->contact);
    group.shards.push_back(std::move(shard));
  }
  const Group& stored = groups_[request.group] = std::move(group);
  ++opened_;
  Grant();
  granted.mbps_per_shard = stored.row.granted_mbps / count;
  metrics::LogInfo("leased to " + Describe(request));
  return granted;
}

void LeaseTable::SetDraining(bool draining) {
  const std::scoped_lock lock(mutex_);
  if (std::exchange(draining_, draining) == draining) return;
  metrics::LogInfo(draining ? "draining" : "taking groups again");
  Grant();
}

void LeaseTable::Balance() {
  const std::scoped_lock lock(mutex_);
  const Nanos now = os::Now();
  metrics::Traffic open;
  for (auto& [id, group] : groups_) {
    for (const auto& shard : group.shards) {
      if (shard->Refresh()) group.busy_at = now;
      (shard->ended ? closed_traffic_ : open) += shard->traffic;
    }
    std::erase_if(group.shards, [](const auto& shard) { return shard->ended; });
    group.row.idle = now - group.busy_at > kIdleAfter;
    if (group.shards.empty()) metrics::LogInfo(Describe(group.row.request) + " has left");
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
  const size_t busy =
      std::ranges::count_if(groups_, [](const auto& item) { return !item.second.row.idle; });
  for (auto& [id, group] : groups_) {
    const auto shards = static_cast<uint32_t>(group.shards.size());
    const auto share = static_cast<uint32_t>(total / (group.row.idle ? groups_.size() : busy));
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
  Snapshot snapshot{{}, MemoryUsed(), load_mbps_, draining_, opened_, traffic_};
  for (const auto& [id, group] : groups_) snapshot.leases.push_back(group.row);
  return snapshot;
}

}  // namespace weft::control
