#include "base/parent.h"

#include <fstream>
#include <sstream>
#include <string>

namespace weft::base {

pid_t ParentOf(pid_t pid) {
  std::string stat;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), stat, '\0');
  char state = 0;
  pid_t parent = 0;
  // The name before these may hold any characters.
  std::istringstream(stat.substr(stat.rfind(')') + 1)) >> state >> parent;
  return parent;
}

}  // namespace weft::base
