#ifndef WEFT_TOOLS_WEFTCTL_FINDING_H_
#define WEFT_TOOLS_WEFTCTL_FINDING_H_

#include <dlfcn.h>

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

namespace weft::weftctl {

// What one of doctor's checks saw, or else what is wrong and how to fix it.
using Finding = absl::StatusOr<std::string>;

absl::Status Wrong(const auto&... parts) {
  return absl::FailedPreconditionError(absl::StrCat(parts...));
}

// Libraries stay loaded: this process is about to end.
inline absl::StatusOr<void*> Load(const std::string& path, const char* symbol, const char* flag) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* address = library == nullptr ? nullptr : dlsym(library, symbol);
  if (address != nullptr) return address;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
  return Wrong(dlerror(), "; give a library with its dependencies in place as ", flag);
}

}  // namespace weft::weftctl

#endif  // WEFT_TOOLS_WEFTCTL_FINDING_H_
