#include "control/sidecar/neighbours.h"

#include <functional>
#include <vector>

#include "gtest/gtest.h"

namespace weft::control {
namespace {

// Ranks 4 and 5 of a job have both been in their communicator's call 7 for two seconds.
class NeighboursTest : public ::testing::Test {
 protected:
  NeighboursTest() {
    for (int member = 0; member < 2; ++member) {
      v1::Process& process = processes_[member];
      process.set_incarnation(100 + member);
      process.set_rank(4 + member);
      v1::Group& group = *process.add_groups();
      group.set_id(9);
      group.set_role(v1::Group::DEVICE);
      group.set_rank(member);
      group.set_current(7);
      group.set_stalled(2);
    }
  }

  v1::Group& group(int member) { return *processes_[member].mutable_groups(0); }

  std::vector<v1::Process> processes_{2};
};

TEST_F(NeighboursTest, ADeathReachesTheRanksThatWait) {
  EXPECT_TRUE(FindLostNeighbours(processes_).empty());
  processes_[1].set_state(v1::Process::KILLED);
  processes_[1].set_ended_ago(2);
  const auto news = FindLostNeighbours(processes_);
  ASSERT_EQ(news.size(), 1U);
  const auto& [incarnation, loss] = *news.begin();
  EXPECT_EQ(incarnation, 100U);
  EXPECT_EQ(loss.group_id, 9U);
  EXPECT_EQ(loss.member, 1);
  EXPECT_EQ(loss.reason, "rank 5, on this node, has ended before it finished a collective");
}

TEST_F(NeighboursTest, SoItDoesIfNcclHasReportedTheirKernelAsFinished) {
  processes_[1].set_state(v1::Process::KILLED);
  processes_[1].set_ended_ago(2);
  group(1).set_entered(7);
  group(0).set_stalled(0);
  group(0).set_entered(7);
  EXPECT_TRUE(FindLostNeighbours(processes_).empty());
  group(0).set_entered(8);
  group(0).set_current(8);
  EXPECT_EQ(FindLostNeighbours(processes_).count(100), 1U);
}

TEST_F(NeighboursTest, AFailureIsPassedOnWithItsCauseUntilItIsRecorded) {
  group(0).mutable_failure()->set_message("no route");
  group(0).mutable_failure()->set_ago(2);
  const auto news = FindLostNeighbours(processes_);
  ASSERT_EQ(news.count(101), 1U);
  EXPECT_EQ(news.begin()->second.reason, "rank 4, on this node, has failed: no route");
  group(1).mutable_failure();
  EXPECT_TRUE(FindLostNeighbours(processes_).empty());
}

TEST_F(NeighboursTest, NobodyIsToldOfARankThatIsNotNeeded) {
  processes_[1].set_state(v1::Process::EXITED);
  processes_[1].set_ended_ago(2);
  const std::vector<v1::Process> needed = processes_;
  const std::vector<std::function<void()>> excuses = {
      [&] { group(1).set_current(8); },
      [&] { group(0).set_stalled(0.5); },
      [&] { processes_[1].set_ended_ago(0.5); },
      [&] { group(1).set_id(10); },
      [&] { group(1).set_role(v1::Group::HOST); },
      [&] { processes_[1].set_job("another"); },
      [&] { processes_[1].set_attempt("earlier"); }};
  for (size_t i = 0; i < excuses.size(); ++i) {
    processes_ = needed;
    excuses[i]();
    EXPECT_TRUE(FindLostNeighbours(processes_).empty()) << i;
  }
}

}  // namespace
}  // namespace weft::control
