// Bad arguments, bad settings, and ranks that disagree, through the C API.
#include <array>
#include <bit>

#include "gmock/gmock.h"
#include "tools/e2e/ranks.h"

namespace weft::e2e {
namespace {

using testing::HasSubstr;

testing::AssertionResult Refused(weft_status status, std::string_view phrase) {
  return Failed(status, WEFT_ERROR_INVALID_ARGUMENT, {phrase});
}

// Creates a communicator from WEFT_CONFIG_INIT after `change`, and expects none to come of it.
weft_status CreateWith(const std::function<void(weft_config&)>& change) {
  weft_config config = WEFT_CONFIG_INIT;
  change(config);
  weft_comm* comm = nullptr;
  const weft_status status = weft_comm_create(&config, &comm);
  EXPECT_EQ(comm, nullptr);
  return status;
}

TEST(MisuseTest, BadCollectivesAreNamedAndChangeNothing) {
  Launch({}, [](int rank) {
    const Comm owner = Join();
    weft_comm* comm = owner.get();
    std::array<int32_t, 16> data{};
    int32_t* at = data.data();
    // Only one rank errs, so any trace of it would put the two out of step.
    if (rank == 1) {
      const auto sum = [&](const void* in, void* out, size_t count) {
        return weft_allreduce(comm, in, out, count, WEFT_INT32, WEFT_SUM);
      };
      EXPECT_TRUE(Refused(weft_barrier(nullptr), "weft_barrier: comm is NULL"));
      EXPECT_TRUE(Refused(sum(nullptr, at, 1), "weft_allreduce: in is NULL"));
      EXPECT_TRUE(Refused(sum(at, nullptr, 1), "out is NULL"));
      EXPECT_TRUE(Refused(sum(at, at, SIZE_MAX), "count is 18446744073709551615"));
      EXPECT_TRUE(Refused(sum(at, at, (SIZE_MAX >> 2) + 2), "count is"));
      EXPECT_TRUE(Refused(sum(at, at + 3, 4), "overlap"));
      EXPECT_TRUE(Refused(sum(at + 3, at, 4), "overlap"));
      EXPECT_TRUE(Refused(weft_allreduce(comm, at, at, 0, std::bit_cast<weft_dtype>(12), WEFT_SUM),
                          "type is 12"));
      EXPECT_TRUE(Refused(weft_allreduce(comm, at, at, 1, WEFT_INT32, std::bit_cast<weft_op>(5)),
                          "op is 5"));
      EXPECT_TRUE(Refused(weft_allgather(comm, at, at, 4, WEFT_INT32), "this rank's part"));
      EXPECT_TRUE(Refused(weft_allgather(comm, at, at, size_t{1} << 62, WEFT_INT8), "count is"));
      EXPECT_TRUE(
          Refused(weft_reduce_scatter(comm, at, at + 7, 4, WEFT_INT32, WEFT_SUM), "overlap"));
      EXPECT_TRUE(Refused(weft_broadcast(comm, at, at, 1, WEFT_INT32, 2), "root is 2"));
      EXPECT_TRUE(Refused(weft_broadcast(comm, at, at, 1, WEFT_INT32, -1), "root is -1"));
      EXPECT_TRUE(Refused(weft_broadcast(comm, nullptr, at, 1, WEFT_INT32, 1), "in is NULL"));
      EXPECT_TRUE(Refused(weft_iallreduce(comm, at, at, 1, WEFT_INT32, WEFT_SUM, nullptr),
                          "request is NULL"));
    }
    data[0] = 21;
    EXPECT_TRUE(Succeeded(weft_allreduce(comm, at, at + 1, 1, WEFT_INT32, WEFT_SUM)));
    EXPECT_EQ(data[1], 42);
  });
}

TEST(MisuseTest, BadUseOfMemoryAndRequestsIsRefused) {
  Launch({}, [](int rank) {
    const Comm owner = Join();
    const Comm side = Join();
    weft_comm* comm = owner.get();
    void* buffer = nullptr;
    int done = 0;
    EXPECT_TRUE(Refused(weft_alloc(comm, 8, WEFT_HOST, nullptr), "ptr is NULL"));
    EXPECT_TRUE(Refused(weft_alloc(comm, SIZE_MAX, WEFT_HOST, &buffer), "bytes is"));
    EXPECT_TRUE(
        Failed(weft_alloc(comm, PTRDIFF_MAX / 2, WEFT_HOST, &buffer), WEFT_ERROR_RESOURCES, {}));
    EXPECT_TRUE(
        Failed(weft_alloc(comm, 8, WEFT_CUDA, &buffer), WEFT_ERROR_UNSUPPORTED, {"WEFT_CUDA"}));
    EXPECT_TRUE(Refused(weft_free(comm, &done), "not allocated"));
    EXPECT_TRUE(Refused(weft_wait(nullptr), "request is NULL"));
    EXPECT_TRUE(Refused(weft_test(nullptr, &done), "request is NULL"));
    EXPECT_EQ(weft_comm_rank(nullptr), -1);
    EXPECT_TRUE(Succeeded(weft_comm_destroy(nullptr)));

    // Rank 1 holds the collective up until rank 0 has tried to free its buffer.
    ASSERT_TRUE(Succeeded(weft_alloc(comm, 8, WEFT_HOST, &buffer)));
    if (rank == 1) weft_barrier(side.get());
    weft_request* request = nullptr;
    ASSERT_TRUE(Succeeded(weft_iallreduce(comm, buffer, buffer, 8, WEFT_INT8, WEFT_SUM, &request)));
    if (rank == 0) {
      EXPECT_TRUE(Refused(weft_free(comm, buffer), "weft_free"));
      weft_barrier(side.get());
    }
    EXPECT_TRUE(Succeeded(weft_wait(request)));
    EXPECT_TRUE(Refused(weft_wait(request), "already been ended"));
    EXPECT_TRUE(Succeeded(weft_free(comm, buffer)));
    EXPECT_TRUE(Refused(weft_free(comm, buffer), "not allocated"));
  });
}

TEST(MisuseTest, BadConfigsAreNamed) {
  Launch({}, [](int rank) {
    EXPECT_TRUE(Refused(weft_comm_create(nullptr, nullptr), "comm is NULL"));
    EXPECT_TRUE(Refused(CreateWith([](auto& c) { c = {}; }), "WEFT_CONFIG_INIT"));
    EXPECT_TRUE(Failed(CreateWith([](auto& c) { c.version = 99; }), WEFT_ERROR_UNSUPPORTED,
                       {"version is 99"}));
    EXPECT_TRUE(Refused(CreateWith([](auto& c) { c.rank = 2; }), "weft_config.rank is 2"));
    EXPECT_TRUE(Refused(CreateWith([](auto& c) { c.size = 0; }), "weft_config.size is 0"));
    EXPECT_TRUE(Refused(CreateWith([](auto& c) { c.size = 2049; }), "from 1 to 2048"));
    EXPECT_TRUE(Refused(CreateWith([](auto& c) { c.join_timeout_ms = 0; }), "join_timeout_ms"));
    EXPECT_TRUE(Refused(CreateWith([](auto& c) { c.coordinator = "a\nb"; }), "a\\x0ab"));
    EXPECT_TRUE(Refused(CreateWith([](auto& c) { c.coordinator = ""; }), "WEFT_COORDINATOR"));
    EXPECT_TRUE(Refused(CreateWith([](auto& c) { c.job = ""; }), "WEFT_JOB"));
    if (rank == 0) {
      const weft_status alone = CreateWith([](auto& c) {
        c.name = "alone";
        c.join_timeout_ms = 2000;
      });
      EXPECT_TRUE(Failed(alone, WEFT_ERROR_TIMEOUT, {"rank 1"}));
    }
    EXPECT_TRUE(Succeeded(weft_barrier(Join().get())));
  });
}

TEST(MisuseTest, ABadSettingIsAnError) {
  Launch({.size = 1, .environment = {{"WEFT_LANES", "fabirc"}}}, [](int) {
    EXPECT_TRUE(
        Refused(CreateWith([](auto&) {}), "WEFT_LANES=fabirc: expected one of auto, fabric"));
  });
}

TEST(MisuseTest, ARankOutOfRangeIsAnError) {
  Launch({.size = 1, .environment = {{"RANK", "1"}}},
         [](int) { EXPECT_TRUE(Refused(CreateWith([](auto&) {}), "RANK=1")); });
}

TEST(MisuseTest, AMisspeltVariableIsAWarningAndOneRankNeedsNoCoordinator) {
  const Environment environment = {{"WEFT_LANSE", "auto"}, {"WEFT_COORDINATOR", ""}};
  for (const std::string& output : Launch({.size = 1, .environment = environment}, [](int) {
         EXPECT_TRUE(Succeeded(weft_barrier(Join().get())));
       })) {
    EXPECT_THAT(output, HasSubstr("WEFT_LANSE; the nearest known one is WEFT_LANES"));
    EXPECT_THAT(output, HasSubstr("device lo at 127.0.0.1 (named in WEFT_IFNAME)"));
  }
}

class MismatchTest : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(Lanes, MismatchTest, testing::Values("auto", "fabric"),
                         [](const auto& lanes) { return lanes.param; });

// One side of a disagreement, and how an error shows it.
struct Side {
  std::function<weft_status(weft_comm* comm, void* buffer)> call;
  std::string text;
};

Side Allreduce(size_t count, weft_dtype type = WEFT_FLOAT32, weft_op op = WEFT_SUM,
               const std::string& names = "float32, sum") {
  return {[=](weft_comm* comm, void* at) { return weft_allreduce(comm, at, at, count, type, op); },
          "allreduce(count=" + std::to_string(count) + ", " + names + ")"};
}

Side Broadcast(size_t count, int root) {
  return {[=](weft_comm* comm, void* at) {
            return weft_broadcast(comm, at, at, count, WEFT_FLOAT32, root);
          },
          "root=" + std::to_string(root)};
}

void ExpectMismatch(const Side& first, const Side& second, int rank, int odd_rank) {
  SCOPED_TRACE(first.text + " against " + second.text);
  const Comm comm = Join();
  void* buffer = nullptr;
  ASSERT_TRUE(Succeeded(weft_alloc(comm.get(), 8 << 20, WEFT_HOST, &buffer)));
  // The error may overtake these on a slower rank. It must then be the same error.
  for (int i = 0; i < 3; ++i) weft_barrier(comm.get());
  const weft_status status = (rank == odd_rank ? second : first).call(comm.get(), buffer);
  const std::string odd = "rank " + std::to_string(odd_rank);
  const std::vector<std::string_view> phrases = {"collective 3", odd, first.text, second.text};
  // A rank of a larger broadcast may have had the right data before anyone knew.
  if (status != WEFT_OK || weft_comm_size(comm.get()) == 2 || !first.text.starts_with("root")) {
    EXPECT_TRUE(Failed(status, WEFT_ERROR_MISMATCH, phrases));
  }
  EXPECT_TRUE(Failed(weft_barrier(comm.get()), WEFT_ERROR_MISMATCH, phrases));
}

void ExpectEveryMismatch(int rank, int odd_rank) {
  const Side barrier = {[](weft_comm* comm, void*) { return weft_barrier(comm); }, "barrier"};
  const std::vector<std::pair<Side, Side>> cases = {
      {Allreduce(8), Allreduce(9)},
      {Allreduce(8), Allreduce(0)},
      {Allreduce(1 << 20), Allreduce(0)},
      {Allreduce(8), Allreduce(1 << 20)},
      {Allreduce(1 << 20), Allreduce((1 << 20) + 1)},
      {Allreduce(1 << 20), Allreduce(2 << 20)},
      {Allreduce(8), Allreduce(8, WEFT_INT32, WEFT_SUM, "int32, sum")},
      {Allreduce(1 << 20), Allreduce(1 << 20, WEFT_FLOAT32, WEFT_AVG, "float32, avg")},
      {Allreduce(8), barrier},
      {Allreduce(8), Broadcast(8, 0)},
      // Each names the other as root, then itself.
      {Broadcast(8, odd_rank), Broadcast(8, 0)},
      {Broadcast(1 << 20, odd_rank), Broadcast(1 << 20, 0)},
      {Broadcast(8, 0), Broadcast(8, odd_rank)}};
  for (const auto& [first, second] : cases) ExpectMismatch(first, second, rank, odd_rank);
}

TEST_P(MismatchTest, TwoRanks) {
  Launch({.environment = {{"WEFT_LANES", GetParam()}}},
         [](int rank) { ExpectEveryMismatch(rank, 1); });
}

TEST_P(MismatchTest, OneRankOfFour) {
  Launch({.size = 4, .environment = {{"WEFT_LANES", GetParam()}}},
         [](int rank) { ExpectEveryMismatch(rank, 2); });
}

}  // namespace
}  // namespace weft::e2e
