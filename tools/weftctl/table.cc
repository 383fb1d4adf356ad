#include "tools/weftctl/table.h"

#include <algorithm>

#include "base/log.h"

namespace weft::weftctl {

std::string Render(const Table& table) {
  std::vector<size_t> widths;
  for (const auto& row : table) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::max(widths[i], base::Printable(row[i]).size());
    }
  }
  std::string text;
  for (const auto& row : table) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = base::Printable(row[i]);
      text.append(cell).append(widths[i] + 2 - cell.size(), ' ');
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace weft::weftctl
