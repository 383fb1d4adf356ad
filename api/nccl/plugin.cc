// The tables that NCCL looks up. They only translate: each version shares one implementation.
#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "api/nccl/abi.h"
#include "api/nccl/collnet/choice.h"
#include "api/nccl/collnet/coll_group.h"
#include "api/nccl/edge.h"
#include "api/nccl/net/net.h"
#include "api/nccl/profiler/profiler.h"
#include "api/nccl/runtime/monitor.h"
#include "api/nccl/runtime/runtime.h"
#include "api/nccl/tuner/tuner.h"
#include "base/signature_check.h"
#include "base/status.h"

namespace weft::nccl {
namespace {

constexpr char kName[] = "weft";

// Runs `body`, which returns a pointer or an error, and always writes `*out`: NCCL leaves stale
// values there.
Result Produce(void** out, auto body) noexcept {
  *out = nullptr;
  return Guard([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(*out, body());
    return absl::OkStatus();
  });
}

// Only called by tables whose init has succeeded.
template <bool kCollNet>
Result Devices(int* count) {
  return Guard([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const Runtime* runtime, Runtime::WithNetwork());
    *count = kCollNet && !runtime->settings().nccl_collnet
                 ? 0
                 : static_cast<int>(runtime->devices().size());
    return absl::OkStatus();
  });
}

template <typename Properties>
Result GetProperties(int device, Properties* properties) {
  return Guard([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const Runtime* runtime, Runtime::WithNetwork());
    WEFT_RETURN_IF_ERROR(runtime->CheckDevice(device));
    const NetDevice& found = runtime->devices()[device];
    *properties = {.name = found.name.c_str(),
                   .pci_path = found.pci_path.empty() ? nullptr : found.pci_path.c_str(),
                   .guid = static_cast<uint64_t>(device),
                   .pointer_kinds = found.pointer_kinds,
                   // NCCL finds no CollNet graph on a slower link, and goes on without it.
                   .mbps = std::max(static_cast<int>(found.mbps), 1000),
                   .port = 1,
                   .max_comms = 65536,
                   // Grouped receives would make NCCL share one connection among several ranks.
                   .max_grouped_receives = 1,
                   .fused_count = 1,
                   .fused = {device},
                   .max_p2p_bytes = NetPort::kMaxMessageBytes,
                   .max_collective_bytes = size_t{1} << 30,
                   .max_multi_request = 1,
                   .rail = -1,
                   .plane = -1};
    return absl::OkStatus();
  });
}

absl::StatusOr<std::span<std::byte>> HostMemory(void* data, size_t bytes, int pointer_kind) {
  if (pointer_kind != kHostPointer) {
    return absl::InvalidArgumentError("only host memory can be registered");
  }
  return std::span(static_cast<std::byte*>(data), bytes);
}

template <typename Request>
Result Test(absl::StatusOr<bool> (*test)(Request&, int*), void* request, int* done, int* bytes) {
  *done = 0;
  return Guard([&]() -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const bool finished, test(*static_cast<Request*>(request), bytes));
    *done = static_cast<int>(finished);
    return absl::OkStatus();
  });
}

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
    .test = [](void* request, int* done,
               int* bytes) { return Test(Net::Test, request, done, bytes); },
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
            auto* made = new CollContext{*runtime, Monitor::Join(*runtime, comm_id)};
            choice_on_this_thread = made->choice;
            return made;
          });
        },
    // NCCL merges each CollNet device with the net device of the same name and index.
    .devices = Devices<true>,
    .get_properties = GetProperties<Properties>,
    .listen =
        [](void* context, int device, void* handle, void** listener) {
          return Produce(listener, [&]() -> absl::StatusOr<SharedGroup*> {
            const auto& [runtime, monitor, choice] = *static_cast<CollContext*>(context);
            WEFT_RETURN_IF_ERROR(runtime.CheckDevice(device));
            auto group = std::make_shared<CollGroup>(runtime, monitor, device, handle);
            choice->Add(group);
            return new SharedGroup(std::move(group));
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
          return Guard([&] {
            const std::shared_ptr<Choice> choice = choice_on_this_thread.lock();
            *supported = static_cast<int>(CheckTypeAndOp(type, op).ok() &&
                                          (choice == nullptr || choice->KeepsCollNet()));
            return absl::OkStatus();
          });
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
    .test = [](void* request, int* done,
               int* bytes) { return Test(CollGroup::Test, request, done, bytes); },
    .close_coll = Delete<SharedGroup>,
    .close_listen = Delete<SharedGroup>,
    .finalize = Delete<CollContext>,
};

constexpr TunerTable kTuner = {
    .name = kName,
    .init =
        [](void** context, uint64_t, size_t ranks, size_t nodes, Logger logger, void*, void*) {
          Adopt(logger);
          return Produce(context, [&]() -> absl::StatusOr<Tuner*> {
            WEFT_ASSIGN_OR_RETURN(Runtime * runtime, Runtime::Get());
            runtime->NoteTuner();
            return new Tuner(runtime->settings().collnet, ranks, nodes,
                             runtime->settings().compression == collnet::Compression::kInt8);
          });
        },
    .get_coll_info =
        [](void* tuner, Function function, size_t bytes, int, float* costs, int algorithms,
           int protocols, int, int*) {
          const auto columns = static_cast<size_t>(protocols);
          static_cast<Tuner*>(tuner)->Adjust(function, bytes, {costs, algorithms * columns},
                                             columns);
          return Result::kSuccess;
        },
    .finalize = Delete<Tuner>,
};

constexpr TunerTableV6 kTunerV6 = {
    .v5 = kTuner,
    .get_chunk_size =
        [](void*, Function, size_t bytes, int algorithm, int, int channels, size_t* chunk_bytes) {
          *chunk_bytes =
              Tuner::ChunkBytes(static_cast<Algorithm>(algorithm), bytes, channels, *chunk_bytes);
          return Result::kSuccess;
        },
};

// NCCL ignores what the events return.
constexpr ProfilerTable kProfiler = {
    .name = kName,
    .init =
        [](void** context, uint64_t comm_id, int* wanted_events, const char* name, int nodes,
           int size, int rank, Logger logger) {
          Adopt(logger);
          return Produce(context, [&]() -> absl::StatusOr<Profiler*> {
            WEFT_ASSIGN_OR_RETURN(Runtime * runtime, Runtime::Get());
            runtime->NoteProfiler(rank, size);
            *wanted_events = Profiler::kEvents;
            return new Profiler(
                runtime->agent().page(), Monitor::Join(*runtime, comm_id),
                {.id = comm_id, .name = name == nullptr ? "" : name, .rank = rank, .size = size},
                nodes);
          });
        },
    .start_event =
        [](void* profiler, void** handle, Event* event) {
          return Produce(handle, [&]() -> absl::StatusOr<void*> {
            return profiler == nullptr ? nullptr : static_cast<Profiler*>(profiler)->Start(*event);
          });
        },
    .stop_event = [](void* handle) { return Release<void>(handle, Profiler::Stop); },
    .record_event_state = [](void*, int, void*) { return Result::kSuccess; },
    .finalize = Delete<Profiler>,
};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

extern const NetTable<PropertiesV11> ncclNetPlugin_v11 = kNet<PropertiesV11, 11>;
extern const NetTable<PropertiesV12> ncclNetPlugin_v12 = kNet<PropertiesV12, 12>;
extern const CollNetTable<PropertiesV11> ncclCollNetPlugin_v11 = kCollNet<PropertiesV11>;
extern const CollNetTable<PropertiesV12> ncclCollNetPlugin_v12 = kCollNet<PropertiesV12>;
extern const TunerTable ncclTunerPlugin_v5 = kTuner;
extern const TunerTableV6 ncclTunerPlugin_v6 = kTunerV6;
extern const ProfilerTable ncclProfiler_v5 = kProfiler;

// Marks the end of a training step. Does nothing before NCCL has loaded the plugin.
void weft_nccl_step() {
  if (!collnet::InForkedChild()) Runtime::MarkStep();
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace weft::nccl
