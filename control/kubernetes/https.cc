#include "control/kubernetes/https.h"

#include <chrono>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/process.h"
#include "base/status.h"
#include "control/rpc/address.h"

#define CPPHTTPLIB_OPENSSL_SUPPORT
#include "httplib.h"

namespace weft::kubernetes {
namespace {

constexpr char kJson[] = "application/json";
constexpr std::chrono::seconds kTimeout(3);
// Twice the most that the API server takes for an object.
constexpr size_t kMaxBodyBytes = 6 << 20;
// A connection holds a thread, and the API server opens one for each pod that is being made.
constexpr size_t kThreads = 4;
constexpr size_t kMostThreads = 128;
constexpr size_t kMostWaiting = 512;

class Server final : public HttpsServer {
 public:
  explicit Server(const std::string& tls_dir)
      : certificate_(tls_dir + "/tls.crt"),
        key_(tls_dir + "/tls.key"),
        server_(certificate_.c_str(), key_.c_str()) {}
  ~Server() override {
    server_.stop();
    if (thread_.joinable()) thread_.join();
  }

  absl::Status Listen(rpc::HostPort where, const std::string& path, Handler handler) {
    if (!server_.is_valid()) {
      return absl::InvalidArgumentError(absl::StrCat(
          certificate_, " and ", key_, " must be a certificate and its key, as PEM files"));
    }
    SSL_CTX_set_cert_cb(static_cast<SSL_CTX*>(server_.tls_context()), Reload, this);
    server_.new_task_queue = [] {
      return new httplib::ThreadPool(kThreads, kMostThreads, kMostWaiting);
    };
    server_.set_payload_max_length(kMaxBodyBytes);
    server_.set_keep_alive_timeout(1);
    // By default a second server could share the port.
    server_.set_socket_options([](socket_t socket) {
      const int on = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    });
    server_.Post(path, [handler = std::move(handler)](const httplib::Request& request,
                                                      httplib::Response& response) {
      const absl::StatusOr<std::string> answer = handler(request.body);
      if (answer.ok()) return response.set_content(*answer, kJson);
      response.status = httplib::BadRequest_400;
      response.set_content(std::string(answer.status().message()), "text/plain");
    });
    const std::string host(absl::StripSuffix(absl::StripPrefix(where.host, "["), "]"));
    // "::" takes both families, and fails on a kernel without IPv6.
    if (!(host == "0.0.0.0" && Bind("::", where.port)) && !Bind(host, where.port)) {
      return absl::UnavailableError(
          absl::StrCat("cannot listen on ", where.ToString(),
                       ": the port is taken, or the address is not this host's"));
    }
    address_ = where.ToString();
    WEFT_ASSIGN_OR_RETURN(thread_,
                          base::StartThread("weft-https", [this] { server_.listen_after_bind(); }));
    server_.wait_until_ready();
    return absl::OkStatus();
  }

  const std::string& address() const override { return address_; }

 private:
  static int Reload(SSL* connection, void* self) {
    const auto& server = *static_cast<const Server*>(self);
    return static_cast<int>(
        SSL_use_certificate_chain_file(connection, server.certificate_.c_str()) == 1 &&
        SSL_use_PrivateKey_file(connection, server.key_.c_str(), SSL_FILETYPE_PEM) == 1);
  }

  bool Bind(const std::string& host, uint16_t& port) {
    if (port != 0) return server_.bind_to_port(host, port);
    const int chosen = server_.bind_to_any_port(host);
    if (chosen > 0) port = static_cast<uint16_t>(chosen);
    return chosen > 0;
  }

  const std::string certificate_;
  const std::string key_;
  httplib::SSLServer server_;
  std::string address_;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::string> Send(const Post& post) {
  httplib::Client client(post.server);
  client.set_ca_cert_path(post.ca_file);
  client.set_bearer_token_auth(post.token);
  client.set_connection_timeout(kTimeout);
  client.set_max_timeout(kTimeout);
  httplib::Result result = client.Post(post.path, post.body, kJson);
  if (!result) return absl::UnavailableError(httplib::to_string(result.error()));
  if (result->status / 100 == 2) return std::move(result->body);
  return absl::UnavailableError(
      absl::StrCat("status ", result->status, ": ", result->body.substr(0, 400)));
}

absl::StatusOr<std::unique_ptr<HttpsServer>> HttpsServer::Start(const std::string& address,
                                                                const std::string& tls_dir,
                                                                const std::string& path,
                                                                Handler handler) {
  WEFT_ASSIGN_OR_RETURN(rpc::HostPort where, rpc::ParseHostPort(address));
  auto server = std::make_unique<Server>(tls_dir);
  WEFT_RETURN_IF_ERROR(server->Listen(std::move(where), path, std::move(handler)));
  return server;
}

}  // namespace weft::kubernetes
