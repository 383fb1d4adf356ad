#include "base/encoding.h"

#include <cstddef>

#include "gtest/gtest.h"

namespace weft::base {
namespace {

struct Old {
  uint32_t a = 0;

  void Fields(auto& visit) { visit(a); }
};
struct New {
  uint32_t a = 0;
  std::string b = "default";
  uint16_t c = 7;

  void Fields(auto& visit) {
    visit(a);
    visit.Appended(b, c);
  }
};

TEST(EncodingTest, AMessageGrowsAtItsEnd) {
  EXPECT_EQ(Decode<Old>(Encode(New{1, "x", 2})).value().a, 1);
  const New from_old = Decode<New>(Encode(Old{1})).value();
  EXPECT_EQ(from_old.a, 1);
  EXPECT_EQ(from_old.b, "default");
  EXPECT_EQ(Decode<New>(Encode(New{1, "x", 2})).value().c, 2);
}

TEST(EncodingTest, AMessageThatEndsWithinAFieldIsRefused) {
  const std::string whole = Encode(New{1, "x", 2});
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_EQ(Decode<New>(whole.substr(0, size)).has_value(), size == 4 || size == 9) << size;
  }
}

TEST(EncodingTest, ALaterAlternativeIsToldFromAMalformedOne) {
  using Earlier = std::variant<Old>;
  const std::string later = Encode(std::variant<Old, New>(New()));
  EXPECT_FALSE(Decode<Earlier>(later).has_value());
  EXPECT_TRUE(IsUnknown<Earlier>(later));
  EXPECT_FALSE(IsUnknown<Earlier>(Encode(Earlier()).substr(0, 2)));
  EXPECT_FALSE(IsUnknown<Earlier>(""));
}

}  // namespace
}  // namespace weft::base
