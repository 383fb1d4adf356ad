// What the plugin writes on the counter page, read as a sidecar reads it.
#include <unistd.h>

#include <csignal>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "api/nccl/testing/host.h"
#include "base/memory.h"
#include "base/unix_socket.h"
#include "collnet/agent/messages.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "metrics/page/layout.h"
#include "metrics/page/reader.h"

namespace weft::nccl::testing {
namespace {

using metrics::GroupSnapshot;
using metrics::Role;
using metrics::Route;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr size_t kMiB = 1 << 20;

// The sidecar's end of this rank's socket. Make it before the first init.
class Watcher {
 public:
  Watcher() {
    const std::string name = "@weft-profiler-test-" + std::to_string(getpid());
    listener_ = base::ListenUnix(name).value();
    SetVariable("WEFT_SIDECAR", name);
    SetVariable("WEFT_REDUCERS", "off");
  }

  agent::Identity identity() {
    Receive();
    return identity_;
  }
  metrics::PageSnapshot page() {
    Receive();
    return metrics::ReadPage({page_.data(), page_.size()}, metrics::kRecentCalls).value();
  }
  GroupSnapshot group(Role role = Role::kDevice) {
    for (const GroupSnapshot& group : page().groups) {
      if (group.role == role) return group;
    }
    Quit("the page has no such group");
  }

 private:
  void Receive() {
    if (!socket_.valid()) socket_ = base::Accept(listener_);
    while (const std::optional<base::Packet> packet = base::ReceivePacket(socket_).value()) {
      if (packet->fd.valid()) page_ = base::Mapping::Shared(packet->fd).value();
      std::visit(
          [&](const auto& message) {
            if constexpr (requires { message.identity; }) identity_ = message.identity;
          },
          agent::DecodeToSidecar(packet->bytes).value_or(agent::FindAdmin{}));
    }
  }

  base::Fd listener_;
  base::Fd socket_;
  base::Mapping page_;
  agent::Identity identity_;
};

TEST(ProfilerTest, ACollectiveLastsFromItsFirstChannelToItsLast) {
  const Job ranks(1, [](Job&) {
    Watcher watcher;
    const Library library(11);
    Events events(library, 2, 4);
    void* call = events.Collective("Broadcast", 1000, "RING", 2);
    EXPECT_EQ(ToString(watcher.group().calls.at(0).call), "broadcast(count=1000, float32, root=0)");
    EXPECT_EQ(watcher.group().calls.at(0).started_at, 0);
    events.Run(call);
    EXPECT_NE(watcher.group().calls.at(0).started_at, 0);
    EXPECT_EQ(watcher.group().current, 0U);
    events.Run(call);
    EXPECT_EQ(watcher.group().current, 1U);
    EXPECT_EQ(watcher.group().calls.at(0).route, Route::kNccl);
  });
}

TEST(ProfilerTest, CollNetCallsComeWithNoChannelCount) {
  const Job ranks(1, [](Job&) {
    Watcher watcher;
    const Library library(11);
    Events events(library, 0, 4);
    void* call = events.Collective("AllReduce", 1, "COLLNET_CHAIN", 0);
    events.Collective("AllReduce", 2);
    void* first = events.StartChannel(call);
    events.Run(call);
    EXPECT_EQ(watcher.group().current, 0U);
    events.StopChannel(first);
    events.Run(call);  // A straggling channel is not taken for the next call's.
    const GroupSnapshot group = watcher.group();
    EXPECT_EQ(group.current, 1U);
    EXPECT_EQ(ToString(group.calls.at(0).call), "allreduce(count=1, float32)");
    EXPECT_EQ(group.calls.at(0).route, Route::kCollNet);
    EXPECT_EQ(group.calls.at(1).started_at, 0);
  });
}

TEST(ProfilerTest, SendsAndReceivesCountApartAndMayOvertake) {
  const Job ranks(1, [](Job&) {
    Watcher watcher;
    const Library library(11);
    Events events(library, 1, 4);
    EXPECT_EQ(events.Transfer("Send", 8, 1), nullptr);
    void* receive = events.Transfer("Recv", 8, 0);
    events.Run(events.Transfer("Send", 8, 2));
    const GroupSnapshot group = watcher.group(Role::kPointToPoint);
    EXPECT_EQ(group.current, 0U);
    EXPECT_THAT(ToString(group.calls.at(0).call), HasSubstr("(count=8, float32, peer=0)"));
    events.Run(receive);
    EXPECT_EQ(watcher.group(Role::kPointToPoint).current, 2U);
    EXPECT_EQ(watcher.group().entered, 0U);
  });
}

TEST(ProfilerTest, KeepsCountWhenMoreAreQueuedThanThePageHolds) {
  const Job ranks(1, [](Job&) {
    Watcher watcher;
    const Library library(11);
    Events events(library, 0, 2);
    std::vector<void*> calls(3 * metrics::kRecentCalls);
    for (void*& call : calls) call = events.Collective("AllGather", 4);
    for (void* call : calls) events.Run(call);
    EXPECT_EQ(watcher.group().current, calls.size());
  });
}

TEST(ProfilerTest, OnlyAnUnfinishedCallMakesAnEndAnAbort) {
  for (const bool finished : {true, false}) {
    const Job ranks(1, [&](Job&) {
      Watcher watcher;
      const Library library(11);
      {
        Events events(library, 0, 2);
        void* channel = events.StartChannel(events.Collective("Reduce", 4));
        if (finished) events.StopChannel(channel);
      }
      EXPECT_NE(watcher.group().closed_at, 0);
      EXPECT_EQ(watcher.group().failure.has_value(), !finished);
    });
  }
}

TEST(ProfilerTest, TheJobsRanksComeFromTheLargestCommunicator) {
  const Job ranks(1, [](Job&) {
    Watcher watcher;
    // As when each of Slurm's tasks spawns several ranks.
    SetVariable("RANK", "3");
    SetVariable("WORLD_SIZE", "4");
    const Library library(11);
    const Events part(library, 1, 2);
    EXPECT_EQ(watcher.identity().rank, 3);
    const Events world(library, 7, 8);
    const Events reordered(library, 0, 8);
    EXPECT_EQ(watcher.identity().rank, 7);
    EXPECT_EQ(watcher.identity().world_size, 8);
  });
}

TEST(ProfilerTest, SaysWhichTablesNcclLeftOut) {
  const Job ranks(1, [](Job&) {
    Watcher watcher;
    const Library library(12);
    const Comm comm(library);
    EXPECT_EQ(watcher.identity().nccl_abi, "v12");
    EXPECT_EQ(watcher.identity().interfaces, "lo");
    EXPECT_THAT(watcher.identity().notes, ElementsAre(HasSubstr("tuner"), HasSubstr("profiler")));
    const Events events(library, 0, 2);
    EXPECT_THAT(watcher.identity().notes, ElementsAre(HasSubstr("tuner")));
    void* tuner = nullptr;
    Must(library.tuner.init(&tuner, 1, 2, 2, Log, nullptr, nullptr));
    EXPECT_THAT(watcher.identity().notes, IsEmpty());
    Must(library.tuner.finalize(tuner));
  });
}

TEST(ProfilerTest, CountsStepsAndTheBytesOfEachPath) {
  const Job ranks(2, [](Job& job) {
    namespace counter = metrics::counter;
    Watcher watcher;
    SetVariable("WEFT_COMPRESS", "off");
    const Library library(11);
    const auto step = reinterpret_cast<void (*)()>(library.Symbol("weft_nccl_step"));
    step();  // Too early to count.
    const Comm comm(library);
    const auto sent = [&](metrics::Flow flow) {
      return watcher.page()
          .totals[counter::Bytes(flow, metrics::LaneKind::kFabric, metrics::Direction::kSent)];
    };
    Group group(job, comm, kMiB);
    group.CheckAllreduce(kMiB, kMiB / 8, 8);
    step();
    Await([&] { return sent(metrics::Flow::kRanks) >= kMiB; });
    EXPECT_EQ(watcher.page().totals[counter::kProxyPosted], 8U);
    EXPECT_EQ(watcher.page().totals[counter::kSteps], 1U);
    EXPECT_EQ(sent(metrics::Flow::kNet), 0U);

    Ring ring(job, comm, kMiB);
    void* send = ring.Send(0, kMiB);
    Must(ring.Finish(ring.Receive(0, kMiB)).result);
    Must(ring.Finish(send).result);
    Await([&] { return sent(metrics::Flow::kNet) >= kMiB; });
  });
}

TEST(ProfilerTest, ALostPeerIsNamedByBothOfItsRanks) {
  const Job ranks(2, [](Job& job) {
    Watcher watcher;
    SetVariable("RANK", std::to_string(10 + job.rank()));
    SetVariable("WORLD_SIZE", "16");
    const Library library(11);
    const Comm comm(library);
    Events events(library, job.rank(), 2);
    Ring ring(job, comm, kMiB);
    job.Barrier();
    if (job.rank() == 1) {
      job.Signal(1, SIGSTOP);
      Job::Crash();
    }
    void* channel = events.StartChannel(events.Collective("AllReduce", 4));
    void* request = ring.Receive(0, kMiB);
    Await([&] { return job.Stopped(1) && watcher.group().silence_nanos.at(1) > 0; });
    job.Signal(1, SIGCONT);
    EXPECT_EQ(ring.Finish(request).result, Result::kRemoteError);
    events.StopChannel(channel);  // NCCL's abort ends the kernel.

    const GroupSnapshot group = watcher.group();
    const metrics::FailureSnapshot failure = group.failure.value_or(metrics::FailureSnapshot{});
    EXPECT_EQ(failure.kind, metrics::ErrorKind::kPeerLost);
    EXPECT_EQ(failure.culprit, 1);
    EXPECT_THAT(failure.message, HasSubstr("rank 11"));
    EXPECT_TRUE(group.calls.at(0).failed);
  });
}

}  // namespace
}  // namespace weft::nccl::testing
