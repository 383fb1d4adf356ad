#include "api/nccl/collnet/extent.h"

#include <cstdint>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::nccl {
namespace {

using ::testing::ElementsAre;

std::vector<ExtentPart> Pieces(const Extent& extent, int ranks) {
  std::vector<ExtentPart> parts;
  ForEachPart(extent, ranks, [&](const ExtentPart& part) { parts.push_back(part); });
  return parts;
}

TEST(ExtentTest, TheWholeArrayIsOneCollective) {
  EXPECT_THAT(Pieces({4000, 0, 12000}, 3), ElementsAre(ExtentPart{kNoRoot, 0, 4000}));
  EXPECT_THAT(Pieces({0, 0, 0}, 3), ElementsAre(ExtentPart{kNoRoot, 0, 0}));
}

TEST(ExtentTest, IsCutAtSlices) {
  EXPECT_THAT(Pieces({100, 120, 30}, 4), ElementsAre(ExtentPart{1, 0, 30}));
  EXPECT_THAT(Pieces({100, 88, 212}, 4),
              ElementsAre(ExtentPart{0, 0, 12}, ExtentPart{1, 12, 100}, ExtentPart{2, 112, 100}));
  EXPECT_THAT(Pieces({100, 400, 0}, 4), ElementsAre());
}

TEST(ExtentTest, MustFitTheArrayAndItsElements) {
  EXPECT_TRUE((Extent{100, 296, 4}.Fits(3, 4)));
  EXPECT_FALSE((Extent{100, 296, 8}.Fits(3, 4)));
  EXPECT_FALSE((Extent{100, 2, 8}.Fits(3, 4)));
  EXPECT_FALSE((Extent{0, 0, 4}.Fits(3, 4)));
  EXPECT_FALSE((Extent{100, 8, SIZE_MAX - 3}.Fits(3, 4)));
  EXPECT_FALSE((Extent{SIZE_MAX / 2, 0, 1}.Fits(3, 1)));
}

}  // namespace
}  // namespace weft::nccl
