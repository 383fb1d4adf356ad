// JSON over HTTPS, as the API server speaks it. Only this wraps the HTTP library, which is slow to
// compile.
#ifndef WEFT_CONTROL_KUBERNETES_HTTPS_H_
#define WEFT_CONTROL_KUBERNETES_HTTPS_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace weft::kubernetes {

struct Post {
  std::string server;  // https://HOST[:PORT]
  std::string path;
  std::string ca_file;
  std::string token;
  std::string body;
};

// Returns the body of a success within 3 s, or kUnavailable. Thread-safe.
absl::StatusOr<std::string> Send(const Post& post);

// Answers posts to one path until it is destroyed.
class HttpsServer {
 public:
  // Runs on several threads at once. An error becomes status 400.
  using Handler = std::function<absl::StatusOr<std::string>(const std::string& body)>;

  // `address` is as for metrics::Exporter. `tls_dir` has tls.crt and tls.key, which are read for
  // each connection, so they may be replaced.
  static absl::StatusOr<std::unique_ptr<HttpsServer>> Start(const std::string& address,
                                                            const std::string& tls_dir,
                                                            const std::string& path,
                                                            Handler handler);
  virtual ~HttpsServer() = default;

  // With the port that was bound.
  virtual const std::string& address() const = 0;
};

}  // namespace weft::kubernetes

#endif  // WEFT_CONTROL_KUBERNETES_HTTPS_H_
