#include "api/nccl/net/piece_codec.h"

#include <cstddef>
#include <vector>

#include "collnet/codec/samples.h"
#include "gtest/gtest.h"

namespace weft::nccl {
namespace {

using collnet::Gradients;

TEST(PieceCodecTest, SamplesFindTheWidthOfUntypedBytes) {
  EXPECT_EQ(BestForm(Gradients(DataType::kBfloat16, 50000, 1)).form, Header::kNarrow);
  EXPECT_EQ(BestForm(Gradients(DataType::kFloat32, 50000, 1)).form, Header::kWide);
  EXPECT_EQ(BestForm(Gradients(DataType::kFloat32, 50000, 1, /*autocast=*/true)).form,
            Header::kWide);
  EXPECT_EQ(BestForm(collnet::reference::RandomElements(DataType::kInt64, 50000, 1)).form,
            Header::kRaw);
}

TEST(PieceCodecTest, SamplesTellTheSaving) {
  EXPECT_NEAR(BestForm(Gradients(DataType::kBfloat16, 50000, 1)).saving, 0.29, 0.03);
  EXPECT_NEAR(BestForm(Gradients(DataType::kFloat32, 50000, 1)).saving, 0.145, 0.02);
}

TEST(PieceCodecTest, APayloadComesBackOnlyIfItIsWholeAndFits) {
  std::vector<std::byte> piece = Gradients(DataType::kBfloat16, 5000, 1);
  piece.pop_back();
  std::vector<std::byte> payload(piece.size());
  Header::Form form = Header::kNarrow;
  payload.resize(WritePiece(piece, form, payload.data()));
  ASSERT_EQ(form, Header::kNarrow);

  std::vector<std::byte> back(piece.size());
  EXPECT_EQ(DecodePiece(form, payload, back), piece.size());
  EXPECT_EQ(back, piece);
  EXPECT_EQ(DecodePiece(form, payload, std::span(back).subspan(1)), std::nullopt);
  EXPECT_EQ(DecodePiece(form, std::span(payload).first(payload.size() - 1), back), std::nullopt);
}

TEST(PieceCodecTest, APieceThatDoesNotShrinkIsWrittenAsItIs) {
  const std::vector<std::byte> piece = collnet::reference::RandomElements(DataType::kInt64, 900, 1);
  std::vector<std::byte> written(piece.size());
  Header::Form form = Header::kWide;
  EXPECT_EQ(WritePiece(piece, form, written.data()), piece.size());
  EXPECT_EQ(form, Header::kRaw);
  EXPECT_EQ(written, piece);
}

}  // namespace
}  // namespace weft::nccl
