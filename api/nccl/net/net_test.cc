#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <deque>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "api/nccl/testing/host.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::nccl::testing {
namespace {

using ::testing::HasSubstr;

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;

uint8_t Pattern(int rank, size_t message, size_t i) {
  return static_cast<uint8_t>((message * 13 + i + i / 4096 + rank) % 255 + 1);
}

// Every rank sends `sizes` to the next, into receives that are all `slot` bytes long.
void PassAround(Job& job, Ring& ring, const std::vector<size_t>& sizes, size_t slot, size_t depth,
                bool polled) {
  const int previous = (job.rank() + job.size() - 1) % job.size();
  std::deque<std::pair<void*, void*>> requests;
  for (size_t posted = 0, done = 0; done < sizes.size();) {
    if (posted < sizes.size() && posted < done + depth) {
      const size_t offset = posted % depth * slot;
      uint8_t* data = ring.outbox.at(offset);
      for (size_t i = 0; i < sizes[posted]; ++i) data[i] = Pattern(job.rank(), posted, i);
      if (sizes[posted] < slot) *ring.inbox.at(offset + sizes[posted]) = 0;
      void* send = ring.Send(offset, sizes[posted++]);
      requests.emplace_back(send, ring.Receive(offset, slot, polled));
      continue;
    }
    for (void* request : {requests.front().first, requests.front().second}) {
      const Outcome outcome = ring.Finish(request);
      Must(outcome.result);
      ASSERT_EQ(outcome.bytes, static_cast<int>(sizes[done]));
    }
    requests.pop_front();
    const uint8_t* data = ring.inbox.at(done % depth * slot);
    for (size_t i = 0; i < sizes[done]; ++i) {
      if (data[i] != Pattern(previous, done, i)) FAIL() << "message " << done << ", byte " << i;
    }
    ASSERT_TRUE(sizes[done] == slot || data[sizes[done]] == 0) << "wrote past message " << done;
    ++done;
  }
}

// Sizes that NCCL 2.28.9 sent for ring collectives, and those around the plugin's own thresholds.
std::vector<size_t> MixedSizes() {
  std::vector<size_t> sizes = {4,    4000,    262656,  261648, 261628, 261580, 1048576,
                               5440, 1045856, 1045888, 0,      5440,   0,      1048576};
  for (size_t size = 128; size <= 256 * kKiB; size *= 2) {
    sizes.insert(sizes.end(), {size - 1, size, size + 1});
  }
  return sizes;
}

class NetTest : public ::testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Versions, NetTest, ::testing::Values(11, 12),
                         ::testing::PrintToStringParamName());

TEST_P(NetTest, CarriesTheSizesThatNcclSends) {
  const Job ranks(3, [](Job& job) {
    SetVariable("NCCL_COLLNET_ENABLE", "0");
    const Library library(GetParam());
    const Comm comm(library);
    Ring ring(job, comm, 8 * kMiB);
    for (const bool polled : {false, true}) PassAround(job, ring, MixedSizes(), kMiB, 8, polled);
    ring.Close();
    EXPECT_EQ(Warnings(), "");
  });
}

TEST_P(NetTest, ALinkHasAsManyFlowsAsBothEndsCan) {
  const Job ranks(3, [](Job& job) {
    SetVariable("WEFT_STREAMS", std::array{"3", "4", "1"}[job.rank()]);
    SetVariable("WEFT_STRANDS", "3");
    const Library library(GetParam());
    const Comm comm(library);
    Ring ring(job, comm, 8 * kMiB);
    for (const bool polled : {false, true}) PassAround(job, ring, MixedSizes(), kMiB, 8, polled);
    ring.Close();
    EXPECT_EQ(Warnings(), "");
  });
}

TEST_P(NetTest, Keeps64RequestsInFlightWhileMoreConnectionsOpen) {
  const Job ranks(2, [](Job& job) {
    const Library library(GetParam());
    const Comm comm(library);
    Ring ring(job, comm, 8 * kMiB);
    std::minstd_rand random(GetParam());
    std::vector<size_t> sizes(400);
    for (size_t& size : sizes) size = random() % (128 * kKiB) >> random() % 8;
    std::thread progress([&] { PassAround(job, ring, sizes, 128 * kKiB, 64, false); });
    for (int i = 0; i < 4; ++i) {
      Ring later(job, comm, kMiB);
      PassAround(job, later, {100, 300000}, kMiB, 1, i % 2 == 0);
    }
    progress.join();
  });
}

TEST_P(NetTest, AnUnreadConnectionHoldsUpNoOther) {
  const Job ranks(2, [](Job& job) {
    const Library library(GetParam());
    const Comm comm(library);
    std::vector<std::unique_ptr<Ring>> rings;
    std::vector<std::vector<void*>> sends(16);
    for (auto& requests : sends) {
      Ring& ring = *rings.emplace_back(std::make_unique<Ring>(job, comm, kMiB));
      for (size_t bytes = 8; bytes <= kMiB; bytes *= 2) requests.push_back(ring.Send(0, bytes));
    }
    for (int i = 15; i >= 0; --i) {
      for (size_t bytes = 8; bytes <= kMiB; bytes *= 2) {
        EXPECT_EQ(rings[i]->Finish(rings[i]->Receive(0, kMiB)).bytes, static_cast<int>(bytes));
      }
      for (void* request : sends[i]) Must(rings[i]->Finish(request).result);
    }
  });
}

TEST_P(NetTest, AbortsAtRandomPointsLeaveBuffersAlone) {
  const Job ranks(3, [](Job& job) {
    SetVariable("WEFT_STREAMS", GetParam() == 11 ? "1" : "3");
    const Library library(GetParam());
    std::minstd_rand random(GetParam() * 10 + job.rank());
    for (uint64_t round = 0; round < 8; ++round) {
      const Comm comm(library, round);
      Ring ring(job, comm, 16 * kMiB);
      job.Barrier();
      Result result = Result::kSuccess;
      for (size_t i = random() % 32; i > 0; --i) {
        ring.Receive(i * 512 * kKiB, 512 * kKiB, round % 2 == 0, &result);
        ring.Send(i * 512 * kKiB, 512 * kKiB >> random() % 8, &result);
      }
      usleep(random() % 4000);
      ring.Deregister();
      job.Barrier();
      usleep(10000);
      EXPECT_FALSE(ring.inbox.Touched() || ring.outbox.Touched()) << "round " << round;
    }
    const Comm comm(library, 99);
    Ring ring(job, comm, kMiB);
    PassAround(job, ring, {5, kMiB}, kMiB, 1, false);
  });
}

TEST_P(NetTest, ASenderFrozenInMidPayloadWritesNothingAfterDeregMr) {
  const Job ranks(2, [](Job& job) {
    constexpr size_t kBytes = 1024 * kMiB;
    const Library library(GetParam());
    const Comm comm(library);
    Ring ring(job, comm, kBytes);
    if (job.rank() == 1) {
      *ring.outbox.at() = 1;
      EXPECT_EQ(ring.Finish(ring.Send(0, kBytes)).result, Result::kRemoteError);
      job.Barrier();
      return;
    }
    ring.Receive(0, kBytes);
    Await([&] { return *ring.inbox.at<volatile uint8_t>() == 1; });
    job.Signal(1, SIGSTOP);
    Await([&] { return job.Stopped(1); });
    ring.Deregister();
    job.Signal(1, SIGCONT);
    job.Barrier();
    EXPECT_FALSE(ring.inbox.Touched());
  });
}

TEST(NetLimitsTest, CarriesOneGiB) {
  const Job ranks(2, [](Job& job) {
    constexpr size_t kBytes = 1024 * kMiB;
    const Library library(12);
    const Comm comm(library);
    Ring ring(job, comm, kBytes);
    const bool sends = job.rank() == 0;
    for (size_t end = kMiB; sends && end <= kBytes; end += kMiB) {
      *ring.outbox.at<size_t>(end - sizeof(end)) = end;
    }
    EXPECT_EQ(ring.Finish(sends ? ring.Send(0, kBytes) : ring.Receive(0, kBytes)).bytes, 1 << 30);
    for (size_t end = kMiB; !sends && end <= kBytes; end += kMiB) {
      ASSERT_EQ(*ring.inbox.at<size_t>(end - sizeof(end)), end);
    }
  });
}

// Reads as the GPU does: it trusts a line as soon as it sees the flag, and never calls test.
TEST(NetLinesTest, AFlagNeverArrivesBeforeItsLine) {
  for (const bool hinted : {true, false}) {
    const Job ranks(2, [&](Job& job) {
      constexpr size_t kWords = 614400 / 8;
      if (!hinted) SetVariable("NCCL_NET_OPTIONAL_RECV_COMPLETION", "0");
      const Library library(11);
      const Comm comm(library);
      Ring ring(job, comm, 8 * kWords);
      for (uint64_t step = 1; step <= 50; ++step) {
        if (job.rank() == 0) {
          std::fill_n(ring.outbox.at<uint64_t>(), kWords, step);
          Must(ring.Finish(ring.Send(0, 8 * kWords)).result);
          continue;
        }
        void* request = ring.Receive(0, 8 * kWords, hinted);
        const auto* words = ring.inbox.at<volatile uint64_t>();
        for (size_t line = 0; line < kWords; line += 16) {
          while (words[line + 15] != step) std::this_thread::yield();
          for (size_t i = 0; i < 15; ++i) ASSERT_TRUE(words[line + i] == step) << "line " << line;
        }
        Must(ring.Finish(request).result);
      }
    });
  }
}

TEST(NetErrorsTest, ASendLargerThanItsReceiveIsInvalidUsage) {
  for (const size_t bytes : {size_t{100}, kMiB}) {
    const Job ranks(2, [&](Job& job) {
      const Library library(11);
      const Comm comm(library);
      Ring ring(job, comm, kMiB);
      job.Barrier();
      if (job.rank() == 0) {
        std::memset(ring.outbox.at(), 1, bytes);
        ring.Send(0, bytes);
      } else {
        EXPECT_EQ(ring.Finish(ring.Receive(0, bytes - 1)).result, Result::kInvalidUsage);
        EXPECT_THAT(Warnings(), HasSubstr(std::to_string(bytes) + " bytes"));
        EXPECT_EQ(*ring.inbox.at(bytes - 1), 0);
      }
      job.Barrier();
    });
  }
}

TEST(NetErrorsTest, ADeadRankFailsRanksThatAreNotItsNeighbours) {
  const Job ranks(5, [](Job& job) {
    const Library library(11);
    const Comm comm(library);
    Ring ring(job, comm, kMiB);
    void* request = ring.Receive(0, kMiB);
    job.Barrier();
    if (job.rank() == 0) Job::Crash();
    EXPECT_EQ(ring.Finish(request).result, Result::kRemoteError);
    EXPECT_NE(Warnings(), "");
    ++job.value(0);
    Await([&] { return job.value(0) == 4; });
  });
}

TEST(NetErrorsTest, ARankThatHasFinishedMayLeaveFirst) {
  const Job ranks(3, [](Job& job) {
    const Library library(11);
    {
      const Comm comm(library);
      Ring ring(job, comm, kMiB);
      job.Barrier();
      if (job.rank() == 0) {
        Must(ring.Finish(ring.Send(0, 1000)).result);
      } else {
        Await([&] { return job.value(0) == 1; });
        if (job.rank() == 1) {
          EXPECT_EQ(ring.Finish(ring.Receive(0, kMiB)).bytes, 1000);
        }
        void* request = job.rank() == 1 ? ring.Send(0, kMiB) : ring.Receive(0, kMiB);
        Must(ring.Finish(request).result);
      }
    }
    job.value(0) = 1;
    EXPECT_EQ(Warnings(), "");
  });
}

TEST(NetErrorsTest, RefusesBadCallsAndCarriesOn) {
  const Job ranks(1, [](Job& job) {
    const Library library(11);
    const Comm comm(library);
    Ring ring(job, comm, kMiB);
    Handle handle{};
    void* object = nullptr;
    EXPECT_EQ(library.net.listen(comm.net, 99, handle.data(), &object), Result::kInvalidArgument);
    EXPECT_NE(library.net.connect(comm.net, 0, handle.data(), &object, nullptr), Result::kSuccess);
    Result result = Result::kSuccess;
    EXPECT_EQ(ring.Send(1, kMiB, &result), nullptr);
    EXPECT_EQ(result, Result::kInvalidArgument);
    EXPECT_EQ(ring.Receive(0, size_t{1} << 32, false, &result), nullptr);
    EXPECT_EQ(result, Result::kInvalidArgument);
    // NCCL never closes a listener that nobody connected to.
    Must(library.net.listen(comm.net, 0, handle.data(), &object));
    PassAround(job, ring, {5, kMiB}, kMiB, 1, false);
  });
}

}  // namespace
}  // namespace weft::nccl::testing
