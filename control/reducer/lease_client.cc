#include "control/reducer/lease_client.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/synchronization/notification.h"
#include "base/log.h"
#include "base/process.h"
#include "collnet/plan/budget.h"
#include "control/proto/reducers.grpc.pb.h"
#include "control/rpc/caller.h"

namespace weft::control {
namespace {

using metrics::FallbackReason;

constexpr Nanos kCallTimeout = 5 * kSecond;
constexpr Nanos kWatchPeriod = kSecond;
// A reducer that the group has had to leave may cost it a stall each time, so it is asked again
// ever more rarely. Asking one that refused costs nothing.
constexpr Nanos kFirstRest = 2 * kSecond;
constexpr Nanos kLongestRest = 120 * kSecond;

FallbackReason ToReason(v1::LeaseAnswer::Refusal refusal) {
  if (refusal == v1::LeaseAnswer::REFUSAL_FULL) return FallbackReason::kFull;
  return refusal == v1::LeaseAnswer::REFUSAL_INCOMPATIBLE ? FallbackReason::kIncompatible
                                                          : FallbackReason::kUnreachable;
}

}  // namespace

class LeaseClient::Impl {
 public:
  explicit Impl(const LeaseOptions& options) : caller_(options.coordinator) {
    request_.set_group(options.group);
    request_.set_job(base::Printable(options.job));
    request_.set_ranks(options.ranks);
    request_.set_oldest_wire_version(options.wire_versions.oldest);
    request_.set_wire_version(options.wire_versions.newest);
    request_.set_max_shards(collnet::MostShards(options.ranks, options.strands));
    request_.set_strands(options.strands);
    request_.set_link_mbps(options.link_mbps);
    request_.set_link(options.link);
  }

  ~Impl() {
    stop_.Notify();
    caller_.Cancel();
    if (thread_.joinable()) thread_.join();
  }

  absl::StatusOr<collnet::ReducerNews> Ask() {
    const Nanos now = base::Now();
    std::erase_if(asked_, [&](const auto& item) { return now > item.second.next + kLongestRest; });
    request_.clear_skip();
    for (const auto& [incarnation, asked] : asked_) {
      if (now < asked.next) request_.add_skip(incarnation);
    }
    WEFT_ASSIGN_OR_RETURN(const v1::LeaseResponse response,
                          caller_.Call(&v1::Reducers::Stub::Lease, request_, kCallTimeout));
    holds_any_ = response.held_shards() > 0;
    collnet::ReducerNews news;
    for (const v1::LeaseAnswer& answer : response.answers()) {
      Asked& asked = asked_[answer.incarnation()];
      const bool refused = answer.refusal() != v1::LeaseAnswer::REFUSAL_NONE;
      asked.rest = std::clamp(refused ? 0 : 2 * asked.rest, kFirstRest, kLongestRest);
      asked.next = base::Now() + asked.rest;
      for (const v1::Contact& shard : answer.shards()) {
        news.offers.push_back(
            {answer.name(), {shard.handle(), shard.keys()}, answer.mbps_per_shard()});
      }
      if (!std::exchange(asked.refused, refused) && refused) {
        news.refusals.push_back(
            {ToReason(answer.refusal()),
             absl::StrCat("reducer ", answer.name(), " gave no lease: ", answer.reason())});
      }
    }
    return news;
  }

  collnet::ReducerNews First() {
    absl::StatusOr<collnet::ReducerNews> news = Ask();
    // A sidecar that has restarted asks on behalf of groups that are served already.
    if (news.ok() && (!news->empty() || holds_any_)) return *std::move(news);
    const std::string why =
        news.ok()
            ? "no reducer is available (start `weftd reducer`, or set WEFT_REDUCERS=off)"
            : absl::StrCat("cannot ask the coordinator for reducers: ", news.status().message());
    return {.refusals = {{FallbackReason::kAbsent, why}}};
  }

  absl::Status Watch(collnet::NewsHandler on_news) {
    const auto watch = [this, on_news = std::move(on_news)] {
      collnet::ReducerNews first = First();
      if (!stop_.HasBeenNotified()) on_news(std::move(first));
      while (!stop_.WaitForNotificationWithTimeout(absl::Nanoseconds(kWatchPeriod))) {
        absl::StatusOr<collnet::ReducerNews> news = Ask();
        if (news.ok() && !news->empty()) on_news(*std::move(news));
      }
    };
    WEFT_ASSIGN_OR_RETURN(thread_, base::StartThread("weft-leases", watch));
    return absl::OkStatus();
  }

 private:
  struct Asked {
    Nanos rest = 0;
    Nanos next = 0;
    bool refused = false;
  };

  rpc::Caller<v1::Reducers> caller_;
  v1::LeaseRequest request_;
  std::map<uint64_t, Asked> asked_;  // By incarnation.
  bool holds_any_ = false;

  absl::Notification stop_;
  std::thread thread_;
};

LeaseClient::LeaseClient(const LeaseOptions& options) : impl_(std::make_unique<Impl>(options)) {}

LeaseClient::~LeaseClient() = default;

absl::StatusOr<std::shared_ptr<LeaseClient>> LeaseClient::Start(const LeaseOptions& options,
                                                                collnet::NewsHandler handler) {
  std::shared_ptr<LeaseClient> client(new LeaseClient(options));
  WEFT_RETURN_IF_ERROR(client->impl_->Watch(std::move(handler)));
  return client;
}

}  // namespace weft::control
