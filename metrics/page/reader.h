// Copies a counter page out of memory that another process is writing, and that may hold anything.
// Text comes out printable, enums in range, and times non-negative.
#ifndef WEFT_METRICS_PAGE_READER_H_
#define WEFT_METRICS_PAGE_READER_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "metrics/page/call.h"
#include "metrics/page/counters.h"

namespace weft::metrics {

// Times are on the writer's clock, and 0 for what has not happened.
struct CallSnapshot {
  uint64_t sequence = 0;
  Call call;
  int64_t entered_at = 0;
  int64_t started_at = 0;
  int64_t finished_at = 0;
  Route route = Route::kDirect;
  bool failed = false;
};

struct FailureSnapshot {
  int64_t at = 0;
  ErrorKind kind = ErrorKind::kLocal;
  int culprit = -1;  // A member's rank, or -1.
  std::string message;
};

// See GroupState.
struct GroupSnapshot {
  uint64_t stamp = 0;
  uint64_t id = 0;
  std::string name;
  Role role = Role::kHost;
  int rank = 0;
  int size = 0;
  int64_t opened_at = 0;
  int64_t closed_at = 0;
  uint64_t entered = 0;
  uint64_t current = 0;
  int64_t advanced_at = 0;
  int64_t busy_nanos = 0;
  int64_t beat = 0;
  uint64_t pieces = 0;
  uint32_t epoch = 0;
  uint32_t reducers = 0;
  std::optional<FailureSnapshot> failure;
  std::map<uint64_t, uint32_t> digests;  // By the number of calls that each covers.
  std::vector<CallSnapshot> calls;       // In order.
  std::vector<int64_t> waited_nanos;
  std::vector<int64_t> silence_nanos;
  PlainBytes plain_bytes{};
  // As in ReducerTrouble.
  std::string reducer;
  int64_t reducer_silence = 0;
  int reducer_percent = 100;
};

struct PageSnapshot {
  int64_t created_at = 0;
  int64_t beat = 0;
  bool exited = false;
  int64_t step_nanos = 0;
  Totals totals{};
  CodecBytes codec_bytes;
  PlainBytes plain_bytes{};           // Of the groups that have ended too.
  std::vector<GroupSnapshot> groups;  // In the order they were opened.
};

// Takes up to `calls` of each group's calls: the current one and those before it, or all that the
// ring holds if `calls` is kRecentCalls. `memory` is aligned to 64.
//
// kUnimplemented for another version of the page, and kDataLoss for what no writer would leave.
absl::StatusOr<PageSnapshot> ReadPage(std::span<const std::byte> memory, size_t calls);

}  // namespace weft::metrics

#endif  // WEFT_METRICS_PAGE_READER_H_
