// The tuner's tables. They only translate: each version shares one implementation.
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "api/nccl/abi.h"
#include "api/nccl/edge.h"
#include "api/nccl/runtime/monitor.h"
#include "api/nccl/runtime/runtime.h"
#include "api/nccl/tuner/tuner.h"
#include "base/log.h"
#include "base/status.h"

namespace weft::nccl {
namespace {

struct Context {
  Tuner tuner;
  std::shared_ptr<Monitor> monitor;  // Null if NCCL uses none of Weft's other tables.
  bool may_advise = false;  // It has yet to say how to get CollNet, and that would be of use.
};

Result Init(void** context, std::optional<uint64_t> comm_id, size_t ranks, size_t nodes,
            Logger logger) {
  Adopt(logger);
  return Produce(context, [&]() -> absl::StatusOr<Context*> {
    WEFT_ASSIGN_OR_RETURN(Runtime * runtime, Runtime::Get());
    runtime->NoteTuner();
    std::shared_ptr<Monitor> monitor = Monitor::Find(comm_id);
    if (monitor != nullptr) monitor->set_shape({static_cast<int>(ranks), static_cast<int>(nodes)});
    const collnet::Settings& settings = runtime->settings();
    const TunerFacts facts = {.int8 = settings.compression == collnet::Compression::kInt8,
                              .rdma = runtime->UsesRdma(),
                              .nccl_version = NcclVersion()};
    return new Context{{settings.collnet, ranks, nodes, facts},
                       std::move(monitor),
                       settings.nccl_collnet && !facts.rdma && !settings.tcp_devices.has_value()};
  });
}

constexpr TunerTable kTuner = {
    .name = kName,
    .init = [](void** context, uint64_t comm_id, size_t ranks, size_t nodes, Logger logger, void*,
               void*) { return Init(context, comm_id, ranks, nodes, logger); },
    .get_coll_info =
        [](void* context, Function function, size_t bytes, int, float* costs, int algorithms,
           int protocols, int, int*) {
          auto& [tuner, monitor, may_advise] = *static_cast<Context*>(context);
          // A rank with no connection to another node makes no other call that can fail.
          if (monitor != nullptr && monitor->stopped())
            return Guard([&monitor = *monitor] { return monitor.status(); });
          const auto columns = static_cast<size_t>(protocols);
          if (may_advise &&
              tuner.LacksDevices(function, bytes, {costs, algorithms * columns}, columns)) {
            may_advise = false;
            Guard([] {
              base::LogWarningOnce(
                  "this NCCL runs CollNet only if each rank of a node has a device, so reducers "
                  "and int8 go unused; set WEFT_TCP_DEVICES to the ranks of a node");
              return absl::OkStatus();
            });
          }
          tuner.Adjust(function, bytes, {costs, algorithms * columns}, columns);
          return Result::kSuccess;
        },
    .finalize = Delete<Context>,
};

constexpr TunerTableV4 kTunerV4 = {
    .name = kName,
    .init = [](size_t ranks, size_t nodes, Logger logger,
               void** context) { return Init(context, std::nullopt, ranks, nodes, logger); },
    .get_coll_info = kTuner.get_coll_info,
    .finalize = kTuner.finalize,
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

}  // namespace

#pragma GCC visibility push(default)
extern "C" {
extern const TunerTableV4 ncclTunerPlugin_v4 = kTunerV4;
extern const TunerTable ncclTunerPlugin_v5 = kTuner;
extern const TunerTableV6 ncclTunerPlugin_v6 = kTunerV6;
}
#pragma GCC visibility pop

}  // namespace weft::nccl
