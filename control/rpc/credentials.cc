#include "control/rpc/credentials.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <mutex>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "collnet/settings.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/security/server_credentials.h"

namespace weft::rpc {
namespace {

namespace tls = grpc::experimental;
using Provider = std::shared_ptr<tls::FileWatcherCertificateProvider>;

constexpr unsigned kReloadSeconds = 2;
constexpr size_t kMaxSecretBytes = 4096;

// Null without TLS. There is one for the process, since each has a thread.
absl::StatusOr<Provider> Certificates() {
  WEFT_RETURN_IF_ERROR(collnet::ProcessSettings().status());
  const std::string& folder = collnet::ProcessSettings()->tls_dir;
  if (folder.empty()) return nullptr;
  static std::mutex mutex;
  static auto& provider = *new Provider;
  const std::scoped_lock lock(mutex);
  if (provider != nullptr) return provider;
  for (const char* name : {"/ca.crt", "/tls.crt", "/tls.key"}) {
    if (access((folder + name).c_str(), R_OK) != 0) {
      return absl::InvalidArgumentError(
          base::ErrnoError(absl::StrCat("WEFT_TLS_DIR: reading ", folder, name)).message());
    }
  }
  auto fresh = std::make_shared<Provider::element_type>(folder + "/tls.key", folder + "/tls.crt",
                                                        folder + "/ca.crt", kReloadSeconds);
  if (const absl::Status status = fresh->ValidateCredentials(); !status.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat("WEFT_TLS_DIR=", folder, " must hold PEM files: ", status.message()));
  }
  return provider = fresh;
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> TrustOnly(const std::string& path) {
  std::ifstream file(path);
  if (!file) {
    return absl::InvalidArgumentError(base::ErrnoError("WEFT_CA_FILE: reading " + path).message());
  }
  grpc::SslCredentialsOptions options;
  std::getline(file, options.pem_root_certs, '\0');
  if (!absl::StrContains(options.pem_root_certs, "-----BEGIN CERTIFICATE-----"))
    return absl::InvalidArgumentError(absl::StrCat("WEFT_CA_FILE=", path, " must be a PEM file"));
  return grpc::SslCredentials(options);
}

}  // namespace

bool UsesTls() {
  return collnet::ProcessSettings().ok() && !collnet::ProcessSettings()->tls_dir.empty();
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> ClientCredentials(bool check_name) {
  WEFT_ASSIGN_OR_RETURN(const Provider provider, Certificates());
  if (provider == nullptr) {
    const std::string& ca_file = collnet::ProcessSettings()->ca_file;
    if (check_name && !ca_file.empty()) return TrustOnly(ca_file);
    return grpc::InsecureChannelCredentials();
  }
  tls::TlsChannelCredentialsOptions options;
  options.set_certificate_provider(provider);
  options.watch_root_certs();
  options.watch_identity_key_cert_pairs();
  if (!check_name) {
    options.set_certificate_verifier(std::make_shared<tls::NoOpCertificateVerifier>());
    options.set_check_call_host(false);
  }
  return tls::TlsCredentials(options);
}

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> ServerCredentials(
    bool require_certificate) {
  WEFT_ASSIGN_OR_RETURN(const Provider provider, Certificates());
  if (provider == nullptr) return grpc::InsecureServerCredentials();
  tls::TlsServerCredentialsOptions options(provider);
  options.watch_root_certs();
  options.watch_identity_key_cert_pairs();
  options.set_cert_request_type(require_certificate
                                    ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                                    : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  return tls::TlsServerCredentials(options);
}

absl::StatusOr<std::string> OwnToken() {
  WEFT_RETURN_IF_ERROR(collnet::ProcessSettings().status());
  const std::string& path = collnet::ProcessSettings()->token_file;
  if (path.empty()) return "";
  absl::StatusOr<std::string> token = ReadSecret(path);
  return token.ok() ? token
                    : absl::InvalidArgumentError(
                          absl::StrCat("WEFT_TOKEN_FILE: ", token.status().message()));
}

absl::StatusOr<std::string> ReadSecret(const std::string& path) {
  std::ifstream file(path);
  if (!file) return absl::InvalidArgumentError(base::ErrnoError("reading " + path).message());
  std::string text(kMaxSecretBytes + 1, '\0');
  text.resize(file.read(text.data(), std::ssize(text)).gcount());
  absl::StripAsciiWhitespace(&text);
  if (text.size() < 16 || text.size() > kMaxSecretBytes ||
      !std::ranges::all_of(text, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        absl::StrCat(path, " must hold one word of 16 to ", kMaxSecretBytes,
                     " printable characters, as from `openssl rand -hex 32`"));
  }
  return text;
}

}  // namespace weft::rpc
