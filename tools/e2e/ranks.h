// Tests whose body runs in several processes, as the ranks of a job with a real coordinator.
//
// The test program starts copies of itself that run only the current test. In those, Launch calls
// the body instead of starting processes, so a test may launch once. A rank's failed expectations
// fail the test.
#ifndef WEFT_TOOLS_E2E_RANKS_H_
#define WEFT_TOOLS_E2E_RANKS_H_

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "api/c/weft.h"
#include "gtest/gtest.h"
#include "tools/e2e/process.h"

namespace weft::e2e {

struct RanksOptions {
  int size = 2;
  Environment environment;
  int killed_rank = -1;  // The one that is expected to end by SIGKILL.
  Nanos timeout = 2 * kPatience;
};

// Returns what each rank printed; in a rank, nothing.
std::vector<std::string> Launch(const RanksOptions& options,
                                const std::function<void(int rank)>& body);

// Whether this process is one of those copies.
bool IsRank();

using Comm = std::unique_ptr<weft_comm, weft_status (*)(weft_comm*)>;

// Ends the rank if it cannot join: nothing else would work.
Comm Join(const weft_config* config = nullptr);

// Both show weft_last_error() when they fail.
testing::AssertionResult Succeeded(weft_status status);
testing::AssertionResult Failed(weft_status status, weft_status expected,
                                const std::vector<std::string_view>& phrases);

}  // namespace weft::e2e

#endif  // WEFT_TOOLS_E2E_RANKS_H_
