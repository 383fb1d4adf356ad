#include "control/reducer/reducer.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/process.h"
#include "base/release.h"
#include "base/versions.h"
#include "collnet/group_options.h"
#include "control/proto/reducers.grpc.pb.h"
#include "control/rpc/caller.h"
#include "metrics/codec_series.h"
#include "transport/link/strangers.h"
#include "transport/loop/task.h"

namespace weft::control {
namespace {

constexpr Nanos kCallTimeout = 3 * kSecond;

void Rest(Nanos span) { std::this_thread::sleep_for(std::chrono::nanoseconds(span)); }

}  // namespace

// The reducer's side of weft.v1.Reducers.Serve.
class Reducer::Registration {
 public:
  Registration(const ReducerOptions& options, Reducer& reducer)
      : address_(options.coordinator),
        name_(base::Printable(options.name)),
        reducer_(reducer),
        caller_(options.coordinator),
        ticker_(0, [this] { Serve(); }) {}
  ~Registration() {
    stopping_ = true;
    caller_.Cancel();
  }

  bool registered() const { return contact_ == Contact::kUp; }
  uint64_t refusals() const { return refusals_; }

 private:
  enum class Contact : uint8_t { kUntried, kUp, kDown };

  void Serve() {
    *request_.mutable_status() = Status();
    const auto response = caller_.Call(&v1::Reducers::Stub::Serve, request_, kCallTimeout);
    if (stopping_) return;
    request_.clear_answers();
    if (!response.ok()) {
      if (contact_.exchange(Contact::kDown) != Contact::kDown) {
        base::LogWarning(absl::StrCat("waiting for the coordinator at ", address_, ": ",
                                      response.status().message()));
      }
      return Rest(200 * kMillisecond);
    }
    if (contact_.exchange(Contact::kUp) != Contact::kUp) {
      base::LogInfo(absl::StrCat("reducer ", name_, " is registered at ", address_));
    }
    if (response->has_drain()) reducer_.table_.SetDraining(response->drain());
    for (const v1::LeaseRequest& order : response->orders()) *request_.add_answers() = Obey(order);
  }

  v1::LeaseAnswer Obey(const v1::LeaseRequest& order) {
    v1::LeaseAnswer answer;
    answer.set_group(order.group());
    answer.set_name(name_);
    answer.set_incarnation(incarnation_);
    const auto refuse = [&](v1::LeaseAnswer::Refusal refusal, std::string_view reason) {
      ++refusals_;
      base::LogWarning(absl::StrCat("no lease for job ", order.job(), ": ", reason));
      answer.set_refusal(refusal);
      answer.set_reason(base::Printable(reason));
      return answer;
    };
    // Each link agrees within what is common, since the ranks have not agreed among themselves yet.
    // Features are left to that too.
    base::Versions group =
        base::Versions::Between(order.oldest_wire_version(), order.wire_version());
    group.features = UINT64_MAX;
    if (!Agree(transport::kWireVersions, group).has_value()) {
      return refuse(v1::LeaseAnswer::REFUSAL_INCOMPATIBLE,
                    absl::StrCat("it speaks wire ", ToString(transport::kWireVersions),
                                 ", and the group ", ToString(group)));
    }
    if (order.ranks() < 1 || order.ranks() > collnet::kMaxRanks) {
      return refuse(v1::LeaseAnswer::REFUSAL_INCOMPATIBLE,
                    absl::StrCat("it serves groups of 1 to ", collnet::kMaxRanks, " ranks"));
    }
    const absl::StatusOr<LeaseTable::Granted> granted = reducer_.table_.Open(
        {order.group(), order.job(), static_cast<int>(order.ranks()),
         static_cast<int>(order.max_shards()), Common(transport::kWireVersions, group),
         std::min<uint32_t>(order.strands(), collnet::kMaxStrands), order.link_mbps(),
         order.link()});
    if (!granted.ok()) return refuse(v1::LeaseAnswer::REFUSAL_FULL, granted.status().message());
    answer.set_mbps_per_shard(granted->mbps_per_shard);
    for (const transport::Contact& contact : granted->shards) {
      v1::Contact& shard = *answer.add_shards();
      shard.set_handle(contact.handle);
      shard.set_keys(contact.keys);
    }
    return answer;
  }

  v1::ReducerStatus Status() const {
    const LeaseTable::Snapshot snapshot = reducer_.table_.Read();
    v1::ReducerStatus status;
    status.set_name(name_);
    status.set_incarnation(incarnation_);
    status.set_version(kVersion);
    status.set_threads(reducer_.host_->threads());
    status.set_link_mbps(reducer_.capacity_.link_mbps);
    status.set_cpu_mbps(reducer_.capacity_.cpu_mbps);
    status.set_load_mbps(snapshot.load_mbps);
    status.set_memory_budget_bytes(reducer_.capacity_.memory_bytes);
    status.set_memory_used_bytes(snapshot.memory_used);
    status.set_draining(snapshot.draining);
    for (const LeaseTable::Row& row : snapshot.leases) {
      v1::LeaseStatus& lease = *status.add_leases();
      lease.set_group(row.request.group);
      lease.set_job(row.request.job);
      lease.set_ranks(row.request.ranks);
      lease.set_shards(row.shards);
      lease.set_granted_mbps(row.granted_mbps);
      lease.set_idle(row.idle);
    }
    return status;
  }

  const std::string address_;
  const std::string name_;
  const uint64_t incarnation_ = base::RandomWord();
  Reducer& reducer_;
  rpc::Caller<v1::Reducers> caller_;
  v1::ServeRequest request_;
  std::atomic<Contact> contact_{Contact::kUntried};
  std::atomic<uint64_t> refusals_{0};
  std::atomic<bool> stopping_{false};
  base::Ticker ticker_;
};

absl::StatusOr<std::unique_ptr<Reducer>> Reducer::Start(ReducerOptions options) {
  if (options.host.threads == 0) {
    options.host.threads = std::max(1, static_cast<int>(std::floor(base::UsableCpus())));
  }
  WEFT_ASSIGN_OR_RETURN(auto host, transport::Host::Create(options.host));
  return std::unique_ptr<Reducer>(new Reducer(options, std::move(host)));
}

Reducer::Reducer(const ReducerOptions& options, std::unique_ptr<transport::Host> host)
    : host_(std::move(host)),
      capacity_(MeasureCapacity(*host_, options.core_mbps, options.memory_bytes)),
      table_(*host_, capacity_),
      balancer_(transport::kTick, [this] { table_.Balance(); }),
      registration_(std::make_unique<Registration>(options, *this)) {}

Reducer::~Reducer() = default;

bool Reducer::registered() const { return registration_->registered(); }

void Reducer::Collect(metrics::Report& report) const {
  const LeaseTable::Snapshot now = table_.Read();
  const auto gauge = [&](const char* name, const char* help, auto value) {
    report.Gauge(name, help, static_cast<double>(value), {});
  };
  const auto counter = [&](const char* name, const char* help, uint64_t value,
                           const metrics::Labels& labels = {}) {
    report.Counter(name, help, static_cast<double>(value), labels);
  };
  gauge("weft_control_connected", "Whether the coordinator answers.", registered());
  gauge("weft_reducer_capacity_bytes_per_second", "The lesser of the link and the CPUs.",
        std::min(capacity_.link_mbps, capacity_.cpu_mbps) * 1e6 / 8);
  gauge("weft_reducer_memory_budget_bytes", "What leases may take.", capacity_.memory_bytes);
  gauge("weft_reducer_memory_used_bytes", "What leases have taken.", now.memory_used);
  gauge("weft_reducer_leases", "Groups that hold a lease.", now.leases.size());
  gauge("weft_reducer_idle_leases", "Of those, the ones that have sent nothing lately.",
        std::ranges::count_if(now.leases, &LeaseTable::Row::idle));
  gauge("weft_reducer_draining", "Whether groups have been asked to leave.", now.draining);
  counter("weft_reducer_leases_granted_total", "Leases granted.", now.opened);
  counter("weft_reducer_leases_refused_total", "Leases refused.", registration_->refusals());
  counter("weft_strangers_total", "Callers and messages turned away by the data plane.",
          transport::strangers.load());
  const char* const help = "Bytes exchanged with ranks.";
  counter("weft_reducer_bytes_total", help, now.traffic.received_bytes, {{"dir", "received"}});
  counter("weft_reducer_bytes_total", help, now.traffic.sent_bytes, {{"dir", "sent"}});
  metrics::CollectCodecs(now.codec_bytes, {}, report);
}

size_t Reducer::Drain(Nanos timeout) {
  const Nanos deadline = base::Now() + timeout;
  while (true) {
    table_.SetDraining(true);  // Every time: an admin's undo does not stop this.
    const size_t groups = table_.Read().leases.size();
    if (groups == 0 || base::Now() >= deadline) return groups;
    Rest(transport::kTick / 2);
  }
}

}  // namespace weft::control
