#include "transport/discovery/choice.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::transport {
namespace {

using testing::AllOf;
using testing::HasSubstr;

base::Address Ip(const std::string& text) {
  return base::Address::Parse(text).value_or(base::Address{});
}

Interface Loopback() { return {"lo", {Ip("127.0.0.1"), Ip("::1")}}; }
Interface Docker() { return {"docker0", {Ip("172.17.0.1")}, 10000}; }
Interface Ethernet() { return {"eth0", {Ip("fe80::1"), Ip("fd00::1"), Ip("10.0.0.1")}, 25000}; }

Candidate Nic(const std::string& provider, const std::string& fabric, const std::string& name,
              uint32_t mbps = 0) {
  return {.provider = provider, .fabric = fabric, .device = {.name = name, .mbps = mbps}};
}

// Adds what libfabric lists for `interfaces`, in its order, and describes the outcome.
std::string Outcome(const std::vector<Interface>& interfaces, const DiscoveryOptions& options = {},
                    std::vector<Candidate> candidates = {}) {
  candidates.push_back(Nic("shm", "shm", "shm"));
  for (const char* provider : {"tcp;ofi_rxm", "udp;ofi_rxd", "tcp", "sockets"}) {
    for (const Interface& interface : interfaces) {
      if (!interface.up) continue;
      for (const base::Address& address : interface.addresses) {
        candidates.emplace_back(Nic(provider, "subnet", interface.name)).source = address;
      }
    }
  }
  const absl::StatusOr<Discovery> result = Choose(candidates, interfaces, options);
  if (!result.ok()) return std::string(result.status().message());
  std::string text = result->provider;
  for (const Device& device : result->devices) {
    absl::StrAppend(&text, " ", device.name, "=", device.address.ToString());
  }
  return text;
}

TEST(ChoiceTest, DropsLoopbackDockerLinkLocalAndDownInterfaces) {
  EXPECT_EQ(Outcome({Loopback(),
                     Docker(),
                     {"a0", {Ip("fe80::2")}, 100000},
                     {"a1", {Ip("169.254.0.2")}, 100000},
                     {"a2", {Ip("10.0.1.1")}, 100000, false},
                     Ethernet()}),
            "tcp eth0=10.0.0.1");
}

TEST(ChoiceTest, OrdersBySpeedThenName) {
  std::vector<Interface> interfaces = {
      {"a", {Ip("10.0.0.1")}, 0}, {"b", {Ip("10.0.0.2")}, 100}, {"c", {Ip("10.0.0.3")}, 100}};
  do {
    EXPECT_EQ(Outcome(interfaces), "tcp b=10.0.0.2 c=10.0.0.3 a=10.0.0.1");
  } while (std::ranges::next_permutation(interfaces, {}, &Interface::name).found);
}

TEST(ChoiceTest, UsesIpv6WhenAskedOrWhenThereIsNoUsableIpv4) {
  EXPECT_EQ(Outcome({Loopback(), Ethernet()}, {.prefer_ipv6 = true}), "tcp eth0=fd00::1");
  EXPECT_EQ(Outcome({Loopback(), Docker(), {"eth0", {Ip("fd00::1")}}}), "tcp eth0=fd00::1");
  EXPECT_EQ(Outcome({Loopback(), {"eth0", {Ip("10.0.0.1")}}}, {.prefer_ipv6 = true}),
            "tcp eth0=10.0.0.1");
}

TEST(ChoiceTest, UsesLoopbackOnlyWhenNothingElseExists) {
  EXPECT_EQ(Outcome({Loopback(), Docker()}), "tcp lo=127.0.0.1");
  EXPECT_THAT(Outcome({Loopback(), Docker(), Ethernet()}, {.excluded_interfaces = {"eth0"}}),
              AllOf(HasSubstr("[eth0 10.0.0.1: in OFI_NCCL_EXCLUDE_TCP_IF"),
                    HasSubstr("[docker0 172.17.0.1: excluded by default; name it in WEFT_IFNAME"),
                    HasSubstr("[lo 127.0.0.1: loopback; name it in WEFT_IFNAME")));
}

TEST(ChoiceTest, NamingAnInterfaceOverridesExclusions) {
  const std::vector<Interface> all = {
      Loopback(), Docker(), Ethernet(), {"ll0", {Ip("169.254.0.2")}}};
  EXPECT_EQ(Outcome(all, {.interfaces = "lo"}), "tcp lo=127.0.0.1");
  EXPECT_EQ(Outcome(all, {.interfaces = "docker"}), "tcp docker0=172.17.0.1");
  EXPECT_EQ(Outcome(all, {.interfaces = "lo,ll0,eth0", .excluded_interfaces = {"eth0"}}),
            "tcp eth0=10.0.0.1 ll0=169.254.0.2 lo=127.0.0.1");
}

TEST(ChoiceTest, NamingCannotMakeAnInterfaceWork) {
  EXPECT_THAT(
      Outcome({{"a0", {Ip("fe80::2")}}, {"a1", {Ip("10.0.1.1")}, 0, false}}, {.interfaces = "a"}),
      AllOf(HasSubstr("a0 fe80::2: IPv6 link-local"), HasSubstr("a1 10.0.1.1: down")));
}

TEST(ChoiceTest, FollowsNcclsSyntax) {
  const std::vector<Interface> all = {
      Loopback(), Docker(), {"eth1", {Ip("10.0.0.1")}}, {"eth10", {Ip("10.0.0.10")}}};
  EXPECT_EQ(Outcome(all, {.interfaces = "eth1"}), "tcp eth1=10.0.0.1 eth10=10.0.0.10");
  EXPECT_EQ(Outcome(all, {.interfaces = "=eth1:1,"}), "tcp eth1=10.0.0.1");
  EXPECT_EQ(Outcome(all, {.interfaces = "^=eth1"}), "tcp eth10=10.0.0.10");
  EXPECT_THAT(Outcome(all, {.interfaces = "^eth", .interfaces_variable = "NCCL_SOCKET_IFNAME"}),
              HasSubstr("eth10 10.0.0.10: left out by NCCL_SOCKET_IFNAME=^eth"));
}

TEST(ChoiceTest, HonoursFiProvider) {
  const auto with = [](const char* provider) {
    return Outcome(
        {Ethernet()}, {.provider = provider},
        {Nic("verbs;ofi_rxd", "IB", "mlx5_0-dgram"), Nic("verbs;ofi_rxm", "IB", "mlx5_0")});
  };
  EXPECT_EQ(with(""), "verbs;ofi_rxm mlx5_0=10.0.0.1");
  EXPECT_EQ(with("verbs"), "verbs;ofi_rxm mlx5_0=10.0.0.1");
  EXPECT_EQ(with("^verbs"), "tcp eth0=10.0.0.1");
  EXPECT_EQ(with("efa,TCP"), "tcp eth0=10.0.0.1");
  EXPECT_EQ(with("tcp;ofi_rxm"), "tcp;ofi_rxm eth0=10.0.0.1");
  EXPECT_EQ(with("udp"), "udp;ofi_rxd eth0=10.0.0.1");
  EXPECT_THAT(with("efa"), HasSubstr("FI_PROVIDER=efa leaves nothing to use"));
}

TEST(ChoiceTest, ChoosesByFabricAndListsEachDeviceOnce) {
  EXPECT_EQ(Outcome({Ethernet()}, {},
                    {Nic("efa", "efa-direct", "direct0"), Nic("efa", "efa", "slow", 100000),
                     Nic("efa", "efa", "wide", 400000), Nic("efa", "efa", "slow", 100000)}),
            "efa wide=10.0.0.1 slow=10.0.0.1");
}

TEST(ChoiceTest, PassesOverAProviderWhoseLinksAreDown) {
  Candidate down = Nic("verbs;ofi_rxm", "IB", "mlx5_0");
  down.up = false;
  EXPECT_EQ(Outcome({Ethernet()}, {}, {down}), "tcp eth0=10.0.0.1");
  EXPECT_THAT(Outcome({Ethernet()}, {.provider = "verbs"}, {down}), HasSubstr("mlx5_0: down"));
}

TEST(ChoiceTest, NeverPicksAnUnknownProviderByItself) {
  EXPECT_THAT(Choose({Nic("shm", "shm", "shm")}, {Ethernet()}, {}).status().message(),
              HasSubstr("libfabric offers shm"));
}

}  // namespace
}  // namespace weft::transport
