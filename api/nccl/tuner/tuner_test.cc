#include "api/nccl/tuner/tuner.h"

#include <array>
#include <initializer_list>

#include "gtest/gtest.h"

namespace weft::nccl {
namespace {

using collnet::CollNetUse;
using enum Algorithm;
using enum Function;

constexpr size_t kMiB = 1 << 20;

using Costs = std::array<float, 21>;

// NCCL up to 2.30: the least cost that is not negative, if it is under an hour of microseconds.
int PickByOldRule(const Costs& /*offered*/, const Costs& tuned) {
  int best = -1;
  for (int i = 0; i < std::ssize(tuned); ++i) {
    if (tuned[i] >= 0 && tuned[i] < (best < 0 ? 3.6e9F : tuned[best])) best = i;
  }
  return best;
}

// NCCL from 2.31: the least cost of those that it offered, whatever its sign.
int PickByNewRule(const Costs& offered, const Costs& tuned) {
  int best = -1;
  for (int i = 0; i < std::ssize(tuned); ++i) {
    if (offered[i] != kUnavailableCost && (best < 0 || tuned[i] < tuned[best])) best = i;
  }
  return best;
}

// What every NCCL runs, if its own model ranks the available algorithms in this order.
Algorithm Pick(const Tuner& tuner, Function function, size_t bytes,
               std::initializer_list<Algorithm> cheapest_first) {
  Costs offered{};
  offered.fill(kUnavailableCost);
  float cost = 0;
  for (const Algorithm algorithm : cheapest_first) {
    offered[static_cast<size_t>(algorithm) * 3 + 2] = ++cost;
  }
  Costs tuned = offered;
  tuner.Adjust(function, bytes, tuned, 3);
  for (size_t i = 0; i < tuned.size(); ++i) {
    EXPECT_EQ(tuned[i] == kUnavailableCost, offered[i] == kUnavailableCost) << "entry " << i;
  }
  const int best = PickByOldRule(offered, tuned);
  EXPECT_GE(best, 0) << "nothing is left to run";
  EXPECT_EQ(PickByNewRule(offered, tuned), best);
  return static_cast<Algorithm>(best / 3);
}

TEST(TunerTest, AutoTakesLargeAllreducesOnThreeNodesOrMore) {
  const Tuner tuner(CollNetUse::kAuto, 3, 3);
  EXPECT_EQ(Pick(tuner, kAllreduce, kMiB / 2, {kRing, kCollNetChain}), kCollNetChain);
  EXPECT_EQ(Pick(tuner, kAllreduce, kMiB / 2 - 4, {kCollNetChain, kTree, kRing}), kTree);
  EXPECT_EQ(Pick({CollNetUse::kAuto, 2, 2}, kAllreduce, 64 * kMiB, {kCollNetChain, kRing}), kRing);
}

TEST(TunerTest, TheThresholdGrowsWithTheRanksOfANode) {
  const Tuner tuner(CollNetUse::kAuto, 32, 4);
  EXPECT_EQ(Pick(tuner, kAllreduce, 2 * kMiB, {kNvls, kNvlsTree, kRing}), kNvlsTree);
  EXPECT_EQ(Pick(tuner, kAllreduce, 4 * kMiB, {kRing, kCollNetDirect, kNvls}), kCollNetDirect);
}

TEST(TunerTest, AlwaysAndNeverIgnoreSizeAndNodes) {
  EXPECT_EQ(Pick({CollNetUse::kAlways, 2, 2}, kAllreduce, 4, {kTree, kCollNetChain}),
            kCollNetChain);
  EXPECT_EQ(Pick({CollNetUse::kNever, 8, 8}, kAllreduce, 64 * kMiB, {kCollNetChain, kRing}), kRing);
}

TEST(TunerTest, OtherCollectivesStayOffCollNet) {
  for (const Function function : {kAllgather, kReduceScatter}) {
    EXPECT_EQ(Pick({CollNetUse::kAlways, 4, 4}, function, 64 * kMiB, {kCollNetDirect, kPat}), kPat);
  }
}

TEST(TunerTest, NeverOverridesWhatNcclRuledOut) {
  EXPECT_EQ(Pick({CollNetUse::kAlways, 4, 4}, kAllreduce, kMiB, {kTree, kRing}), kTree);
  EXPECT_EQ(Pick({CollNetUse::kNever, 4, 4}, kAllgather, 4, {kCollNetDirect}), kCollNetDirect);
}

TEST(TunerTest, AvoidsAChainThatMayStartAtAGpuWithNoCollNet) {
  const auto pick = [](size_t ranks, const TunerFacts& facts,
                       std::initializer_list<Algorithm> offered) {
    return Pick({CollNetUse::kAlways, ranks, 4, facts}, kAllreduce, kMiB, offered);
  };
  const TunerFacts old_rdma = {.rdma = true, .nccl_version = 23004};
  EXPECT_EQ(pick(32, {}, {kCollNetChain, kRing, kCollNetDirect}), kCollNetDirect);
  EXPECT_EQ(pick(32, {}, {kCollNetChain, kRing, kNvls}), kNvls);
  EXPECT_EQ(pick(32, {}, {kRing, kCollNetChain}), kCollNetChain);
  EXPECT_EQ(pick(32, old_rdma, {kCollNetChain, kRing}), kRing);
  EXPECT_EQ(pick(32, old_rdma, {kCollNetChain}), kCollNetChain);  // By NCCL_ALGO.
  EXPECT_EQ(pick(4, old_rdma, {kRing, kCollNetChain, kCollNetDirect}), kCollNetChain);
  EXPECT_EQ(pick(32, {.rdma = true, .nccl_version = 23007}, {kRing, kCollNetChain}), kCollNetChain);
}

TEST(TunerTest, AvoidsLl128OnRdmaUnlessNothingElseIsLeft) {
  for (const bool rdma : {false, true}) {
    const Tuner tuner(CollNetUse::kAuto, 16, 2, {.rdma = rdma});
    Costs offered{};
    offered.fill(kUnavailableCost);
    offered[4] = 1;  // The ring's LL128.
    Costs tuned = offered;
    tuner.Adjust(kAllgather, kMiB, tuned, 3);
    EXPECT_EQ(tuned, offered);
    tuned[5] = offered[5] = 2;
    tuner.Adjust(kAllgather, kMiB, tuned, 3);
    EXPECT_EQ(PickByNewRule(offered, tuned), rdma ? 5 : 4);
  }
}

TEST(TunerTest, ChunksGrowWithTheMessageAndLeaveLittlePadding) {
  EXPECT_EQ(Tuner::ChunkBytes(kCollNetChain, 256 * kMiB, 2, 256 << 10), 512 << 10);
  EXPECT_EQ(Tuner::ChunkBytes(kCollNetChain, kMiB, 8, 32 << 10), 32 << 10);
  EXPECT_EQ(Tuner::ChunkBytes(kRing, 256 * kMiB, 2, 256 << 10), 256 << 10);
  for (size_t bytes = 8 * kMiB; bytes < 200 * kMiB; bytes += 1'234'567) {
    const size_t step = 2 * Tuner::ChunkBytes(kCollNetChain, bytes, 2, 128 << 10);
    EXPECT_LE((bytes + step - 1) / step * step, bytes + bytes / 50) << bytes;
  }
}

TEST(TunerTest, NoticesWhenALateNcclWithholdsCollNetFromNodesOfSeveralRanks) {
  Costs costs{};
  costs.fill(kUnavailableCost);
  const auto lacks = [&](size_t ranks, int version) {
    return Tuner(CollNetUse::kAuto, ranks, 3, {.nccl_version = version})
        .LacksDevices(kAllreduce, 64 * kMiB, costs, 3);
  };
  EXPECT_TRUE(lacks(6, 23203));
  EXPECT_FALSE(lacks(3, 23203));
  EXPECT_FALSE(lacks(6, 23007));
  costs[static_cast<size_t>(kCollNetChain) * 3 + 2] = 1;
  EXPECT_FALSE(lacks(6, 23203));
}

TEST(TunerTest, LeavesOneNodeAlone) {
  EXPECT_EQ(Pick({CollNetUse::kNever, 8, 1}, kAllreduce, kMiB, {kNvls, kRing}), kNvls);
}

}  // namespace
}  // namespace weft::nccl
