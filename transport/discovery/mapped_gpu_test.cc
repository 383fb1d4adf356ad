#include "transport/discovery/mapped_gpu.h"

#include <fstream>

#include "gtest/gtest.h"

namespace weft::transport {
namespace {

TEST(MappedGpuTest, FindsTheOneGpuThatIsMappedAndItsAddress) {
  const std::filesystem::path proc = testing::TempDir() + "/proc";
  const auto write = [&](const char* name, const char* text) {
    std::filesystem::create_directories((proc / name).parent_path());
    std::ofstream(proc / name, std::ios::app) << text;
  };
  write("self/maps", "1-2 rw-s 0 00:05 1 /dev/nvidiactl\n2-3 rw-s 0 00:05 2 /dev/nvidia-uvm\n");
  EXPECT_EQ(MappedGpu(proc), "");
  write("self/maps", "3-4 rw-s 0 00:05 3 /dev/nvidia3\n4-5 rw-s 0 00:05 3 /dev/nvidia3\n");
  EXPECT_EQ(MappedGpu(proc), "nvidia3");
  write("driver/nvidia/gpus/0000:18:00.0/information", "Device Minor: \t 13\n");
  write("driver/nvidia/gpus/0000:3b:00.0/information", "Model: \t H100\nDevice Minor: \t 3\n");
  EXPECT_EQ(PciAddressOf("nvidia3", proc), "0000:3b:00.0");
  EXPECT_EQ(PciAddressOf("", proc), "");
  write("self/maps", "5-6 rw-s 0 00:05 4 /dev/nvidia4\n");
  EXPECT_EQ(MappedGpu(proc), "");
}

}  // namespace
}  // namespace weft::transport
