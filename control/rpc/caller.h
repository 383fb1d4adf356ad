#ifndef WEFT_CONTROL_RPC_CALLER_H_
#define WEFT_CONTROL_RPC_CALLER_H_

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/status.h"
#include "control/rpc/channel.h"

namespace weft::rpc {

// Unary calls to a server that may come and go, one at a time, which another thread can cut short.
template <typename Service>
class Caller {
 public:
  explicit Caller(std::string address) : address_(std::move(address)) {}

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Service::Stub::*method)(grpc::ClientContext*,
                                                                      const Request&, Response*),
                                const Request& request, Nanos timeout) {
    if (stub_ == nullptr) {
      WEFT_ASSIGN_OR_RETURN(const auto channel, Dial(address_));
      stub_ = Service::NewStub(channel);
    }
    grpc::ClientContext context;
    Prepare(context, timeout);
    Track(&context);
    Response response;
    absl::Status status = FromGrpc((*stub_.*method)(&context, request, &response));
    Track(nullptr);
    if (status.ok()) return response;
    stub_.reset();
    return status;
  }

  // Ends the call in progress, and all later ones. From any thread.
  void Cancel() {
    const std::scoped_lock lock(mutex_);
    cancelled_ = true;
    if (context_ != nullptr) context_->TryCancel();
  }

 private:
  void Track(grpc::ClientContext* context) {
    const std::scoped_lock lock(mutex_);
    context_ = context;
    if (cancelled_ && context != nullptr) context->TryCancel();
  }

  const std::string address_;
  std::unique_ptr<typename Service::Stub> stub_;
  std::mutex mutex_;
  grpc::ClientContext* context_ = nullptr;
  bool cancelled_ = false;
};

}  // namespace weft::rpc

#endif  // WEFT_CONTROL_RPC_CALLER_H_
