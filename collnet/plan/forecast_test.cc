#include "collnet/plan/forecast.h"

#include "collnet/plan/budget.h"
#include "collnet/testing/link_model.h"
#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

constexpr uint64_t kMiB = 1 << 20;

// The forecast's time over that of a run piece by piece.
double OverSimulated(int ranks, int reducers, uint32_t mbps, uint64_t call_bytes, int calls) {
  const double simulated = Simulate({ranks, reducers, mbps, kLatency, kPieceGap, call_bytes, calls,
                                     calls > 1 ? kCallsInFlight : 1});
  return Predict({ranks, 1.0 * mbps, reducers, 1.0 * mbps}, call_bytes * calls, call_bytes)
             .seconds /
         simulated;
}

TEST(ForecastTest, OneLargeCallTakesAsLongAsPieceByPiece) {
  for (const auto& [ranks, reducers] :
       {std::pair(4, 0), {4, 2}, {8, 8}, {33, 7}, {128, 128}, {512, 512}}) {
    for (const uint32_t mbps : {1000, 100'000, 400'000}) {
      const uint64_t bytes = ranks > 128 ? 16 * kMiB : 64 * kMiB;
      EXPECT_NEAR(OverSimulated(ranks, reducers, mbps, bytes, 1), 1, 0.1)
          << ranks << " + " << reducers << " at " << mbps;
    }
  }
}

TEST(ForecastTest, NcclsCallsTakeAsLongAsPieceByPiece) {
  for (const int ranks : {4, 16, 64, 256}) {
    for (const uint32_t mbps : {25'000, 400'000}) {
      for (const uint64_t call : {32 << 10, 512 << 10}) {
        EXPECT_NEAR(OverSimulated(ranks, ranks, mbps, call, 64), 1, 0.2)
            << ranks << " ranks at " << mbps << ", calls of " << call;
      }
    }
  }
}

TEST(ForecastTest, SmallCallsTakeOneHopInSmallGroupsAndTwoInLargeOnes) {
  for (const int ranks : {2, 8, 9, 1024})
    EXPECT_NEAR(OverSimulated(ranks, 0, 100'000, 8, 1), 1, 0.5) << ranks;
}

TEST(ForecastTest, NamesWhatLimitsTheGain) {
  const auto limit = [](const Cluster& cluster, uint64_t call_bytes = 0) {
    return Predict(cluster, 256 * kMiB, call_bytes).limit;
  };
  EXPECT_EQ(limit({8, 25'000, 8, 25'000}), Limit::kNodeLinks);
  EXPECT_EQ(limit({8, 25'000, 4, 25'000}), Limit::kReducerLinks);
  EXPECT_EQ(limit({8, 25'000, 8, 25'000, /*reducer_cores=*/1}), Limit::kReducerCores);
  EXPECT_EQ(limit({8, 100'000, 1000, 100}), Limit::kShards);
  EXPECT_EQ(limit({8, 100'000, 8, 100'000, 0, /*strands=*/2}), Limit::kNodeCores);
  EXPECT_EQ(limit({4, 25'000, 4, 25'000, 16, 4, 5, /*shared_cores=*/8}), Limit::kSharedCores);
  EXPECT_EQ(limit({512, 400'000, 512, 400'000}), Limit::kPieces);
  EXPECT_EQ(limit({256, 25'000, 256, 25'000}, 32 << 10), Limit::kInFlight);
}

TEST(ForecastTest, EightNodesAt100GbitsGetTheWholeGainWithEnoughStrands) {
  const auto with = [](int strands) {
    return Predict({8, 100'000, 8, 100'000, /*reducer_cores=*/16, strands, strands}, 256 * kMiB);
  };
  EXPECT_EQ(with(MostStrands(8)).limit, Limit::kNodeCores);
  EXPECT_NEAR(with(16).gain(), 1.75, 0.05);
}

TEST(ForecastTest, CodecsShortenWhatTheLinksLimitAndOnlyInt8BeatsTheRingOnTwoNodes) {
  const auto predict = [](double mbps, Compression compression, DataKind data) {
    return Predict({.nodes = 2,
                    .node_mbps = mbps,
                    .strands = 2,
                    .net_threads = 2,
                    .compression = compression,
                    .data = data},
                   64 * kMiB);
  };
  const Forecast raw = predict(1000, Compression::kOff, DataKind::kBfloat16);
  const Forecast lossless = predict(1000, Compression::kLossless, DataKind::kBfloat16);
  EXPECT_NEAR(raw.seconds / lossless.seconds, 1.41, 0.02);
  EXPECT_NEAR(lossless.gain(), 1, 0.02);
  EXPECT_NEAR(predict(1000, Compression::kInt8, DataKind::kFloat32).gain(), 3.88 / 1.17, 0.1);
  EXPECT_EQ(predict(100'000, Compression::kLossless, DataKind::kFloat32).seconds,
            predict(100'000, Compression::kOff, DataKind::kFloat32).seconds);
}

}  // namespace
}  // namespace weft::collnet
