#include "api/nccl/net/piece_codec.h"

#include <algorithm>
#include <array>

#include "base/bytes.h"
#include "collnet/codec/codec.h"

namespace weft::nccl {
namespace {

DataType TypeOf(Header::Form form) {
  return form == Header::kNarrow ? DataType::kBfloat16 : DataType::kFloat32;
}

}  // namespace

Sampled BestForm(std::span<const std::byte> message) {
  constexpr size_t kSampleBytes = 4 * collnet::kBlockBytes;
  constexpr size_t kSamples = 3;
  std::array<std::byte, kSampleBytes> payload;
  const auto sampled = [&](Header::Form form) {
    size_t total = 0;
    for (size_t index = 0; index < kSamples; ++index) {
      const auto rest =
          message.subspan(message.size() / kSamples / kSampleBytes * kSampleBytes * index);
      Header::Form tried = form;
      total += WritePiece(rest.first(std::min(rest.size(), kSampleBytes)), tried, payload.data());
    }
    return total;
  };
  const size_t narrow = sampled(Header::kNarrow);
  const size_t wide = sampled(Header::kWide);
  const size_t raw = kSamples * std::min(message.size(), kSampleBytes);
  const size_t best = std::min(narrow, wide);
  // It would also cost the message its direct way.
  if (best >= raw * 15 / 16) return {};
  return {narrow < wide ? Header::kNarrow : Header::kWide,
          1 - static_cast<double>(best) / static_cast<double>(raw)};
}

size_t WritePiece(std::span<const std::byte> piece, Header::Form& form, std::byte* to) {
  const size_t size = form == Header::kRaw ? 0 : collnet::EncodeLossless(TypeOf(form), piece, to);
  if (size > 0) return size;
  form = Header::kRaw;
  base::CopyBytes(to, piece);
  return piece.size();
}

std::optional<size_t> DecodePiece(Header::Form form, std::span<const std::byte> payload,
                                  std::span<std::byte> to) {
  const size_t bytes = collnet::DecodedBytes(payload);
  collnet::Decoder decoder;
  const bool sound = form <= Header::kWide && bytes <= to.size() &&
                     decoder.Open(collnet::Codec::kLossless, TypeOf(form), payload, bytes) &&
                     decoder.Read(to.first(bytes));
  return sound ? std::optional(bytes) : std::nullopt;
}

}  // namespace weft::nccl
