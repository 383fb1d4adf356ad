#ifndef WEFT_TOOLS_WEFTCTL_TABLE_H_
#define WEFT_TOOLS_WEFTCTL_TABLE_H_

#include <string>
#include <vector>

namespace weft::weftctl {

// The first row is the heading.
using Table = std::vector<std::vector<std::string>>;

// Aligned columns, with every cell made printable.
std::string Render(const Table& table);

}  // namespace weft::weftctl

#endif  // WEFT_TOOLS_WEFTCTL_TABLE_H_
