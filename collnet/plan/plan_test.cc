#include "collnet/plan/plan.h"

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "collnet/plan/budget.h"
#include "collnet/plan/shares.h"
#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

TEST(SharesTest, EqualLinksFollowTheClosedForm) {
  for (int n = 3; n <= 33; ++n) {
    for (int k = 0; k <= n; ++k) {
      const Shares shares = Divide(n, 500, std::vector<double>(k, 500));
      const double divisor = n * n + k * n - 2 * k;
      EXPECT_NEAR(shares.gain, 1 + 1.0 * k * (n - 2) / (n * n), 1e-9);
      EXPECT_NEAR(shares.rank, (n - k) / divisor, 1e-9);
      for (const double share : shares.reducers) EXPECT_NEAR(share, 2 * (n - 1) / divisor, 1e-9);
    }
  }
}

TEST(SharesTest, NoReducerIsBusierThanARank) {
  for (const std::vector<double>& reducers :
       {std::vector<double>{500, 50}, {9000}, {500, 500, 500, 500, 500, 20}}) {
    const Shares shares = Divide(4, 500, reducers);
    double total = 4 * shares.rank;
    for (size_t i = 0; i < reducers.size(); ++i) {
      EXPECT_LE(4 * shares.reducers[i] / reducers[i], shares.passes / 500 + 1e-12);
      total += shares.reducers[i];
    }
    EXPECT_NEAR(total, 1, 1e-9);
    EXPECT_GT(shares.gain, 1);
  }
}

TEST(SharesTest, TwoRanksGainNothing) {
  const Shares shares = Divide(2, 500, std::vector<double>{500});
  EXPECT_EQ(shares.gain, 1);
  EXPECT_EQ(shares.reducers[0], 0);
}

TEST(SharesTest, RanksOfALargeGroupOwnNoSlivers) {
  const Shares nearly_all = Divide(256, 500, std::vector<double>(255, 500));
  EXPECT_EQ(nearly_all.rank, 0);
  EXPECT_NEAR(nearly_all.passes, 256.0 / 255, 1e-9);
  EXPECT_GT(Divide(256, 500, std::vector<double>(128, 500)).rank, 0);
}

TEST(BudgetTest, ARankStaysWithinItInAnyGroup) {
  for (int ranks = 1; ranks <= 1024; ++ranks) {
    for (int strands = 1; strands <= MostStrands(ranks); ++strands) {
      const size_t shards = MostShards(ranks, strands);
      EXPECT_GE(shards, ranks > 2 ? std::min(ranks, 950) * strands : 0) << ranks;
      // Two ranks lease nothing.
      EXPECT_LE(RankBytes(ranks, strands, ranks > 2 ? shards : 0), 248 << 20)
          << ranks << " ranks, " << strands << " strands";
    }
  }
}

TEST(BudgetTest, ANodesLaterGroupsGetFewerStrandsUntilEarlierOnesEnd) {
  const auto strands = [](int local_ranks) {
    return MostStrands(8, NodeBudget::Left(local_ranks));
  };
  std::deque<NodeBudget::Claim> groups;
  EXPECT_EQ(strands(8), MostStrands(8));
  while (strands(8) > 1) groups.emplace_back(8, strands(8));
  EXPECT_LE(groups.size(), 6);
  EXPECT_EQ(strands(1), MostStrands(8));
  groups.clear();
  EXPECT_EQ(strands(8), MostStrands(8));
}

TEST(BudgetTest, EightRanksCanUseEnoughReducerCoresForFastLinks) {
  EXPECT_GE(MostShards(8, 1), 8 * 13);
  EXPECT_GE(MostStrands(8), 5);
  EXPECT_GE(MostStrands(2), 8);
}

TEST(PlanTest, ChunksTileABufferPastFourGibibytes) {
  for (const int ranks : {1, 2, 3, 33, 1024}) {
    const RingSizes ring_sizes = RingSizes::For(ranks);
    const Plan plan(ranks, ring_sizes,
                    {.rank_weight = 3, .reducers = {{4, 1000}}, .link_mbps = 100000});
    const Signature signature{
        .kind = Kind::kAllreduce, .type = DataType::kFloat64, .count = (1U << 29) + 3};
    uint64_t covered = 0;
    for (Cursor cursor; !cursor.done;) {
      const Chunk chunk = plan.Next(signature, 64 * 12345, cursor);
      ASSERT_EQ(chunk.offset, covered);
      ASSERT_TRUE(chunk.bytes > 0 && chunk.bytes <= ring_sizes.max_chunk() && chunk.bytes % 8 == 0);
      covered += chunk.bytes;
    }
    EXPECT_EQ(covered, signature.bytes());
  }
}

TEST(PlanTest, ChunksFollowTheLinkDownToSixteenKibibytes) {
  for (const auto& [mbps, kib] : {std::pair(100U, 16U), {500U, 32U}, {25000U, 64U}}) {
    const Plan plan(16, RingSizes::For(16), {.link_mbps = mbps});
    uint32_t largest = 0;
    for (Cursor cursor; !cursor.done;) {
      const Chunk chunk = plan.Next({.kind = Kind::kAllreduce, .count = 64 << 20}, 0, cursor);
      largest = std::max(largest, chunk.bytes);
    }
    EXPECT_EQ(largest, kib << 10) << mbps;
  }
}

TEST(PlanTest, AStreamOfSmallCallsMeetsTheShares) {
  const Plan plan(4, RingSizes::For(4),
                  {.rank_weight = 10, .reducers = {{0, 45}, {1, 15}}, .link_mbps = 1000});
  const Signature signature{.kind = Kind::kAllreduce, .type = DataType::kFloat32, .count = 8192};
  std::map<int, double> owned;
  uint64_t turned = 0;
  for (int call = 0; call < 1000; ++call) {
    for (Cursor cursor; !cursor.done;) {
      const Chunk chunk = plan.Next(signature, turned, cursor);
      owned[chunk.owner] += chunk.bytes;
    }
    turned += Plan::Turn(signature);
  }
  const std::vector<double> shares = {0.1, 0.1, 0.1, 0.1, 0.45, 0.15};
  for (int owner = 0; owner < 6; ++owner)
    EXPECT_NEAR(owned[owner] / static_cast<double>(turned), shares[owner], 0.005);
}

TEST(PlanTest, TheStripesOfABroadcastShareTheRelayingEvenly) {
  constexpr int kRanks = 16;
  const Plan plan(kRanks, RingSizes::For(kRanks), {.link_mbps = 10'000, .strands = 2});
  const Signature stripe{.kind = Kind::kBroadcast, .root = 0, .count = 1 << 20};
  std::vector<uint64_t> relayed(kRanks);
  for (uint64_t index = 0; index < kRanks - 1; ++index) {
    for (Cursor cursor; !cursor.done;) {
      const Chunk chunk = plan.Next(stripe, index * Plan::Turn(stripe), cursor);
      if (chunk.bytes > 0) relayed[chunk.owner] += chunk.bytes;
    }
  }
  for (int rank = 1; rank < kRanks; ++rank) EXPECT_EQ(relayed[rank], stripe.count) << rank;
}

}  // namespace
}  // namespace weft::collnet
