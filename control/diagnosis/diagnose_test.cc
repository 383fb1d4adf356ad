#include "control/diagnosis/diagnose.h"

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "collnet/agent/conventions.h"
#include "control/diagnosis/attempts.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::diagnosis {
namespace {

using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::HasSubstr;
using ::testing::SizeIs;

// Four ranks that have finished five calls in each of two communicators.
struct Job {
  explicit Job(v1::Group::Role role = v1::Group::HOST) {
    for (int rank = 0; rank < 4; ++rank) {
      v1::Process& process = ranks[rank];
      process.set_rank(rank);
      process.set_world_size(4);
      process.set_started_ago(100);
      process.set_pod(absl::StrCat("train-", rank));
      process.set_gpu(absl::StrCat(rank));
      for (const int id : {1, 2}) {
        v1::Group& group = *process.add_groups();
        group.set_id(id);
        group.set_role(role);
        group.set_rank(rank);
        group.set_size(4);
        group.set_entered(5);
        group.set_current(5);
      }
    }
  }

  v1::Group& Group(int rank, int index = 0) { return *ranks[rank].mutable_groups(index); }

  void Enter(const std::vector<int>& who, int index = 0, double seconds = 42,
             const char* text = "allreduce(count=8)") {
    for (const int rank : who) {
      v1::Group& group = Group(rank, index);
      v1::Call& call = *group.add_calls();
      call.set_sequence(5);
      call.set_call(text);
      call.set_started_ago(seconds);
      group.set_entered(6);
      group.set_waiting(seconds);
      group.set_stalled(seconds);
    }
  }
  void Fail(int rank, int index, const char* kind, int culprit, double ago,
            const char* message = "") {
    v1::Group::Failure& failure = *Group(rank, index).mutable_failure();
    failure.set_message(message);
    failure.set_kind(kind);
    failure.set_culprit(culprit);
    failure.set_ago(ago);
  }
  void End(int rank, v1::Process::State state, double ago) {
    ranks[rank].set_state(state);
    ranks[rank].set_ended_ago(ago);
  }
  void Cut(int from, int to) {
    v1::Group::Peer& peer = *Group(from).add_silent();
    peer.set_rank(to);
    peer.set_seconds(4);
  }
  void Busy(const std::vector<float>& shares) {
    for (const float share : shares) {
      for (int rank = 0; rank < 4; ++rank) {
        v1::Group::Interval& interval = *Group(rank).add_seconds();
        interval.set_busy(rank == 1 ? share : 0.9F);
        interval.set_calls(20);
      }
    }
  }
  // For each rank, the share of the time for which its data is queued on the way to each other,
  // or -1 if it sends that one none.
  void Queue(const std::function<double(int from, int to)>& share, double mbps) {
    for (int from = 0; from < 4; ++from) {
      v1::LinkLoad& link = *ranks[from].mutable_link();
      link.add_own_addresses(absl::StrCat("10.0.0.", from));
      link.set_seconds(10);
      link.set_mbps(mbps);
      link.set_peak_mbps(400);
      for (int to = 0; to < 4; ++to) {
        if (to == from || share(from, to) < 0) continue;
        v1::LinkLoad::Remote& remote = *link.add_remotes();
        remote.set_address(absl::StrCat("10.0.0.", to));
        remote.set_queued_share(share(from, to));
        link.set_queued_share(std::max(link.queued_share(), share(from, to)));
      }
    }
  }
  void QueueAt(int rank, double mbps) {
    Queue([&](int from, int to) { return from == rank || to == rank ? 0.9 : 0.02; }, mbps);
  }
  void Trouble(int rank, double silent) {
    Group(rank).mutable_reducer_trouble()->set_name("r1");
    Group(rank).mutable_reducer_trouble()->set_silent(silent);
  }
  void NeverMet() {
    for (v1::Process& process : ranks) process.clear_groups();
  }
  Evidence evidence() const { return {{ranks.data(), &ranks[1], &ranks[2], &ranks[3]}}; }

  std::array<v1::Process, 4> ranks;
};

struct Case {
  const char* name;
  std::function<void(Job&)> arrange;
  const char* verdict;
  std::vector<int> ranks;
  const char* phrase = "";
};

std::vector<Case> Cases() {
  return {
      {"idle", [](Job&) {}, kHealthy, {}},
      {"a short wait", [](Job& job) { job.Enter({0, 1, 3}, 0, 0.5); }, kHealthy, {}},
      {"a long call that moves data",
       [](Job& job) {
         job.Enter({0, 1, 2, 3});
         job.Group(2).set_stalled(0);
       },
       kHealthy,
       {}},
      {"one has not entered",
       [](Job& job) { job.Enter({0, 1, 3}); },
       kLate,
       {2},
       "rank 2 (pod train-2, GPU 2) is alive but has not entered allreduce 5 of communicator 1; 3 "
       "ranks have waited 42 s"},
      {"the absent one waits elsewhere",
       [](Job& job) {
         job.Enter({0, 1});
         job.Enter({2}, 1);
       },
       kLate,
       {3}},
      {"opposite orders",
       [](Job& job) {
         job.Enter({0, 1, 3});
         job.Enter({2}, 1);
       },
       kDeadlock,
       {2}},
      {"stopped",
       [](Job& job) {
         job.Enter({0, 2, 3});
         job.ranks[1].set_beat_age(42);
       },
       kFrozen,
       {1}},
      {"another count",
       [](Job& job) {
         job.Enter({0, 1, 2});
         job.Enter({3}, 0, 42, "allreduce(count=9)");
       },
       kMismatch,
       {3},
       "count=9"},
      {"one host is cut off",
       [](Job& job) {
         for (const int rank : {0, 1, 3}) job.Cut(rank, 2);
       },
       kLinkDown,
       {2}},
      {"one pair is cut off", [](Job& job) { job.Cut(0, 3); }, kLinkDown, {0, 3}},
      {"a progress thread has stopped",
       [](Job& job) {
         job.Cut(0, 3);
         job.Group(3).set_beat_age(4);
       },
       kStuck,
       {3}},
      {"a GPU has not started",
       [](Job& job) {
         job = Job(v1::Group::DEVICE);
         job.Enter({0, 1, 2, 3});
         job.Group(1).mutable_calls(0)->clear_started_ago();
       },
       kStuck,
       {1},
       "GPU has not started"},
      {"a steady straggler", [](Job& job) { job.Busy({0.1F, 0.1F, 0.1F}); }, kSlow, {1}},
      {"one slow second", [](Job& job) { job.Busy({0.1F, 0.9F, 0.9F}); }, kHealthy, {}},
      {"a kill, and those who fell after it",
       [](Job& job) {
         job.End(3, v1::Process::KILLED, 10);
         job.Fail(2, 0, "peer_lost", 3, 9.9);
         job.End(2, v1::Process::EXITED, 9);
         job.Fail(0, 1, "peer_lost", 2, 8);
         job.End(1, v1::Process::KILLED, 2);
       },
       kDead,
       {3}},
      {"an exit before the last call",
       [](Job& job) {
         job.Enter({0, 2, 3});
         job.End(1, v1::Process::EXITED, 1);
       },
       kDead,
       {1}},
      {"all finished",
       [](Job& job) {
         for (int rank = 0; rank < 4; ++rank) job.End(rank, v1::Process::EXITED, rank);
       },
       kHealthy,
       {}},
      {"a link has slowed",
       [](Job& job) { job.QueueAt(2, 40); },
       kSlow,
       {2},
       "link, not its compute"},
      {"one full link holds the whole queue", [](Job& job) { job.QueueAt(2, 350); }, kHealthy, {}},
      {"a link has always been slow, and says so",
       [](Job& job) {
         job.QueueAt(2, 350);
         for (v1::Process& process : job.ranks)
           process.mutable_link()->set_link_mbps(process.rank() == 2 ? 400 : 4000);
       },
       kSlow,
       {2},
       "it reports 400 Mbit/s"},
      {"all links have slowed",
       [](Job& job) { job.Queue([](int, int) { return 0.9; }, 40); },
       kHealthy,
       {}},
      {"a starved receiver looks like a slow link",
       [](Job& job) {
         job.Queue([](int, int to) { return to == 2 ? 0.9 : 0; }, 40);
         job.ranks[2].mutable_link()->set_unread_share(0.8);
       },
       kHealthy,
       {}},
      {"one hop of a ring has slowed",
       [](Job& job) {
         job.Queue([](int from, int to) { return to != (from + 1) % 4 ? -1
                                                 : from == 2          ? 0.9
                                                                      : 0; },
                   40);
       },
       kSlow,
       {},
       "one of ranks 2, 3"},
      {"a slow link and a straggler",
       [](Job& job) {
         job.QueueAt(2, 40);
         job.Busy({0.1F, 0.1F, 0.1F});
       },
       kSlow,
       {1, 2},
       "; also, rank 1"},
      {"a slow reducer", [](Job& job) { job.Trouble(0, 0); }, kSlow, {}, "reducer r1 is slow"},
      {"a frozen reducer",
       [](Job& job) {
         job.Enter({0, 1, 2, 3});
         for (int rank = 0; rank < 4; ++rank) job.Trouble(rank, 3);
       },
       kSlow,
       {},
       "reducer r1 has not answered"},
      {"one node hears no reducer",
       [](Job& job) {
         job.Enter({0, 1, 2, 3});
         for (int rank = 0; rank < 4; ++rank) job.ranks[rank].set_node(rank < 2 ? "a" : "b");
         for (int rank = 0; rank < 2; ++rank) job.Trouble(rank, 4);
       },
       kUnknown,
       {}},
      {"NCCL is unseen, and has yet to send",
       [](Job& job) {
         job.NeverMet();
         for (v1::Process& process : job.ranks) {
           process.set_nccl_abi("v11");
           process.set_node(process.pod());
         }
       },
       kUnknown,
       {}},
      {"an abort that one rank saw only as a loss",
       [](Job& job) {
         job.Fail(1, 0, "peer_lost", -1, 5.1);
         job.Fail(0, 0, "aborted", 0, 5, "rank 0 aborted: weftctl abort: new kernel");
         job.End(2, v1::Process::KILLED, 4);
       },
       kAborted,
       {},
       "new kernel"},
      {"a scheduler stops all, and one goes first",
       [](Job& job) {
         job.End(2, v1::Process::KILLED, 5);
         job.ranks[2].set_told_to_stop_ago(5);
         job.Fail(0, 0, "peer_lost", 2, 4.9);
       },
       kAborted,
       {},
       "a time limit"},
      {"a scheduler stops the rest after a crash",
       [](Job& job) {
         job.End(2, v1::Process::KILLED, 5);
         job.End(1, v1::Process::KILLED, 4.9);
         job.ranks[1].set_told_to_stop_ago(4.9);
       },
       kDead,
       {2}},
      {"one report is from before the call ended",
       [](Job& job) {
         job.Enter({0, 1, 2, 3});
         for (const int rank : {0, 1, 2}) {
           job.Group(rank).set_current(6);
           job.Group(rank).mutable_calls(0)->set_finished_ago(0.1);
         }
       },
       kHealthy,
       {}},
      {"all finish, and close nothing",
       [](Job& job) {
         for (int rank = 0; rank < 4; ++rank) job.End(rank, v1::Process::EXITED, 9 - rank);
         for (int rank = 1; rank < 4; ++rank) job.Fail(rank, 0, "peer_lost", 0, 9);
       },
       kHealthy,
       {}},
      {"one leaves, and the others call again",
       [](Job& job) {
         job.End(0, v1::Process::EXITED, 9);
         job.Fail(1, 0, "peer_lost", 0, 9);
         job.Group(1).add_calls()->set_sequence(5);
       },
       kDead,
       {0}},
      {"all pause for a moment", [](Job& job) { job.Enter({0, 1, 2, 3}, 0, 3); }, kUnknown, {}},
      {"all pause for long", [](Job& job) { job.Enter({0, 1, 2, 3}); }, kStuck, {0, 1, 2, 3}},
      {"a deadlock, as it passes the patience",
       [](Job& job) {
         job.Enter({0, 1, 2}, 0, 1.9);
         job.Enter({3}, 1, 2.1);
       },
       kUnknown,
       {}},
      {"an error that was passed on",
       [](Job& job) { job.Fail(0, 0, "aborted", -1, 5); },
       kUnknown,
       {}},
      {"one exits, and a launcher kills the idle rest",
       [](Job& job) {
         job.End(2, v1::Process::EXITED, 9);
         for (const int rank : {0, 1, 3}) {
           job.Fail(rank, 0, "peer_lost", 2, 9);
           job.End(rank, v1::Process::KILLED, 8);
         }
       },
       kDead,
       {2}},
      {"a cancel that follows a fault",
       [](Job& job) {
         job.Group(2).set_closed(true);
         job.Fail(0, 0, "peer_lost", 2, 20);
         job.ranks[2].set_told_to_stop_ago(3);
       },
       kLate,
       {2}},
      {"an abort long after a kill",
       [](Job& job) {
         job.End(2, v1::Process::KILLED, 20);
         job.Fail(0, 0, "aborted", 0, 5, "rank 0 aborted: weftctl abort: it hangs");
       },
       kDead,
       {2}},
      {"reducers are required",
       [](Job& job) { job.Fail(0, 0, "reducer_lost", -1, 5); },
       kNoReducer,
       {}},
      {"none reaches the coordinator",
       [](Job& job) { job.NeverMet(); },
       kUnmet,
       {},
       "WEFT_COORDINATOR"},
      {"ranks are still starting",
       [](Job& job) {
         job.NeverMet();
         for (v1::Process& process : job.ranks) process.set_started_ago(3);
       },
       kUnknown,
       {},
       "starting"},
      {"a join timed out",
       [](Job& job) {
         job.NeverMet();
         job.ranks[3].set_rank(-1);
         for (int rank = 0; rank < 3; ++rank) {
           v1::Group& group = *job.ranks[rank].add_groups();
           group.set_id(agent::kUnmetGroup);
           group.set_rank(rank);
           group.set_size(4);
           job.Fail(rank, 0, "peer_lost", -1, 5, "timed out joining; missing rank 3");
           job.End(rank, v1::Process::KILLED, 4);
         }
       },
       kUnmet,
       {3},
       "rank 3 never came"},
      {"a sidecar is silent",
       [](Job& job) {
         job.Enter({0, 1, 2});
         job.ranks[3].set_report_age(60);
       },
       kUnknown,
       {3},
       "no sidecar reports"},
  };
}

TEST(DiagnoseTest, Table) {
  for (const Case& entry : Cases()) {
    SCOPED_TRACE(entry.name);
    Job job;
    entry.arrange(job);
    const v1::Verdict verdict = Diagnose(job.evidence());
    EXPECT_EQ(verdict.verdict(), entry.verdict) << verdict.summary();
    EXPECT_THAT(verdict.ranks(), ElementsAreArray(entry.ranks));
    EXPECT_THAT(verdict.summary(), HasSubstr(entry.phrase));
  }
}

TEST(DiagnoseTest, AHangIsStillTheCauseAfterAWatchdogKillsAWaiter) {
  Job job;
  std::optional<v1::Verdict> standing;
  job.Enter({0, 1, 3});
  Diagnose(job.evidence(), standing);
  job.End(0, v1::Process::KILLED, 1);
  const v1::Verdict verdict = Diagnose(job.evidence(), standing);
  EXPECT_EQ(verdict.verdict(), kLate);
  EXPECT_THAT(verdict.ranks(), ElementsAre(2));
  EXPECT_TRUE(verdict.ended());
}

TEST(DiagnoseTest, AHangIsStillTheCauseWhicheverKillIsReportedFirst) {
  Job job;
  std::optional<v1::Verdict> standing;
  job.Enter({0, 1, 3});
  Diagnose(job.evidence(), standing);
  job.End(2, v1::Process::KILLED, 1);
  EXPECT_EQ(Diagnose(job.evidence(), standing).verdict(), kDead);
  for (const int rank : {0, 1, 3}) job.End(rank, v1::Process::KILLED, 1);
  const v1::Verdict verdict = Diagnose(job.evidence(), standing);
  EXPECT_EQ(verdict.verdict(), kLate);
  EXPECT_THAT(verdict.ranks(), ElementsAre(2));
}

TEST(DiagnoseTest, TheLastConnectionOfAMendedLinkBlamesNoOneNew) {
  Job job;
  std::optional<v1::Verdict> standing;
  for (const int rank : {0, 1, 3}) job.Cut(rank, 2);
  Diagnose(job.evidence(), standing);
  for (const int rank : {0, 3}) job.Group(rank).clear_silent();
  EXPECT_THAT(Diagnose(job.evidence(), standing).ranks(), ElementsAre(2));
}

TEST(DiagnoseTest, TheFewerRanksHaveTheWrongAttemptWhicheverIsAskedAbout) {
  Job job;
  job.NeverMet();
  job.ranks[3].set_attempt("b");
  Evidence evidence = job.evidence();
  evidence.others = {evidence.processes.back()};
  evidence.processes.pop_back();
  for (int side = 0; side < 2; ++side) {
    const v1::Verdict verdict = Diagnose(evidence);
    EXPECT_THAT(verdict.ranks(), ElementsAre(3));
    EXPECT_THAT(verdict.summary(), HasSubstr("'b' on rank 3"));
    std::swap(evidence.processes, evidence.others);
  }
}

TEST(AttemptsTest, ARankThatAppearsAgainStartsAnAttempt) {
  const Job first;
  const Job second;
  std::vector<const v1::Process*> processes = first.evidence().processes;
  EXPECT_THAT(SplitAttempts(processes), ElementsAre(SizeIs(4)));
  for (const v1::Process& process : second.ranks) processes.push_back(&process);
  EXPECT_THAT(SplitAttempts(processes),
              ElementsAre(first.evidence().processes, second.evidence().processes));
}

TEST(DiagnoseTest, ABroadcastQueuedBehindAMovingCallIsNoWait) {
  Job job(v1::Group::DEVICE);
  job.Enter({0, 1, 2, 3});
  job.Group(2).set_stalled(0);
  job.Group(0).set_stalled(0);
  job.Enter({0}, 1);
  job.Group(0, 1).set_current(6);
  job.Group(0, 1).mutable_calls(0)->set_entered_ago(42);
  EXPECT_EQ(Diagnose(job.evidence()).verdict(), kHealthy);
  for (int rank = 0; rank < 4; ++rank) job.Group(rank).set_current(6);
  EXPECT_EQ(Diagnose(job.evidence()).verdict(), kLate);
}

}  // namespace
}  // namespace weft::diagnosis
