// What the plugin writes on the counter page, read as a sidecar reads it.
#include <unistd.h>

#include <array>
#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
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
  void Tell(const agent::ToRank& message) {
    Receive();
    EXPECT_TRUE(base::SendPacket(socket_, agent::Encode(message)).value_or(false));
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

TEST(ProfilerTest, ACollectiveWithNoKernelEventsEndsWithTheNext) {
  const Job ranks(1, [](Job&) {
    Watcher watcher;
    const Library library(11);
    Events events(library, 0, 2);
    events.Collective("AllReduce", 1);
    void* slow = events.StartChannel(events.Collective("AllReduce", 2));
    events.Run(events.Collective("AllReduce", 3));
    EXPECT_EQ(watcher.group().current, 1U);
    events.StopChannel(slow);
    EXPECT_EQ(watcher.group().current, 3U);
  });
}

TEST(ProfilerTest, BroadcastsThatHaveOnlyACallAreNumberedApart) {
  for (const int version : {11, 12}) {
    const Job ranks(1, [&](Job&) {
      Watcher watcher;
      const Library library(version);
      Events events(library, 0, 2);
      events.Call("Broadcast", 10);
      events.Call("Broadcast", 20, /*captured=*/true);
      events.Call("AllReduce", 30);
      events.Run(events.Collective("AllReduce", 30));
      const std::vector<GroupSnapshot> groups = watcher.page().groups;
      ASSERT_EQ(groups.size(), version == 12 ? 2U : 1U);
      for (const GroupSnapshot& group : groups) EXPECT_EQ(group.current, 1U);
      if (version == 11) return;
      EXPECT_EQ(groups[1].entered, 1U);
      EXPECT_NE(groups[1].id, groups[0].id);
      EXPECT_EQ(ToString(groups[1].calls.at(0).call), "broadcast(count=40, int8, root=0)");
    });
  }
}

Result Tune(const TunerTable& tuner, void* context) {
  std::array<float, 21> costs{};
  int channels = 0;
  return tuner.get_coll_info(context, Function::kAllreduce, 4, 1, costs.data(), 7, 3, 0, &channels);
}

TEST(ProfilerTest, ARankWithNoConnectionFailsItsNextCollective) {
  for (const agent::ToRank& news : {agent::ToRank(agent::Abort{"the reason"}),
                                    agent::ToRank(agent::NeighbourLost{1, 3, "the reason"})}) {
    const Job ranks(1, [&](Job&) {
      Watcher watcher;
      const Library library(11);
      const Comm comm(library);
      const Events events(library, 2, 4);
      void* tuner = nullptr;
      Must(library.tuner.init(&tuner, 1, 4, 2, Log, nullptr, nullptr));
      Must(Tune(library.tuner, tuner));
      watcher.Tell(agent::NeighbourLost{2, 0, "of another communicator"});
      watcher.Tell(news);
      Await([&] { return Tune(library.tuner, tuner) == Result::kRemoteError; });
      EXPECT_THAT(Warnings(), HasSubstr("the reason"));
      const auto failure = watcher.group().failure.value_or(metrics::FailureSnapshot{});
      EXPECT_EQ(failure.message, "the reason");
      EXPECT_EQ(failure.culprit, std::holds_alternative<agent::Abort>(news) ? -1 : 3);
      Must(library.tuner.finalize(tuner));
    });
  }
}

TEST(ProfilerTest, AHeadPassesOnTheLossOfItsNeighbour) {
  const Job ranks(2, [](Job& job) {
    Watcher watcher;
    const Library library(11);
    const Comm comm(library);
    const Events events(library, 2 * job.rank(), 4);
    Group group(job, comm, kMiB);
    void* request = job.rank() == 1 ? group.Allreduce(0, kMiB) : nullptr;
    job.Barrier();
    if (job.rank() == 0) {
      watcher.Tell(agent::NeighbourLost{1, 1, "rank 1 has ended"});
    } else {
      EXPECT_EQ(group.Finish(request).result, Result::kRemoteError);
      // So that its own sidecar tells its neighbours.
      EXPECT_THAT(watcher.group().failure.value_or(metrics::FailureSnapshot{}).message,
                  HasSubstr("rank 1 has ended"));
    }
    job.Barrier();
  });
}

// Starts an allreduce's kernel as NCCL 2.26 or 2.27 would, and returns what stops it.
template <typename Table, typename OldEvent>
std::function<void()> StartOldKernel(const Table& table, void* context, OldEvent event) {
  OldEvent group = {.kind = kGroupEvent};
  Must(table.start_event(context, &event.parent, &group));
  EXPECT_NE(event.parent, nullptr) << "NCCL would report none of the group's calls";
  Must(table.stop_event(event.parent));
  event.kind = kCollectiveEvent;
  event.collective = {.function = "AllReduce",
                      .count = 5,
                      .type = "ncclFloat32",
                      .channels = std::is_same_v<OldEvent, EventV3> ? 8 : 1,
                      .algorithm = "RING"};
  OldEvent channel = {.kind = kKernelChannelEvent};
  void* handle = nullptr;
  Must(table.start_event(context, &channel.parent, &event));
  Must(table.start_event(context, &handle, &channel));
  return [&table, handle] { Must(table.stop_event(handle)); };
}

TEST(ProfilerTest, OldTablesRecordCallsAndLearnOfTheNetsFailures) {
  for (const bool v3 : {true, false}) {
    const Job ranks(2, [&](Job& job) {
      Watcher watcher;
      SetVariable("RANK", std::to_string(job.rank()));
      SetVariable("WORLD_SIZE", "2");
      const Library library(10);
      const auto& third = *static_cast<ProfilerTableV3*>(library.Symbol("ncclProfiler_v3"));
      const auto& fourth = *static_cast<ProfilerTableV4*>(library.Symbol("ncclProfiler_v4"));
      const auto& tuner = *static_cast<TunerTableV4*>(library.Symbol("ncclTunerPlugin_v4"));
      const Comm comm(library);
      void* profiler = nullptr;
      void* tuning = nullptr;
      int wanted = 0;
      Must(v3 ? third.init(&profiler, &wanted)
              : fourth.init(&profiler, &wanted, "dp", 42, 2, 2, job.rank(), Log));
      Must(tuner.init(2, 2, Log, &tuning));
      const auto start = [&] {
        return v3 ? StartOldKernel(third, profiler,
                                   EventV3{.rank = job.rank(), .comm_name = "dp", .comm_id = 42})
                  : StartOldKernel(fourth, profiler, EventV4{});
      };
      Ring ring(job, comm, kMiB);
      start()();
      const GroupSnapshot group = watcher.group();
      EXPECT_EQ(std::tuple(group.id, group.name, group.rank, group.size, group.current),
                std::tuple(uint64_t{42}, "dp", job.rank(), 2, uint64_t{1}));
      EXPECT_EQ(ToString(group.calls.at(0).call), "allreduce(count=5, float32)");
      EXPECT_EQ(watcher.identity().nccl_abi, "v10");

      start();
      void* request = ring.Receive(0, kMiB);
      int done = 0;
      Must(library.net.test(request, &done, nullptr));
      job.Barrier();
      if (job.rank() == 1) Job::Crash();
      EXPECT_EQ(ring.Finish(request).result, Result::kRemoteError);
      EXPECT_EQ(watcher.group().failure.value_or(metrics::FailureSnapshot{}).culprit, 1);
      EXPECT_EQ(Tune({.get_coll_info = tuner.get_coll_info}, tuning), Result::kRemoteError);
      Must(tuner.finalize(tuning));
      Must(v3 ? third.finalize(profiler) : fourth.finalize(profiler));
    });
  }
}

}  // namespace
}  // namespace weft::nccl::testing
