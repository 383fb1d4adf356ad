// Reducers as an operator meets them: real processes of weftd and weftctl, under a job whose ranks
// are threads of this test.
#include <array>
#include <atomic>
#include <csignal>
#include <deque>
#include <string>
#include <thread>
#include <vector>

#include "api/c/weft.h"
#include "collnet/kernels/reference.h"
#include "collnet/news_box.h"
#include "control/proto/reducers.grpc.pb.h"
#include "control/rpc/caller.h"
#include "control/sidecar/lease_relay.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/e2e/services.h"

namespace weft::e2e {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kBench[] = "tools/bench/weft-bench";

// Keeps 64 in-place allreduces outstanding on each rank, on data where order matters, and compares
// every result with the scalar reference.
class Job {
 public:
  Job(const Coordinator& coordinator, std::string name, int size = 4)
      : address_(coordinator.address()), name_(std::move(name)), size_(size) {
    std::vector<const std::byte*> pointers;
    for (int rank = 0; rank < size; ++rank) {
      inputs_.push_back(collnet::reference::RandomElements(DataType::kFloat32, kCount, rank));
      pointers.push_back(inputs_.back().data());
    }
    expected_ = collnet::reference::Reduce(DataType::kFloat32, ReduceOp::kSum, pointers, kCount);
    for (int rank = 0; rank < size; ++rank) threads_.emplace_back([this, rank] { Rank(rank); });
    EXPECT_TRUE(Advances());
  }
  ~Job() {
    stop_ = true;
    paused_ = false;
    for (std::thread& thread : threads_) thread.join();
  }

  bool Advances() {
    const int goal = rounds_ + 2 * size_;
    return Eventually([&] { return rounds_ >= goal; });
  }
  void Pause(bool paused) { paused_ = paused; }

 private:
  static constexpr size_t kCount = 30011;
  static constexpr size_t kOutstanding = 64;

  void Rank(int rank) {
    weft_config config = WEFT_CONFIG_INIT;
    config.rank = rank;
    config.size = size_;
    config.coordinator = address_.c_str();
    config.job = name_.c_str();
    config.name = "test";
    weft_comm* comm = nullptr;
    ASSERT_EQ(weft_comm_create(&config, &comm), WEFT_OK) << weft_last_error();
    for (int32_t stop = 0; stop == 0 && Round(comm, rank); ++rounds_) {
      Eventually([&] { return !paused_; });
      stop = static_cast<int32_t>(stop_);
      EXPECT_EQ(weft_allreduce(comm, &stop, &stop, 1, WEFT_INT32, WEFT_MAX), WEFT_OK);
    }
    weft_comm_destroy(comm);
  }

  bool Round(weft_comm* comm, int rank) {
    std::vector buffers(kOutstanding, inputs_[rank]);
    std::array<weft_request*, kOutstanding> requests{};
    bool ok = true;
    for (size_t i = 0; i < kOutstanding; ++i) {
      ok &= weft_iallreduce(comm, buffers[i].data(), buffers[i].data(), kCount, WEFT_FLOAT32,
                            WEFT_SUM, &requests[i]) == WEFT_OK;
    }
    for (size_t i = 0; i < kOutstanding; ++i) {
      ok &= weft_wait(requests[i]) == WEFT_OK && buffers[i] == expected_;
    }
    EXPECT_TRUE(ok) << "rank " << rank << ": " << weft_last_error();
    return ok;
  }

  const std::string address_;
  const std::string name_;
  const int size_;
  std::vector<std::vector<std::byte>> inputs_;
  std::vector<std::byte> expected_;
  std::atomic<int> rounds_{0};
  std::atomic<bool> paused_{false};
  std::atomic<bool> stop_{false};
  std::vector<std::thread> threads_;
};

class ReducersTest : public testing::Test {
 protected:
  Process& Add(const std::string& name, const std::vector<std::string>& flags = {}) {
    std::vector<std::string> argv = {kWeftd,   "reducer", "--coordinator", coordinator_->address(),
                                     "--name", name,      "--link-speed",  "2G"};
    argv.insert(argv.end(), flags.begin(), flags.end());
    Process& reducer = reducers_.emplace_back(argv);
    EXPECT_TRUE(reducer.Await("is registered")) << reducer.output();
    return reducer;
  }

  // Empty if it is not registered.
  v1::ReducerStatus Status(const std::string& name) const {
    const auto list =
        rpc::Caller<v1::Reducers>(coordinator_->address())
            .Call(&v1::Reducers::Stub::ListReducers, v1::ListReducersRequest(), kPatience);
    for (const v1::ReducerStatus& status :
         list.ok() ? list->reducers() : v1::ListReducersResponse::default_instance().reducers()) {
      if (status.name() == name) return status;
    }
    return {};
  }
  bool Works(const std::string& name) const {
    return Eventually([&] { return Status(name).load_mbps() > 0; });
  }
  uint32_t Grant(const std::string& name, const std::string& job) const {
    const v1::ReducerStatus status = Status(name);
    for (const v1::LeaseStatus& lease : status.leases()) {
      if (lease.job() == job) return lease.granted_mbps();
    }
    return 0;
  }

  std::vector<Result> Bench(const Environment& settings) const {
    std::vector<Process> ranks;
    for (int rank = 0; rank < 3; ++rank) {
      Environment environment = coordinator_->RankEnvironment("bench", rank, 3);
      environment.insert(settings.begin(), settings.end());
      environment.emplace("WEFT_LANES", "fabric");
      ranks.emplace_back(std::vector<std::string>{kBench, "--sizes=1M", "-w0", "-n1"}, environment);
    }
    std::vector<Result> results;
    results.reserve(ranks.size());
    for (Process& rank : ranks) results.push_back({rank.Wait(), rank.out(), rank.err()});
    return results;
  }

  std::unique_ptr<Coordinator> coordinator_ = std::make_unique<Coordinator>();
  std::deque<Process> reducers_;
};

TEST_F(ReducersTest, ARunningJobTakesThemUpAndKeepsItsBitsFromNoneToMoreThanRanks) {
  Job job(*coordinator_, "job", 3);
  for (const char* name : {"a", "b", "c", "d"}) {
    Add(name);
    ASSERT_TRUE(Works(name));
    ASSERT_TRUE(job.Advances());
  }
}

TEST_F(ReducersTest, DrainingAndSigtermFailNoCollectiveBusyOrIdle) {
  Add("a");
  Process& b = Add("b");
  Process& c = Add("c");
  Job job(*coordinator_, "job");
  ASSERT_TRUE(Works("a"));
  const Result drained = coordinator_->Ctl({"drain", "a"});
  EXPECT_EQ(drained.code, 0) << drained.err;
  EXPECT_THAT(drained.out, ContainsRegex("a +drained"));
  EXPECT_EQ(Status("a").memory_used_bytes(), 0);

  b.Signal(SIGTERM);
  EXPECT_EQ(b.Wait(), 0);
  ASSERT_TRUE(job.Advances());
  job.Pause(true);
  ASSERT_TRUE(Eventually([&] { return Status("c").load_mbps() == 0; }));
  c.Signal(SIGTERM);
  EXPECT_EQ(c.Wait(), 0);
  EXPECT_THAT(b.err() + c.err(), Not(HasSubstr("had not left")));
  job.Pause(false);
  ASSERT_TRUE(job.Advances());

  EXPECT_EQ(coordinator_->Ctl({"drain", "a", "--undo"}).code, 0);
  EXPECT_TRUE(Works("a"));
}

TEST_F(ReducersTest, KillingOrFreezingOneFailsNoCollective) {
  const Process& killed = Add("killed");
  const Process& frozen = Add("frozen");
  Job job(*coordinator_, "job");
  ASSERT_TRUE(Works("killed"));
  killed.Signal(SIGKILL);
  ASSERT_TRUE(job.Advances());
  frozen.Signal(SIGSTOP);
  ASSERT_TRUE(job.Advances());
  frozen.Signal(SIGCONT);
  EXPECT_TRUE(job.Advances());
}

TEST_F(ReducersTest, BusyGroupsSplitTheBandwidthAndAnIdleOneLendsItsShare) {
  Add("a");
  const Job first(*coordinator_, "first");
  {
    Job second(*coordinator_, "second");
    EXPECT_TRUE(Eventually([&] { return Grant("a", "first") == 1000; }));
    second.Pause(true);
    EXPECT_TRUE(Eventually([&] { return Grant("a", "first") == 2000; }));
    EXPECT_EQ(Grant("a", "second"), 1000);
    EXPECT_THAT(coordinator_->Ctl({"reducers"}).out, HasSubstr("first, second"));
  }
  EXPECT_TRUE(Eventually([&] { return Status("a").leases_size() == 1; }));
}

TEST_F(ReducersTest, EachOfThePluginsGroupsGetsALeaseThroughTheSidecar) {
  Add("a");
  std::atomic<int> offers{0};
  control::LeaseRelay relay(coordinator_->address(), [&](uint64_t, const agent::LeaseNews& answer) {
    offers += static_cast<int>(!answer.news.offers.empty());
  });
  for (const int group : {1, 2}) {
    const agent::LeaseRequest request{.group_id = static_cast<uint64_t>(group), .ranks = 4};
    ASSERT_EQ(relay.Begin(/*incarnation=*/7, "job", request), absl::OkStatus());
    ASSERT_TRUE(Eventually([&] { return offers == group; })) << group;
  }
  EXPECT_EQ(Status("a").leases_size(), 2);
}

TEST_F(ReducersTest, TheSidecarLeasesForThePluginsVersionAndNotItsOwn) {
  Add("a");
  collnet::NewsBox box;
  control::LeaseRelay relay(coordinator_->address(), [&](uint64_t, const agent::LeaseNews& answer) {
    box.Put(answer.news);
  });
  ASSERT_EQ(relay.Begin(7, "job", {.group_id = 1, .ranks = 4, .wire_versions = {8, 9}}),
            absl::OkStatus());
  const collnet::ReducerRefusal refusal = box.Await(60 * kSecond).refusals.at(0);
  EXPECT_EQ(refusal.reason, metrics::FallbackReason::kIncompatible);
  EXPECT_THAT(refusal.message,
              AllOf(HasSubstr("reducer a"), HasSubstr("and the group versions 8 to 9")));
  ASSERT_EQ(relay.Begin(7, "job", {.group_id = 2, .ranks = 4, .wire_versions = {1, 9}}),
            absl::OkStatus());
  EXPECT_FALSE(box.Await(60 * kSecond).offers.empty());
}

TEST_F(ReducersTest, ARestartedCoordinatorBooksNothingTwice) {
  Add("a");
  Job job(*coordinator_, "job");
  const std::string address = coordinator_->address();
  coordinator_.reset();
  ASSERT_TRUE(job.Advances());
  coordinator_ = std::make_unique<Coordinator>(address);
  Add("b");
  ASSERT_TRUE(Works("b"));
  ASSERT_TRUE(Works("a"));
  EXPECT_EQ(Status("a").leases_size(), 1);
  EXPECT_EQ(Status("a").memory_used_bytes(), Status("b").memory_used_bytes());
}

TEST_F(ReducersTest, EachStrandGetsAShardAndOutlivesIt) {
  Add("a");
  std::vector<Process> ranks;
  for (int rank = 0; rank < 3; ++rank) {
    Environment environment = coordinator_->RankEnvironment("striped", rank, 3);
    environment["WEFT_LANES"] = "fabric";
    environment["WEFT_STRANDS"] = rank == 1 ? "4" : "3";
    ranks.emplace_back(
        std::vector<std::string>{kBench, "--sizes=3M", "--batches=3", "--batch-seconds=2"},
        environment);
  }
  ASSERT_TRUE(
      Eventually([&] { return Status("a").leases_size() == 1 && Status("a").load_mbps() > 0; }));
  EXPECT_EQ(Status("a").leases(0).shards(), 3);
  reducers_.clear();
  for (Process& rank : ranks) EXPECT_EQ(rank.Wait(), 0) << rank.err();
}

TEST_F(ReducersTest, AKilledGroupsMemoryIsFreed) {
  Add("a");
  {
    std::vector<Process> ranks;
    for (int rank = 0; rank < 3; ++rank) {
      Environment environment = coordinator_->RankEnvironment("doomed", rank, 3);
      environment["WEFT_LANES"] = "fabric";
      ranks.emplace_back(std::vector<std::string>{kBench, "--sizes=1M", "-n100000"}, environment);
    }
    ASSERT_TRUE(Works("a"));
    EXPECT_GT(Status("a").memory_used_bytes(), 0);
  }
  EXPECT_TRUE(Eventually([&] { return Status("a").memory_used_bytes() == 0; }));
}

TEST_F(ReducersTest, AnAbsentOrFullOneIsAWarningOrUnderRequireAnError) {
  for (const char* cause : {"no reducer is available", "reducer small gave no lease: it is full"}) {
    const std::vector<Result> lenient = Bench({});
    EXPECT_THAT(lenient[0].err, HasSubstr(cause));
    for (const Result& rank : lenient) EXPECT_EQ(rank.code, 0) << rank.err;
    for (const Result& rank : Bench({{"WEFT_REDUCERS", "require"}})) {
      EXPECT_NE(rank.code, 0);
      EXPECT_THAT(rank.err, AllOf(HasSubstr(cause), HasSubstr("WEFT_REDUCERS=require")));
    }
    if (reducers_.empty()) Add("small", {"--memory", "1M"});
  }
  EXPECT_THAT(Bench({{"WEFT_REDUCERS", "off"}})[0].err, Not(HasSubstr("reducer")));
}

TEST_F(ReducersTest, RanksThatShareMemoryLeaveThemAlone) {
  Add("a");
  const Result first = Bench({{"WEFT_LANES", "auto"}})[0];
  EXPECT_EQ(first.code, 0);
  EXPECT_THAT(first.err, Not(HasSubstr("1 reducers")));
  EXPECT_THAT(Bench({})[0].err, HasSubstr("1 reducers"));
}

TEST_F(ReducersTest, AGroupOfAnotherWireVersionIsRefusedByName) {
  Add("a");
  v1::LeaseRequest request;
  request.set_ranks(4);
  request.set_max_shards(1);
  request.set_oldest_wire_version(900);
  request.set_wire_version(901);
  const auto response = rpc::Caller<v1::Reducers>(coordinator_->address())
                            .Call(&v1::Reducers::Stub::Lease, request, kPatience);
  ASSERT_TRUE(response.ok() && response->answers_size() == 1);
  EXPECT_EQ(response->answers(0).refusal(), v1::LeaseAnswer::REFUSAL_INCOMPATIBLE);
  EXPECT_THAT(response->answers(0).reason(), HasSubstr("the group versions 900 to 901"));
}

TEST_F(ReducersTest, NamesStayTextAndBadFlagsAreNamed) {
  Add("a\x1b[2J\"\n");
  EXPECT_THAT(coordinator_->Ctl({"reducers"}).out, HasSubstr("a\\x1b[2J\"\\x0a"));
  EXPECT_THAT(coordinator_->Ctl({"reducers", "--json"}).out, HasSubstr("\"link_mbps\":2000"));
  EXPECT_THAT(coordinator_->Ctl({"drain", "b"}).err, HasSubstr("no reducer named b"));
  EXPECT_THAT(e2e::Run({kWeftd, "reducer"}).err, HasSubstr("--coordinator"));
  EXPECT_THAT(e2e::Run({kWeftd, "reducer", "--link-speed", "fast"}).err,
              HasSubstr("--link-speed: 'fast': expected"));
}

TEST(PlanTest, PredictsTheGain) {
  const auto plan = [](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {kWeftctl, "plan", "--node-link=100G"});
    const Result result = e2e::Run(flags);
    return result.out + result.err;
  };
  EXPECT_THAT(plan({"--nodes=4", "--reducers=2", "--json"}), HasSubstr("\"gain\": 1.24"));
  EXPECT_THAT(plan({"--nodes=8", "--nics=2", "--reducers=16"}), HasSubstr("ring: 1.73x"));
  EXPECT_THAT(
      plan({"--nodes=1024", "--nics=4", "--reducer-link=400G", "--reducers=1024", "--bytes=64M"}),
      HasSubstr("ring: 0.69x.\nThe limit is the number of pieces"));
  EXPECT_THAT(plan({"--nodes=8", "--reducers=8", "--node-cores=4", "--json"}),
              testing::AllOf(HasSubstr("\"limit\": \"node_cores\""),
                             HasSubstr("\"reducer_cores_for_full_gain\": 67")));
  EXPECT_THAT(plan({"--nodes=8", "--reducers=8", "--reducer-cores=1"}),
              HasSubstr("its cores limit"));
  EXPECT_THAT(plan({"--nodes=2", "--reducers=2"}), HasSubstr("gain nothing"));
  EXPECT_THAT(plan({"--nodes=1"}), HasSubstr("--nodes must be from 2"));
}

TEST(RunTest, EmbedsReducers) {
  const Result result =
      e2e::Run({kWeftctl, "run", "-n3", "--reducers=2", "--", kBench, "--sizes=1M", "-w0", "-n1"});
  EXPECT_EQ(result.code, 0) << result.err;
  EXPECT_THAT(result.err, HasSubstr("3 ranks, 2 reducers"));
}

}  // namespace
}  // namespace weft::e2e
