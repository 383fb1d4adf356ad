// The figures are those of NCCL's own headers, from 2.26.6 to 2.30.7, on x86-64.
#include "api/nccl/abi.h"

#include <cstddef>

#include "gtest/gtest.h"

namespace weft::nccl {
namespace {

constexpr size_t kSlot = sizeof(void*);

template <typename Properties>
void ExpectCommonProperties() {
  EXPECT_EQ(offsetof(Properties, pci_path), 8U);
  EXPECT_EQ(offsetof(Properties, guid), 16U);
  EXPECT_EQ(offsetof(Properties, pointer_kinds), 24U);
  EXPECT_EQ(offsetof(Properties, registration_is_global), 28U);
  EXPECT_EQ(offsetof(Properties, force_flush), 32U);
  EXPECT_EQ(offsetof(Properties, mbps), 36U);
  EXPECT_EQ(offsetof(Properties, port), 40U);
  EXPECT_EQ(offsetof(Properties, latency_us), 44U);
  EXPECT_EQ(offsetof(Properties, max_comms), 48U);
  EXPECT_EQ(offsetof(Properties, max_grouped_receives), 52U);
  EXPECT_EQ(offsetof(Properties, offload_type), 56U);
  EXPECT_EQ(offsetof(Properties, fused_count), 64U);
}

TEST(AbiTest, PropertiesV11) {
  ExpectCommonProperties<PropertiesV11>();
  EXPECT_EQ(offsetof(PropertiesV11, max_p2p_bytes), 88U);
  EXPECT_EQ(offsetof(PropertiesV11, max_collective_bytes), 96U);
  EXPECT_EQ(offsetof(PropertiesV11, max_multi_request), 104U);
  EXPECT_EQ(sizeof(PropertiesV11), 112U);
}

TEST(AbiTest, PropertiesV12) {
  ExpectCommonProperties<PropertiesV12>();
  EXPECT_EQ(offsetof(PropertiesV12, max_p2p_bytes), 104U);
  EXPECT_EQ(offsetof(PropertiesV12, max_collective_bytes), 112U);
  EXPECT_EQ(offsetof(PropertiesV12, max_multi_request), 120U);
  EXPECT_EQ(offsetof(PropertiesV12, rail), 124U);
  EXPECT_EQ(offsetof(PropertiesV12, plane), 126U);
  EXPECT_EQ(sizeof(PropertiesV12), 128U);
}

TEST(AbiTest, NetTable) {
  using Table = NetTable<PropertiesV12>;
  EXPECT_EQ(offsetof(Table, listen), 4 * kSlot);
  EXPECT_EQ(offsetof(Table, reg_mr), 7 * kSlot);
  EXPECT_EQ(offsetof(Table, dereg_mr), 9 * kSlot);
  EXPECT_EQ(offsetof(Table, isend), 10 * kSlot);
  EXPECT_EQ(offsetof(Table, test), 13 * kSlot);
  EXPECT_EQ(offsetof(Table, close_listen), 16 * kSlot);
  EXPECT_EQ(offsetof(Table, finalize), 20 * kSlot);
  EXPECT_EQ(sizeof(Table), 22 * kSlot);
}

TEST(AbiTest, CollNetTable) {
  using Table = CollNetTable<PropertiesV12>;
  EXPECT_EQ(offsetof(Table, reduce_support), 6 * kSlot);
  EXPECT_EQ(offsetof(Table, dereg_mr), 9 * kSlot);
  EXPECT_EQ(offsetof(Table, iallreduce), 10 * kSlot);
  EXPECT_EQ(offsetof(Table, ireducescatter), 12 * kSlot);
  EXPECT_EQ(offsetof(Table, test), 14 * kSlot);
  EXPECT_EQ(offsetof(Table, finalize), 18 * kSlot);
  EXPECT_EQ(sizeof(Table), 19 * kSlot);
  EXPECT_EQ(offsetof(Part, address), 8U);
  EXPECT_EQ(sizeof(Part), 24U);
}

TEST(AbiTest, TunerAndProfiler) {
  EXPECT_EQ(sizeof(TunerTable), 4 * kSlot);
  EXPECT_EQ(offsetof(TunerTableV6, get_chunk_size), 4 * kSlot);
  EXPECT_EQ(sizeof(ProfilerTable), 6 * kSlot);
  EXPECT_EQ(offsetof(Event, parent), 8U);
  EXPECT_EQ(offsetof(Event, collective), 24U);
  EXPECT_EQ(offsetof(Event, collective.function), 32U);
  EXPECT_EQ(offsetof(Event, collective.count), 56U);
  EXPECT_EQ(offsetof(Event, collective.root), 64U);
  EXPECT_EQ(offsetof(Event, collective.type), 72U);
  EXPECT_EQ(offsetof(Event, collective.channels), 80U);
  EXPECT_EQ(offsetof(Event, collective.algorithm), 88U);
  EXPECT_EQ(offsetof(Event, point_to_point.type), 40U);
  EXPECT_EQ(offsetof(Event, point_to_point.count), 48U);
  EXPECT_EQ(offsetof(Event, point_to_point.peer), 56U);
  EXPECT_EQ(offsetof(Event, collective_call.root), 48U);
  EXPECT_EQ(offsetof(Event, collective_call.captured), 64U);
}

TEST(AbiTest, TablesBefore228) {
  EXPECT_EQ(sizeof(PropertiesV10), 104U);
  EXPECT_EQ(offsetof(NetTableV10, isend), 10 * kSlot);
  EXPECT_EQ(offsetof(NetTableV10, close_listen), 16 * kSlot);
  EXPECT_EQ(sizeof(NetTableV10), 20 * kSlot);
  EXPECT_EQ(offsetof(CollNetTableV10, iallreduce), 10 * kSlot);
  EXPECT_EQ(sizeof(CollNetTableV10), 18 * kSlot);
  EXPECT_EQ(sizeof(TunerTableV4), 4 * kSlot);
  EXPECT_EQ(offsetof(EventV4, collective.function), 32U);
  EXPECT_EQ(offsetof(EventV3, comm_id), 32U);
  EXPECT_EQ(offsetof(EventV3, collective.function), 48U);
  EXPECT_EQ(offsetof(EventV3, point_to_point.peer), 72U);
}

}  // namespace
}  // namespace weft::nccl
