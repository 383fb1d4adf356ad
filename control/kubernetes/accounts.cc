#include "control/kubernetes/accounts.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/log.h"
#include "base/status.h"
#include "control/admin/json.h"
#include "control/kubernetes/document.h"
#include "control/kubernetes/https.h"
#include "control/rpc/address.h"
#include "control/rpc/credentials.h"

namespace weft::kubernetes {
namespace {

constexpr Nanos kFresh = 60 * kSecond;
constexpr Nanos kRetryPause = 5 * kSecond;
constexpr Nanos kUsable = 3600 * kSecond;
constexpr std::chrono::milliseconds kLongestTurn(200);
constexpr size_t kMaxTokenBytes = 4096;
constexpr size_t kMaxEntries = 65536;
constexpr size_t kMostAtATime = 256;

}  // namespace

absl::StatusOr<std::unique_ptr<Accounts>> Accounts::Open(const AccountsOptions& options) {
  std::string_view address = absl::StripSuffix(options.server, "/");
  Post post{.server = std::string(address),
            .path = "/apis/authentication.k8s.io/v1/tokenreviews",
            .ca_file = options.folder + "/ca.crt"};
  if (!absl::ConsumePrefix(&address, "https://") ||
      !(rpc::ParseHostPort(address).ok() ||
        rpc::ParseHostPort(absl::StrCat(address, ":443")).ok())) {
    return absl::InvalidArgumentError(
        absl::StrCat("--kubernetes '", options.server,
                     "': expected a URL such as https://kubernetes.default.svc"));
  }
  const std::string token_file = options.folder + "/token";
  WEFT_RETURN_IF_ERROR(rpc::ReadSecret(token_file).status());
  if (access(post.ca_file.c_str(), R_OK) != 0) return base::ErrnoError("reading " + post.ca_file);
  const auto review = [post, token_file](const std::string& body) -> absl::StatusOr<std::string> {
    Post filled = post;
    filled.body = body;
    WEFT_ASSIGN_OR_RETURN(filled.token, rpc::ReadSecret(token_file));
    return Send(filled);
  };
  return std::make_unique<Accounts>(options.audience, review);
}

absl::StatusOr<std::string> Accounts::NamespaceOf(std::string_view token, Nanos now) {
  if (token.size() > kMaxTokenBytes || !std::ranges::all_of(token, absl::ascii_isgraph))
    return absl::UnauthenticatedError("that is not a service account's token");
  std::unique_lock lock(mutex_);
  if (const auto known = entries_.find(token); known != entries_.end()) {
    known->second.wanted = now - known->second.answered_at > kFresh;
    return known->second.answer;
  }
  lock.unlock();
  if (!reviews_.try_acquire_for(kLongestTurn))
    return absl::UnavailableError("the coordinator is busy checking other pods' tokens");
  absl::StatusOr<std::string> answer = Review(token);
  reviews_.release();
  lock.lock();
  // Refusals leave room for the tokens that are good.
  if (!absl::IsUnavailable(answer.status()) &&
      entries_.size() < (answer.ok() ? kMaxEntries : kMaxEntries / 2))
    entries_[std::string(token)] = {answer, now};
  return answer;
}

void Accounts::Refresh(Nanos now) {
  std::vector<std::string> tokens;
  std::unique_lock lock(mutex_);
  std::erase_if(entries_, [&](const auto& item) {
    return now - item.second.answered_at > (item.second.answer.ok() ? kUsable : kRetryPause);
  });
  for (const auto& [token, entry] : entries_) {
    if (entry.wanted && tokens.size() < kMostAtATime) tokens.push_back(token);
  }
  lock.unlock();
  for (const std::string& token : tokens) {
    absl::StatusOr<std::string> answer = Review(token);
    if (absl::IsUnavailable(answer.status())) return;
    const std::scoped_lock storing(mutex_);
    entries_[token] = {std::move(answer), now};
  }
}

absl::StatusOr<std::string> Accounts::Review(std::string_view token) {
  Json review;
  Edit(review, "apiVersion") = String("authentication.k8s.io/v1");
  Edit(review, "kind") = String("TokenReview");
  Edit(review, "spec", "token") = String(token);
  EditList(review, "spec", "audiences").Add(String(audience_));
  const absl::StatusOr<std::string> text = reviewer_(control::ToJson(review));
  const absl::StatusOr<Json> answer = text.ok() ? Parse(*text) : text.status();
  if (!answer.ok()) {
    const std::string problem = absl::StrCat(
        "the coordinator cannot have the API server check tokens: ", answer.status().message());
    base::LogWarningOnce(problem);
    return absl::UnavailableError(problem);
  }
  const Json& status = At(*answer, "status");
  // An authenticator that knows nothing of audiences lists none.
  const bool ours =
      std::ranges::count(ListAt(status, "audiences"), audience_, &Json::string_value) > 0;
  std::string_view user = TextAt(status, "user", "username");
  if (At(status, "authenticated").bool_value() && ours &&
      absl::ConsumePrefix(&user, "system:serviceaccount:") && user.find(':') != 0 &&
      !user.empty()) {
    return std::string(user.substr(0, user.find(':')));
  }
  return absl::UnauthenticatedError(
      absl::StrCat("WEFT_TOKEN_FILE must hold a service account's token for the audience '",
                   audience_, "', and the API server does not take it for one",
                   TextAt(status, "error").empty() ? "" : ": ", TextAt(status, "error")));
}

}  // namespace weft::kubernetes
