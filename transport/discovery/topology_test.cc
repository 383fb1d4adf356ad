#include "transport/discovery/topology.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "transport/discovery/choice.h"

namespace weft::transport {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::string Object(const std::string& type, int index, int cpus, int nodes,
                   const std::string& children = "") {
  return absl::StrFormat(
      R"(<object type="%1$s" os_index="%2$d" cpuset="%3$#x" complete_cpuset="%3$#x" )"
      R"(nodeset="%4$#x" complete_nodeset="%4$#x">%5$s</object>)",
      type, index, cpus, nodes, children);
}

std::string Pci(int bus) {
  return absl::StrFormat(R"(<object type="PCIDev" pci_busid="0000:%02x:00.0" )"
                         R"(pci_type="0200 [0000:0000] [0000:0000] 00"/>)",
                         bus);
}

std::string Bridge(bool host, int bus, int last, const std::string& children) {
  return absl::StrFormat(
      R"(<object type="Bridge" bridge_type="%d-1" depth="0" bridge_pci="0000:[%02x-%02x]" )"
      R"(%s>%s</object>)",
      host ? 0 : 1, bus, last,
      host ? "" : absl::StrFormat(R"(pci_busid="0000:%02x:01.0")", bus - 1), children);
}

// A NUMA node with two CPUs.
std::string Node(int node, const std::string& devices) {
  const int cpus = 3 << (2 * node);
  return Object("Group", node, cpus, 1 << node,
                absl::StrCat(Object("NUMANode", node, cpus, 1 << node),
                             Object("PU", 2 * node, 1 << (2 * node), 1 << node),
                             Object("PU", 2 * node + 1, 2 << (2 * node), 1 << node), devices));
}

// One package of two NUMA nodes and one of one. The GPUs are on buses 0x11 and 0x41.
std::string Machine() {
  const std::string first =
      Node(0,
           Bridge(true, 0x10, 0x1f, Bridge(false, 0x11, 0x12, Pci(0x11) + Pci(0x12)) + Pci(0x13)) +
               Bridge(true, 0x20, 0x2f, Pci(0x21))) +
      Node(1, Bridge(true, 0x30, 0x3f, Pci(0x31)));
  const std::string second = Node(2, Bridge(true, 0x40, 0x4f, Pci(0x41) + Pci(0x42)));
  return absl::StrCat(
      R"(<?xml version="1.0" encoding="UTF-8"?>)", "\n",
      R"(<!DOCTYPE topology SYSTEM "hwloc2.dtd">)", "\n", R"(<topology version="2.0">)",
      Object("Machine", 0, 0x3f, 7,
             Object("Package", 0, 0xf, 3, first) + Object("Package", 1, 0x30, 4, second)),
      "</topology>");
}

TEST(TopologyTest, MeasuresFromTheGpu) {
  const absl::StatusOr<Topology> topology = Topology::Load("0000:11:00.0", Machine());
  ASSERT_TRUE(topology.ok()) << topology.status();
  EXPECT_EQ(topology->DistanceTo("/sys/devices/pci0000:10/0000:12:00.0"), kSameSwitch);
  EXPECT_EQ(topology->DistanceTo("0000:13:00.0"), kSameHostBridge);
  EXPECT_EQ(topology->DistanceTo("0000:21:00.0"), kSameNumaNode);
  EXPECT_EQ(topology->DistanceTo("0000:31:00.0"), kSamePackage);
  EXPECT_EQ(topology->DistanceTo("0000:42:00.0"), kFar);
  EXPECT_EQ(topology->DistanceTo("0000:99:00.0"), kFar);
  EXPECT_EQ(topology->DistanceTo(""), kFar);
  EXPECT_THAT(topology->NearCpus(), ElementsAre(0, 1));
}

TEST(TopologyTest, OrdersNicsOfOneSpeedByNearness) {
  // As NVML writes an address.
  const absl::StatusOr<Topology> topology = Topology::Load("00000000:41:00.0", Machine());
  ASSERT_TRUE(topology.ok()) << topology.status();
  EXPECT_THAT(topology->NearCpus(), ElementsAre(4, 5));
  const auto nic = [](const char* name, const char* address, uint32_t mbps) {
    return Candidate{"efa", "efa", {.name = name, .pci_path = address, .mbps = mbps}};
  };
  const absl::StatusOr<Discovery> discovery = Choose(
      {nic("a", "0000:12:00.0", 100), nic("b", "0000:42:00.0", 100), nic("c", "0000:42:00.0", 10)},
      {{.name = "eth0", .addresses = {base::Address{{10, 0, 0, 1}}}}}, {.link_mbps = 5},
      &*topology);
  ASSERT_TRUE(discovery.ok()) << discovery.status();
  const auto is = [](const char* name, Distance distance) {
    return testing::AllOf(testing::Field(&Device::name, name),
                          testing::Field(&Device::distance, distance));
  };
  EXPECT_THAT(discovery->devices,
              ElementsAre(is("b", kSameHostBridge), is("a", kFar), is("c", kSameHostBridge)));
  EXPECT_THAT(discovery->near_cpus, ElementsAre(4, 5));
}

TEST(TopologyTest, SaysWhatIsWrong) {
  EXPECT_THAT(Topology::Load("gpu0", Machine()).status().message(),
              HasSubstr("no PCI device at gpu0"));
  EXPECT_THAT(Topology::Load("0000:11:00.0", "<topology").status().message(), HasSubstr("hwloc"));
}

}  // namespace
}  // namespace weft::transport
