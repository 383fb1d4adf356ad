#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <csignal>
#include <cstring>
#include <functional>
#include <limits>
#include <random>
#include <thread>
#include <tuple>
#include <vector>

#include "api/nccl/testing/host.h"
#include "base/signature.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::nccl::testing {
namespace {

using ::testing::HasSubstr;

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;
constexpr int kFloat32 = static_cast<int>(DataType::kFloat32);

// The result of one allreduce, whether the call or the request reports it.
Result TryAllreduce(Group& group, size_t bytes) {
  Result result = Result::kSuccess;
  void* request = group.Allreduce(0, bytes, &result);
  return result == Result::kSuccess ? group.Finish(request).result : result;
}

// An allgather and a reduce-scatter over each extent of an array. Byte offsets name the values.
void CheckWindows(Job& job, const Library& library, Group& group, size_t slice, size_t extent) {
  const size_t total = slice * job.size();
  const auto value = [](size_t position) { return static_cast<float>(position / 4 % 4093); };
  for (size_t offset = 0; offset < total; offset += extent) {
    const size_t bytes = std::min(extent, total - offset);
    const size_t first = std::clamp(slice * job.rank(), offset, offset + bytes);
    const size_t mine = std::clamp(slice * (job.rank() + 1), offset, offset + bytes) - first;
    void* request = nullptr;

    for (size_t i = 0; i < mine; i += 4) *group.in(i) = value(first + i);
    Part part = {group.region(), group.out(), bytes};
    Must(library.coll.iallgather(group.get(), mine > 0 ? group.in() : nullptr, 1, &part, slice,
                                 offset, bytes, group.region(), &request));
    Must(group.Finish(request).result);
    for (size_t i = 0; i < bytes; i += 4) ASSERT_EQ(*group.out(i), value(offset + i));

    for (size_t i = 0; i < bytes; i += 4) *group.in(i) = value(offset + i) + job.rank() * 1.0F;
    *group.out(mine) = -1;
    part.address = group.in();
    Must(library.coll.ireducescatter(group.get(), 1, &part, mine > 0 ? group.out() : nullptr, slice,
                                     offset, bytes, kFloat32, 0, group.region(), &request));
    Must(group.Finish(request).result);
    for (size_t i = 0; i < mine; i += 4) ASSERT_EQ(*group.out(i), 3 * value(first + i) + 3);
    ASSERT_EQ(*group.out(mine), -1);
  }
}

class CollNetTest : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Versions, CollNetTest, ::testing::Values(11, 12),
                         ::testing::PrintToStringParamName());

// The calls that NCCL 2.28.9 made for 1, 1000, 262147 and 4194304 floats on three nodes.
TEST_P(CollNetTest, ReplaysNcclsCalls) {
  const Job ranks(3, [](Job& job) {
    const Library library(GetParam());
    const Comm comm(library);
    Group group(job, comm, 8 * kMiB);
    group.CheckAllreduce(64 * kKiB, 32 * kKiB, 1);
    group.CheckAllreduce(128 * kKiB * 9, 128 * kKiB, 8);
    group.CheckAllreduce(16 * kMiB, 256 * kKiB, 8);
    CheckWindows(job, library, group, 4, 12);
    CheckWindows(job, library, group, 4000, 12000);
    CheckWindows(job, library, group, 1048588, 256 * kKiB);
    CheckWindows(job, library, group, 2 * kMiB, 512 * kKiB);
    CheckWindows(job, library, group, 400, 900);
  });
}

TEST_P(CollNetTest, Finishes64RequestsWithoutBeingTested) {
  const Job ranks(4, [](Job& job) {
    constexpr size_t kCall = 64 * kKiB;
    const Library library(GetParam());
    const Comm comm(library);
    Group group(job, comm, 64 * kCall);
    std::fill_n(group.in(), 64 * kCall / 4, 1.0F);
    std::vector<void*> requests;
    for (size_t i = 0; i < 64; ++i) requests.push_back(group.Allreduce(i * kCall, kCall));
    Await([&] { return *static_cast<volatile float*>(group.out(64 * kCall - 4)) == 4; });
    // Each group of channels tests its own oldest request, so any order occurs.
    std::ranges::shuffle(requests, std::minstd_rand(job.rank() + 1));
    for (void* request : requests) Must(group.Finish(request).result);
    EXPECT_EQ(std::count(group.out(), group.out(64 * kCall), 4.0F), 64 * kCall / 4.0);
    group.CheckAllreduce(256 * kCall, kCall, 64);
  });
}

TEST_P(CollNetTest, AbortsAtRandomPointsLeaveTheRegionAlone) {
  const Job ranks(3, [](Job& job) {
    const Library library(GetParam());
    std::minstd_rand random(GetParam() * 10 + job.rank());
    for (uint64_t round = 0; round < 8; ++round) {
      const Comm comm(library, round);
      Group group(job, comm, 16 * kMiB);
      job.Barrier();
      Result result = Result::kSuccess;
      for (size_t i = random() % 64; i > 0; --i)
        group.Allreduce(i * 256 * kKiB, 256 * kKiB, &result);
      usleep(random() % 8000);
      group.DeregisterOnce();
      job.Barrier();
      usleep(10000);
      EXPECT_FALSE(group.staging.Touched()) << "round " << round;
    }
    const Comm comm(library, 99);
    Group(job, comm, kMiB).CheckAllreduce(kMiB, 128 * kKiB, 8);
  });
}

TEST_P(CollNetTest, APeerFrozenInMidPayloadWritesNothingAfterDeregMr) {
  const Job ranks(3, [](Job& job) {
    const Library library(GetParam());
    const Comm comm(library);
    Group group(job, comm, 256 * kMiB);
    std::vector<void*> requests;
    for (size_t i = 0; i < 64; ++i) requests.push_back(group.Allreduce(i * 4 * kMiB, 4 * kMiB));
    if (job.rank() == 2) {
      Must(group.Finish(requests.front()).result);
      job.Signal(2, SIGSTOP);
      EXPECT_EQ(group.Finish(requests.back()).result, Result::kRemoteError);
    } else {
      Await([&] { return job.value(0) > 0 || job.Stopped(2); });
      group.DeregisterOnce();
      if (++job.value(0) == 2) job.Signal(2, SIGCONT);
    }
    job.Barrier();
    EXPECT_TRUE(job.rank() == 2 || !group.staging.Touched());
  });
}

TEST(CollNetV10Test, SumsAndLetsAutoDeclineFromAnotherThread) {
  const Job ranks(3, [](Job& job) {
    SetVariable("WEFT_LINK_SPEED", "100G");
    SetVariable("WEFT_STRANDS", "1");
    const Library library(10);
    const Comm comm(library);
    Group group(job, comm, 8 * kMiB);
    int supported = -1;
    std::thread([&] { Must(library.coll.reduce_support(kFloat32, 0, &supported)); }).join();
    EXPECT_EQ(supported, job.rank() == 0 ? 0 : 1);
    group.CheckAllreduce(4 * kMiB, 256 * kKiB, 8);
    CheckWindows(job, library, group, 4000, 12000);
  });
}

TEST(CollNetDataTest, StalePaddingDoesNotDisturbTheSum) {
  const Job ranks(3, [](Job& job) {
    using Limits = std::numeric_limits<float>;
    const Library library(11);
    const Comm comm(library);
    Group group(job, comm, 32 * kKiB);
    const std::array stale = {Limits::signaling_NaN(), Limits::denorm_min(), -Limits::infinity(),
                              Limits::quiet_NaN(), Limits::max()};
    for (size_t i = 0; i < 8 * kKiB; ++i) group.in()[i] = stale[i * (job.rank() + 1) % 5];
    *group.in() = 1.5F;
    Must(TryAllreduce(group, 32 * kKiB));
    EXPECT_EQ(*group.out(), 4.5F);
  });
}

TEST(CollNetDataTest, SumsBfloat16InFloat32) {
  const Job ranks(5, [](Job& job) {
    const auto narrow = [](float x) {
      return static_cast<uint16_t>(std::bit_cast<uint32_t>(x) >> 16);
    };
    const Library library(12);
    const Comm comm(library);
    const Group group(job, comm, 32 * kKiB);
    auto* data = group.staging.at<uint16_t>();
    for (int i = 0; i < 5; ++i) data[i] = narrow(i == job.rank() ? 256 : 1);
    void* request = nullptr;
    Must(library.coll.iallreduce(group.get(), data, data, 5, static_cast<int>(DataType::kBfloat16),
                                 0, group.region(), group.region(), &request));
    Must(group.Finish(request).result);
    EXPECT_EQ(std::count(data, data + 5, narrow(260)), 5);
  });
}

TEST(CollNetDataTest, SupportsEveryTypeWithEveryOpThatNcclAsksAbout) {
  const Job ranks(1, [](Job&) {
    const Library library(11);
    for (int type = -1; type <= kDataTypes; ++type) {
      for (int op = -1; op <= kReduceOps; ++op) {
        int supported = -1;
        Must(library.coll.reduce_support(type, op, &supported));
        EXPECT_EQ(supported, type >= 0 && type < kDataTypes && op >= 0 && op < kReduceOps);
      }
    }
  });
}

// One strand cannot fill the fast link, and then the ring costs less CPU. Only the first node says
// so.
TEST(CollNetChoiceTest, AutoSupportsNoReductionWhereTheRingIsQuicker) {
  for (const auto& [variable, value, speed, declines] :
       {std::tuple("WEFT_COLLNET", "auto", "100G", true),
        {"WEFT_COLLNET", "auto", "1G", false},
        {"WEFT_COLLNET", "always", "100G", false},
        {"NCCL_ALGO", "allreduce:CollNetChain", "100G", false}}) {
    const Job ranks(
        3, [&, variable = variable, value = value, speed = speed, declines = declines](Job& job) {
          SetVariable(variable, value);
          SetVariable("WEFT_LINK_SPEED", speed);
          SetVariable("WEFT_STRANDS", "1");
          const Library library(11);
          const auto supported = [&] {
            int answer = -1;
            Must(library.coll.reduce_support(static_cast<int>(DataType::kFloat32), 0, &answer));
            return answer;
          };
          const Comm comm(library);
          const Group group(job, comm, 8 << 20);
          EXPECT_EQ(supported(), declines && job.rank() == 0 ? 0 : 1) << value << " at " << speed;
          const Comm next(library, 2);
          EXPECT_EQ(supported(), 1);
        });
  }
}

TEST(CollNetErrorsTest, ADeadRankIsARemoteError) {
  const Job ranks(3, [](Job& job) {
    const Library library(11);
    const Comm comm(library);
    Group group(job, comm, kMiB);
    job.Barrier();
    if (job.rank() == 1) Job::Crash();
    EXPECT_EQ(TryAllreduce(group, kMiB), Result::kRemoteError);
    ++job.value(0);
    Await([&] { return job.value(0) == 2; });
  });
}

TEST(CollNetErrorsTest, DifferentCountsAreInvalidUsage) {
  const Job ranks(3, [](Job& job) {
    const Library library(11);
    const Comm comm(library);
    Group group(job, comm, kMiB);
    job.Barrier();
    EXPECT_EQ(TryAllreduce(group, job.rank() == 1 ? 64 * kKiB : 32 * kKiB), Result::kInvalidUsage);
    job.Barrier();
  });
}

TEST(CollNetErrorsTest, RefusesBadCallsAndCarriesOn) {
  const Job ranks(2, [](Job& job) {
    const Library library(11);
    const Comm comm(library);
    Group group(job, comm, kMiB);
    void* request = nullptr;
    Part part = {group.region(), group.out(), 16};
    const auto gather = [&](int parts, size_t offset, size_t bytes) {
      return library.coll.iallgather(group.get(), group.in(), parts, &part, 8, offset, bytes,
                                     group.region(), &request);
    };
    EXPECT_EQ(gather(2, 0, 16), Result::kInvalidArgument);
    EXPECT_EQ(gather(1, 8, 16), Result::kInvalidArgument);
    EXPECT_EQ(gather(1, 0, 8), Result::kInvalidArgument);
    EXPECT_EQ(library.coll.iallreduce(group.get(), group.in(), group.out(), 1, 256, 0,
                                      group.region(), group.region(), &request),
              Result::kInvalidArgument);
    EXPECT_EQ(library.coll.reg_mr(group.get(), group.in(), 8, 2, &request),
              Result::kInvalidArgument);
    group.CheckAllreduce(kMiB, 128 * kKiB, 8);
  });
}

// Had connect failed, NCCL would take this node alone off CollNet, and the job would hang.
TEST(CollNetErrorsTest, RequiringAbsentReducersFailsEveryNodeAtFirstUse) {
  const Job ranks(3, [](Job& job) {
    if (job.rank() == 1) SetVariable("WEFT_REDUCERS", "require");
    const Library library(11);
    const Comm comm(library);
    Group group(job, comm, kMiB);
    ASSERT_NE(group.get(), nullptr);
    EXPECT_NE(TryAllreduce(group, kMiB), Result::kSuccess);
    EXPECT_THAT(Warnings(), HasSubstr("reducer"));
    job.Barrier();
  });
}

TEST(CollNetErrorsTest, ConnectGivesUpOnANodeThatNeverCallsIt) {
  const Job ranks(3, [](Job& job) {
    SetVariable("WEFT_PEER_TIMEOUT", "500ms");
    const Library library(11);
    const Comm comm(library);
    if (job.rank() == 2) {
      Handle handle{};
      void* listener = nullptr;
      Must(library.coll.listen(comm.coll, 0, handle.data(), &listener));
      job.Exchange(handle);
      job.Barrier();
      Must(library.coll.close_listen(listener));
      return;
    }
    Group group(job, comm, kMiB);
    EXPECT_EQ(TryAllreduce(group, kMiB), Result::kRemoteError);
    job.Barrier();
  });
}

// A digest of what NCCL would pick from this rank's answers, with the number that were CollNet.
std::pair<int64_t, int> TunerChoices(const Library& library, int ranks, int nodes) {
  void* context = nullptr;
  Must(library.tuner.init(&context, 1, ranks, nodes, Log, nullptr, nullptr));
  std::string choices;
  int on_collnet = 0;
  for (int function = 0; function < 5; ++function) {
    for (size_t bytes = 4; bytes <= 1024 * kMiB; bytes *= 4) {
      std::array<float, 21> costs = {9,  8,  7,  6,  5,  4,  -1, -1, 11, -1, -1,
                                     10, -1, -1, -1, -1, -1, -1, -1, -1, -1};
      int channels = 0;
      Must(library.tuner.get_coll_info(context, static_cast<Function>(function), bytes, 1,
                                       costs.data(), 7, 3, 0, &channels));
      const auto best =
          std::ranges::min_element(costs, {}, [](float c) { return c < 0 ? 1e9F : c; });
      const auto algorithm = static_cast<Algorithm>((best - costs.begin()) / 3);
      on_collnet += static_cast<int>(algorithm == Algorithm::kCollNetChain ||
                                     algorithm == Algorithm::kCollNetDirect);
      choices += std::to_string(best - costs.begin()) + "/" + std::to_string(channels) + " ";
    }
  }
  Must(library.tuner.finalize(context));
  return {static_cast<int64_t>(std::hash<std::string>()(choices)), on_collnet};
}

TEST(CollNetNodesTest, EightRanksANodeAgreeWhetherOrNotTheyAreHeads) {
  const Job ranks(24, [](Job& job) {
    for (const int heads : {1, 2, 8}) {
      const Library library(heads == 2 ? 11 : 12);
      const Comm comm(library, heads);
      Group group(job, comm, kMiB, 8, heads);
      if (group.get() != nullptr) group.CheckAllreduce(2 * kMiB, 128 * kKiB, 8);
      const auto [digest, on_collnet] = TunerChoices(library, 24, 3);
      EXPECT_GT(on_collnet, 0);
      job.value(job.rank()) = digest;
      job.Barrier();
      EXPECT_EQ(digest, job.value(0)) << heads << " heads";
    }
  });
}

}  // namespace
}  // namespace weft::nccl::testing
