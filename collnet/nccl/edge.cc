#include "collnet/nccl/edge.h"

#include <atomic>
#include <cstdint>
#include <new>

#include "metrics/log.h"
#include "transport/os/fd.h"

namespace weft::nccl {
namespace {

constexpr int64_t kNotAdopted = -1;

std::atomic<Logger> nccl_logger{nullptr};
std::atomic<int64_t> adopted_generation{kNotAdopted};

void LogThroughNccl(metrics::LogLevel level, const char* line) {
  const bool warn = level <= metrics::LogLevel::kWarning;
  nccl_logger.load()(warn ? kLogWarn : kLogInfo, warn ? kLogAll : kLogInit | kLogNet, "weft", 0,
                     "NET/weft: %s", line);
}

}  // namespace

void Adopt(Logger logger) {
  int64_t expected = kNotAdopted;
  adopted_generation.compare_exchange_strong(expected, os::ForkGeneration());
  if (logger == nullptr) return;
  nccl_logger.store(logger);
  metrics::SetLogSink(LogThroughNccl);
}

bool InForkedChild() {
  const int64_t generation = adopted_generation.load(std::memory_order_relaxed);
  return generation != kNotAdopted && generation != os::ForkGeneration();
}

Result ToResult(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return Result::kSuccess;
    case absl::StatusCode::kInvalidArgument:
      return Result::kInvalidArgument;
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kUnimplemented:
      return Result::kInvalidUsage;
    case absl::StatusCode::kUnavailable:
    case absl::StatusCode::kDeadlineExceeded:
    case absl::StatusCode::kAborted:
      return Result::kRemoteError;
    case absl::StatusCode::kInternal:
      return Result::kInternalError;
    default:
      return Result::kSystemError;
  }
}

Result Report(const absl::Status& status) noexcept {
  try {
    metrics::LogError(status.message());
  } catch (const std::bad_alloc&) {
    return Result::kSystemError;
  }
  return ToResult(status);
}

Result Report(const std::exception& exception) noexcept {
  // Straight to NCCL: there may be no memory to build a message in.
  if (nccl_logger.load() != nullptr) LogThroughNccl(metrics::LogLevel::kError, exception.what());
  const bool memory = dynamic_cast<const std::bad_alloc*>(&exception) != nullptr;
  return memory ? Result::kSystemError : Result::kInternalError;
}

}  // namespace weft::nccl
