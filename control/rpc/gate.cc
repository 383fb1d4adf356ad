#include "control/rpc/gate.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "base/status.h"
#include "control/rpc/credentials.h"
#include "grpc/grpc_security_constants.h"
#include "grpcpp/server_context.h"

namespace weft::rpc {
namespace {

constexpr std::array kRoles = {"read", "act", "reducer"};
constexpr char kJobKey[] = "job-key";

// The job's name, a dot, and the name's HMAC-SHA256, both in base64.
std::string Sign(std::string_view key, std::string_view job) {
  std::array<unsigned char, 32> mac{};
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
       reinterpret_cast<const unsigned char*>(job.data()), job.size(), mac.data(), nullptr);
  return absl::StrCat(absl::WebSafeBase64Escape(job), ".",
                      absl::WebSafeBase64Escape({reinterpret_cast<char*>(mac.data()), mac.size()}));
}

bool Same(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

std::string_view TokenOf(const grpc::ServerContextBase& context) {
  const auto found = context.client_metadata().find("authorization");
  if (found == context.client_metadata().end()) return "";
  return absl::StripPrefix({found->second.data(), found->second.size()}, "Bearer ");
}

// A JSON web token. Weft's own have one dot at most, unless an operator chose otherwise.
bool LooksLikeAccounts(std::string_view token) {
  return token.starts_with("eyJ") && std::ranges::count(token, '.') == 2;
}

bool HasCertificate(const grpc::ServerContextBase& context) {
  const auto peer = context.auth_context();
  return peer != nullptr && !peer->FindPropertyValues(GRPC_X509_PEM_CERT_PROPERTY_NAME).empty();
}

}  // namespace

absl::Status Gate::Check(const Options& options) {
  if (options.calls_per_second < 1)
    return absl::InvalidArgumentError("--rate-limit must be at least 1");
  if (options.tokens.empty() && options.namespace_of != nullptr)
    return absl::InvalidArgumentError("--kubernetes needs --tokens, or anyone may do anything");
  if (options.tokens.empty())
    return options.guard_with_own_token ? OwnToken().status() : absl::OkStatus();
  int found = 0;
  for (const char* name : {kRoles[0], kRoles[1], kRoles[2], kJobKey}) {
    const std::string path = absl::StrCat(options.tokens, "/", name);
    if (std::error_code ignored; !std::filesystem::exists(path, ignored)) continue;
    WEFT_RETURN_IF_ERROR(ReadSecret(path).status());
    ++found;
  }
  if (found > 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "--tokens ", options.tokens, " has none of the files read, act, reducer and job-key"));
}

absl::StatusOr<std::string> Gate::TokenOfJob(const std::string& tokens, std::string_view job) {
  WEFT_ASSIGN_OR_RETURN(const std::string key, ReadSecret(absl::StrCat(tokens, "/", kJobKey)));
  return Sign(key, base::Printable(job));
}

bool Gate::open() const {
  return options_.tokens.empty() &&
         (!options_.guard_with_own_token || OwnToken().value_or("unreadable").empty());
}

void Gate::Refresh() {
  if (refreshed_at_ != 0 && base::Now() - refreshed_at_ < kSecond) return;
  refreshed_at_ = base::Now();
  calls_.clear();
  secrets_.clear();
  if (options_.tokens.empty()) {
    if (!open()) secrets_["read"] = OwnToken().value_or("");
    return;
  }
  for (const char* name : {kRoles[0], kRoles[1], kRoles[2], kJobKey}) {
    secrets_[name] = ReadSecret(absl::StrCat(options_.tokens, "/", name)).value_or("");
  }
}

absl::StatusOr<Gate::Holder> Gate::Identify(std::string_view token) const {
  if (token.empty())
    return absl::UnauthenticatedError("this service wants a token; set WEFT_TOKEN_FILE");
  for (const auto& [name, secret] : secrets_) {
    if (secret.empty()) continue;
    if (name != kJobKey) {
      if (Same(token, secret)) return Holder{name};
    } else if (std::string job;
               absl::WebSafeBase64Unescape(token.substr(0, token.find('.')), &job) &&
               !job.empty() && Same(token, Sign(secret, job))) {
      return Holder{"job", {job}};
    }
  }
  return absl::UnauthenticatedError(
      "the token in WEFT_TOKEN_FILE is not one of this service's; `weftctl token` makes a job's");
}

absl::StatusOr<Gate::Holder> Gate::Authenticate(const grpc::ServerContextBase& context) {
  const std::string_view token = TokenOf(context);
  std::unique_lock lock(mutex_);
  Refresh();
  absl::StatusOr<Holder> holder = secrets_.empty() ? Holder() : Identify(token);
  lock.unlock();
  if (!takes_accounts()) return holder;
  if (holder.ok() && UsesTls() && !HasCertificate(context))
    return absl::UnauthenticatedError(
        "this token is good only with a certificate; set WEFT_TLS_DIR");
  if (holder.ok() || !LooksLikeAccounts(token)) return holder;
  WEFT_ASSIGN_OR_RETURN(std::string name, options_.namespace_of(token));
  return Holder{"account", {.kubernetes_namespace = std::move(name)}};
}

absl::StatusOr<Scope> Gate::Admit(const grpc::ServerContextBase& context, Right right,
                                  std::string_view job) {
  const absl::StatusOr<Holder> holder = Authenticate(context);
  const std::scoped_lock lock(mutex_);
  if (!holder.ok()) {
    ++refused_["token"];
    return holder.status();
  }
  if (++calls_[*holder] > options_.calls_per_second) {
    ++refused_["rate"];
    return absl::ResourceExhaustedError(absl::StrCat("a token may make ", options_.calls_per_second,
                                                     " calls a second; see --rate-limit"));
  }
  const auto& [role, scope] = *holder;
  const bool account = role == "account";
  const bool member = (account || role == "job") &&
                      (job.empty() || scope.Covers(base::Printable(scope.Qualify(job))));
  const std::array allowed = {member, member || role == "read" || role == "act",
                              (member && account) || role == "act", role == "act",
                              role == "reducer"};
  if (role.empty() || allowed[static_cast<size_t>(right)]) return scope;
  ++refused_["right"];
  if (account && right <= Right::kAbort) {
    return absl::PermissionDeniedError(absl::StrCat(
        "a pod of namespace '", scope.kubernetes_namespace, "' may use only the jobs named ",
        scope.kubernetes_namespace, "/NAME, or NAME for short"));
  }
  constexpr std::array kNeeded = {"that job's token", "the read token", "the act token",
                                  "the act token", "the reducer token"};
  return absl::PermissionDeniedError(absl::StrCat(
      "this call needs ", kNeeded[static_cast<size_t>(right)], ", but WEFT_TOKEN_FILE holds ",
      role == "job" ? absl::StrCat("that of job '", scope.job, "'")
                    : absl::StrCat("the ", role, " token")));
}

void Gate::Collect(metrics::Report& report) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [reason, count] : refused_) {
    report.Counter("weft_coordinator_refused_total", "Calls turned away.",
                   static_cast<double>(count), {{"reason", reason}});
  }
}

}  // namespace weft::rpc
