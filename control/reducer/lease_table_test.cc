#include "control/reducer/lease_table.h"

#include <cstddef>
#include <thread>

#include "collnet/communicator.h"
#include "collnet/plan/ring_sizes.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::control {
namespace {

using testing::HasSubstr;

constexpr int kRanks = 3;
const uint64_t kShardBytes = collnet::RingSizes::For(kRanks).bytes_per_reducer_link() * kRanks;

class LeaseTableTest : public testing::Test {
 protected:
  static LeaseTable::Request Group(uint64_t id, int max_shards = 8) {
    return {id, "job", kRanks, max_shards, transport::kWireVersions};
  }
  // Each of its four threads sums 1000 Mbit/s.
  LeaseTable Table(uint32_t link_mbps, uint64_t memory = 100 * kShardBytes) {
    return {*host_, {.link_mbps = link_mbps, .cpu_mbps = 4000, .memory_bytes = memory}};
  }

  const std::unique_ptr<transport::Host> host_ =
      *transport::Host::Create({.discovery = {.interfaces = "lo"}, .threads = 4});
};

TEST_F(LeaseTableTest, ALeaseHasAsManyShardsAsFillTheLinkAndFit) {
  EXPECT_EQ(Table(1000).Open(Group(1))->shards.size(), 1);
  EXPECT_EQ(Table(2500).Open(Group(1))->shards.size(), 3);
  EXPECT_EQ(Table(100000).Open(Group(1))->shards.size(), 4);
  EXPECT_EQ(Table(100000).Open(Group(1, 2))->shards.size(), 2);
  LeaseTable::Request striped = Group(1);
  striped.strands = 6;
  EXPECT_EQ(Table(1000).Open(striped)->shards.size(), 6);
  striped.strands = 2;
  EXPECT_EQ(Table(2500).Open(striped)->shards.size(), 4);
  striped.max_shards = 3;
  EXPECT_EQ(Table(2500).Open(striped)->shards.size(), 2);
  LeaseTable small = Table(100000, 3 * kShardBytes);
  EXPECT_EQ(small.Open(Group(1))->shards.size(), 3);
  EXPECT_THAT(small.Open(Group(2)).status().message(), HasSubstr("it is full"));
}

TEST_F(LeaseTableTest, AJobsGroupsOnOneLinkHoldOneShareBetweenThem) {
  LeaseTable table = Table(900);
  const auto open = [&](uint64_t id, uint64_t link, const char* job = "job") {
    LeaseTable::Request request = Group(id);
    request.link = link;
    request.job = job;
    return table.Open(request)->mbps_per_shard;
  };
  EXPECT_EQ(open(1, 7), 900);
  EXPECT_EQ(open(2, 7), 900);
  EXPECT_EQ(open(3, 8), 450);
  EXPECT_EQ(open(4, 7, "another"), 300);
  EXPECT_EQ(table.Read().leases.at(1).granted_mbps, 300);
}

TEST_F(LeaseTableTest, GroupsSplitTheBandwidthAndNoneLeasesTwice) {
  LeaseTable table = Table(2000);
  EXPECT_EQ(table.Open(Group(1))->mbps_per_shard, 1000);
  EXPECT_EQ(table.Open(Group(2))->mbps_per_shard, 500);
  EXPECT_EQ(table.Read().leases.at(0).granted_mbps, 1000);
  EXPECT_TRUE(table.Open(Group(1))->shards.empty());
  table.SetDraining(true);
  EXPECT_TRUE(table.Open(Group(3))->shards.empty());
  EXPECT_EQ(table.Read().leases.at(0).granted_mbps, 0);
}

TEST_F(LeaseTableTest, WhatASlowGroupCannotUseGoesToTheOthers) {
  LeaseTable table = Table(4000);
  LeaseTable::Request slow = Group(1);
  slow.link_mbps = 100;
  EXPECT_EQ(table.Open(slow)->shards.size(), 1);
  EXPECT_EQ(table.Open(Group(2))->shards.size(), 4);
  EXPECT_EQ(table.Read().leases.at(0).granted_mbps, 600);
  EXPECT_EQ(table.Read().leases.at(1).granted_mbps, 3400);
}

TEST_F(LeaseTableTest, AGroupSumsThroughEveryShardOfItsLease) {
  struct Observed : metrics::GroupObserver {
    void EnteredEpoch(uint32_t /*epoch*/, int count) override { shards = count; }
    int shards = 0;
  } observed;
  LeaseTable table(*host_, {4'000'000, 4'000'000, 4 * kShardBytes});  // So that ranks own nothing.
  const auto lease = [&](int /*senders*/, int /*strands*/, const collnet::NewsHandler& handler) {
    collnet::ReducerNews news;
    const LeaseTable::Granted granted = *table.Open(Group(1));
    for (const transport::Contact& shard : granted.shards)
      news.offers.push_back({"r", shard, granted.mbps_per_shard});
    handler(news);
    return std::make_shared<int>();
  };
  std::vector<std::unique_ptr<collnet::Communicator>> ranks;
  std::vector<transport::Contact> members;
  for (int rank = 0; rank < kRanks; ++rank) {
    ranks.push_back(
        *collnet::Communicator::Listen(*host_, {.size = kRanks, .mapped_lanes = false}));
    members.push_back(ranks.back()->contact());
  }
  constexpr size_t kCount = 1 << 20;
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < kRanks; ++rank) {
    threads.emplace_back([&, rank] {
      ASSERT_EQ(ranks[rank]->Join({.rank = rank,
                                   .members = members,
                                   .reducers = collnet::ReducerUse::kRequire,
                                   .lease = lease,
                                   .observer = rank == 0 ? &observed : nullptr}),
                absl::OkStatus());
      std::vector<int32_t> data(kCount);
      for (size_t i = 0; i < kCount; ++i) data[i] = static_cast<int32_t>(i) * (rank + 1);
      ASSERT_EQ(
          ranks[rank]->Run({.kind = Kind::kAllreduce, .type = DataType::kInt32, .count = kCount},
                           data.data(), data.data()),
          absl::OkStatus());
      for (size_t i = 0; i < kCount; ++i) ASSERT_EQ(data[i], 6 * i);
    });
  }
  threads.clear();
  ranks.clear();
  EXPECT_EQ(observed.shards, 4);
  for (const Nanos deadline = base::Now() + 60 * kSecond;
       !table.Read().leases.empty() && base::Now() < deadline;)
    table.Balance();
  EXPECT_EQ(table.Read().memory_used, 0);
  EXPECT_GT(table.Read().traffic.received_bytes, kRanks * kCount * sizeof(int32_t) / 2);
}

}  // namespace
}  // namespace weft::control
