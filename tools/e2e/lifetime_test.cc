// Ranks that die, fork, abort or leave, through the C API.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <thread>

#include "tools/e2e/ranks.h"

namespace weft::e2e {
namespace {

weft_status Sum(const Comm& comm, std::vector<int32_t>& values) {
  return weft_allreduce(comm.get(), values.data(), values.data(), values.size(), WEFT_INT32,
                        WEFT_SUM);
}

weft_request* StartSum(const Comm& comm, std::vector<int32_t>& values) {
  weft_request* request = nullptr;
  EXPECT_TRUE(Succeeded(weft_iallreduce(comm.get(), values.data(), values.data(), values.size(),
                                        WEFT_INT32, WEFT_SUM, &request)));
  return request;
}

ptrdiff_t Entries(const char* directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}

class LifetimeTest : public testing::TestWithParam<std::string> {
 protected:
  static void OnThreeRanks(const std::function<void(int rank)>& body, int killed_rank = -1) {
    // With so long a timeout, only noticing a death can end a wait.
    Launch({.size = 3,
            .environment = {{"WEFT_LANES", GetParam()}, {"WEFT_PEER_TIMEOUT", "1h"}},
            .killed_rank = killed_rank},
           body);
  }
};

INSTANTIATE_TEST_SUITE_P(Lanes, LifetimeTest, testing::Values("auto", "fabric"),
                         [](const auto& lanes) { return lanes.param; });

TEST_P(LifetimeTest, AKilledRankIsNamedThoughItsChildLives) {
  const auto body = [](int rank) {
    const Comm comm = Join();
    std::vector<int32_t> values(1 << 22);
    weft_status status = Sum(comm, values);
    if (rank == 1) {
      // The child ends with the rank's process group, after the other ranks have.
      if (fork() == 0) pause();
      StartSum(comm, values);
      (void)raise(SIGKILL);
    }
    for (int i = 0; i < 2 && status == WEFT_OK; ++i) status = Sum(comm, values);
    EXPECT_TRUE(Failed(status, WEFT_ERROR_PEER, {"rank 1"}));
    EXPECT_TRUE(Failed(weft_barrier(comm.get()), WEFT_ERROR_PEER, {"rank 1"}));
  };
  OnThreeRanks(body, 1);
}

TEST_P(LifetimeTest, AForkedChildIsRefusedAndHarmsNothing) {
  OnThreeRanks([](int) {
    const Comm comm = Join();
    std::vector<int32_t> values(1 << 20, 1);
    weft_request* request = StartSum(comm, values);
    const pid_t child = fork();
    if (child == 0) {
      weft_comm* another = nullptr;
      for (const weft_status status :
           {weft_barrier(comm.get()), weft_wait(request), weft_comm_abort(comm.get()),
            weft_comm_destroy(comm.get()), weft_comm_create(nullptr, &another)}) {
        EXPECT_TRUE(Failed(status, WEFT_ERROR_INVALID_ARGUMENT, {"forked"}));
      }
      std::exit(HasFailure() ? 1 : 0);  // NOLINT(concurrency-mt-unsafe): run the exit handlers.
    }
    int code = -1;
    waitpid(child, &code, 0);
    EXPECT_EQ(code, 0);
    EXPECT_TRUE(Succeeded(weft_wait(request)));
    EXPECT_TRUE(Succeeded(Sum(comm, values)));
    EXPECT_EQ(std::ranges::count(values, 9), values.size());
  });
}

TEST_P(LifetimeTest, AbortFromAnotherThreadEndsEveryWait) {
  OnThreeRanks([](int rank) {
    const Comm side = Join();
    const Comm comm = Join();
    std::vector<int32_t> values(1 << 20);
    // Rank 2 stays out until it is all over, so the others can only be waiting.
    if (rank != 2) {
      weft_request* request = StartSum(comm, values);
      const std::jthread aborter([&] {
        EXPECT_TRUE(Succeeded(weft_barrier(side.get())));
        if (rank == 1) weft_comm_abort(comm.get());
      });
      EXPECT_TRUE(Failed(weft_barrier(comm.get()), WEFT_ERROR_ABORTED, {"rank 1"}));
      EXPECT_TRUE(Failed(weft_wait(request), WEFT_ERROR_ABORTED, {"rank 1"}));
    } else {
      EXPECT_TRUE(Succeeded(weft_barrier(side.get())));
    }
    EXPECT_TRUE(Succeeded(weft_barrier(side.get())));
    EXPECT_TRUE(Failed(Sum(comm, values), WEFT_ERROR_ABORTED, {"rank 1"}));
    EXPECT_TRUE(Succeeded(Sum(Join(), values)));
  });
}

TEST_P(LifetimeTest, ExitWithoutDestroyStillDeliversTheLastData) {
  OnThreeRanks([](int rank) {
    weft_comm* comm = Join().release();
    std::vector<int32_t> values(1 << 20, rank + 7);
    EXPECT_TRUE(Succeeded(
        weft_broadcast(comm, values.data(), values.data(), values.size(), WEFT_INT32, 0)));
    EXPECT_EQ(std::ranges::count(values, 7), values.size());
  });
}

TEST_P(LifetimeTest, ARankThatLeftIsNamed) {
  OnThreeRanks([](int rank) {
    const Comm comm = Join();
    if (rank == 2) return;
    EXPECT_TRUE(Failed(weft_barrier(comm.get()), WEFT_ERROR_PEER, {"rank 2"}));
  });
}

TEST_P(LifetimeTest, DestroyWithUnfinishedRequestsAborts) {
  OnThreeRanks([](int rank) {
    const Comm side = Join();
    Comm comm = Join();
    std::vector<int32_t> values(1 << 20);
    EXPECT_TRUE(Succeeded(weft_barrier(side.get())));
    if (rank == 0) {
      StartSum(comm, values);
      EXPECT_TRUE(Succeeded(weft_comm_destroy(comm.release())));
    }
    EXPECT_TRUE(Succeeded(weft_barrier(side.get())));
    EXPECT_TRUE(rank == 0 || Failed(Sum(comm, values), WEFT_ERROR_ABORTED, {"rank 0"}));
  });
}

TEST_P(LifetimeTest, CreateAndDestroyLeakNoDescriptors) {
  OnThreeRanks([](int) {
    const auto cycle = [] {
      const Comm comm = Join();
      void* buffer = nullptr;
      EXPECT_TRUE(Succeeded(weft_alloc(comm.get(), 1 << 20, WEFT_HOST, &buffer)));
      EXPECT_TRUE(
          Succeeded(weft_allreduce(comm.get(), buffer, buffer, 1 << 20, WEFT_INT8, WEFT_SUM)));
    };
    cycle();
    // gRPC lets go of its descriptors in the background, so their number varies by a few.
    const ptrdiff_t allowed = Entries("/proc/self/fd") + 8;
    for (int i = 0; i < 20; ++i) cycle();
    EXPECT_TRUE(Eventually([&] { return Entries("/proc/self/fd") <= allowed; }));
  });
}

}  // namespace
}  // namespace weft::e2e
