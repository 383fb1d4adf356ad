// Lengths that do not fit in 31 or 32 bits.
#include <fstream>
#include <span>

#include "tools/e2e/ranks.h"

namespace weft::e2e {
namespace {

constexpr uint64_t kGiB = uint64_t{1} << 30;

uint64_t AvailableBytes() {
  std::ifstream info("/proc/meminfo");
  std::string word;
  while (info >> word && word != "MemAvailable:") continue;
  uint64_t kib = 0;
  info >> kib;
  uint64_t limit = UINT64_MAX;
  if (uint64_t bytes = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> bytes) limit = bytes;
  return std::min(kib * 1024, limit);
}

// Differs from word to word, and no byte overflows when it is doubled three times.
uint64_t Pattern(uint64_t index) { return (index * 0x9e3779b97f4a7c15 >> 3) & 0x0f0f0f0f0f0f0f0f; }

// What is at `index` once the first `lengths` bytes have each been summed over two ranks.
uint64_t Expected(uint64_t index, std::span<const uint64_t> lengths) {
  uint64_t word = Pattern(index);
  for (const uint64_t length : lengths) {
    const uint64_t inside = length - std::min(length, index * 8);
    word += inside >= 8 ? word : word & ((uint64_t{1} << (8 * inside)) - 1);
  }
  return word;
}

void SumAndCheck(weft_comm* comm, std::span<uint64_t> words) {
  constexpr std::array kLengths = {2 * kGiB - 1, 2 * kGiB, 4 * kGiB + 4};
  for (size_t i = 0; i < words.size(); ++i) words[i] = Pattern(i);
  for (const uint64_t length : kLengths) {
    ASSERT_TRUE(
        Succeeded(weft_allreduce(comm, words.data(), words.data(), length, WEFT_UINT8, WEFT_SUM)));
  }
  size_t right = 0;
  while (right < words.size() && words[right] == Expected(right, kLengths)) ++right;
  EXPECT_EQ(right, words.size());
}

class LargeTest : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(Lanes, LargeTest, testing::Values("auto", "fabric"),
                         [](const auto& lanes) { return lanes.param; });

TEST_P(LargeTest, AroundTwoAndPastFourGibibytes) {
  // A rank must not skip because its peer has taken its share.
  if (!IsRank() && AvailableBytes() < 10 * kGiB) GTEST_SKIP() << "needs 10 GiB of free memory";
  Launch({.environment = {{"WEFT_LANES", GetParam()}}, .timeout = 4 * kPatience}, [](int) {
    constexpr size_t kWords = 4 * kGiB / 8 + 2;
    const Comm comm = Join();
    void* buffer = nullptr;
    ASSERT_TRUE(Succeeded(weft_alloc(comm.get(), kWords * 8, WEFT_HOST, &buffer)));
    SumAndCheck(comm.get(), {static_cast<uint64_t*>(buffer), kWords});
  });
}

}  // namespace
}  // namespace weft::e2e
