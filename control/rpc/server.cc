#include "control/rpc/server.h"

#include <chrono>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "base/address.h"
#include "base/log.h"
#include "base/status.h"
#include "control/rpc/address.h"
#include "control/rpc/credentials.h"
#include "grpcpp/ext/proto_server_reflection_plugin.h"
#include "grpcpp/health_check_service_interface.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"

namespace weft::rpc {

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const std::string& address,
                                                      const std::vector<grpc::Service*>& services,
                                                      const Gate& gate) {
  WEFT_ASSIGN_OR_RETURN(const auto credentials, ServerCredentials(!gate.takes_accounts()));
  static std::once_flag once;
  std::call_once(once, [] {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  });
  WEFT_ASSIGN_OR_RETURN(HostPort bound, ParseHostPort(address));
  grpc::ServerBuilder builder;
  // By default a second server could share the port, and ranks would be split between the two.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // A deleted pod's connection just goes quiet.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  builder.AddChannelArgument("grpc.http2.ping_timeout_ms", 10'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 5000);
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000);
  builder.SetMaxReceiveMessageSize(16 << 20);
  int port = 0;
  builder.AddListeningPort("dns:///" + bound.ToString(), credentials, &port);
  for (grpc::Service* service : services) builder.RegisterService(service);
  std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (server == nullptr) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on ", address, ": the port is taken, or the address is not this host's"));
  }
  const bool loopback = bound.host == "localhost" || bound.host == "[::1]" ||
                        (base::Address::Parse(bound.host).has_value() &&
                         base::Address::Parse(bound.host)->loopback());
  if (!loopback && (!UsesTls() || gate.open())) {
    base::LogWarning(absl::StrCat(
        "listening on ", address, " with no ", UsesTls() ? "" : "TLS (WEFT_TLS_DIR)",
        !UsesTls() && gate.open() ? " and no " : "", gate.open() ? "tokens (--tokens)" : "",
        ": whoever reaches it may be able to join, read and abort jobs"));
  }
  bound.port = static_cast<uint16_t>(port);
  return std::unique_ptr<Server>(new Server(std::move(server), bound.ToString()));
}

Server::Server(std::unique_ptr<grpc::Server> server, std::string address)
    : server_(std::move(server)), address_(std::move(address)) {}

Server::~Server() { server_->Shutdown(std::chrono::system_clock::now()); }

}  // namespace weft::rpc
