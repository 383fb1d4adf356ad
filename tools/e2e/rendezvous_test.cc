#include "control/client/rendezvous.h"

#include <csignal>
#include <cstdlib>
#include <future>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/e2e/services.h"

namespace weft::e2e {
namespace {

using ::testing::HasSubstr;
using Joining = std::future<absl::StatusOr<control::Membership>>;

Joining Join(const std::string& address, int rank, int size, Nanos timeout = kPatience) {
  return std::async(std::launch::async, control::Rendezvous,
                    control::RendezvousOptions{
                        .coordinator = address,
                        .job = "job \xff",
                        .rank = rank,
                        .size = size,
                        .contact = {"handle" + std::to_string(rank), "keys" + std::to_string(rank)},
                        .timeout = timeout});
}

bool Done(const Joining& joining) {
  return joining.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

// Returns the group's id.
uint64_t ExpectPair(Joining& zero, Joining& one) {
  const control::Membership first = zero.get().value();
  const control::Membership second = one.get().value();
  EXPECT_EQ(first.group_id, second.group_id);
  EXPECT_EQ(first.contacts.at(1).keys, "keys1");
  EXPECT_EQ(second.contacts.at(0).handle, "handle0");
  return first.group_id;
}

// Starts rank 0 twice, and returns the one that was placed once the other is refused.
Joining PlaceRankZero(const std::string& address) {
  Joining placed = Join(address, 0, 2);
  Joining refused = Join(address, 0, 2);
  EXPECT_TRUE(Eventually([&] { return Done(placed) || Done(refused); }));
  if (Done(placed)) std::swap(placed, refused);
  const absl::Status refusal = refused.get().status();
  EXPECT_EQ(refusal.code(), absl::StatusCode::kFailedPrecondition);
  EXPECT_THAT(refusal.message(), HasSubstr("duplicate rank 0"));
  return placed;
}

TEST(Rendezvous, IgnoresProxyVariables) {
  const Coordinator coordinator;
  for (const char* name : {"https_proxy", "grpc_proxy"}) {
    setenv(name, ("http://" + FreeAddress()).c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
  }
  for (const char* name : {"no_proxy", "no_grpc_proxy"}) {
    unsetenv(name);  // NOLINT(concurrency-mt-unsafe)
  }
  EXPECT_TRUE(Join(coordinator.address(), 0, 1).get().ok());
}

TEST(Rendezvous, RanksMayStartFirstAndUseTheNameAgain) {
  const std::string address = FreeAddress();
  Joining one = Join(address, 1, 2);
  const absl::Status early = Join(address, 0, 2, 200 * kMillisecond).get().status();
  EXPECT_EQ(early.code(), absl::StatusCode::kDeadlineExceeded);
  EXPECT_THAT(early.message(), HasSubstr("could not reach the coordinator at " + address));

  const Coordinator coordinator(address);
  Joining zero = Join(address, 0, 2);
  const uint64_t first = ExpectPair(zero, one);
  zero = Join(address, 0, 2);
  one = Join(address, 1, 2);
  EXPECT_NE(ExpectPair(zero, one), first);
}

TEST(Rendezvous, SurvivesARestartOfTheCoordinator) {
  for (const int number : {SIGKILL, SIGTERM}) {
    Coordinator first;
    Joining zero = PlaceRankZero(first.address());
    first.Signal(number);
    EXPECT_EQ(first.Wait(), number == SIGTERM ? 0 : 128 + number);
    const Coordinator second(first.address());
    Joining one = Join(second.address(), 1, 2);
    ExpectPair(zero, one);
  }
}

TEST(Rendezvous, RefusesAnotherSizeWithoutHarmingTheRest) {
  const Coordinator coordinator;
  Joining zero = PlaceRankZero(coordinator.address());
  EXPECT_THAT(Join(coordinator.address(), 1, 3).get().status().message(),
              testing::AllOf(HasSubstr("rank 1 gives world size 3"), HasSubstr("rank 0 gave 2")));
  Joining one = Join(coordinator.address(), 1, 2);
  ExpectPair(zero, one);
}

TEST(Rendezvous, ATimeoutListsTheMissingRanks) {
  const Coordinator coordinator;
  const absl::Status status = Join(coordinator.address(), 1, 6, 500 * kMillisecond).get().status();
  EXPECT_EQ(status.code(), absl::StatusCode::kDeadlineExceeded);
  EXPECT_THAT(status.message(), HasSubstr("missing ranks 0, 2-5"));
}

TEST(Rendezvous, NamesBadInput) {
  const Coordinator coordinator;
  EXPECT_THAT(Join("nowhere", 0, 1).get().status().message(), HasSubstr("write HOST:PORT"));
  EXPECT_THAT(Join(coordinator.address(), 2, 2).get().status().message(),
              HasSubstr("rank 2 is out of range"));
  const Result second = e2e::Run({kWeftd, "coordinator", "--listen", coordinator.address()});
  EXPECT_EQ(second.code, 2);
  EXPECT_THAT(second.err, HasSubstr("cannot listen on"));
}

}  // namespace
}  // namespace weft::e2e
