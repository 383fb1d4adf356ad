// CollNet's tables. They only translate: each version shares one implementation.
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "api/nccl/abi.h"
#include "api/nccl/collnet/choice.h"
#include "api/nccl/collnet/coll_group.h"
#include "api/nccl/edge.h"
#include "api/nccl/properties.h"
#include "api/nccl/runtime/monitor.h"
#include "api/nccl/runtime/runtime.h"
#include "base/signature_check.h"
#include "base/status.h"

namespace weft::nccl {
namespace {

absl::StatusOr<std::span<std::byte>> HostMemory(void* data, size_t bytes, int pointer_kind) {
  if (pointer_kind != kHostPointer) {
    return absl::InvalidArgumentError("only host memory can be registered");
  }
  return std::span(static_cast<std::byte*>(data), bytes);
}

struct CollContext {
  Runtime& runtime;
  std::shared_ptr<Monitor> monitor;
  std::shared_ptr<Choice> choice = std::make_shared<Choice>();
};

// reduce_support names no communicator. It is asked on the thread that called init for it, except
// for one that was split off with shared resources.
thread_local std::weak_ptr<Choice> choice_on_this_thread;

// A listener and the group that it becomes are closed one by one.
using SharedGroup = std::shared_ptr<CollGroup>;

CollGroup& AsGroup(void* group) { return **static_cast<SharedGroup*>(group); }

absl::StatusOr<SharedGroup*> Listen(Runtime& runtime, std::shared_ptr<Monitor> monitor,
                                    Choice& choice, int device, void* handle) {
  WEFT_RETURN_IF_ERROR(runtime.CheckDevice(device));
  if (monitor == nullptr) return absl::InvalidArgumentError("CollNet has no device");
  auto group = std::make_shared<CollGroup>(runtime, std::move(monitor), device, handle);
  choice.Add(group);
  return new SharedGroup(std::move(group));
}

// `choice` may be null.
Result Supports(Choice* choice, int type, int op, int* supported) {
  return Guard([&] {
    *supported = static_cast<int>(CheckTypeAndOp(type, op).ok() &&
                                  (choice == nullptr || choice->KeepsCollNet()));
    return absl::OkStatus();
  });
}

Result RunExtent(void* group, Kind kind, int type, int op, const Extent& extent, int part_count,
                 const Part* whole, void* mine, void** request) {
  return Produce(request, [&]() -> absl::StatusOr<CollGroup::Call*> {
    WEFT_RETURN_IF_ERROR(CheckTypeAndOp(type, op));
    if (part_count != 1 || whole->bytes != extent.bytes) {
      return absl::InvalidArgumentError("NCCL's window must come as one buffer of the same size");
    }
    return AsGroup(group).RunExtent({kind, static_cast<DataType>(type), static_cast<ReduceOp>(op)},
                                    extent, whole->address, mine);
  });
}

template <typename Properties>
constexpr CollNetTable<Properties> kCollNet = {
    .name = kName,
    .init =
        [](void** context, uint64_t comm_id, Logger logger) {
          Adopt(logger);
          return Produce(context, [&]() -> absl::StatusOr<CollContext*> {
            WEFT_ASSIGN_OR_RETURN(Runtime * runtime, Runtime::WithNetwork());
            auto* made = new CollContext{*runtime};
            // NCCL never finalizes a CollNet that has no device.
            if (runtime->offers_collnet()) made->monitor = Monitor::Join(*runtime, comm_id);
            choice_on_this_thread = made->choice;
            return made;
          });
        },
    // NCCL merges each CollNet device with the net device of the same name and index.
    .devices = Devices<true>,
    .get_properties = GetProperties<Properties>,
    .listen =
        [](void* context, int device, void* handle, void** listener) {
          return Produce(listener, [&] {
            const auto& [runtime, monitor, choice] = *static_cast<CollContext*>(context);
            return Listen(runtime, monitor, *choice, device, handle);
          });
        },
    .connect =
        [](void** handles, int size, int rank, void* listener, void** group) {
          return Produce(group, [&]() -> absl::StatusOr<SharedGroup*> {
            if (rank < 0 || rank >= size) return absl::InvalidArgumentError("no such rank");
            AsGroup(listener).Connect({handles, static_cast<size_t>(size)}, rank);
            return new SharedGroup(*static_cast<SharedGroup*>(listener));
          });
        },
    .reduce_support =
        [](int type, int op, int* supported) {
          return Supports(choice_on_this_thread.lock().get(), type, op, supported);
        },
    .reg_mr =
        [](void* group, void* data, size_t bytes, int pointer_kind, void** region) {
          return Produce(region, [&]() -> absl::StatusOr<CollGroup::Memory*> {
            WEFT_ASSIGN_OR_RETURN(const auto memory, HostMemory(data, bytes, pointer_kind));
            return AsGroup(group).Register(memory);
          });
        },
    .dereg_mr =
        [](void* group, void* region) {
          return Release<CollGroup::Memory>(
              region, [&](const CollGroup::Memory* memory) { AsGroup(group).Deregister(memory); });
        },
    .iallreduce =
        [](void* group, void* in, void* out, size_t count, int type, int op, void*, void*,
           void** request) {
          return Produce(request, [&]() -> absl::StatusOr<CollGroup::Call*> {
            WEFT_RETURN_IF_ERROR(CheckTypeAndOp(type, op));
            return AsGroup(group).Allreduce(in, out, count, static_cast<DataType>(type),
                                            static_cast<ReduceOp>(op));
          });
        },
    .iallgather =
        [](void* group, void* in, int part_count, Part* out, size_t slice, size_t offset,
           size_t bytes, void*, void** request) {
          return RunExtent(group, Kind::kAllgather, static_cast<int>(DataType::kUint8), 0,
                           {slice, offset, bytes}, part_count, out, in, request);
        },
    .ireducescatter =
        [](void* group, int part_count, Part* in, void* out, size_t slice, size_t offset,
           size_t bytes, int type, int op, void*, void** request) {
          return RunExtent(group, Kind::kReduceScatter, type, op, {slice, offset, bytes},
                           part_count, in, out, request);
        },
    // Host memory needs no flush, which a null request says.
    .iflush =
        [](void*, void*, int, void*, void** request) {
          *request = nullptr;
          return Result::kSuccess;
        },
    .test = TestRequest<CollGroup::Call, CollGroup::Test>,
    .close_coll = Delete<SharedGroup>,
    .close_listen = Delete<SharedGroup>,
    .finalize = Delete<CollContext>,
};

// v10 has no context, and asks reduce_support on another thread than the one that listened, so all
// communicators share a choice. Two that start at once may get each other's answer, but NCCL still
// tells all ranks of each the same.
Choice& SharedChoice() {
  static auto* const choice = new Choice;
  return *choice;
}

absl::StatusOr<bool> TestV10(CollGroup::Call& call, int* bytes) {
  call.group.monitor().FollowProgressThread();
  return CollGroup::Test(call, bytes);
}

constexpr const auto& kLater = kCollNet<PropertiesV11>;
constexpr CollNetTableV10 kCollNetV10 = {
    .name = kName,
    .init =
        [](Logger logger) {
          Adopt(logger);
          return Guard([] { return Runtime::WithNetwork().status(); });
        },
    .devices = kLater.devices,
    .get_properties = GetPropertiesV10,
    .listen =
        [](int device, void* handle, void** listener) {
          return Produce(listener, [&]() -> absl::StatusOr<SharedGroup*> {
            WEFT_ASSIGN_OR_RETURN(Runtime * runtime, Runtime::WithNetwork());
            return Listen(*runtime, Monitor::OfServiceThread(*runtime), SharedChoice(), device,
                          handle);
          });
        },
    .connect = kLater.connect,
    .reduce_support = [](int type, int op,
                         int* supported) { return Supports(&SharedChoice(), type, op, supported); },
    .reg_mr = kLater.reg_mr,
    .dereg_mr = kLater.dereg_mr,
    .iallreduce = kLater.iallreduce,
    .iallgather = kLater.iallgather,
    .ireducescatter = kLater.ireducescatter,
    .iflush = kLater.iflush,
    .test = TestRequest<CollGroup::Call, TestV10>,
    .close_coll = kLater.close_coll,
    .close_listen = kLater.close_listen,
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
extern const CollNetTableV10 ncclCollNetPlugin_v10 = kCollNetV10;
extern const CollNetTable<PropertiesV11> ncclCollNetPlugin_v11 = kCollNet<PropertiesV11>;
extern const CollNetTable<PropertiesV12> ncclCollNetPlugin_v12 = kCollNet<PropertiesV12>;
}
#pragma GCC visibility pop

}  // namespace weft::nccl
