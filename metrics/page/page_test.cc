#include <sys/mman.h>

#include <atomic>
#include <random>
#include <thread>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "metrics/page/reader.h"
#include "metrics/page/writer.h"

namespace weft::metrics {
namespace {

constexpr Signature kSum{.kind = Kind::kAllreduce, .type = DataType::kFloat32, .count = 2048};
constexpr size_t kSums = counter::CallHistogram(Op::kAllreduce, 1, Route::kRanks);

class PageTest : public testing::Test {
 protected:
  ~PageTest() override { munmap(memory_, sizeof(Page)); }

  Page& page() { return *static_cast<Page*>(memory_); }
  absl::StatusOr<PageSnapshot> TryRead(size_t bytes = sizeof(Page)) {
    return ReadPage({static_cast<std::byte*>(memory_), bytes}, kRecentCalls);
  }
  PageSnapshot Read() { return TryRead().value(); }
  std::unique_ptr<GroupRecorder> Open(Role role = Role::kHost, uint64_t id = 1) {
    return writer_.OpenGroup({.id = id, .name = "a\nb", .role = role, .rank = 1, .size = 4});
  }
  static void RunSums(GroupRecorder& group, uint64_t count) {
    for (uint64_t sequence = 0; sequence < count; ++sequence) {
      group.Entered(sequence, kSum, 1000);
      group.Finished(sequence, Path::kRanks, true, 51'000);
    }
  }

  void* const memory_ =
      mmap(nullptr, sizeof(Page), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  PageWriter writer_{memory_};
};

TEST_F(PageTest, CountsCallsAndKeepsTheLast1024) {
  const auto group = Open();
  RunSums(*group, 3000);
  group->WaitedFor(2, 7);
  group->WaitedFor(4, 7);
  const PageSnapshot snapshot = Read();
  EXPECT_EQ(snapshot.totals[kSums + 2], 3000);  // From 30 to 100 us.
  EXPECT_EQ(snapshot.totals[kSums + kBuckets], 3000 * 50'000);
  const GroupSnapshot& seen = snapshot.groups.at(0);
  EXPECT_EQ(seen.name, "a\\x0ab");
  EXPECT_THAT(seen.waited_nanos, testing::ElementsAre(0, 0, 7, 0));
  ASSERT_EQ(seen.calls.size(), 1024);
  EXPECT_EQ(seen.calls.back().sequence, 2999);
  EXPECT_EQ(ToString(seen.calls.back().call), "allreduce(count=2048, float32, sum)");
  EXPECT_EQ(ToString(Call{Op::kAllreduce, DataType::kInt8, kUnknownReduce}),
            "allreduce(count=0, int8)");
}

TEST_F(PageTest, APlainRingsBytesAreKeptForEachGroupAndInAll) {
  constexpr uint64_t kEach = 2 * 3 * 8192 / 4;
  for (int round = 0; round < 20; ++round) {
    const auto group = Open();
    group->SetReducerTrouble({"r1", 0, 5});
    RunSums(*group, 1);
  }
  const auto group = Open();
  RunSums(*group, 2);
  const PageSnapshot snapshot = Read();
  EXPECT_EQ(snapshot.plain_bytes[kRingAllreduce], 22 * kEach);
  EXPECT_EQ(snapshot.groups.back().plain_bytes[kRingAllreduce], 2 * kEach);
  EXPECT_EQ(snapshot.groups.back().reducer, "");
  EXPECT_EQ(snapshot.groups.front().reducer, "r1");
}

TEST_F(PageTest, TotalsOutliveGroupsAndChurnTakesNoMoreSlots) {
  for (int i = 0; i < 1000; ++i) {
    const auto group = Open();
    RunSums(*group, 2);
    group->SetTraffic(LaneKind::kMapped, false, {.sent_bytes = 4});
    group->SetTraffic(LaneKind::kMapped, false, {.sent_bytes = 10});
  }
  const PageSnapshot snapshot = Read();
  EXPECT_EQ(Observations(snapshot.totals, kSums), 2000);
  EXPECT_EQ(snapshot.totals[counter::Bytes(Flow::kRanks, LaneKind::kMapped, Direction::kSent)],
            10'000);
  EXPECT_EQ(snapshot.groups.size(), 8);
}

TEST_F(PageTest, WhatDoesNotFitIsCountedAsDropped) {
  std::vector<std::unique_ptr<GroupRecorder>> groups(kMaxGroups + 1);
  for (auto& group : groups) group = Open();
  RunSums(*groups.back(), 1);
  for (uint64_t i = 0; i < kRecentCalls + 5; ++i) groups[0]->Entered(i, kSum, 1);
  EXPECT_EQ(Read().groups[0].calls.at(0).sequence, 0);
  for (uint64_t i = 0; i < kRecentCalls + 5; ++i) groups[0]->Finished(i, Path::kRanks, true, 2);
  const PageSnapshot snapshot = Read();
  EXPECT_EQ(snapshot.totals[counter::kDroppedGroups], 1);
  EXPECT_EQ(snapshot.totals[counter::kDroppedCalls], 5);
  EXPECT_EQ(snapshot.groups[0].current, kRecentCalls + 5);
}

TEST_F(PageTest, DeviceCallsStartLaterAndMayFinishOutOfOrder) {
  const auto group = Open(Role::kDevice);
  for (const uint64_t sequence : {0, 1}) group->Entered(sequence, Call{.op = Op::kAllToAll}, 10);
  group->Started(1, 500);
  group->Finished(1, Route::kNccl, true, 600);
  EXPECT_EQ(Read().groups[0].current, 0);
  EXPECT_EQ(Read().groups[0].calls[0].started_at, 0);
  EXPECT_EQ(Read().totals[counter::CallHistogram(Op::kAllToAll, 0, Route::kNccl) + kBuckets], 100);
  group->Finished(0, Route::kNccl, true, 700);
  EXPECT_EQ(Read().groups[0].current, 2);
}

TEST_F(PageTest, DigestsRememberADifferenceThatLeftTheRing) {
  for (const uint64_t odd_count : {8, 8, 9}) {
    const auto group = Open();
    for (uint64_t sequence = 0; sequence < 5000; ++sequence) {
      group->Entered(sequence, Call{.count = sequence == 3 ? odd_count : 1}, 1);
      group->Finished(sequence, Route::kNccl, true, 2);
    }
  }
  const std::vector<GroupSnapshot> groups = Read().groups;
  EXPECT_EQ(groups[0].digests, groups[1].digests);
  for (const uint64_t calls : {4096, 4864, 4992}) {
    EXPECT_NE(groups[0].digests.at(calls), groups[2].digests.at(calls));
  }
}

TEST_F(PageTest, CountsBothKindsOfStep) {
  RunSums(*Open(Role::kProxy), 3);
  for (const int64_t now : {1, 2'000'001}) writer_.Step(now);
  const Totals totals = Read().totals;
  EXPECT_EQ(totals[counter::kProxyPosted], 3);
  EXPECT_EQ(Observations(totals, counter::kProxyHistogram), 3);
  EXPECT_EQ(Observations(totals, kSums), 0);
  EXPECT_EQ(totals[counter::kSteps], 2);
  EXPECT_EQ(totals[counter::kStepHistogram + kBuckets], 2'000'000);
}

TEST_F(PageTest, CallsAfterAFailureLeaveTheEvidence) {
  const auto group = Open();
  RunSums(*group, 5);
  group->Failed(ErrorKind::kPeerLost, 3, std::string(1000, 'x'));
  for (uint64_t sequence = 5; sequence < 5000; ++sequence) {
    group->Entered(sequence, kSum, 1);
    group->Finished(sequence, Path::kRanks, false, 1);
  }
  const GroupSnapshot seen = Read().groups.at(0);
  EXPECT_EQ(seen.entered, 5);
  EXPECT_EQ(seen.calls.size(), 6);
  EXPECT_EQ(seen.failure.value_or(FailureSnapshot{}).culprit, 3);
}

TEST_F(PageTest, AReaderNeverSeesAMixOfTwoCallsOrGroups) {
  std::atomic<bool> done = false;
  const std::jthread writer([&] {
    for (uint64_t id = 1; !done; ++id) {
      const auto group = Open(Role::kHost, id);
      for (int64_t i = 0; i < 3000; ++i) {
        group->Entered(i, Call{.count = id}, i);
        group->Finished(i, Route::kDirect, true, i + 1);
      }
    }
  });
  int mixed = 0;
  for (int seen = 0; seen < 1'000'000;) {
    for (const GroupSnapshot& group : Read().groups) {
      for (const CallSnapshot& call : group.calls) {
        ++seen;
        if (call.call.count != group.id || std::cmp_not_equal(call.entered_at, call.sequence)) {
          ++mixed;
        }
      }
    }
  }
  done = true;
  EXPECT_EQ(mixed, 0);
}

TEST_F(PageTest, RefusesTruncationAndOtherVersionsByName) {
  EXPECT_EQ(TryRead(0).status().code(), absl::StatusCode::kDataLoss);
  EXPECT_THAT(TryRead(4096).status().message(), testing::HasSubstr("4096 bytes"));
  page().version.Set(0);
  EXPECT_THAT(TryRead().status().message(), testing::HasSubstr("version 0"));
  page().version.Set(9);
  EXPECT_TRUE(TryRead().ok());
  page().oldest_version.Set(9);
  EXPECT_THAT(TryRead().status().message(), testing::HasSubstr("version 9"));
}

TEST_F(PageTest, ASmallerPageIsReadAndWrittenAsFarAsItGoes) {
  constexpr size_t kBytes = offsetof(Page, slots) + sizeof(GroupSlot);
  const auto first = Open();
  EXPECT_EQ(TryRead(kBytes).value().groups.size(), 1);
  const auto second = Open();
  EXPECT_EQ(TryRead(kBytes).status().code(), absl::StatusCode::kDataLoss);
  GroupRecorder::Borrow({static_cast<std::byte*>(memory_), kBytes}, 1, Role::kHost, 4)->Progress(7);
  EXPECT_EQ(page().slots[1].state.pieces.Get(), 0);
}

TEST_F(PageTest, ScribblesAreRefusedOrReadWithinBounds) {
  const auto group = Open();
  RunSums(*group, 10);
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp,bugprone-random-generator-seed)
  const std::span state(reinterpret_cast<Word*>(&page().slots[0].state),
                        sizeof(GroupState) / sizeof(Word));
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    Word& word = round % 100 == 0 ? page().slots_used : state[random() % state.size()];
    const uint64_t before = word.Exchange(round % 3 == 0 ? ~uint64_t{0} : random() >> (round % 64));
    if (const auto snapshot = TryRead(); snapshot.ok()) {
      for (const GroupSnapshot& seen : snapshot->groups) {
        EXPECT_LT(seen.rank, seen.size);
        EXPECT_LE(seen.calls.size(), kRecentCalls);
      }
    } else {
      ++refused;
    }
    word.Set(before);
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace weft::metrics
