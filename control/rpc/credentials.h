// This process's certificates and token, from WEFT_TLS_DIR, WEFT_CA_FILE and WEFT_TOKEN_FILE. The
// files may be replaced at any time. Thread-safe.
#ifndef WEFT_CONTROL_RPC_CREDENTIALS_H_
#define WEFT_CONTROL_RPC_CREDENTIALS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace grpc {
class ChannelCredentials;
class ServerCredentials;
}  // namespace grpc

namespace weft::rpc {

bool UsesTls();
// Without `check_name` the server is a sidecar. That may have any certificate from the CA, and has
// none if this process has none.
absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> ClientCredentials(bool check_name);
// A client's certificate is always checked if it shows one.
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> ServerCredentials(
    bool require_certificate);

// Empty if none is set.
absl::StatusOr<std::string> OwnToken();
// A short file's one word. The error never shows its content.
absl::StatusOr<std::string> ReadSecret(const std::string& path);

}  // namespace weft::rpc

#endif  // WEFT_CONTROL_RPC_CREDENTIALS_H_
