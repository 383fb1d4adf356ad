#include "api/nccl/runtime/provider_rule.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::nccl {
namespace {

TEST(ProviderRuleTest, TcpBesideAnRdmaDeviceMustBeAskedFor) {
  const transport::Discovery tcp{.provider = "tcp", .rdma_device_present = true};
  for (const char* requested : {"", "^efa", "verbs,tcp"}) {
    EXPECT_THAT(CheckProvider(tcp, requested).message(), testing::HasSubstr("FI_PROVIDER=tcp"));
  }
  EXPECT_TRUE(CheckProvider(tcp, "tcp").ok());
  EXPECT_TRUE(CheckProvider(tcp, "tcp;ofi_rxm").ok());
}

TEST(ProviderRuleTest, TheBestThatAHostHasIsFine) {
  EXPECT_TRUE(CheckProvider({.provider = "tcp"}, "").ok());
  EXPECT_TRUE(CheckProvider({.provider = "efa", .rdma_device_present = true}, "").ok());
}

}  // namespace
}  // namespace weft::nccl
