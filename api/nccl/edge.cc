#include "api/nccl/edge.h"

#include <dlfcn.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <new>

#include "base/log.h"

namespace weft::nccl {
namespace {

std::atomic<Logger> nccl_logger{nullptr};

void LogThroughNccl(base::LogLevel level, const char* line) {
  const bool warn = level <= base::LogLevel::kWarning;
  nccl_logger.load()(warn ? kLogWarn : kLogInfo, warn ? kLogAll : kLogInit | kLogNet, "weft", 0,
                     "NET/weft: %s", line);
}

}  // namespace

void Adopt(Logger logger) {
  collnet::ClaimProcess();
  if (logger == nullptr) return;
  nccl_logger.store(logger);
  base::SetLogSink(LogThroughNccl);
}

int NcclVersion() {
  Dl_info info{};
  if (dladdr(reinterpret_cast<void*>(nccl_logger.load()), &info) == 0) return 0;
  const std::unique_ptr<void, int (*)(void*)> library(
      dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD), dlclose);
  void* const function = library != nullptr ? dlsym(library.get(), "ncclGetVersion") : nullptr;
  int version = 0;
  if (function != nullptr) reinterpret_cast<Result (*)(int*)>(function)(&version);
  return version;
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
    base::LogError(status.message());
  } catch (const std::bad_alloc&) {
    return Result::kSystemError;
  }
  return ToResult(status);
}

Result Report(const std::exception& exception) noexcept {
  // Straight to NCCL: there may be no memory to build a message in.
  if (nccl_logger.load() != nullptr) LogThroughNccl(base::LogLevel::kError, exception.what());
  const bool memory = dynamic_cast<const std::bad_alloc*>(&exception) != nullptr;
  return memory ? Result::kSystemError : Result::kInternalError;
}

}  // namespace weft::nccl
