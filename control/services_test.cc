// The coordinator, a reducer, a sidecar and their ranks, over real gRPC but in one process, where a
// sanitizer sees them all.
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/unix_socket.h"
#include "collnet/agent/agent.h"
#include "collnet/fifo/producer.h"
#include "collnet/news_box.h"
#include "control/client/local_plane.h"
#include "control/coordinator/coordinator.h"
#include "control/proto/admin.grpc.pb.h"
#include "control/reducer/reducer.h"
#include "control/rpc/caller.h"
#include "control/sidecar/sidecar.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "transport/host.h"

namespace weft::control {
namespace {

constexpr int kRanks = 3;
constexpr Nanos kPatience = 60 * kSecond;

bool Eventually(const std::function<bool()>& condition) {
  for (const Nanos deadline = base::Now() + kPatience; base::Now() < deadline;) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

class ServicesTest : public testing::Test {
 protected:
  struct Rank {
    std::unique_ptr<agent::Agent> agent;
    std::unique_ptr<metrics::GroupRecorder> recorder;
    std::unique_ptr<LocalPlane> plane;
    agent::Agent::Registration on_abort;
  };

  ServicesTest() {
    EXPECT_TRUE(Eventually([&] { return reducer_->registered(); }));
    OnAll([&](int index, Rank& rank) {
      rank.agent =
          *agent::Agent::Start(socket_, {.job = "job", .rank = index, .world_size = kRanks});
      rank.plane = *LocalPlane::Create(
          *host_,
          {.rendezvous = {.coordinator = address(), .job = "job", .rank = index, .size = kRanks},
           .mapped_lanes = false,
           .peer_timeout = kPatience,
           .reducers = collnet::ReducerUse::kRequire});
      rank.on_abort =
          rank.agent->OnAbort([&rank](std::string_view reason) { rank.plane->Abort(reason); });
      rank.recorder = rank.agent->page().OpenGroup(
          {.id = rank.plane->Meet().value(), .rank = index, .size = kRanks});
      EXPECT_EQ(rank.plane->Connect(*rank.recorder).status(), absl::OkStatus());
    });
  }

  const std::string& address() const { return coordinator_->address(); }
  void OnAll(const std::function<void(int index, Rank& rank)>& body) {
    std::vector<std::jthread> threads;
    for (int index = 0; index < kRanks; ++index)
      threads.emplace_back(body, index, std::ref(ranks_[index]));
  }
  void Sum() {
    OnAll([](int index, Rank& rank) {
      std::vector<int32_t> data(300000, index + 1);
      ASSERT_EQ(rank.plane->Run(
                    {.kind = Kind::kAllreduce, .type = DataType::kInt32, .count = data.size()},
                    data.data(), data.data()),
                absl::OkStatus());
      EXPECT_EQ(std::ranges::count(data, 6), data.size());
    });
  }
  bool AllAreReported() {
    return Eventually([&] {
      return admin_.Call(&v1::Admin::Stub::GetJob, {}, kPatience).value_or(v1::Job()).running() ==
             kRanks;
    });
  }

  const std::string socket_ = absl::StrCat("@weft-services-test-", getpid());
  const transport::HostOptions loopback_{.discovery = {.interfaces = "lo"}, .threads = kRanks};
  const std::unique_ptr<Coordinator> coordinator_ =
      *Coordinator::Start({.listen = "127.0.0.1:0", .metrics = "127.0.0.1:0"});
  std::unique_ptr<Reducer> reducer_ = *Reducer::Start({address(), "r", loopback_});
  std::unique_ptr<Sidecar> sidecar_ =
      *Sidecar::Start({.socket = socket_, .coordinator = address(), .host = loopback_});
  const std::unique_ptr<transport::Host> host_ = *transport::Host::Create(loopback_);
  rpc::Caller<v1::Admin> admin_{address()};
  std::array<Rank, kRanks> ranks_;
};

TEST_F(ServicesTest, AJobOutlivesItsReducerAndItsSidecar) {
  Sum();
  ASSERT_TRUE(AllAreReported());
  EXPECT_THAT(sidecar_->Totals(), testing::HasSubstr("collectives"));
  EXPECT_EQ(reducer_->Drain(kPatience), 0);
  Sum();
  reducer_ = *Reducer::Start({address(), "next", loopback_});
  collnet::NewsBox box;
  const auto lease =
      ranks_[0].agent->LeaseReducers({.group_id = 1, .ranks = kRanks},
                                     [&](collnet::ReducerNews news) { box.Put(std::move(news)); });
  EXPECT_TRUE(Eventually([&] { return !box.Await(kSecond).offers.empty(); }));
  Sum();
  reducer_.reset();
  sidecar_.reset();
  Sum();
}

TEST_F(ServicesTest, TheSidecarTouchesNothingPastATenantsBuffer) {
  namespace tenancy = agent::tenancy;
  const auto process = *agent::Agent::Start(socket_, {.job = "tenant"});
  const base::Fd socket = *base::ConnectUnix(socket_);
  const auto ask = [&](const std::string& request, const base::Fd* fd = nullptr) {
    EXPECT_TRUE(base::SendPacket(socket, request, fd).value_or(false));
    pollfd entry{.fd = socket.get(), .events = POLLIN};
    poll(&entry, 1, kPatience / kMillisecond);
    return std::move(base::ReceivePacket(socket)->value());
  };
  const auto request = [&](tenancy::Request message) {
    return ask(base::Encode(std::move(message)));
  };
  ask(agent::Encode(tenancy::Join{.size = 1, .peer_timeout = kPatience}), &process->page_memfd());
  request(tenancy::Connect{});
  fifo::End end = fifo::End::Open(request(tenancy::OpenFifo{}).fd).value();
  constexpr uint64_t kBytes = 4096;
  const uint64_t buffer =
      base::Decode<tenancy::Reply>(request(tenancy::Allocate{kBytes}).bytes).value().value;

  fifo::Producer producer(std::move(end), {.lend = [&](auto /*data*/, auto /*bytes*/) {
                            return buffer << fifo::kLoanOffsetBits | 8;
                          }});
  std::vector<std::byte> unused(kBytes);
  for (const uint64_t count : {kBytes - 8, kBytes - 7}) {
    collnet::Request outcome;
    ASSERT_TRUE(producer
                    .Start({.kind = Kind::kAllreduce, .count = count}, unused.data(), unused.data(),
                           outcome)
                    .ok());
    ASSERT_TRUE(Eventually([&] {
      producer.Poll();
      return outcome.done();
    }));
    EXPECT_EQ(absl::StrContains(outcome.status().message(), "not all in one weft_alloc buffer"),
              count + 8 > kBytes)
        << outcome.status();
  }
}

TEST_F(ServicesTest, AnOperatorsAbortReachesEveryRank) {
  Sum();
  ASSERT_TRUE(AllAreReported());
  EXPECT_EQ(admin_.Call(&v1::Admin::Stub::Why, {}, kPatience).value().job(), "job");
  v1::AbortRequest request;
  request.set_job("job");
  request.set_reason("enough");
  EXPECT_EQ(admin_.Call(&v1::Admin::Stub::Abort, request, kPatience).value().reached_size(),
            kRanks);
  for (const Rank& rank : ranks_) {
    EXPECT_TRUE(Eventually([&] { return !rank.plane->status().ok(); }));
    EXPECT_THAT(rank.plane->status().message(), testing::HasSubstr("enough"));
  }
}

}  // namespace
}  // namespace weft::control
