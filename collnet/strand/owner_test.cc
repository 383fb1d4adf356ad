#include "collnet/strand/owner.h"

#include <cstdint>

#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

// A peer on this host that lends one buffer. What is sent on it comes back.
class Lending final : public transport::Channel {
 public:
  explicit Lending(std::vector<std::byte>& rings)
      : Channel(metrics::LaneKind::kMapped, {{4096, 4096}, {4096, 4096}}, rings.data(),
                rings.data()) {}

  std::byte* Borrow(transport::SharedBuffer /*buffer*/, size_t /*bytes*/) override {
    return reinterpret_cast<std::byte*>(&value);
  }
  bool Revoked() const override { return revoked; }

  int32_t value = 2;
  bool revoked = false;

 private:
  void Publish() override {}
  void RefreshArrived(int stream) override { in_[stream].arrived = out_[stream].committed; }
};

TEST(OwnerTest, NoResultIsSentIfALenderHasTakenItsMemoryBack) {
  for (const bool revoked : {false, true}) {
    std::vector<std::byte> rings(2 * 4096);
    Lending peer(rings);
    const PieceHeader header{.type = DataType::kInt32, .in_lent = 1};
    const size_t bytes = WireBytes(kContributions, header, sizeof(int32_t));
    WriteHeader(peer.Reserve(kContributions, bytes), header);
    peer.Commit(kContributions, bytes);

    transport::Slack slack;
    CodecChoice choice(/*enabled=*/false, slack);
    Owner owner({nullptr, &peer}, choice);
    ASSERT_TRUE(owner.Gather(header, {.bytes = sizeof(int32_t), .owner = 0}));
    int32_t own = 1;
    auto* const buffer = reinterpret_cast<std::byte*>(&own);
    owner.Reduce(0, sizeof(own), buffer, buffer, Stores::kCached);
    EXPECT_EQ(own, 3);
    peer.revoked = revoked;
    EXPECT_EQ(owner.Finish(), !revoked);
    EXPECT_EQ(peer.Peek(kResults).empty(), revoked);
  }
}

}  // namespace
}  // namespace weft::collnet
