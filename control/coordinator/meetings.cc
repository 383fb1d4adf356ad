#include "control/coordinator/meetings.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "collnet/group_options.h"
#include "control/rpc/call_over.h"

namespace weft::control {
namespace {

using Arrival = Meetings::Arrival;

constexpr Nanos kReplayFor = 30 * kSecond;
// A rank that came this lately is known to live.
constexpr Nanos kFresh = 250 * kMillisecond;
constexpr Nanos kExpectFor = 3 * kSecond;

absl::Status CallAgain() { return absl::UnavailableError(rpc::kCallOver); }

std::string Describe(const MeetingKey& key) {
  return base::Printable(
      absl::StrCat("communicator '", key.communicator, "' of job '", key.job, "'"));
}

absl::Status Validate(const Arrival& arrival) {
  const MeetingKey& key = arrival.key;
  if (key.job.empty()) return absl::InvalidArgumentError("the job has no name; set WEFT_JOB");
  if (std::max({key.job.size(), key.attempt.size(), key.communicator.size()}) > kMaxNameBytes) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the name of a job, an attempt or a communicator has at most ", kMaxNameBytes, " bytes"));
  }
  if (arrival.size < 1 || arrival.size > collnet::kMaxRanks) {
    return absl::InvalidArgumentError(
        absl::StrCat("world size ", arrival.size, " is not from 1 to ", collnet::kMaxRanks));
  }
  if (arrival.rank < 0 || arrival.rank >= arrival.size) {
    return absl::InvalidArgumentError(
        absl::StrCat("rank ", arrival.rank, " is out of range for world size ", arrival.size));
  }
  const transport::Contact& contact = arrival.contact;
  if (contact.handle.empty() || contact.handle.size() > transport::kMaxHandleBytes ||
      contact.keys.size() > kMaxKeysBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a contact has a handle of 1 to ", transport::kMaxHandleBytes,
                     " bytes and at most ", kMaxKeysBytes, " bytes of keys"));
  }
  return absl::OkStatus();
}

absl::Status CheckAgainst(const Arrival& arrival, const Arrival& other) {
  if (arrival.size != other.size) {
    return absl::FailedPreconditionError(
        absl::StrCat("rank ", arrival.rank, " gives world size ", arrival.size, " for ",
                     Describe(arrival.key), ", but rank ", other.rank, " gave ", other.size,
                     "; check WORLD_SIZE, and that no other job uses this name"));
  }
  if (arrival.rank == other.rank && arrival.nonce != other.nonce) {
    return absl::FailedPreconditionError(absl::StrCat(
        "duplicate rank ", arrival.rank, ": another process has joined ", Describe(arrival.key),
        " with it; check RANK, and that no other job uses this name"));
  }
  if (!Agree(arrival.wire_versions, other.wire_versions).has_value()) {
    return absl::UnimplementedError(
        absl::StrCat("rank ", arrival.rank, " speaks wire ", ToString(arrival.wire_versions),
                     ", but rank ", other.rank, " speaks ", ToString(other.wire_versions),
                     "; run one release of Weft on all ranks"));
  }
  return absl::OkStatus();
}

}  // namespace

void Meetings::Join(Arrival arrival, Nanos now) {
  Replies replies;
  {
    const std::scoped_lock lock(mutex_);
    if (const absl::Status refusal = Admit(arrival, now, replies); !refusal.ok()) {
      replies.emplace_back(std::move(arrival.reply), refusal);
    }
  }
  for (auto& [reply, outcome] : replies) reply(outcome);
}

absl::Status Meetings::Admit(Arrival& arrival, Nanos now, Replies& replies) {
  WEFT_RETURN_IF_ERROR(Validate(arrival));
  if (const auto recent = recent_.find(arrival.nonce); recent != recent_.end()) {
    replies.emplace_back(std::move(arrival.reply), recent->second.roster);
    return absl::OkStatus();
  }
  if (waiting_ >= kMaxWaitingRanks) {
    return absl::ResourceExhaustedError(
        absl::StrCat(kMaxWaitingRanks, " ranks are waiting at this coordinator already"));
  }
  const auto entry = meetings_.try_emplace(arrival.key, Meeting{.since = now}).first;
  Meeting& meeting = entry->second;
  WEFT_RETURN_IF_ERROR(Challenge(arrival, meeting, now, replies));
  meeting.expected.erase(arrival.rank);
  // However late it is. Or two that are slow to call again would keep calling each other over.
  const bool back = meeting.called.erase(arrival.nonce) > 0;
  arrival.at = now;
  if (std::ssize(meeting.came) != arrival.size) meeting.came.assign(arrival.size, false);
  meeting.came[arrival.rank] = true;
  const auto [waiter, fresh] = meeting.waiting.try_emplace(arrival.rank);
  if (fresh) {
    ++waiting_;
  } else {
    replies.emplace_back(std::move(waiter->second.reply), absl::CancelledError("called again"));
  }
  waiter->second = std::move(arrival);
  if (meeting.waiting.size() < meeting.came.size()) return absl::OkStatus();
  for (int rank = 0; !back && rank < std::ssize(meeting.came); ++rank) {
    const Arrival& other = meeting.waiting[rank];
    // A caller with no nonce is not one of Weft's, and may not call again.
    if (other.nonce != 0 && now - other.at > kFresh) CallOver(meeting, rank, now, replies);
  }
  if (meeting.expected.empty()) {
    Conclude(meeting, now, replies);
    meetings_.erase(entry);
  }
  return absl::OkStatus();
}

// A conflict stands only with a rank that has called since it was first met.
absl::Status Meetings::Challenge(const Arrival& arrival, Meeting& meeting, Nanos now,
                                 Replies& replies) {
  const auto known = meeting.challengers.find(arrival.nonce);
  std::vector<int> doubted;
  for (const auto& [rank, other] : meeting.waiting) {
    absl::Status conflict = CheckAgainst(arrival, other);
    if (conflict.ok()) continue;
    if (arrival.nonce == 0 || other.nonce == 0 || meeting.challengers.size() >= kMaxWaitingRanks ||
        (known != meeting.challengers.end() && other.at > known->second)) {
      return conflict;
    }
    doubted.push_back(rank);
  }
  for (const int rank : doubted) CallOver(meeting, rank, now, replies);
  const auto conflicts = [&](const auto& other) {
    return !CheckAgainst(arrival, other.second).ok();
  };
  if (std::ranges::none_of(meeting.expected, conflicts)) return absl::OkStatus();
  meeting.challengers.try_emplace(arrival.nonce, now);
  return CallAgain();
}

void Meetings::CallOver(Meeting& meeting, int rank, Nanos now, Replies& replies) {
  Arrival& arrival = meeting.expected.insert(meeting.waiting.extract(rank)).position->second;
  --waiting_;
  arrival.deadline = now + kExpectFor;
  if (meeting.called.size() < kMaxWaitingRanks) meeting.called.insert(arrival.nonce);
  replies.emplace_back(std::exchange(arrival.reply, nullptr), CallAgain());
}

void Meetings::Conclude(Meeting& meeting, Nanos now, Replies& replies) {
  std::vector<transport::Contact> contacts;
  contacts.reserve(meeting.waiting.size());
  for (auto& [rank, arrival] : meeting.waiting) contacts.push_back(std::move(arrival.contact));
  const auto roster =
      std::make_shared<const std::string>(encode_(base::RandomWord() | 1, std::move(contacts)));
  for (auto& [rank, arrival] : meeting.waiting) {
    if (arrival.nonce != 0) recent_[arrival.nonce] = {roster, now + kReplayFor};
    replies.emplace_back(std::move(arrival.reply), roster);
  }
  waiting_ -= meeting.waiting.size();
}

void Meetings::Leave(const MeetingKey& key, int rank, const void* call) {
  Reply reply;
  {
    const std::scoped_lock lock(mutex_);
    const auto entry = meetings_.find(key);
    if (entry == meetings_.end()) return;
    auto& waiting = entry->second.waiting;
    const auto waiter = waiting.find(rank);
    if (waiter == waiting.end() || waiter->second.call != call) return;
    reply = std::move(waiter->second.reply);
    waiting.erase(waiter);
    --waiting_;
    if (waiting.empty() && entry->second.expected.empty()) meetings_.erase(entry);
  }
  reply(absl::CancelledError("the rank left"));
}

absl::Status Meetings::TimedOut(const MeetingKey& key, const Meeting& meeting) {
  std::vector<int> never;
  std::vector<int> left;
  for (int rank = 0; rank < std::ssize(meeting.came); ++rank) {
    if (!meeting.waiting.contains(rank)) (meeting.came[rank] ? left : never).push_back(rank);
  }
  std::string text =
      absl::StrCat("timed out joining ", Describe(key), " with ", meeting.came.size(), " ranks");
  if (!never.empty()) absl::StrAppend(&text, "; missing ", base::RanksText(never));
  if (!left.empty()) absl::StrAppend(&text, "; ", base::RanksText(left), " joined but left");
  return absl::DeadlineExceededError(text);
}

void Meetings::Expire(Nanos now) {
  Replies replies;
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(recent_, [&](const auto& entry) { return entry.second.until <= now; });
    const auto due = [&](const auto& waiter) { return waiter.second.deadline <= now; };
    for (auto& [key, meeting] : meetings_) {
      absl::Status error;
      for (auto& waiter : meeting.waiting) {
        if (!due(waiter)) continue;
        if (error.ok()) error = TimedOut(key, meeting);
        replies.emplace_back(std::move(waiter.second.reply), error);
      }
      waiting_ -= std::erase_if(meeting.waiting, due);
      std::erase_if(meeting.expected, due);
    }
    std::erase_if(meetings_, [](const auto& entry) {
      return entry.second.waiting.empty() && entry.second.expected.empty();
    });
  }
  for (auto& [reply, outcome] : replies) reply(outcome);
}

std::vector<Meetings::Incomplete> Meetings::incomplete() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Incomplete> all;
  for (const auto& [key, meeting] : meetings_) {
    Incomplete& one = all.emplace_back(Incomplete{
        .key = key, .size = static_cast<int>(meeting.came.size()), .since = meeting.since});
    for (int rank = 0; rank < one.size; ++rank) {
      if (!meeting.waiting.contains(rank) && !meeting.expected.contains(rank))
        one.missing.push_back(rank);
    }
  }
  return all;
}

}  // namespace weft::control
