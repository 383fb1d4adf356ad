// What a peer can do to a channel and an owner: write its ring, and send immediate data and acks.
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/encoding.h"
#include "collnet/strand/owner.h"
#include "collnet/wire/messages.h"
#include "transport/channel/fabric_channel.h"

namespace weft {
namespace {

struct Move {
  uint16_t verb;
  uint16_t length;
  uint32_t number;
};

struct Sink final : transport::Lane {
  void SetListener(Listener* chosen) override { listener = chosen; }
  bool Send(std::span<const std::byte> /*message*/) override { return true; }
  bool Write(const WriteArgs& write) override {
    tokens.push_back(write.token);
    return true;
  }

  Listener* listener = nullptr;
  std::vector<uint64_t> tokens;
};

void Fuzz(std::string_view input) {
  base::Decode<collnet::Message>(input);

  constexpr transport::Geometry kGeometry = {{4096, 4096}, {4096, 4096}};
  std::vector<std::byte> out(kGeometry.send_bytes());
  std::vector<std::byte> in(kGeometry.receive_bytes());
  Sink lane;
  const transport::Regions regions(1);
  transport::FabricChannel channel(kGeometry, out.data(), in.data(), [] { return Nanos{1}; });
  channel.Bind({{&lane}, {&lane}}, regions, {{}});
  channel.Start();
  transport::Slack slack;
  collnet::CodecChoice choice(/*enabled=*/true, slack);
  collnet::Owner owner({&channel}, choice);
  // Each move is a verb, a number, and up to 96 bytes.
  while (const auto move = base::Decode<Move>(input)) {
    const auto bytes = std::as_bytes(std::span(input.substr(sizeof(Move), move->length % 97)));
    input.remove_prefix(sizeof(Move) + bytes.size());
    if (move->verb % 4 == 0) std::ranges::copy(bytes, in.begin() + move->number % 126 * 64);
    if (move->verb % 4 == 1)
      lane.listener->OnImmediate(move->number % (1U << transport::Lane::kImmediateBits));
    if (move->verb % 4 == 2) lane.listener->OnMessage(bytes);
    if (move->verb % 4 == 3) channel.Tick();
    if (owner.Gather({.type = DataType::kFloat32}, {.bytes = 16})) {
      owner.Reduce(0, 16, nullptr, nullptr, collnet::Stores::kCached);
      owner.Finish();
    }
    if (!channel.Peek(1).empty()) channel.Release(1, channel.Skip(1));
    channel.Flush();
    for (const uint64_t token : std::exchange(lane.tokens, {})) lane.listener->OnWriteDone(token);
  }
}

}  // namespace
}  // namespace weft

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  weft::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
