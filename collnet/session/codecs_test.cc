// Groups that compress, in the simulation.
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "collnet/testing/scenarios.h"
#include "collnet/testing/simulated_job.h"
#include "collnet/wire/piece.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

using metrics::CodecBytes;
using metrics::RawReason;
using testing::AllOf;
using testing::HasSubstr;

constexpr base::Versions kNoCodecs = {.oldest = 1, .newest = 1};
constexpr transport::Simulation::Faults kSlowLinks = {.mbps = 100};

// These two are of rank 1, which counts at each tick.
uint64_t Saved(SimulatedJob& job, bool int8 = false) {
  Pass(job, kSecond);
  const auto& counts = job.rank(1).observed.codec_bytes.counts;
  return counts[CodecBytes::Input(int8 ? 1 : 0)] - counts[CodecBytes::Output(int8 ? 1 : 0)];
}
uint64_t Raw(SimulatedJob& job, RawReason reason) {
  Pass(job, kSecond);
  return job.rank(1).observed.codec_bytes.counts[CodecBytes::Raw(static_cast<size_t>(reason))];
}

// Any number of ranks, strands and reducers, of which some have no codecs and some fail.
void ForGroups(Compression compression, void (*start)(SimulatedJob& job)) {
  uint64_t saved = 0;
  ForSeeds(40, [&](uint64_t seed) {
    SimulatedJob job(seed, static_cast<int>(seed % 4 + 2), kSlowLinks);
    transport::Simulation& simulation = job.simulation();
    job.Compress(compression);
    for (int rank = 0; rank < job.size(); ++rank) job.rank(rank).strands = seed % 5 == 0 ? 2 : 1;
    std::vector<SimulatedJob::Reducer*> reducers;
    for (uint64_t count = simulation.Random(3); count > 0; --count) {
      reducers.push_back(
          &job.AddReducer(100, simulation.Chance(0.3) ? kNoCodecs : transport::kWireVersions));
    }
    ASSERT_TRUE(job.Connect());
    if (!reducers.empty() && simulation.Chance(0.5)) Soon(job, [&] { Harm(job, *reducers[0]); });
    start(job);
    EXPECT_TRUE(job.AllExact());
    saved += Saved(job, compression == Compression::kInt8);
  });
  EXPECT_GT(saved, 0);
}

TEST(CodecsTest, LosslessChangesNoBit) {
  ForGroups(Compression::kLossless, [](SimulatedJob& job) {
    job.StartAll(Sum(job.large_bytes() / 4 + job.simulation().Random(200)));
    StartRandom(job, 4);
  });
}

TEST(CodecsTest, Int8GivesThePromisedBitsWhoeverSums) {
  ForGroups(Compression::kInt8, [](SimulatedJob& job) {
    transport::Simulation& simulation = job.simulation();
    for (const DataType type : {DataType::kFloat32, DataType::kBfloat16, DataType::kFloat16}) {
      // It also leaves the wheel at a place that is no block's start.
      job.StartAll(job.RandomSignature(20000));
      const bool scatters = simulation.Chance(0.2);
      const uint64_t more =
          simulation.Random(!scatters && simulation.Chance(0.1) ? 1 << 20 : 30000);
      job.StartAll({.kind = scatters ? Kind::kReduceScatter : Kind::kAllreduce,
                    .type = type,
                    .op = simulation.Chance(0.5) ? ReduceOp::kSum : ReduceOp::kAvg,
                    .count = (60000 + more) / SizeOf(type)});
    }
  });
}

TEST(CodecsTest, ARankWithNoCyclesToSpareSendsRawUntilItHasSome) {
  SimulatedJob job(1, 2, kSlowLinks, 128 << 10);
  job.Compress(Compression::kLossless);
  ASSERT_TRUE(job.Connect());
  const auto saved_after_a_while = [&](bool busy) {
    job.rank(0).node->SetBusy(busy);
    job.StartAll(Sum(3 << 20));
    EXPECT_TRUE(job.Finish());
    const uint64_t before = Saved(job);
    job.StartAll(Sum(1 << 18));
    EXPECT_TRUE(job.Finish());
    return Saved(job) - before;
  };
  // Rank 1 has cycles throughout, but its peer would have to decode.
  const uint64_t while_busy = saved_after_a_while(true);
  EXPECT_GT(Raw(job, RawReason::kCpu), 0);
  EXPECT_GT(saved_after_a_while(false), 5 * while_busy + 50000);
  EXPECT_TRUE(job.AllExact());
}

TEST(CodecsTest, WhatGoesRawIsCountedWithItsReason) {
  SimulatedJob job(1, 3, kSlowLinks, 64 << 10);
  job.Compress(Compression::kLossless);
  job.AddReducer(100, kNoCodecs);
  ASSERT_TRUE(job.Connect());
  const auto raw_by = [&](RawReason reason, const Signature& signature) {
    const uint64_t before = Raw(job, reason);
    job.StartAll(signature);
    EXPECT_TRUE(job.AllExact());
    return Raw(job, reason) - before;
  };
  EXPECT_GT(raw_by(RawReason::kSmall, Sum(100)), 0);
  EXPECT_GT(raw_by(RawReason::kOldPeer, Sum(100000)), 0);
  EXPECT_GT(raw_by(RawReason::kIncompressible,
                   {.kind = Kind::kAllreduce, .type = DataType::kInt64, .count = 50000}),
            0);
}

TEST(CodecsTest, RanksThatDisagreeOnInt8AreTold) {
  SimulatedJob job(1, 3);
  job.Compress(Compression::kLossless);
  job.rank(2).compression = Compression::kInt8;
  EXPECT_FALSE(job.Connect());
  for (int rank = 0; rank < job.size(); ++rank) {
    EXPECT_THAT(job.rank(rank).session->status().ToString(),
                AllOf(HasSubstr("WEFT_COMPRESS"), HasSubstr("rank 2 has int8")));
  }
}

TEST(CodecsTest, ACorruptPayloadFailsTheGroupAndNamesItsSender) {
  constexpr size_t kHeader = transport::Channel::kPrefixBytes;
  constexpr size_t kPayload = kHeader + sizeof(PieceHeader);
  constexpr int kReducer = -1;
  for (const Compression compression : {Compression::kLossless, Compression::kInt8}) {
    for (const auto& [sender, receiver] : {std::pair{1, 2}, {1, kReducer}, {kReducer, 2}}) {
      SCOPED_TRACE(absl::StrCat(static_cast<int>(compression), ": ", sender, " to ", receiver));
      SimulatedJob job(1, 3, kSlowLinks, 16 << 10);
      job.Compress(compression);
      const transport::SimulatedNode* const reducer = job.AddReducer(100).node;
      ASSERT_TRUE(job.Connect());
      const auto node = [&](int who) { return who == kReducer ? reducer : job.rank(who).node; };
      bool done = false;
      job.simulation().SetTap([&](auto& from, auto& to, std::span<std::byte> bytes, size_t) {
        if (&from != node(sender) || &to != node(receiver) || bytes.size() < kPayload + 8 ||
            bytes[kHeader + offsetof(PieceHeader, codec)] == std::byte{0} ||
            std::exchange(done, true))
          return false;
        // The first block's forms, or its scale.
        std::ranges::fill(bytes.subspan(kPayload + 4, 4), std::byte{0xff});
        if (compression == Compression::kLossless) bytes[kPayload + 4] = std::byte{0xaa};
        return false;
      });
      job.StartAll(Sum(100000));
      ASSERT_TRUE(job.Finish(5 * kSecond));
      ASSERT_TRUE(done);
      EXPECT_TRUE(job.NoneWrong());
      EXPECT_THAT(job.Outcome(2).ToString(),
                  AllOf(HasSubstr("decode"),
                        HasSubstr(sender == kReducer ? "from reducer r0" : "from rank 1")));
    }
  }
}

}  // namespace
}  // namespace weft::collnet
