// Any text as the value of each variable, and as a name.
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/units.h"
#include "collnet/settings.h"

namespace weft {
namespace {

void Fuzz(std::string_view input) {
  static const std::vector<std::string> words =
      absl::StrSplit(collnet::SettingsTable() + "`RANK`WORLD_SIZE`", '`');
  if (input.empty()) return;
  const std::string value(input.substr(1));
  collnet::ParseSettings({{words[static_cast<uint8_t>(input[0]) % words.size()], value}})
      .IgnoreError();
  collnet::UnknownVariables({{"WEFT_" + value.substr(0, 40), value}});
  base::ParseBytes(value).IgnoreError();
}

}  // namespace
}  // namespace weft

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  weft::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
