#include "transport/testing/strict/report.h"

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

namespace weft::strict {

void Note(std::string_view line) {
  const char* path = std::getenv("FI_STRICT_LOG");  // NOLINT(concurrency-mt-unsafe): none is set.
  if (path != nullptr) std::ofstream(path, std::ios::app) << std::string(line) + "\n";
}

void Violation(std::string_view what) {
  const std::string line = "strict provider: violation: " + std::string(what);
  Note(line);
  std::fputs((line + "\n").c_str(), stderr);
  std::abort();
}

}  // namespace weft::strict
