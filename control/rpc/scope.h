#ifndef WEFT_CONTROL_RPC_SCOPE_H_
#define WEFT_CONTROL_RPC_SCOPE_H_

#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace weft::rpc {

// The jobs that a caller has to do with: one, those of a Kubernetes namespace, or by default all.
// A namespace's jobs are named NAMESPACE/NAME.
struct Scope {
  std::string job;
  std::string kubernetes_namespace;

  // What the caller means by `name`.
  std::string Qualify(std::string_view name) const {
    const bool whole = kubernetes_namespace.empty() || name.empty() || absl::StrContains(name, '/');
    return whole ? std::string(name) : absl::StrCat(kubernetes_namespace, "/", name);
  }
  // `name` is qualified and printable.
  bool Covers(std::string_view name) const {
    if (!kubernetes_namespace.empty()) return name.starts_with(kubernetes_namespace + "/");
    return job.empty() || name == job;
  }

  auto operator<=>(const Scope&) const = default;
};

}  // namespace weft::rpc

#endif  // WEFT_CONTROL_RPC_SCOPE_H_
