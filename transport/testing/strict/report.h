#ifndef WEFT_TRANSPORT_TESTING_STRICT_REPORT_H_
#define WEFT_TRANSPORT_TESTING_STRICT_REPORT_H_

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>

namespace weft::strict {

// Appends a line to the file named in FI_STRICT_LOG, if there is one.
void Note(std::string_view line);

// Says what the application did wrong, there and on stderr, and aborts. An error code would not do:
// Weft takes most of them to mean "try later".
[[noreturn]] void Violation(std::string_view what);

inline void Require(bool rule, std::string_view otherwise) {
  if (!rule) Violation(otherwise);
}

// One of libfabric's tables of calls, made once for each lambda `fill`. Each call that it leaves
// out is a violation.
template <typename Table>
Table* Calls(auto fill) {
  static Table table = [&] {
    using Call = void (*)();
    std::array<Call, sizeof(Table) / sizeof(Call)> calls;
    calls.fill([] { Violation("a call that not every provider has, or that is not modelled"); });
    auto made = std::bit_cast<Table>(calls);
    made.size = sizeof(Table);
    fill(made);
    return made;
  }();
  return &table;
}

}  // namespace weft::strict

#endif  // WEFT_TRANSPORT_TESTING_STRICT_REPORT_H_
