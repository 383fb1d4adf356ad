// Any payload stays within its buffers, and any data comes back.
#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

#include "collnet/codec/codec.h"

namespace weft::collnet {
namespace {

void Fuzz(DataType type, std::span<const std::byte> input) {
  Decoder decoder;
  std::vector<std::byte> out(DecodedBytes(input) % (64 << 10));
  for (const Codec codec : {Codec::kLossless, Codec::kInt8}) {
    if (decoder.Open(codec, type, input, out.size())) decoder.Read(out);
  }

  std::vector<std::byte> payload(input.size());
  payload.resize(EncodeLossless(type, input, payload.data()));
  if (payload.empty()) return;
  out.resize(input.size());
  if (!decoder.Open(Codec::kLossless, type, payload, out.size()) || !decoder.Read(out) ||
      !std::ranges::equal(out, input)) {
    std::abort();
  }
}

}  // namespace
}  // namespace weft::collnet

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  if (size > 0) {
    weft::collnet::Fuzz(static_cast<weft::DataType>(data[0] % weft::kDataTypes),
                        std::as_bytes(std::span(data + 1, size - 1)));
  }
  return 0;
}
