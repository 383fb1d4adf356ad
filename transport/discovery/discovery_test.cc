// Runs the real libfabric against real interfaces, each test in a network namespace of its own.
#include "transport/discovery/discovery.h"

#include <rdma/fabric.h>
#include <sched.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "transport/discovery/machine.h"

namespace weft::transport {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;

bool Shell(const std::string& script) {
  const std::string command = "set -e; PATH=$PATH:/usr/sbin:/sbin; " + script;
  // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c,concurrency-mt-unsafe): our own script.
  return std::system(command.c_str()) == 0;
}

bool EnterNetworkNamespace() {
  if (unshare(CLONE_NEWNET) == 0) return true;
  const uid_t user = getuid();
  if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return false;
  // Only root keeps its capabilities in the programs that it runs.
  return static_cast<bool>(std::ofstream("/proc/self/uid_map")
                           << "0 " << user << " 1" << std::flush);
}

class DiscoveryTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!Shell("command -v ip >/dev/null; command -v tc >/dev/null")) {
      GTEST_SKIP() << "ip and tc are not installed";
    }
    if (!EnterNetworkNamespace()) GTEST_SKIP() << "this user may not create network namespaces";
    ASSERT_TRUE(Shell("ip link set lo up"));
  }

  // A veth, whose other end has no address. Asking `ip` for its state makes the kernel note the
  // carrier, which it otherwise does within a second.
  static void AddLink(const std::string& name, const std::string& address) {
    ASSERT_TRUE(Shell("n=" + name + " a=" + address + R"(
        ip link add $n type veth peer name $n-peer
        for end in $n $n-peer; do ip link set $end addrgenmode none; ip link set $end up; done
        case $a in *:*) ip address add $a dev $n nodad ;; *) ip address add $a dev $n ;; esac
        for try in $(seq 200); do ip link show $n | grep -q 'state UP' && exit; sleep 0.1; done
        exit 1)"));
  }

  static Discovery Found(DiscoveryOptions options = {}) {
    options.provider = "tcp";  // The machine may have RDMA devices.
    absl::StatusOr<Discovery> discovery = Discover(options);
    EXPECT_TRUE(discovery.ok()) << discovery.status();
    return discovery.value_or(Discovery{.devices = {{}}});
  }
};

TEST_F(DiscoveryTest, LoopbackAloneGivesAUsableEntry) {
  const Discovery discovery = Found();
  EXPECT_THAT(Describe(discovery),
              AllOf(HasSubstr("libfabric " + discovery.libfabric_version + ", provider tcp ("),
                    HasSubstr("device lo at 127.0.0.1 (nothing but loopback is usable)")));
  const fi_info* info = discovery.devices[0].info.get();
  ASSERT_NE(info, nullptr);
  EXPECT_EQ(info->next, nullptr);
  EXPECT_STREQ(info->fabric_attr->prov_name, "tcp");
  EXPECT_EQ(info->ep_attr->type, FI_EP_RDM);
  EXPECT_EQ(info->caps & (FI_MSG | FI_RMA), FI_MSG | FI_RMA);
  EXPECT_EQ(info->domain_attr->threading, FI_THREAD_DOMAIN);
}

TEST_F(DiscoveryTest, SkipsWhatCannotReachPeers) {
  AddLink("a0", "fe80::1/64");
  AddLink("docker0", "172.17.0.1/16");
  AddLink("down0", "10.0.1.1/24");
  AddLink("eth0", "10.0.0.1/24");
  ASSERT_TRUE(Shell("ip link set down0 down"));
  const Discovery discovery = Found();
  ASSERT_EQ(discovery.devices.size(), 1);
  EXPECT_EQ(discovery.devices[0].name, "eth0");
  EXPECT_EQ(discovery.devices[0].subnet, "10.0.0.0/24");
  EXPECT_THAT(discovery.left_out, AllOf(Contains(HasSubstr("a0 fe80::1: IPv6 link-local")),
                                        Contains(HasSubstr("docker0 172.17.0.1: excluded")),
                                        Contains(HasSubstr("down0 10.0.1.1: down")),
                                        Contains(HasSubstr("lo 127.0.0.1: loopback"))));
  EXPECT_EQ(Found({.interfaces = "lo"}).devices[0].name, "lo");
  EXPECT_EQ(Found({.interfaces = "docker0"}).devices[0].name, "docker0");
}

TEST_F(DiscoveryTest, Ipv6OnlyWorksUnaided) {
  AddLink("eth0", "fd00::1/64");
  const Device device = Found().devices[0];
  EXPECT_EQ(device.address.ToString(), "fd00::1");
  EXPECT_EQ(device.subnet, "fd00::/64");
  ASSERT_NE(device.info, nullptr);
  EXPECT_EQ(base::Address::From(static_cast<const sockaddr*>(device.info->src_addr)),
            device.address);
  EXPECT_EQ(Found({.interfaces = "lo", .prefer_ipv6 = true}).devices[0].address.ToString(), "::1");
}

TEST_F(DiscoveryTest, SpeedIsTheLinksOrItsShapers) {
  AddLink("eth0", "10.0.0.1/24");
  AddLink("eth1", "10.0.1.1/24");
  ASSERT_TRUE(Shell(R"(tc qdisc add dev eth0 root tbf rate 500mbit burst 1m latency 10ms
                       tc qdisc add dev eth1 root tbf rate 40gbit burst 1m latency 10ms
                       tc qdisc add dev lo root tbf rate 40gbit burst 1m latency 10ms)"));
  const Discovery discovery = Found();
  ASSERT_EQ(discovery.devices.size(), 2);
  EXPECT_EQ(discovery.devices[0].name, "eth1");
  EXPECT_EQ(discovery.devices[0].mbps, 40000);  // Not the 10000 that every veth claims.
  EXPECT_EQ(discovery.devices[1].mbps, 500);
  EXPECT_EQ(Found({.interfaces = "lo"}).devices[0].mbps, 40000);
  EXPECT_EQ(Found({.link_mbps = 25000}).devices[0].mbps, 25000);
}

TEST_F(DiscoveryTest, GoesOnWithoutTheGpuOrDeviceMemory) {
  const Discovery discovery = Found({.gpu = "ffff:11:00.0", .device_memory = true});
  EXPECT_THAT(discovery.left_out, Contains(HasSubstr("no PCI device at ffff:11:00.0")));
  EXPECT_TRUE(discovery.near_cpus.empty());
  ASSERT_NE(discovery.devices[0].info, nullptr);
  EXPECT_EQ(discovery.devices[0].info->caps & FI_HMEM, 0);
}

TEST_F(DiscoveryTest, SaysWhyNothingIsLeft) {
  EXPECT_THAT(Discover({.interfaces = "eht0"}).status().message(),
              HasSubstr("lo 127.0.0.1: left out by WEFT_IFNAME=eht0"));
  // libfabric lists loopback even when it is down.
  ASSERT_TRUE(Shell("ip link set lo down"));
  EXPECT_THAT(Discover({}).status().message(), HasSubstr("lo 127.0.0.1: down"));
}

TEST(MachineTest, FindsRdmaDevicesByTheirNodes) {
  const std::string dev = testing::TempDir() + "/dev";
  std::filesystem::create_directories(dev + "/infiniband");
  EXPECT_FALSE(HasRdmaDevice(dev));
  std::ofstream(dev + "/infiniband/uverbs0").put('\n');
  EXPECT_TRUE(HasRdmaDevice(dev));
}

}  // namespace
}  // namespace weft::transport
