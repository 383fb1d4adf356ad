#include "control/sidecar/watched_process.h"

#include <algorithm>
#include <ranges>
#include <span>
#include <vector>

#include "base/log.h"
#include "base/status.h"
#include "collnet/agent/conventions.h"
#include "metrics/page/layout.h"

namespace weft::control {
namespace {

using metrics::GroupSnapshot;

constexpr size_t kSummaryCalls = 16;
// Keeps one process's records well inside a gRPC message.
constexpr size_t kMaxRecordedCalls = 65536;
constexpr size_t kMaxSilentPeers = 32;
constexpr size_t kMaxWaitedPeers = 8;
constexpr Nanos kFrozen = kSecond;
constexpr Nanos kPointSpacing = 200 * kMillisecond;
constexpr Nanos kHistory = 33 * kSecond;

double ToSeconds(Nanos span) { return static_cast<double>(std::max<Nanos>(span, 0)) / kSecond; }

void Clean(std::string& text) { text = base::Printable(text.substr(0, agent::kMaxTextBytes)); }

void Clean(agent::Identity& identity) {
  identity.notes.resize(std::min(identity.notes.size(), agent::kMaxNotes));
  for (std::string& note : identity.notes) Clean(note);
  identity.lanes.resize(std::min(identity.lanes.size(), agent::kMaxLaneLines));
  for (std::string& line : identity.lanes) Clean(line);
  for (std::string* text :
       {&identity.job, &identity.attempt, &identity.pod, &identity.node, &identity.gpu,
        &identity.provider, &identity.interfaces, &identity.nccl_abi}) {
    Clean(*text);
  }
  if (identity.rank < 0 || identity.rank >= identity.world_size) identity.rank = -1;
}

// Null unless a call is in flight.
const metrics::CallSnapshot* CurrentCall(const GroupSnapshot& group) {
  if (group.failure || group.closed_at != 0) return nullptr;
  const auto call = std::ranges::find(group.calls, group.current, &metrics::CallSnapshot::sequence);
  return call == group.calls.end() || call->finished_at != 0 ? nullptr : &*call;
}

uint64_t Bytes(const metrics::Totals& totals, metrics::Flow flow, metrics::Direction direction) {
  return totals[metrics::counter::Bytes(flow, metrics::LaneKind::kFabric, direction)] +
         totals[metrics::counter::Bytes(flow, metrics::LaneKind::kMapped, direction)];
}

void DescribeCodecs(const metrics::CodecBytes& bytes, v1::Process& out) {
  using metrics::CodecBytes;
  for (size_t codec = 0; codec < metrics::kCodecNames.size(); ++codec) {
    out.set_codec_input_bytes(out.codec_input_bytes() + bytes.counts[CodecBytes::Input(codec)]);
    out.set_codec_output_bytes(out.codec_output_bytes() + bytes.counts[CodecBytes::Output(codec)]);
  }
  out.set_int8_input_bytes(bytes.counts[CodecBytes::Input(1)]);
  for (size_t reason = 0; reason < metrics::kRawReasonNames.size(); ++reason) {
    if (const uint64_t count = bytes.counts[CodecBytes::Raw(reason)]; count > 0)
      (*out.mutable_raw_bytes())[metrics::kRawReasonNames[reason]] = count;
  }
}

void DescribePlain(const metrics::PlainBytes& bytes, v1::PlainBytes& out) {
  out.set_allreduce(bytes[metrics::kRingAllreduce]);
  out.set_other_ring(bytes[metrics::kRingOther]);
  out.set_direct(bytes[metrics::kDirect]);
}

void DescribeTraffic(const metrics::PageSnapshot& page, v1::Process& out) {
  using metrics::Direction;
  for (const metrics::Flow flow : metrics::kFlows) {
    (*out.mutable_sent_bytes())[Name(flow)] = Bytes(page.totals, flow, Direction::kSent);
    (*out.mutable_network_bytes())[Name(flow)] =
        page.totals[metrics::counter::Bytes(flow, metrics::LaneKind::kFabric, Direction::kSent)];
  }
  for (int reason = 0; reason < metrics::kFallbackReasons; ++reason) {
    if (const uint64_t count = page.totals[metrics::counter::kFallbacks + reason]; count > 0)
      (*out.mutable_fallbacks())[Name(static_cast<metrics::FallbackReason>(reason))] = count;
  }
  DescribeCodecs(page.codec_bytes, out);
  DescribePlain(page.plain_bytes, *out.mutable_plain_bytes());
}

void AddWorst(const std::vector<int64_t>& nanos, size_t most,
              google::protobuf::RepeatedPtrField<v1::Group::Peer>& out) {
  std::vector<int> peers;
  for (int peer = 0; peer < std::ssize(nanos); ++peer) {
    if (nanos[peer] > 0) peers.push_back(peer);
  }
  std::ranges::stable_sort(peers, {}, [&](int peer) { return -nanos[peer]; });
  for (const int peer : std::span(peers).first(std::min(most, peers.size()))) {
    v1::Group::Peer& added = *out.Add();
    added.set_rank(peer);
    added.set_seconds(ToSeconds(nanos[peer]));
  }
}

// A program that met an error, closed that communicator and opened another has moved on. So has one
// that could not make a communicator, and works on with those that it has.
bool Superseded(const GroupSnapshot& group, const metrics::PageSnapshot& page) {
  return group.failure && group.closed_at != 0 &&
         std::ranges::any_of(page.groups, [&](const GroupSnapshot& other) {
           return other.opened_at > group.failure->at ||
                  (group.id == agent::kUnmetGroup && other.advanced_at > group.failure->at);
         });
}

}  // namespace

absl::StatusOr<std::unique_ptr<WatchedProcess>> WatchedProcess::Attach(agent::Announce announce,
                                                                       const base::Fd& page) {
  WEFT_ASSIGN_OR_RETURN(base::Mapping memory,
                        base::Mapping::Shared(page, base::Mapping::Access::kRead));
  std::unique_ptr<WatchedProcess> self(new WatchedProcess(std::move(announce), std::move(memory)));
  WEFT_RETURN_IF_ERROR(self->Sample());
  return self;
}

WatchedProcess::WatchedProcess(agent::Announce announce, base::Mapping memory)
    : announce_(std::move(announce)), memory_(std::move(memory)) {
  Clean(announce_.release);
  Clean(announce_.identity);
}

void WatchedProcess::Reidentify(agent::Identity identity) {
  Clean(identity);
  identity.job = announce_.identity.job;
  identity.attempt = announce_.identity.attempt;
  announce_.identity = std::move(identity);
}

void WatchedProcess::SetLink(const agent::LinkReport& report) {
  constexpr size_t kMost = transport::LinkLoad::kMostAddresses;
  const auto share = [](uint32_t thousandths) { return std::min(thousandths / 1000.0, 1.0); };
  const auto mbps = [](uint64_t rate) { return static_cast<double>(rate) * 8e-6; };
  const transport::LinkLoad& load = report.load;
  link_.Clear();
  link_.set_link_mbps(report.mbps);
  link_.set_seconds(load.milliseconds / 1000.0);
  link_.set_queued_share(share(load.queued_share));
  link_.set_unread_share(share(load.unread_share));
  link_.set_mbps(mbps(load.rate));
  link_.set_peak_mbps(mbps(load.peak_rate));
  for (const std::string& address : load.own_addresses | std::views::take(kMost))
    Clean(*link_.add_own_addresses() = address);
  for (const auto& remote : load.remotes | std::views::take(kMost)) {
    v1::LinkLoad::Remote& added = *link_.add_remotes();
    Clean(*added.mutable_address() = remote.address);
    added.set_queued_share(share(remote.queued_share));
  }
}

void WatchedProcess::NoteStopping(const agent::Stopping& stopping) {
  // A signal that went to both may be heard of just after the end that it caused.
  constexpr Nanos kAfterEnd = 200 * kMillisecond;
  // A launcher may repeat its signal, and it is the first that began the end.
  if (told_to_stop_at_ && base::Now() - *told_to_stop_at_ < agent::kStopGraceSeconds * kSecond)
    return;
  if (base::Printable(stopping.job) == identity().job &&
      std::ranges::count(announce_.ancestors, stopping.pid) > 0 &&
      (!ended_at_ || base::Now() - *ended_at_ < kAfterEnd)) {
    told_to_stop_at_ = base::Now();
  }
}

Nanos WatchedProcess::Now() const {
  // A heartbeat is a little old whenever it is read, so a small lag means that the clocks agree.
  return sampled_at_ + (lead_ <= 0 && lead_ > -kSecond ? 0 : lead_);
}

double WatchedProcess::Ago(Nanos then) const { return ToSeconds(Now() - then); }

absl::Status WatchedProcess::Sample() {
  if (ended_at_) {
    sampled_at_ = base::Now();
    return absl::OkStatus();
  }
  // If this process is stopped during the read, the page must not seem older for it.
  sampled_at_ = base::Now();
  WEFT_ASSIGN_OR_RETURN(page_, metrics::ReadPage({memory_.data(), memory_.size()}, kSummaryCalls));
  lead_ = std::max(lead_, page_.beat - base::Now());
  if (Now() - page_.beat > kFrozen) frozen_at_ = Now();
  std::map<uint64_t, History> before = std::exchange(histories_, {});
  for (const GroupSnapshot& group : page_.groups) {
    Track(group, histories_[group.stamp] = std::move(before[group.stamp]));
  }
  return absl::OkStatus();
}

void WatchedProcess::Track(const GroupSnapshot& group, History& history) const {
  uint64_t moved = group.pieces;
  if (group.role == metrics::Role::kPointToPoint) {
    moved += Bytes(page_.totals, metrics::Flow::kNet, metrics::Direction::kSent) +
             Bytes(page_.totals, metrics::Flow::kNet, metrics::Direction::kReceived);
  }
  if (std::exchange(history.moved, moved) != moved) history.moved_at = Now();
  if (!history.points.empty() && Now() - history.points.front().at < kPointSpacing) return;
  Point point{Now(), group.busy_nanos, group.current};
  if (const auto* call = CurrentCall(group); call != nullptr && call->started_at != 0) {
    point.busy += std::max<Nanos>(0, Now() - std::max(call->started_at, group.advanced_at));
  }
  history.points.push_front(point);
  while (Now() - history.points.back().at > kHistory) history.points.pop_back();
}

Nanos WatchedProcess::OldestInFlight() const {
  Nanos oldest = 0;
  for (const GroupSnapshot& group : page_.groups) {
    const metrics::CallSnapshot* call = CurrentCall(group);
    if (call != nullptr && !ended_at_) oldest = std::max(oldest, Now() - call->entered_at);
  }
  return oldest;
}

bool WatchedProcess::Killed() const {
  // Some runtimes leave by _exit, which is no crash once every communicator is closed.
  return ended_at_ && !page_.exited &&
         (page_.groups.empty() ||
          std::ranges::count(page_.groups, 0, &GroupSnapshot::closed_at) > 0);
}

bool WatchedProcess::EndedBadly() const {
  return ended_at_ &&
         (Killed() || std::ranges::any_of(page_.groups, [](const GroupSnapshot& group) {
            return group.failure || group.current != group.entered;
          }));
}

v1::Process WatchedProcess::Records() const {
  absl::StatusOr<metrics::PageSnapshot> page =
      metrics::ReadPage({memory_.data(), memory_.size()}, metrics::kRecentCalls);
  if (!page.ok()) return Summary();
  for (GroupSnapshot& group : page->groups) {
    const size_t kept = std::min(group.calls.size(), kMaxRecordedCalls / page->groups.size());
    group.calls.erase(group.calls.begin(), group.calls.end() - kept);
  }
  v1::Process records = Describe(*page);
  records.mutable_lanes()->Assign(identity().lanes.begin(), identity().lanes.end());
  return records;
}

v1::Process WatchedProcess::Describe(const metrics::PageSnapshot& page) const {
  v1::Process out;
  const agent::Identity& who = identity();
  out.set_incarnation(incarnation());
  out.set_job(who.job);
  out.set_attempt(who.attempt);
  out.set_rank(who.rank);
  out.set_world_size(who.world_size);
  out.set_pod(who.pod);
  out.set_node(who.node);
  out.set_gpu(who.gpu);
  out.set_pid(announce_.pid);
  out.set_release(release());
  out.set_provider(who.provider);
  out.set_interfaces(who.interfaces);
  out.set_nccl_abi(who.nccl_abi);
  out.mutable_notes()->Assign(who.notes.begin(), who.notes.end());

  if (ended_at_) out.set_state(Killed() ? v1::Process::KILLED : v1::Process::EXITED);
  out.set_started_ago(Ago(page.created_at));
  out.set_ended_ago(Ago(Last()));
  out.set_beat_age(ToSeconds(Last() - page.beat));
  if (frozen_at_) out.set_frozen_ago(Ago(*frozen_at_));
  if (told_to_stop_at_) out.set_told_to_stop_ago(ToSeconds(sampled_at_ - *told_to_stop_at_));

  out.set_steps(page.totals[metrics::counter::kSteps]);
  out.set_step_seconds(ToSeconds(page.step_nanos));
  for (size_t first = metrics::counter::kCallHistograms; first < metrics::counter::kCount;
       first += metrics::kHistogramWords) {
    out.set_collectives(out.collectives() + metrics::Observations(page.totals, first));
  }
  DescribeTraffic(page, out);
  *out.mutable_link() = link_;
  for (const GroupSnapshot& group : page.groups) {
    if (&page != &page_ || !Superseded(group, page)) Describe(group, *out.add_groups());
  }
  return out;
}

void WatchedProcess::Describe(const GroupSnapshot& group, v1::Group& out) const {
  out.set_id(group.id);
  out.set_name(group.name);
  out.set_role(static_cast<v1::Group::Role>(group.role));
  out.set_rank(group.rank);
  out.set_size(group.size);
  out.set_closed(group.closed_at != 0);
  out.set_entered(group.entered);
  out.set_current(group.current);
  out.set_reducers(group.reducers);
  DescribePlain(group.plain_bytes, *out.mutable_plain_bytes());
  if (!group.reducer.empty()) {
    v1::Group::ReducerTrouble& trouble = *out.mutable_reducer_trouble();
    trouble.set_name(group.reducer);
    trouble.set_silent(ToSeconds(group.reducer_silence));
    trouble.set_percent(group.reducer_percent);
  }
  if (group.beat != 0) out.set_beat_age(ToSeconds(Last() - group.beat));
  if (group.failure) {
    v1::Group::Failure& failure = *out.mutable_failure();
    failure.set_kind(Name(group.failure->kind));
    failure.set_culprit(group.failure->culprit);
    failure.set_message(group.failure->message);
    failure.set_ago(Ago(group.failure->at));
  }
  for (const metrics::CallSnapshot& call : group.calls) {
    v1::Call& added = *out.add_calls();
    added.set_sequence(call.sequence);
    added.set_call(ToString(call.call));
    if (group.role == metrics::Role::kPointToPoint) added.set_peer(call.call.root);
    added.set_entered_ago(Ago(call.entered_at));
    if (call.started_at != 0) added.set_started_ago(Ago(call.started_at));
    if (call.finished_at == 0) continue;
    added.set_finished_ago(Ago(call.finished_at));
    added.set_path(Name(call.route));
    added.set_failed(call.failed);
  }
  for (const auto& [calls, hash] : group.digests) {
    v1::Group::Digest& digest = *out.add_digests();
    digest.set_calls(calls);
    digest.set_hash(hash);
  }
  AddWorst(group.silence_nanos, kMaxSilentPeers, *out.mutable_silent());
  AddWorst(group.waited_nanos, kMaxWaitedPeers, *out.mutable_waited());

  const auto history = histories_.find(group.stamp);
  if (history == histories_.end()) return;
  if (const metrics::CallSnapshot* call = CurrentCall(group)) {
    const Nanos since = std::max({call->entered_at, call->started_at, group.advanced_at});
    out.set_waiting(ToSeconds(Last() - since));
    out.set_stalled(ToSeconds(Last() - std::max(since, history->second.moved_at)));
  }
  for (const auto& [span, intervals] :
       {std::pair(kSecond, out.mutable_seconds()), std::pair(10 * kSecond, out.mutable_tens())}) {
    const Point* newer = &history->second.points.front();
    for (const Point& point : history->second.points) {
      if (newer->at - point.at < span - kPointSpacing / 2) continue;
      v1::Group::Interval& interval = *intervals->Add();
      interval.set_busy(static_cast<float>(ToSeconds(newer->busy - point.busy) /
                                           ToSeconds(newer->at - point.at)));
      interval.set_calls(static_cast<uint32_t>(newer->calls - point.calls));
      newer = &point;
      if (intervals->size() == 3) break;
    }
  }
}

}  // namespace weft::control
