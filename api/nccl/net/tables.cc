// The net's tables. They only translate: each version shares one implementation.
#include <cstddef>
#include <cstdint>
#include <memory>

#include "api/nccl/abi.h"
#include "api/nccl/edge.h"
#include "api/nccl/net/net.h"
#include "api/nccl/properties.h"
#include "api/nccl/runtime/monitor.h"
#include "api/nccl/runtime/runtime.h"
#include "base/status.h"

namespace weft::nccl {
namespace {

Link& AsLink(void* link) { return *static_cast<Link*>(link); }

Result CloseLink(void* link) {
  return Release<Link>(link, [](Link* typed) { typed->net.Close(*typed); });
}

Result Post(void* link, void* data, size_t bytes, void* region, bool polled, void** request) {
  return Produce(request, [&] {
    return AsLink(link).net.Post(AsLink(link), {static_cast<std::byte*>(data), bytes},
                                 static_cast<Registrations*>(region), polled);
  });
}

Result Register(void* link, void* data, size_t bytes, int pointer_kind, uint64_t offset, int fd,
                void** region) {
  return Produce(region, [&] {
    return Net::Register(
        AsLink(link),
        {{static_cast<std::byte*>(data), bytes}, pointer_kind != kHostPointer, fd, offset});
  });
}

template <typename Properties, int kVersion>
constexpr NetTable<Properties> kNet = {
    .name = kName,
    .init =
        [](void** context, uint64_t comm_id, void*, Logger logger, void*) {
          Adopt(logger);
          return Produce(context, [&]() -> absl::StatusOr<Net*> {
            WEFT_ASSIGN_OR_RETURN(Runtime * runtime, Runtime::WithNetwork());
            runtime->NoteNetVersion(kVersion);
            return new Net(*runtime, Monitor::Begin(*runtime, comm_id));
          });
        },
    .devices = Devices<false>,
    .get_properties = GetProperties<Properties>,
    .listen =
        [](void* net, int device, void* handle, void** listener) {
          return Produce(listener, [&] { return static_cast<Net*>(net)->Listen(device, handle); });
        },
    .connect =
        [](void* net, int device, void* handle, void** sender, void**) {
          return Produce(sender, [&] { return static_cast<Net*>(net)->Connect(device, handle); });
        },
    .accept =
        [](void* listener, void** receiver, void**) {
          return Produce(receiver, [&] { return AsLink(listener).net.Accept(AsLink(listener)); });
        },
    .reg_mr =
        [](void* link, void* data, size_t bytes, int pointer_kind, void** region) {
          return Register(link, data, bytes, pointer_kind, 0, -1, region);
        },
    .reg_mr_dma_buf = Register,
    .dereg_mr =
        [](void* link, void* region) {
          return Release<Registrations>(
              region, [&](Registrations* typed) { Net::Deregister(AsLink(link), typed); });
        },
    .isend = [](void* sender, void* data, size_t bytes, int, void* region, void*,
                void** request) { return Post(sender, data, bytes, region, false, request); },
    .irecv =
        [](void* receiver, int count, void** data, size_t* bytes, int*, void** regions, void**,
           void** request) {
          if (count != 1) return Report(absl::InvalidArgumentError("receives cannot be grouped"));
          const bool hinted = reinterpret_cast<uintptr_t>(*request) == kPolledReceive;
          return Post(receiver, *data, *bytes, *regions, hinted, request);
        },
    .iflush =
        [](void* receiver, int, void** data, int* bytes, void** regions, void** request) {
          return Produce(request, [&] {
            return AsLink(receiver).net.Flush(
                AsLink(receiver), {static_cast<std::byte*>(*data), static_cast<size_t>(*bytes)},
                static_cast<Registrations*>(*regions));
          });
        },
    .test = TestRequest<Transfer, Net::Test>,
    .close_send = CloseLink,
    .close_recv = CloseLink,
    .close_listen = CloseLink,
    .finalize = Delete<Net>,
    .set_attributes =
        [](void* net, NetAttributes* attributes) {
          static_cast<Net*>(net)->SetChannels(attributes->most_channels);
          return Result::kSuccess;
        },
};

// v10 names no communicator. But each has a service thread of its own, which makes and closes its
// links and then ends, so that thread's life stands in for the context's.
absl::StatusOr<Net*> NetOfThisThread() {
  thread_local std::unique_ptr<Net, decltype(&Delete<Net>)> net(nullptr, Delete<Net>);
  if (net == nullptr) {
    WEFT_ASSIGN_OR_RETURN(Runtime * runtime, Runtime::WithNetwork());
    net.reset(new Net(*runtime, Monitor::OfServiceThread(*runtime)));
    net->SetChannels(2);  // NCCL does not say, and never has fewer.
  }
  return net.get();
}

absl::StatusOr<bool> TestV10(Transfer& transfer, int* bytes) {
  transfer.flow->net.monitor().FollowProgressThread();
  return Net::Test(transfer, bytes);
}

constexpr const auto& kLater = kNet<PropertiesV11, 11>;
constexpr NetTableV10 kNetV10 = {
    .name = kName,
    .init =
        [](Logger logger, void*) {
          Adopt(logger);
          return Guard([]() -> absl::Status {
            WEFT_ASSIGN_OR_RETURN(Runtime * runtime, Runtime::WithNetwork());
            runtime->NoteNetVersion(10);
            return absl::OkStatus();
          });
        },
    .devices = kLater.devices,
    .get_properties = GetPropertiesV10,
    .listen =
        [](int device, void* handle, void** listener) {
          return Produce(listener, [&]() -> absl::StatusOr<Link*> {
            WEFT_ASSIGN_OR_RETURN(Net * net, NetOfThisThread());
            return net->Listen(device, handle);
          });
        },
    .connect =
        [](int device, void*, void* handle, void** sender, void**) {
          return Produce(sender, [&]() -> absl::StatusOr<Link*> {
            WEFT_ASSIGN_OR_RETURN(Net * net, NetOfThisThread());
            return net->Connect(device, handle);
          });
        },
    .accept = kLater.accept,
    .reg_mr = kLater.reg_mr,
    .reg_mr_dma_buf = kLater.reg_mr_dma_buf,
    .dereg_mr = kLater.dereg_mr,
    .isend = kLater.isend,
    .irecv = kLater.irecv,
    .iflush = kLater.iflush,
    .test = TestRequest<Transfer, TestV10>,
    .close_send = kLater.close_send,
    .close_recv = kLater.close_recv,
    .close_listen = kLater.close_listen,
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
extern const NetTableV10 ncclNetPlugin_v10 = kNetV10;
extern const NetTable<PropertiesV11> ncclNetPlugin_v11 = kNet<PropertiesV11, 11>;
extern const NetTable<PropertiesV12> ncclNetPlugin_v12 = kNet<PropertiesV12, 12>;
}
#pragma GCC visibility pop

}  // namespace weft::nccl
