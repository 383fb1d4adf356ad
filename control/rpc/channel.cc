#include "control/rpc/channel.h"

#include <algorithm>
#include <chrono>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"
#include "base/headroom.h"
#include "base/status.h"
#include "control/rpc/address.h"
#include "control/rpc/credentials.h"
#include "grpcpp/create_channel.h"

namespace weft::rpc {

namespace {

// gRPC starts with the first channel and stops with the last, so channels share this.
absl::StatusOr<std::shared_ptr<void>> MakeRoomForGrpc() {
  static absl::NoDestructor<std::mutex> mutex;
  static absl::NoDestructor<std::weak_ptr<void>> running;
  const std::scoped_lock lock(*mutex);
  std::shared_ptr<void> token = running->lock();
  // Its pool has a thread for each core, from 4 to 16, and it has a few more.
  const int threads =
      std::clamp<int>(static_cast<int>(std::thread::hardware_concurrency()), 4, 16) + 8;
  const absl::Status status = base::CheckHeadroom(
      token != nullptr ? base::Headroom{.descriptors = 4} : base::Headroom{16, threads, 32 << 20});
  if (!status.ok())
    return absl::Status(status.code(), absl::StrCat("no room to start gRPC: ", status.message()));
  if (token == nullptr) *running = token = std::make_shared<int>();
  return token;
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::Channel>> Dial(std::string_view address, bool check_name) {
  WEFT_ASSIGN_OR_RETURN(std::shared_ptr<void> running, MakeRoomForGrpc());
  WEFT_ASSIGN_OR_RETURN(const auto credentials, ClientCredentials(check_name));
  WEFT_RETURN_IF_ERROR(OwnToken().status());
  WEFT_ASSIGN_OR_RETURN(const HostPort parsed, ParseHostPort(address));
  const std::string target = absl::StrCat("dns:///", parsed.ToString());
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // A shared connection would bring its backoff along to the next Dial.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  // Despite its name, this is how long one attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 500);
  arguments.SetInt(GRPC_ARG_DNS_ARES_QUERY_TIMEOUT_MS, 5000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  arguments.SetInt("grpc.http2.ping_timeout_ms", 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetMaxReceiveMessageSize(256 << 20);
  const auto both =
      std::make_shared<std::pair<std::shared_ptr<grpc::Channel>, std::shared_ptr<void>>>(
          grpc::CreateCustomChannel(target, credentials, arguments), std::move(running));
  return std::shared_ptr<grpc::Channel>(both, both->first.get());
}

void Prepare(grpc::ClientContext& context, Nanos timeout) {
  if (const std::string token = OwnToken().value_or(""); !token.empty())
    context.AddMetadata("authorization", "Bearer " + token);
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::nanoseconds(timeout));
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, 2048))};
}

}  // namespace weft::rpc
