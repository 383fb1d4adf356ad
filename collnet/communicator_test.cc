// Ranks as threads, over real libfabric and real mapped lanes.
#include "collnet/communicator.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <latch>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "collnet/link_probe.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr Signature Sum(uint64_t count) {
  return {.kind = Kind::kAllreduce, .type = DataType::kInt32, .count = count};
}

int32_t Value(int rank, size_t index) { return static_cast<int32_t>(index % 65521) * (rank + 1); }

// The parameter says whether lanes are mapped.
class CommunicatorTest : public testing::TestWithParam<bool> {
 protected:
  // `order` lists the ranks as their contacts are handed round. With it, no keys are.
  void Run(int size, const std::function<void(int rank, Communicator&)>& body,
           const std::vector<int>& order = {}) {
    auto host = transport::Host::Create(
        {.discovery = {.interfaces = "lo"}, .threads = size, .strands = strands_});
    ASSERT_TRUE(host.ok()) << host.status();
    std::vector<std::unique_ptr<Communicator>> ranks;
    for (int rank = 0; rank < size; ++rank) {
      auto communicator = Communicator::Listen(**host, {.size = order.empty() ? size : 0,
                                                        .mapped_lanes = GetParam(),
                                                        .versions = versions_[rank]});
      ASSERT_TRUE(communicator.ok()) << communicator.status();
      ranks.push_back(*std::move(communicator));
    }
    std::vector<transport::Contact> members(size);
    for (int i = 0; i < size; ++i) members[i] = ranks[order.empty() ? i : order[i]]->contact();
    std::vector<std::jthread> threads;
    threads.reserve(size);
    for (int rank = 0; rank < size; ++rank) {
      threads.emplace_back([&, rank] {
        const absl::Status status = ranks[rank]->Join({.rank = rank, .members = members});
        EXPECT_TRUE(status.ok()) << status;
        if (status.ok()) body(rank, *ranks[rank]);
        ranks[rank].reset();
      });
    }
  }

  std::vector<base::Versions> versions_ = std::vector(8, transport::kWireVersions);  // By rank.
  int strands_ = 1;

  static void CheckSum(Communicator& communicator, int rank, int size, std::span<int32_t> in,
                       std::span<int32_t> out) {
    for (size_t i = 0; i < in.size(); ++i) in[i] = Value(rank, i);
    ASSERT_EQ(communicator.Run(Sum(in.size()), in.data(), out.data()), absl::OkStatus());
    for (size_t i = 0; i < out.size(); ++i)
      ASSERT_EQ(out[i], Value(0, i) * size * (size + 1) / 2) << i;
  }
};

TEST_P(CommunicatorTest, SumsAnySizeOnAnyNumberOfRanks) {
  for (const int size : {1, 2, 3, 5}) {
    Run(size, [&](int rank, Communicator& communicator) {
      for (const size_t count : {0, 1, 1000, 16385, 3000001}) {
        std::vector<int32_t> in(count);
        std::vector<int32_t> out(count);
        CheckSum(communicator, rank, size, in, out);
        CheckSum(communicator, rank, size, in, in);
      }
    });
  }
}

TEST_P(CommunicatorTest, StrandsCarryLargeCallsBetweenHosts) {
  strands_ = 3;
  Run(3, [&](int rank, Communicator& communicator) {
    EXPECT_EQ(communicator.strands(), GetParam() ? 1 : 3);
    for (const size_t count : {1, 5000, 20000, 3000001, 7}) {
      std::vector<int32_t> data(count);
      CheckSum(communicator, rank, 3, data, data);
    }
  });
}

TEST_P(CommunicatorTest, OnlyRankZeroDecidesOnAProbeOfItsLinkAndLearnsTheRate) {
  strands_ = 2;
  Run(3, [&](int rank, Communicator& communicator) {
    EXPECT_EQ(ProbeLink(communicator, rank, 3, /*wanted=*/rank != 0).value_or(-1), 0);
    const absl::StatusOr<double> mbps = ProbeLink(communicator, rank, 3, /*wanted=*/rank == 0);
    ASSERT_TRUE(mbps.ok()) << mbps.status();
    EXPECT_EQ(*mbps > 0, rank == 0);
    std::vector<int32_t> data(20000);
    CheckSum(communicator, rank, 3, data, data);
  });
}

TEST_P(CommunicatorTest, AnAbortStopsEveryStrandBeforeItsRequestsEnd) {
  strands_ = 3;
  Run(2, [&](int rank, Communicator& communicator) {
    // Freed as soon as the request is done, so that a sanitizer sees any later use.
    for (int call = 0; communicator.status().ok(); ++call) {
      std::vector<int32_t> data(1 << 20);
      Request request;
      if (!communicator.Start(Sum(data.size()), data.data(), data.data(), request).ok()) break;
      if (rank == 0 && call == 3) communicator.Abort("enough");
      communicator.WaitUntil(request, transport::Loop::kNever);
    }
    EXPECT_THAT(communicator.status().ToString(), HasSubstr("rank 0 aborted: enough"));
  });
}

TEST_P(CommunicatorTest, LentAndPlainBuffersMixInEveryCollective) {
  constexpr int kSize = 3;
  constexpr size_t kCount = 300000;
  Run(kSize, [&](int rank, Communicator& communicator) {
    for (int round = 0; round < 3; ++round) {
      std::vector<int32_t> plain(kSize * kCount);
      void* shared = *communicator.Allocate(plain.size() * sizeof(int32_t));
      int32_t* all = rank == round ? plain.data() : static_cast<int32_t*>(shared);
      CheckSum(communicator, rank, kSize, {all, kCount},
               {static_cast<int32_t*>(shared) + kCount, kCount});
      CheckSum(communicator, rank, kSize, {all, kCount}, {all, kCount});

      int32_t* own = all + rank * kCount;
      Signature signature = Sum(kCount);
      std::fill_n(own, kCount, rank + 1);
      signature.kind = Kind::kAllgather;
      ASSERT_EQ(communicator.Run(signature, own, all), absl::OkStatus());
      signature.kind = Kind::kReduceScatter;
      ASSERT_EQ(communicator.Run(signature, all, own), absl::OkStatus());
      EXPECT_EQ(std::count(own, own + kCount, kSize * (rank + 1)), kCount);
      signature.kind = Kind::kBroadcast;
      signature.root = 1;
      ASSERT_EQ(communicator.Run(signature, own, own), absl::OkStatus());
      EXPECT_EQ(std::count(own, own + kCount, kSize * 2), kCount);
      EXPECT_EQ(communicator.Free(shared), absl::OkStatus());
    }
  });
}

TEST_P(CommunicatorTest, ConnectsFromHandlesAloneInAnyOrder) {
  Run(3,
      [&](int rank, Communicator& communicator) {
        std::vector<int32_t> all(3);
        ASSERT_EQ(communicator.Run({.kind = Kind::kAllgather, .type = DataType::kInt32, .count = 1},
                                   &rank, all.data()),
                  absl::OkStatus());
        EXPECT_THAT(all, testing::ElementsAre(0, 1, 2));
      },
      {2, 0, 1});
}

TEST_P(CommunicatorTest, AllRanksGoByTheVersionAndFeaturesThatAllHave) {
  versions_ = {{1, 5, 0b111}, {2, 4, 0b011}, {1, 3, 0b110}};
  Run(3, [&](int /*rank*/, Communicator& communicator) {
    EXPECT_EQ(communicator.protocol(), (base::Protocol{3, 0b010}));
    EXPECT_EQ(communicator.Run({}, nullptr, nullptr), absl::OkStatus());
  });
}

TEST_P(CommunicatorTest, RequestsFinishWithNoHelpFromTheCaller) {
  Run(3, [&](int rank, Communicator& communicator) {
    std::vector<Request> requests(100);
    std::vector<int32_t> data(requests.size() * 5000, rank);
    for (size_t i = 0; i < requests.size(); ++i) {
      ASSERT_EQ(communicator.Start(Sum(5000), &data[i * 5000], &data[i * 5000], requests[i]),
                absl::OkStatus());
    }
    while (!requests.back().done()) std::this_thread::yield();
    for (const Request& request : requests) EXPECT_EQ(request.status(), absl::OkStatus());
    EXPECT_EQ(std::ranges::count(data, 3), data.size());
  });
}

TEST_P(CommunicatorTest, SmallCallsOfEverySizeGoRoundTheRings) {
  Run(2, [&](int rank, Communicator& communicator) {
    for (size_t call = 0; call < 3000; ++call) {
      std::vector<int32_t> data(call * 37 % 2100);
      CheckSum(communicator, rank, 2, data, data);
    }
  });
}

TEST_P(CommunicatorTest, AnAbortReachesCallersThatNeverPause) {
  Run(2, [&](int rank, Communicator& communicator) {
    std::jthread aborter;
    absl::Status status;
    for (int32_t call = 0, out = 0; status.ok(); ++call) {
      if (rank == 0 && call == 1000) aborter = std::jthread([&] { communicator.Abort("enough"); });
      status = communicator.Run(Sum(1), &call, &out);
      ASSERT_TRUE(!status.ok() || out == 2 * call);
    }
    EXPECT_THAT(status.ToString(), HasSubstr("rank 0 aborted: enough"));
  });
}

TEST_P(CommunicatorTest, ARankThatLeavesEarlyIsNamed) {
  std::latch finished(3);
  Run(3, [&](int rank, Communicator& communicator) {
    EXPECT_EQ(communicator.Run({}, nullptr, nullptr), absl::OkStatus());
    // The error would also end the first collective on a rank that was still in it.
    finished.arrive_and_wait();
    if (rank == 2) return;
    EXPECT_THAT(communicator.Run({}, nullptr, nullptr).ToString(),
                AllOf(HasSubstr("UNAVAILABLE"), HasSubstr("rank 2 left after 1 collectives")));
  });
}

TEST_P(CommunicatorTest, ABufferInUseIsNotFreed) {
  std::latch refused(1);
  Run(2, [&](int rank, Communicator& communicator) {
    void* buffer = *communicator.Allocate(1 << 20);
    if (rank == 1) refused.wait();
    Request request;
    ASSERT_EQ(communicator.Start(Sum(1 << 18), buffer, buffer, request), absl::OkStatus());
    if (rank == 0) {
      EXPECT_THAT(communicator.Free(buffer).ToString(), HasSubstr("unfinished request"));
      refused.count_down();
    }
    communicator.WaitUntil(request, transport::Loop::kNever);
    EXPECT_EQ(request.status(), absl::OkStatus());
    EXPECT_EQ(communicator.Free(buffer), absl::OkStatus());
    EXPECT_THAT(communicator.Free(buffer).ToString(), HasSubstr("freed already"));
  });
}

TEST(JoinTest, RanksWaitForASlowLeaseWhateverTheirTimeout) {
  const auto host = *transport::Host::Create({.discovery = {.interfaces = "lo"}, .threads = 3});
  std::vector<std::unique_ptr<Communicator>> ranks;
  std::vector<transport::Contact> members;
  for (int rank = 0; rank < 3; ++rank) {
    ranks.push_back(*Communicator::Listen(*host, {.size = 3, .peer_timeout = kSecond}));
    members.push_back(ranks.back()->contact());
  }
  const auto lease = [](int /*senders*/, int /*strands*/, const NewsHandler& handler) {
    return std::make_shared<std::jthread>([handler] {
      std::this_thread::sleep_for(std::chrono::seconds(2));
      handler({.refusals = {{.message = "the true reason"}}});
    });
  };
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < 3; ++rank) {
    threads.emplace_back([&, rank] {
      EXPECT_THAT(ranks[rank]->Join({rank, members, ReducerUse::kRequire, lease}).message(),
                  HasSubstr("the true reason"));
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Lanes, CommunicatorTest, testing::Bool(),
                         [](const auto& lanes) { return lanes.param ? "Mapped" : "Fabric"; });

}  // namespace
}  // namespace weft::collnet
