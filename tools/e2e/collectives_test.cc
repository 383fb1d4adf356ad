// Results through the C API, bit for bit against the scalar reference.
#include <random>
#include <thread>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "collnet/kernels/reference.h"
#include "tools/e2e/ranks.h"

namespace weft::e2e {
namespace {

namespace reference = collnet::reference;
using Bytes = std::vector<std::byte>;

// A buffer from malloc or weft_alloc, at any offset, with guard bytes around it.
class Buffer {
 public:
  Buffer(weft_comm* comm, size_t bytes, bool mapped, size_t offset)
      : comm_(comm), bytes_(bytes), before_(kMargin + offset) {
    const size_t total = before_ + bytes + kMargin;
    if (mapped) {
      EXPECT_TRUE(Succeeded(weft_alloc(comm, total, WEFT_HOST, &mapped_)));
    } else {
      plain_.resize(total);
    }
    storage_ = mapped ? static_cast<std::byte*>(mapped_) : plain_.data();
    std::fill_n(storage_, total, kGuard);
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() {
    EXPECT_EQ(std::count(storage_, data(), kGuard), before_);
    EXPECT_EQ(std::count(data() + bytes_, data() + bytes_ + kMargin, kGuard), kMargin);
    EXPECT_TRUE(Succeeded(weft_free(comm_, mapped_)));
  }

  std::byte* data() const { return storage_ + before_; }

 private:
  static constexpr size_t kMargin = 64;
  static constexpr std::byte kGuard{0xa5};

  weft_comm* const comm_;
  const size_t bytes_;
  const size_t before_;
  Bytes plain_;
  void* mapped_ = nullptr;
  std::byte* storage_;
};

// Runs collectives and checks them. Every rank can make every rank's input. Each picks for itself
// where its buffers lie, so all mixtures come up.
class Checker {
 public:
  explicit Checker(weft_comm* comm)
      : comm_(comm), rank_(weft_comm_rank(comm)), size_(weft_comm_size(comm)), random_(rank_) {}

  void Check(const Signature& call) {
    const size_t slice = call.bytes();
    const bool gathers = call.kind == Kind::kAllgather;
    const bool scatters = call.kind == Kind::kReduceScatter;
    std::vector<Bytes> inputs(size_);
    for (Bytes& input : inputs) {
      input = reference::RandomElements(call.type, call.count * (scatters ? size_ : 1), ++seed_);
    }
    const Bytes& mine = inputs[rank_];
    const Bytes expected = Expected(call, inputs);

    const bool in_place = random_() % 2 == 0;
    // Every third call has mapped buffers on all ranks.
    const bool all_mapped = ++calls_ % 3 == 0;
    const Buffer first(comm_, std::max(mine.size(), expected.size()),
                       all_mapped || random_() % 2 == 0, Offset());
    const Buffer second(comm_, expected.size(), all_mapped || random_() % 2 == 0, Offset());
    std::byte* in = first.data() + (in_place && gathers ? rank_ * slice : 0);
    std::byte* out = in_place ? first.data() + (scatters ? rank_ * slice : 0) : second.data();
    std::ranges::copy(mine, in);

    SCOPED_TRACE(absl::StrCat(ToString(call), in_place ? " in place" : ""));
    ASSERT_TRUE(Succeeded(Run(call, in, out)));
    EXPECT_EQ(reference::FirstDifference(call.type, out, expected.data(),
                                         expected.size() / SizeOf(call.type)),
              std::nullopt);
    EXPECT_TRUE(in_place || std::equal(mine.begin(), mine.end(), in)) << "the input has changed";
  }

 private:
  size_t Offset() { return random_() % 2 == 0 ? 0 : random_() % 64; }

  Bytes Expected(const Signature& call, const std::vector<Bytes>& inputs) const {
    if (call.kind == Kind::kBroadcast) return inputs[call.root];
    Bytes gathered;
    std::vector<const std::byte*> parts;
    for (const Bytes& input : inputs) {
      if (call.kind == Kind::kAllgather)
        gathered.insert(gathered.end(), input.begin(), input.end());
      parts.push_back(input.data() +
                      (call.kind == Kind::kReduceScatter ? rank_ * call.bytes() : 0));
    }
    if (call.kind == Kind::kAllgather) return gathered;
    return reference::Reduce(call.type, call.op, parts, call.count);
  }

  weft_status Run(const Signature& call, const void* in, void* out) const {
    const auto type = static_cast<weft_dtype>(call.type);
    const auto op = static_cast<weft_op>(call.op);
    switch (call.kind) {
      case Kind::kAllgather:
        return weft_allgather(comm_, in, out, call.count, type);
      case Kind::kReduceScatter:
        return weft_reduce_scatter(comm_, in, out, call.count, type, op);
      case Kind::kBroadcast:
        return weft_broadcast(comm_, call.root == rank_ ? in : nullptr, out, call.count, type,
                              call.root);
      default:
        return weft_allreduce(comm_, in, out, call.count, type, op);
    }
  }

  weft_comm* const comm_;
  const int rank_;
  const int size_;
  std::mt19937 random_;
  uint64_t seed_ = 0;
  int calls_ = 0;
};

using Group = std::tuple<std::string, int>;

class CollectivesTest : public testing::TestWithParam<Group> {
 protected:
  static int size() { return std::get<1>(GetParam()); }

  static void OnEveryRank(const std::function<void(weft_comm* comm, int rank)>& body) {
    Launch({.size = size(), .environment = {{"WEFT_LANES", std::get<0>(GetParam())}}},
           [&](int rank) { body(Join().get(), rank); });
  }
};

INSTANTIATE_TEST_SUITE_P(Groups, CollectivesTest,
                         testing::Values(Group{"auto", 1}, Group{"auto", 2}, Group{"auto", 5},
                                         Group{"fabric", 2}, Group{"fabric", 3},
                                         Group{"fabric", 5}),
                         [](const auto& group) {
                           return absl::StrCat(std::get<0>(group.param), "_",
                                               std::get<1>(group.param));
                         });

TEST_P(CollectivesTest, EveryTypeAndOp) {
  OnEveryRank([](weft_comm* comm, int) {
    Checker checker(comm);
    for (int i = 0; i < kDataTypes * kReduceOps && !HasFailure(); ++i) {
      const auto type = static_cast<DataType>(i / kReduceOps);
      const auto op = static_cast<ReduceOp>(i % kReduceOps);
      checker.Check({Kind::kAllreduce, type, op, kNoRoot, 37});
      checker.Check({Kind::kAllreduce, type, op, kNoRoot, 9001});
      checker.Check({Kind::kReduceScatter, type, op, kNoRoot, 301});
      checker.Check({Kind::kAllgather, type, {}, kNoRoot, 301});
      checker.Check({Kind::kBroadcast, type, {}, i % size(), 301});
    }
  });
}

TEST_P(CollectivesTest, CountsFromZeroToManyChunks) {
  OnEveryRank([](weft_comm* comm, int) {
    Checker checker(comm);
    for (const uint64_t count : {0, 1, 2, 3, 7, 255, 1024, 4097, 16384, 65535, 65537, 700001}) {
      if (HasFailure()) return;
      checker.Check({Kind::kAllreduce, DataType::kFloat32, {}, kNoRoot, count});
      checker.Check({Kind::kAllreduce, DataType::kUint8, {}, kNoRoot, count});
      checker.Check({Kind::kReduceScatter, DataType::kInt32, {}, kNoRoot, count / 3});
      checker.Check({Kind::kAllgather, DataType::kInt32, {}, kNoRoot, count / 3});
      checker.Check({Kind::kBroadcast, DataType::kInt64, {}, size() - 1, count});
      ASSERT_TRUE(Succeeded(weft_barrier(comm)));
    }
    EXPECT_TRUE(Succeeded(weft_allreduce(comm, nullptr, nullptr, 0, WEFT_FLOAT32, WEFT_SUM)));
  });
}

TEST_P(CollectivesTest, ManyOutstandingRequestsFinishInOrder) {
  OnEveryRank([](weft_comm* comm, int rank) {
    constexpr int kRequests = 200;
    std::vector<std::vector<int32_t>> buffers;
    std::vector<weft_request*> requests(kRequests);
    for (int i = 0; i < kRequests; ++i) {
      auto& buffer = buffers.emplace_back(i % 10 == 9 ? 100000 : i % 7, i * (rank + 1));
      ASSERT_TRUE(Succeeded(weft_iallreduce(comm, buffer.data(), buffer.data(), buffer.size(),
                                            WEFT_INT32, WEFT_SUM, &requests[i])));
    }
    ASSERT_TRUE(Succeeded(weft_wait(requests.back())));
    for (int i = 0; i < kRequests - 1; ++i) {
      int done = 0;
      ASSERT_TRUE(Succeeded(weft_test(requests[i], &done)));
      ASSERT_EQ(done, 1);
    }
    for (int i = 0; i < kRequests; ++i) {
      EXPECT_EQ(std::ranges::count(buffers[i], i * size() * (size() + 1) / 2), buffers[i].size());
    }
  });
}

TEST_P(CollectivesTest, ARequestProgressesWithoutCalls) {
  OnEveryRank([](weft_comm* comm, int) {
    std::vector<float> values(1 << 20, 1);
    weft_request* request = nullptr;
    ASSERT_TRUE(Succeeded(weft_iallreduce(comm, values.data(), values.data(), values.size(),
                                          WEFT_FLOAT32, WEFT_SUM, &request)));
    int done = 0;
    ASSERT_TRUE(Eventually([&] { return weft_test(request, &done) != WEFT_OK || done != 0; }));
    EXPECT_EQ(std::ranges::count(values, static_cast<float>(size())), values.size());
    EXPECT_TRUE(Succeeded(weft_step(comm)));
  });
}

TEST_P(CollectivesTest, NobodyLeavesABarrierBeforeTheLastEnters) {
  OnEveryRank([](weft_comm* comm, int rank) {
    if (rank == size() - 1) std::this_thread::sleep_for(std::chrono::milliseconds(50));
    const Nanos entered = base::Now();
    ASSERT_TRUE(Succeeded(weft_barrier(comm)));
    const Nanos left = base::Now();
    Nanos last_entry = 0;
    ASSERT_TRUE(Succeeded(weft_allreduce(comm, &entered, &last_entry, 1, WEFT_INT64, WEFT_MAX)));
    EXPECT_GE(left, last_entry);
  });
}

TEST_P(CollectivesTest, SeveralCommunicatorsRunAtOnce) {
  OnEveryRank([](weft_comm* world, int rank) {
    const Comm second = Join();
    // The even and the odd ranks, each numbered backwards.
    weft_config config = WEFT_CONFIG_INIT;
    config.name = rank % 2 == 0 ? "even" : "odd";
    config.size = (size() + 1 - rank % 2) / 2;
    config.rank = config.size - 1 - rank / 2;
    const Comm half = Join(&config);
    EXPECT_EQ(weft_comm_rank(half.get()), config.rank);
    EXPECT_EQ(weft_comm_size(half.get()), config.size);
    std::vector<std::jthread> threads;
    for (weft_comm* comm : {world, second.get(), half.get()}) {
      threads.emplace_back([comm] {
        Checker checker(comm);
        for (uint64_t count = 1; count < 100000; count *= 3) {
          checker.Check({Kind::kAllreduce, DataType::kFloat32, {}, kNoRoot, count});
        }
      });
    }
  });
}

// A ring that rounds at each hop gives 256 when the large value comes first.
TEST_P(CollectivesTest, Bfloat16IsRoundedOnceInEveryPlacement) {
  OnEveryRank([](weft_comm* comm, int rank) {
    constexpr uint16_t kOne = 0x3f80;
    constexpr uint16_t k256 = 0x4380;  // The next values are 258 and 260.
    for (int place = 0; place < size(); ++place) {
      for (const size_t count : {1, 300000}) {
        std::vector<uint16_t> values(count, rank == place ? k256 : kOne);
        ASSERT_TRUE(Succeeded(
            weft_allreduce(comm, values.data(), values.data(), count, WEFT_BFLOAT16, WEFT_SUM)));
        EXPECT_EQ(std::ranges::count(values, k256 + (size() - 1) / 2), count);
      }
    }
  });
}

}  // namespace
}  // namespace weft::e2e
