#include "tools/e2e/ranks.h"

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tools/e2e/services.h"

namespace weft::e2e {
namespace {

constexpr char kRankVariable[] = "E2E_RANK";

const char* RankText() { return std::getenv(kRankVariable); }  // NOLINT(concurrency-mt-unsafe)

}  // namespace

bool IsRank() { return RankText() != nullptr; }

std::vector<std::string> Launch(const RanksOptions& options,
                                const std::function<void(int rank)>& body) {
  if (const char* rank = RankText()) {
    (void)std::setvbuf(stdout, nullptr, _IONBF, 0);
    body(std::stoi(rank));
    return {};
  }
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const std::vector<std::string> command = {
      std::filesystem::read_symlink("/proc/self/exe"),
      absl::StrCat("--gtest_filter=", test.test_suite_name(), ".", test.name())};
  const Coordinator coordinator;
  std::vector<Process> ranks;
  for (int rank = 0; rank < options.size; ++rank) {
    Environment environment = options.environment;
    environment.merge(coordinator.RankEnvironment("job", rank, options.size));
    environment[kRankVariable] = absl::StrCat(rank);
    // Bazel's instructions to the test runner are not for its ranks.
    for (const char* name : {"XML_OUTPUT_FILE", "TEST_PREMATURE_EXIT_FILE", "GTEST_TOTAL_SHARDS",
                             "GTEST_SHARD_INDEX"}) {
      environment[name] = "";
    }
    ranks.emplace_back(command, environment);
  }
  const Nanos deadline = base::Now() + options.timeout;
  std::vector<std::string> outputs;
  for (int rank = 0; rank < options.size; ++rank) {
    const int code = ranks[rank].Wait(std::max(deadline - base::Now(), kSecond));
    outputs.push_back(ranks[rank].output());
    EXPECT_EQ(code, rank == options.killed_rank ? 128 + SIGKILL : 0) << "rank " << rank << ":\n"
                                                                     << outputs.back();
    EXPECT_TRUE(absl::StrContains(outputs.back(), "[ RUN      ]"))
        << "rank " << rank << " ran no test";
  }
  return outputs;
}

Comm Join(const weft_config* config) {
  weft_comm* comm = nullptr;
  if (weft_comm_create(config, &comm) != WEFT_OK) {
    (void)std::puts(weft_last_error());
    std::_Exit(1);
  }
  return {comm, weft_comm_destroy};
}

testing::AssertionResult Succeeded(weft_status status) { return Failed(status, WEFT_OK, {}); }

testing::AssertionResult Failed(weft_status status, weft_status expected,
                                const std::vector<std::string_view>& phrases) {
  const std::string_view message = status == WEFT_OK ? "" : weft_last_error();
  if (status != expected) {
    return testing::AssertionFailure()
           << "status " << status << ", not " << expected << ": " << message;
  }
  for (const std::string_view phrase : phrases) {
    if (!absl::StrContains(message, phrase)) {
      return testing::AssertionFailure() << "\"" << phrase << "\" is not in: " << message;
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace weft::e2e
