// This process's certificates and token, from WEFT_TLS_DIR and WEFT_TOKEN_FILE. The files may be
// replaced at any time. Thread-safe.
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
// Without `check_name` the server may have any certificate from the CA.
absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> ClientCredentials(bool check_name);
absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> ServerCredentials();

// Empty if none is set.
absl::StatusOr<std::string> OwnToken();
// A short file's one word. The error never shows its content.
absl::StatusOr<std::string> ReadSecret(const std::string& path);

}  // namespace weft::rpc

#endif  // WEFT_CONTROL_RPC_CREDENTIALS_H_
