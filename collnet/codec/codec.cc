#include "collnet/codec/codec.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/bytes.h"
#include "collnet/codec/blocks.h"
#include "collnet/kernels/float_mode.h"

namespace weft::collnet {
namespace {

using blocks::kScaleBytes;
using blocks::kValues;

constexpr size_t kSizeBytes = sizeof(uint32_t);
constexpr size_t kInt8Block = kScaleBytes + kValues;

size_t WidthOf(DataType type) { return SizeOf(type) <= 2 ? 2 : 4; }

bool WorthDecoding(size_t coded, size_t raw) { return coded < raw - raw / 32; }

std::byte* WriteSize(size_t bytes, std::byte* out) {
  const auto size = static_cast<uint32_t>(bytes);
  std::memcpy(out, &size, sizeof(size));
  return out + sizeof(size);
}

// The end of the data is a block too, with zeros after it.
size_t Quantize(DataType type, std::span<const std::byte> in, std::byte* out) {
  const blocks::Int8& int8 = blocks::FindInt8(type);
  const size_t whole = in.size() / (kValues * SizeOf(type));
  int8.encode(in.data(), whole, out);
  in = in.subspan(whole * kValues * SizeOf(type));
  if (in.empty()) return whole * kInt8Block;
  std::array<std::byte, kBlockBytes> padded{};
  std::array<std::byte, kInt8Block> block;
  base::CopyBytes(padded.data(), in);
  int8.encode(padded.data(), 1, block.data());
  const size_t kept = kScaleBytes + in.size() / SizeOf(type);
  std::memcpy(out + whole * kInt8Block, block.data(), kept);
  return whole * kInt8Block + kept;
}

bool Dequantize(DataType type, const std::byte* in, std::span<std::byte> out) {
  const blocks::Int8& int8 = blocks::FindInt8(type);
  const size_t whole = out.size() / (kValues * SizeOf(type));
  if (!int8.decode(in, whole, out.data())) return false;
  out = out.subspan(whole * kValues * SizeOf(type));
  if (out.empty()) return true;
  std::array<std::byte, kInt8Block> block{};
  std::array<std::byte, kBlockBytes> padded;
  std::memcpy(block.data(), in + whole * kInt8Block, kScaleBytes + out.size() / SizeOf(type));
  if (!int8.decode(block.data(), 1, padded.data())) return false;
  std::memcpy(out.data(), padded.data(), out.size());
  return true;
}

}  // namespace

size_t EncodeLossless(DataType type, std::span<const std::byte> in, std::byte* out) {
  // It looks at what it has gained after each run of this many blocks.
  constexpr size_t kRun = 16;
  if (in.size() < kBlockBytes) return 0;
  const blocks::Lossless& lossless = blocks::FindLossless(WidthOf(type));
  const size_t block = kValues * WidthOf(type);
  std::byte* next = WriteSize(in.size(), out);
  size_t done = 0;
  while (in.size() - done >= block) {
    const size_t room = in.size() - (next - out);
    const size_t run = std::min({kRun, (in.size() - done) / block, room / (block + 1)});
    if (run == 0) return 0;
    next = lossless.encode(&in[done], run, next);
    done += run * block;
    if (!WorthDecoding(next - out, done)) return 0;
  }
  base::CopyBytes(next, in.subspan(done));
  return next - out + in.size() - done;
}

size_t Int8Bytes(DataType type, size_t bytes) {
  const size_t count = bytes / SizeOf(type);
  return kSizeBytes + (count + kValues - 1) / kValues * kScaleBytes + count;
}

size_t EncodeInt8(DataType type, std::span<const std::byte> in, std::byte* out) {
  const DefaultFloatMode mode;
  return kSizeBytes + Quantize(type, in, WriteSize(in.size(), out));
}

void RoundToInt8(DataType type, std::span<const std::byte> in, std::byte* out) {
  constexpr size_t kTile = 8 * kBlockBytes;
  const DefaultFloatMode mode;
  std::array<std::byte, kTile> coded;
  for (size_t done = 0; done < in.size(); done += kTile) {
    const size_t bytes = std::min(kTile, in.size() - done);
    Quantize(type, in.subspan(done, bytes), coded.data());
    Dequantize(type, coded.data(), {out + done, bytes});
  }
}

size_t DecodedBytes(std::span<const std::byte> payload) {
  uint32_t size = 0;
  if (payload.size() >= kSizeBytes) std::memcpy(&size, payload.data(), sizeof(size));
  return size;
}

bool Decoder::Open(Codec codec, DataType type, std::span<const std::byte> payload, size_t bytes) {
  if (bytes == 0 || DecodedBytes(payload) != bytes) return false;
  codec_ = codec;
  type_ = type;
  rest_ = payload.subspan(kSizeBytes);
  bytes_ = bytes;
  done_ = 0;
  if (codec != Codec::kInt8) return codec == Codec::kLossless;
  return HasInt8(type) && bytes % SizeOf(type) == 0 && payload.size() == Int8Bytes(type, bytes);
}

bool Decoder::Read(std::span<std::byte> to) {
  if (!(codec_ == Codec::kInt8 ? ReadInt8(to) : ReadLossless(to))) return false;
  done_ += to.size();
  return done_ < bytes_ || rest_.empty();
}

bool Decoder::ReadLossless(std::span<std::byte> to) {
  const size_t block = kValues * WidthOf(type_);
  const std::byte* const end = rest_.data() + rest_.size();
  const std::byte* next =
      blocks::FindLossless(WidthOf(type_)).decode(rest_.data(), end, to.size() / block, to.data());
  const std::span<std::byte> tail = to.last(to.size() % block);
  if (next == nullptr || end - next < std::ssize(tail)) return false;
  base::CopyBytes(tail.data(), {next, tail.size()});
  rest_ = {next + tail.size(), end};
  return true;
}

bool Decoder::ReadInt8(std::span<std::byte> to) {
  const DefaultFloatMode mode;
  const std::byte* from = rest_.data();
  rest_ = rest_.subspan(Int8Bytes(type_, to.size()) - kSizeBytes);
  return Dequantize(type_, from, to);
}

std::span<const std::byte> Decoder::From(size_t offset, std::span<std::byte> tile) {
  if (offset == done_ && !Read(tile.first(std::min(tile.size(), bytes_ - done_)))) return {};
  return tile.subspan(offset % tile.size(), done_ - offset);
}

}  // namespace weft::collnet
