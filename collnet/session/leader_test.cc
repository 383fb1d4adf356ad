#include "collnet/session/leader.h"

#include <variant>

#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

constexpr int kRanks = 4;

class LeaderTest : public testing::Test {
 protected:
  LeaderTest() { leader_.Offer({.offers = {{.name = "r", .mbps = 1000}}}); }

  // Answers for every rank, each paused at a chunk of its own, until the leader commits.
  std::optional<Epoch> NextEpoch() {
    while (const std::optional<Message> message = leader_.Next()) {
      if (const auto* commit = std::get_if<Commit>(&*message)) return commit->epoch;
      for (int rank = 0; rank < kRanks; ++rank) {
        EXPECT_FALSE(leader_.Next().has_value()) << "it did not wait for rank " << rank;
        if (std::holds_alternative<Propose>(*message)) {
          leader_.OnReached(rank, {.link_mbps = 1000U + rank});
        } else {
          leader_.OnPaused(rank, {10U * (rank ^ 1)});
        }
      }
    }
    return std::nullopt;
  }

  Leader leader_{kRanks, /*max_reducers=*/2};
};

TEST_F(LeaderTest, ASmallChangeOfGrantIsNotWorthAPause) {
  const Epoch first = NextEpoch().value();
  EXPECT_EQ(first.link_mbps, 1000);
  for (const uint32_t mbps : {1040, 960, 1000}) {
    leader_.OnGrant(0, mbps);
    EXPECT_FALSE(NextEpoch().has_value()) << mbps;
  }
  leader_.OnGrant(0, 920);
  const Epoch second = NextEpoch().value();
  EXPECT_EQ(second.number, first.number + 1);
  EXPECT_LT(second.reducers.at(0).weight, first.reducers.at(0).weight);
  EXPECT_FALSE(NextEpoch().has_value());
}

TEST_F(LeaderTest, SmallChangesAddUp) {
  ASSERT_TRUE(NextEpoch().has_value());
  int epochs = 0;
  for (uint32_t mbps = 990; mbps >= 900; mbps -= 10) {
    leader_.OnGrant(0, mbps);
    epochs += static_cast<int>(NextEpoch().has_value());
  }
  EXPECT_EQ(epochs, 1);
}

TEST_F(LeaderTest, AnEpochStartsWhereTheFurthestRankPaused) {
  EXPECT_EQ(NextEpoch().value().first_chunk, 0);
  leader_.OnGrant(0, 0);
  const Epoch epoch = NextEpoch().value();
  EXPECT_EQ(epoch.first_chunk, 30);
  EXPECT_TRUE(epoch.reducers.empty());
}

TEST_F(LeaderTest, TakesNoMoreReducersThanARankHasMemoryFor) {
  leader_.Offer({.offers = {{.mbps = 1000}, {.mbps = 1000}}});
  EXPECT_EQ(NextEpoch().value().reducers.size(), 2);
}

}  // namespace
}  // namespace weft::collnet
