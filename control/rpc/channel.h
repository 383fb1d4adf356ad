// What every gRPC client in Weft shares, and the conversions between the two kinds of status.
#ifndef WEFT_CONTROL_RPC_CHANNEL_H_
#define WEFT_CONTROL_RPC_CHANNEL_H_

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "grpcpp/channel.h"
#include "grpcpp/client_context.h"
#include "grpcpp/support/status.h"

namespace weft::rpc {

// A channel to HOST:PORT, with a connection of its own. It ignores
// proxy variables, and notices a silent server within 20 s. Does not block.
//
// After kUnavailable, dial again instead of waiting for the channel: once a name has failed to
// resolve, gRPC waits up to two minutes before it looks again.
absl::StatusOr<std::shared_ptr<grpc::Channel>> Dial(std::string_view address,
                                                    bool check_name = true);

// Gives a call its deadline and this process's token.
void Prepare(grpc::ClientContext& context, Nanos timeout);

absl::Status FromGrpc(const grpc::Status& status);
// Long messages are cut, since a peer drops a call whose trailers are too large.
grpc::Status ToGrpc(const absl::Status& status);

}  // namespace weft::rpc

#endif  // WEFT_CONTROL_RPC_CHANNEL_H_
