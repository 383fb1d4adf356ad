#include "base/versions.h"

#include "gtest/gtest.h"

namespace weft::base {
namespace {

TEST(VersionsTest, EndsAgreeOnTheHighestVersionAndTheFeaturesOfBoth) {
  EXPECT_EQ(Agree({1, 5, 0b011}, {2, 3, 0b110}), (Protocol{3, 0b010}));
  EXPECT_EQ(Agree({3, 5}, {1, 3}), (Protocol{3, 0}));
  EXPECT_EQ(Agree({}, {1, 9, 0b1}), (Protocol{1, 0}));
}

TEST(VersionsTest, RangesThatDoNotOverlapDoNotAgree) {
  EXPECT_EQ(Agree({1, 2}, {3, 4}), std::nullopt);
  EXPECT_EQ(Agree({3, 4}, {1, 2}), std::nullopt);
  EXPECT_EQ(Agree({}, Versions::Between(0x10001, 0x10001)), std::nullopt);
}

}  // namespace
}  // namespace weft::base
