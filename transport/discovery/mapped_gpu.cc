#include "transport/discovery/mapped_gpu.h"

#include <fstream>
#include <set>
#include <string_view>

namespace weft::transport {

std::string MappedGpu(const std::filesystem::path& proc) {
  std::ifstream maps(proc / "self/maps");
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

std::string PciAddressOf(const std::string& gpu, const std::filesystem::path& proc) {
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator(proc / "driver/nvidia/gpus", ignored)) {
    std::ifstream information(entry.path() / "information");
    for (std::string line; std::getline(information, line);) {
      if (line.starts_with("Device Minor:") &&
          "nvidia" + line.substr(line.find_last_of(" \t") + 1) == gpu) {
        return entry.path().filename();
      }
    }
  }
  return "";
}

}  // namespace weft::transport
