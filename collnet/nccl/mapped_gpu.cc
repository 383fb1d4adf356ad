#include "collnet/nccl/mapped_gpu.h"

#include <set>
#include <string_view>

namespace weft::nccl {

std::string MappedGpu(std::istream& maps) {
  constexpr std::string_view kPrefix = " /dev/nvidia";
  std::set<std::string> numbers;
  for (std::string line; std::getline(maps, line);) {
    const size_t start = line.find(kPrefix);
    if (start == std::string::npos) continue;
    const std::string rest = line.substr(start + kPrefix.size());
    if (!rest.empty() && rest.find_first_not_of("0123456789") == std::string::npos) {
      numbers.insert(rest);
    }
  }
  return numbers.size() == 1 ? "nvidia" + *numbers.begin() : "";
}

}  // namespace weft::nccl
