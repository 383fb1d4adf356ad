#include "collnet/nccl/mapped_gpu.h"

#include <initializer_list>
#include <sstream>

#include "gtest/gtest.h"

namespace weft::nccl {
namespace {

std::string GpuAmong(std::initializer_list<const char*> files) {
  std::stringstream maps;
  for (const char* file : files) maps << "200200000-200400000 rw-s 0 00:05 7   " << file << "\n";
  return MappedGpu(maps);
}

TEST(MappedGpuTest, NamesTheOnlyGpu) {
  EXPECT_EQ(GpuAmong({"/dev/nvidiactl", "/dev/nvidia12", "/dev/nvidia-uvm", "/dev/nvidia12", ""}),
            "nvidia12");
}

TEST(MappedGpuTest, DoesNotGuess) {
  EXPECT_EQ(GpuAmong({"/dev/nvidiactl", "/opt/dev/nvidia0"}), "");
  EXPECT_EQ(GpuAmong({"/dev/nvidia0", "/dev/nvidia1"}), "");
}

}  // namespace
}  // namespace weft::nccl
