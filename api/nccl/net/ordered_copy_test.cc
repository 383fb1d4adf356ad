#include "api/nccl/net/ordered_copy.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <vector>

#include "gtest/gtest.h"

namespace weft::nccl {
namespace {

TEST(OrderedCopyTest, CopiesExactlyTheBytesAtAnySizeAndAlignment) {
  std::vector<std::byte> from(600);
  for (size_t i = 0; i < from.size(); ++i) from[i] = static_cast<std::byte>(i % 251 + 1);
  for (const size_t shift : {0, 1, 4, 8}) {
    for (size_t bytes = 0; bytes <= 520; ++bytes) {
      std::vector<std::byte> to(600);
      std::vector<std::byte> expected(600);
      std::copy_n(from.data() + 3, bytes, expected.data() + shift);
      OrderedCopy(to.data() + shift, from.data() + 3, bytes);
      ASSERT_EQ(to, expected) << bytes << " bytes at " << shift;
    }
  }
}

// The copy runs into a page that it may not write, halfway through a line. The fault shows what a
// GPU could have seen at that moment.
TEST(OrderedCopyDeathTest, NoFlagLandsBeforeTheData) {
  static const auto kPage = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  static auto* const kPages = static_cast<std::byte*>(
      mmap(nullptr, 2 * kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  static std::byte* const kTo = kPages + kPage - kLineBytes - kLineBytes / 2;
  ASSERT_EQ(mprotect(kPages + kPage, kPage, PROT_READ), 0);
  const std::vector<std::byte> from(2 * kLineBytes, std::byte{1});
  const auto copy = [&] {
    (void)std::signal(SIGSEGV, [](int) {
      const bool data = kTo[kLineBytes - 9] == std::byte{1};
      const bool flag = kTo[kLineBytes - 1] == std::byte{1};
      _exit(data && !flag ? 7 : 1);
    });
    OrderedCopy(kTo, from.data(), from.size());
  };
  EXPECT_EXIT(copy(), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace weft::nccl
