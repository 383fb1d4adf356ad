#include "api/nccl/net/payoff.h"

#include "gtest/gtest.h"

namespace weft::nccl {
namespace {

constexpr double kFloat32 = 0.145;
constexpr double kBfloat16 = 0.29;

class PayoffTest : public testing::Test {
 protected:
  void Receive(int mebibytes, int gbps) {
    for (int count = 0; count < mebibytes; ++count)
      payoff_.AddReceived(1 << 20, now_ += (8 << 20) / gbps);
  }

  Payoff payoff_{/*loops=*/4};
  Nanos now_ = kSecond;
};

TEST_F(PayoffTest, PaysUntilTheLinkProvesFast) {
  EXPECT_TRUE(payoff_.Pays(kFloat32));
  Receive(200, /*gbps=*/5);
  EXPECT_TRUE(payoff_.Pays(kFloat32));
  Receive(64, /*gbps=*/18);
  EXPECT_FALSE(payoff_.Pays(kFloat32));
  EXPECT_TRUE(payoff_.Pays(kBfloat16));
  Receive(64, /*gbps=*/50);
  EXPECT_FALSE(payoff_.Pays(kBfloat16));
}

TEST_F(PayoffTest, APauseIsNotASlowLink) {
  for (int step = 0; step < 10; ++step) {
    Receive(100, /*gbps=*/25);
    now_ += kSecond;
    Receive(32, /*gbps=*/25);
    EXPECT_FALSE(payoff_.Pays(kFloat32));
  }
}

TEST_F(PayoffTest, ARankThatOnlySendsLearnsTheRateToo) {
  for (int count = 0; count < 64; ++count) payoff_.AddSent(1 << 20, now_ += (8 << 20) / 25);
  EXPECT_FALSE(payoff_.Pays(kFloat32));
}

TEST_F(PayoffTest, PaysAgainOnceTheLinkSlows) {
  Receive(200, /*gbps=*/50);
  Receive(160, /*gbps=*/1);
  EXPECT_TRUE(payoff_.Pays(kFloat32));
}

}  // namespace
}  // namespace weft::nccl
