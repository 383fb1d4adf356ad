#include "control/coordinator/reducer_registry.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/log.h"
#include "collnet/group_options.h"
#include "collnet/plan/ring_sizes.h"
#include "control/proto/reducers.grpc.pb.h"
#include "control/rpc/channel.h"

namespace weft::control {
namespace {

using grpc::ServerContext;
using grpc::StatusCode;

constexpr std::chrono::milliseconds kServeWait(400);
constexpr std::chrono::milliseconds kAnswerWait(3000);
// A reducer that has not called for this long is likely frozen, and is not worth waiting for.
constexpr Nanos kPassOverAfter = 1500 * kMillisecond;
constexpr Nanos kForgetAfter = 5 * kSecond;
constexpr size_t kMaxReducers = 1024;
constexpr size_t kMaxNameBytes = 1024;

uint32_t ShardsHeld(const v1::ReducerStatus& status, uint64_t group) {
  const auto found = std::ranges::find(status.leases(), group, &v1::LeaseStatus::group);
  return found == status.leases().end() ? 0 : found->shards();
}

// What one more group would get.
uint32_t SpareMbps(const v1::ReducerStatus& status, const v1::LeaseRequest& request) {
  const auto ranks = static_cast<int>(request.ranks());
  if (status.memory_used_bytes() + collnet::RingSizes::For(ranks).bytes_per_shard(ranks) >
      status.memory_budget_bytes()) {
    return 0;
  }
  return std::min(status.link_mbps(), status.cpu_mbps()) / (status.leases_size() + 1);
}

class ReducerRegistry final : public v1::Reducers::Service {
 public:
  explicit ReducerRegistry(rpc::Gate& gate) : gate_(gate) {}

  grpc::Status Serve(ServerContext* context, const v1::ServeRequest* request,
                     v1::ServeResponse* response) override {
    const auto admitted = gate_.Admit(*context, rpc::Right::kReduce);
    if (!admitted.ok()) return rpc::ToGrpc(admitted.status());
    const uint64_t incarnation = request->status().incarnation();
    std::unique_lock lock(mutex_);
    Expire();
    if (request->status().name().size() > kMaxNameBytes) {
      return {StatusCode::INVALID_ARGUMENT,
              absl::StrCat("a reducer's name has at most ", kMaxNameBytes, " bytes")};
    }
    const bool fresh = !reducers_.contains(incarnation);
    if (fresh) {
      if (reducers_.size() >= kMaxReducers) {
        return {StatusCode::RESOURCE_EXHAUSTED,
                absl::StrCat("a coordinator takes at most ", kMaxReducers, " reducers")};
      }
      base::LogInfo(absl::StrCat("reducer ", request->status().name(), " has registered"));
      reducers_[incarnation] = std::make_shared<Entry>();
    }
    const std::shared_ptr<Entry> entry = reducers_[incarnation];
    entry->status = request->status();
    entry->heard = base::Now();
    for (const v1::LeaseAnswer& answer : request->answers()) {
      const auto found = awaited_.find({answer.group(), incarnation});
      if (found == awaited_.end()) continue;
      *found->second = answer;
      awaited_.erase(found);
      answered_.notify_all();
    }
    entry->ordered.wait_for(lock, kServeWait, [&] {
      return fresh || !entry->orders.orders().empty() || entry->orders.has_drain();
    });
    if (context->IsCancelled()) {
      Forget(incarnation);
      return grpc::Status::CANCELLED;
    }
    *response = std::exchange(entry->orders, {});
    return grpc::Status::OK;
  }

  grpc::Status Lease(ServerContext* context, const v1::LeaseRequest* request,
                     v1::LeaseResponse* response) override {
    const auto admitted = gate_.Admit(*context, rpc::Right::kMember, request->job());
    if (!admitted.ok()) return rpc::ToGrpc(admitted.status());
    if (request->ranks() < 1 || request->ranks() > collnet::kMaxRanks ||
        request->job().size() > kMaxNameBytes) {
      return {StatusCode::INVALID_ARGUMENT,
              absl::StrCat("a group has 1 to ", collnet::kMaxRanks,
                           " ranks, and a name of at most ", kMaxNameBytes, " bytes")};
    }
    std::unique_lock lock(mutex_);
    Expire();
    uint32_t shards = request->max_shards();
    const std::vector<Entry*> chosen = Choose(*request, shards);
    response->set_held_shards(request->max_shards() - shards);
    for (Entry* entry : chosen) {
      v1::LeaseRequest& order = *entry->orders.add_orders() = *request;
      order.set_job(admitted->job.empty() ? admitted->Qualify(request->job()) : admitted->job);
      order.clear_skip();
      order.set_max_shards(shards / chosen.size());
      entry->ordered.notify_all();
      v1::LeaseAnswer& answer = *response->add_answers();
      answer.set_name(entry->status.name());
      answer.set_incarnation(entry->status.incarnation());
      answer.set_refusal(v1::LeaseAnswer::REFUSAL_UNREACHABLE);
      answer.set_reason("it did not answer the coordinator");
      awaited_[{request->group(), answer.incarnation()}] = &answer;
    }
    const auto is_ours = [&](const auto& item) { return item.first.first == request->group(); };
    answered_.wait_for(lock, kAnswerWait, [&] { return std::ranges::none_of(awaited_, is_ours); });
    std::erase_if(awaited_, is_ours);
    return grpc::Status::OK;
  }

  grpc::Status ListReducers(ServerContext* context, const v1::ListReducersRequest* /*request*/,
                            v1::ListReducersResponse* response) override {
    const auto admitted = gate_.Admit(*context, rpc::Right::kRead);
    if (!admitted.ok()) return rpc::ToGrpc(admitted.status());
    const std::scoped_lock lock(mutex_);
    Expire();
    for (const Entry* entry : ByName()) {
      v1::ReducerStatus& status = *response->add_reducers() = entry->status;
      for (v1::LeaseStatus& lease : *status.mutable_leases()) {
        lease.clear_group();
        if (!admitted->Covers(lease.job())) lease.clear_job();
      }
    }
    return grpc::Status::OK;
  }

  grpc::Status Drain(ServerContext* context, const v1::DrainRequest* request,
                     v1::DrainResponse* /*response*/) override {
    const auto admitted = gate_.Admit(*context, rpc::Right::kAct);
    if (!admitted.ok()) return rpc::ToGrpc(admitted.status());
    const std::scoped_lock lock(mutex_);
    Expire();
    bool found = false;
    for (const auto& [incarnation, entry] : reducers_) {
      if (entry->status.name() != request->name()) continue;
      found = true;
      entry->orders.set_drain(!request->undo());
      entry->ordered.notify_all();
    }
    if (found) return grpc::Status::OK;
    return {StatusCode::NOT_FOUND,
            absl::StrCat("there is no reducer named ", request->name().substr(0, kMaxNameBytes),
                         "; `weftctl reducers` lists them")};
  }

 private:
  struct Entry {
    v1::ReducerStatus status;
    Nanos heard = 0;
    v1::ServeResponse orders;
    std::condition_variable ordered;
  };

  std::vector<Entry*> ByName() const {
    std::vector<Entry*> entries;
    entries.reserve(reducers_.size());
    for (const auto& [incarnation, entry] : reducers_) entries.push_back(entry.get());
    std::ranges::sort(entries, {}, [](const Entry* entry) { return entry->status.name(); });
    return entries;
  }

  // The reducers to ask, with most to spare first. Takes what the group holds from `shards`.
  std::vector<Entry*> Choose(const v1::LeaseRequest& request, uint32_t& shards) const {
    std::vector<Entry*> chosen;
    for (Entry* entry : ByName()) {
      const uint32_t held = ShardsHeld(entry->status, request.group());
      shards -= std::min(shards, held);
      if (held == 0 && !entry->status.draining() && base::Now() - entry->heard < kPassOverAfter &&
          std::ranges::count(request.skip(), entry->status.incarnation()) == 0) {
        chosen.push_back(entry);
      }
    }
    std::ranges::stable_sort(chosen, std::greater(),
                             [&](const Entry* entry) { return SpareMbps(entry->status, request); });
    // Fewer reducers that serve every strand are better than more that serve some.
    const uint32_t each = std::clamp<uint32_t>(request.strands(), 1, collnet::kMaxStrands);
    chosen.resize(std::min<size_t>(chosen.size(), shards / each));
    return chosen;
  }

  void Expire() {
    std::vector<uint64_t> silent;
    for (const auto& [incarnation, entry] : reducers_) {
      if (base::Now() - entry->heard > kForgetAfter) silent.push_back(incarnation);
    }
    for (const uint64_t incarnation : silent) Forget(incarnation);
  }

  void Forget(uint64_t incarnation) {
    const auto node = reducers_.extract(incarnation);
    if (node.empty()) return;
    base::LogInfo(absl::StrCat("reducer ", node.mapped()->status.name(), " has gone"));
    std::erase_if(awaited_, [&](const auto& item) { return item.first.second == incarnation; });
    answered_.notify_all();
  }

  rpc::Gate& gate_;
  std::mutex mutex_;
  std::map<uint64_t, std::shared_ptr<Entry>> reducers_;  // By incarnation.
  // By group and incarnation: where a waiting Lease call wants the answer.
  std::map<std::pair<uint64_t, uint64_t>, v1::LeaseAnswer*> awaited_;
  std::condition_variable answered_;
};

}  // namespace

std::shared_ptr<grpc::Service> NewReducerRegistry(rpc::Gate& gate) {
  return std::make_shared<ReducerRegistry>(gate);
}

}  // namespace weft::control
