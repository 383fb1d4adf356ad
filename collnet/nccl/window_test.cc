#include "collnet/nccl/window.h"

#include <cstdint>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::nccl {
namespace {

using ::testing::ElementsAre;

std::vector<Piece> Pieces(const Window& window, int ranks) {
  std::vector<Piece> pieces;
  ForEachPiece(window, ranks, [&](const Piece& piece) { pieces.push_back(piece); });
  return pieces;
}

TEST(WindowTest, TheWholeArrayIsOneCollective) {
  EXPECT_THAT(Pieces({4000, 0, 12000}, 3), ElementsAre(Piece{kNoRoot, 0, 4000}));
  EXPECT_THAT(Pieces({0, 0, 0}, 3), ElementsAre(Piece{kNoRoot, 0, 0}));
}

TEST(WindowTest, IsCutAtSlices) {
  EXPECT_THAT(Pieces({100, 120, 30}, 4), ElementsAre(Piece{1, 0, 30}));
  EXPECT_THAT(Pieces({100, 88, 212}, 4),
              ElementsAre(Piece{0, 0, 12}, Piece{1, 12, 100}, Piece{2, 112, 100}));
  EXPECT_THAT(Pieces({100, 400, 0}, 4), ElementsAre());
}

TEST(WindowTest, MustFitTheArrayAndItsElements) {
  EXPECT_TRUE((Window{100, 296, 4}.Fits(3, 4)));
  EXPECT_FALSE((Window{100, 296, 8}.Fits(3, 4)));
  EXPECT_FALSE((Window{100, 2, 8}.Fits(3, 4)));
  EXPECT_FALSE((Window{0, 0, 4}.Fits(3, 4)));
  EXPECT_FALSE((Window{100, 8, SIZE_MAX - 3}.Fits(3, 4)));
  EXPECT_FALSE((Window{SIZE_MAX / 2, 0, 1}.Fits(3, 1)));
}

}  // namespace
}  // namespace weft::nccl
