// A real counter page, with words overwritten.
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "metrics/page/reader.h"
#include "metrics/page/writer.h"

namespace weft {
namespace {

void Fuzz(std::string_view input) {
  static metrics::Page* const page = [] {
    auto* made = new metrics::Page();
    metrics::PageWriter writer(made);
    const auto group = writer.OpenGroup({.id = 1, .name = "fuzz", .size = 4});
    for (uint64_t sequence = 0; sequence < 4; ++sequence)
      group->Entered(sequence, metrics::Call{}, 1);
    return made;
  }();
  // The words that steer the reader: the page's head, the group's state and its first calls.
  const std::array<void*, 3> areas = {page, page->slots.data(), page->slots[0].calls.data()};
  std::vector<std::pair<metrics::Word*, uint64_t>> before;
  for (; input.size() >= 10; input.remove_prefix(10)) {
    metrics::Word* word = static_cast<metrics::Word*>(areas[static_cast<uint8_t>(input[0]) % 3]) +
                          static_cast<uint8_t>(input[1]);
    uint64_t value = 0;
    std::memcpy(&value, &input[2], sizeof(value));
    before.emplace_back(word, word->Exchange(value));
  }
  if (const auto read = metrics::ReadPage(std::as_bytes(std::span(page, 1)), 16); read.ok()) {
    for (const metrics::GroupSnapshot& group : read->groups) {
      for (const metrics::CallSnapshot& call : group.calls) ToString(call.call);
    }
  }
  for (; !before.empty(); before.pop_back()) before.back().first->Set(before.back().second);
}

}  // namespace
}  // namespace weft

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  weft::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
