// Before NCCL 2.28 the net has no context, and a service thread stands for its communicator.
#include <algorithm>
#include <filesystem>
#include <thread>

#include "api/nccl/testing/host.h"
#include "gtest/gtest.h"

namespace weft::nccl::testing {
namespace {

constexpr size_t kBytes = 1 << 20;

void PassAround(Job& job, Ring& ring) {
  std::fill_n(ring.outbox.at(), kBytes, job.rank() + 1);
  void* send = ring.Send(0, kBytes);
  Must(ring.Finish(ring.Receive(0, kBytes)).result);
  Must(ring.Finish(send).result);
  EXPECT_EQ(std::count(ring.inbox.at(), ring.inbox.at(kBytes), 2 - job.rank()), kBytes);
}

auto Descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

TEST(NetV10Test, PropertiesEndWhereTheOldStructDoes) {
  const Job ranks(1, [](Job&) {
    const Library library(10);
    const Comm comm(library);
    PropertiesV11 properties{.max_multi_request = 77};
    Must(library.net.get_properties(0, &properties));
    EXPECT_STREQ(properties.name, "weft-lo");
    EXPECT_EQ(properties.max_collective_bytes, size_t{1} << 30);
    EXPECT_EQ(properties.max_multi_request, 77);
  });
}

TEST(NetV10Test, OneCommunicatorsAbortLeavesAnotherAlone) {
  const Job ranks(2, [](Job& job) {
    const Library library(10);
    const Comm comm(library);
    Ring kept(job, comm, kBytes);
    std::thread([&] {
      Ring aborted(job, comm, kBytes);
      void* receive = aborted.Receive(0, kBytes);
      job.Barrier();
      if (job.rank() == 1) {
        EXPECT_EQ(aborted.Finish(receive).result, Result::kRemoteError);
      }
    }).join();
    PassAround(job, kept);
    job.Barrier();
  });
}

TEST(NetV10Test, TheThreadsEndClosesWhatNcclLeftOpen) {
  const Job ranks(1, [](Job&) {
    const Library library(10);
    const Comm comm(library);
    const auto listen = [&] {
      Handle handle{};
      void* listener = nullptr;
      Must(library.net.listen(nullptr, 0, handle.data(), &listener));
    };
    std::thread(listen).join();
    const auto before = Descriptors();
    for (int round = 0; round < 10; ++round) std::thread(listen).join();
    Await([&] { return Descriptors() <= before; });
  });
}

}  // namespace
}  // namespace weft::nccl::testing
