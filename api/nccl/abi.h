// The binary interface between NCCL and its plugins. No NCCL package ships these headers, so the
// layouts are declared here and pinned by abi_test.cc.
//
//   NCCL           net and CollNet   tuner   profiler
//   2.26           v10               v4      v3
//   2.27           v10               v4      v4
//   2.28           v11               v5      v5
//   2.29           v11               v5      v6
//   2.30 to 2.32   v12               v6      v6
#ifndef WEFT_API_NCCL_ABI_H_
#define WEFT_API_NCCL_ABI_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace weft::nccl {

enum class Result : int {
  kSuccess = 0,
  kSystemError = 2,
  kInternalError = 3,
  kInvalidArgument = 4,
  kInvalidUsage = 5,
  kRemoteError = 6,
};

enum class Function : int { kBroadcast, kReduce, kAllgather, kReduceScatter, kAllreduce };

inline constexpr int kLogWarn = 2;
inline constexpr int kLogInfo = 3;
inline constexpr unsigned long kLogInit = 0x1;
inline constexpr unsigned long kLogNet = 0x10;
inline constexpr unsigned long kLogAll = ~0UL;
using Logger = void (*)(int level, unsigned long subsystems, const char* file, int line,
                        const char* format, ...);

inline constexpr size_t kHandleBytes = 128;
inline constexpr int kHostPointer = 1;
inline constexpr int kCudaPointer = 2;
inline constexpr int kDmaBufPointer = 4;
// What `*request` holds on entry to irecv when the GPU polls flags in the buffer (LL and LL128).
inline constexpr uintptr_t kPolledReceive = 1;

template <size_t kMaxFused>
struct DeviceProperties {
  const char* name;
  const char* pci_path;
  uint64_t guid;
  int pointer_kinds;
  int registration_is_global;
  int force_flush;
  int mbps;
  int port;
  float latency_us;
  int max_comms;
  int max_grouped_receives;
  int offload_type;
  int offload_version;
  int fused_count;
  std::array<int, kMaxFused> fused;
  size_t max_p2p_bytes;
  size_t max_collective_bytes;
  int max_multi_request;
  // From v12. In v11 these four bytes are the struct's padding.
  int16_t rail;
  int16_t plane;
};
using PropertiesV11 = DeviceProperties<4>;
using PropertiesV12 = DeviceProperties<8>;
// The start of v11's.
using PropertiesV10 = std::array<std::byte, offsetof(PropertiesV11, max_multi_request)>;

// A slot that NCCL allows to be null, and that Weft leaves so.
using UnusedSlot = void (*)();

// What NCCL expects of its next connections or transfers. Fields after these are not read.
struct NetAttributes {
  int32_t most_peers;  // That it sends to at once.
  int32_t least_peers;
  int32_t most_channels;  // To each. -1 if it does not say.
};

template <typename Properties>
struct NetTable {
  const char* name;
  Result (*init)(void** context, uint64_t comm_id, void* config, Logger logger, void* profiler);
  Result (*devices)(int* count);
  Result (*get_properties)(int device, Properties* properties);
  Result (*listen)(void* context, int device, void* handle, void** listener);
  Result (*connect)(void* context, int device, void* handle, void** sender, void** offload);
  Result (*accept)(void* listener, void** receiver, void** offload);
  Result (*reg_mr)(void* comm, void* data, size_t bytes, int pointer_kind, void** region);
  Result (*reg_mr_dma_buf)(void* comm, void* data, size_t bytes, int pointer_kind, uint64_t offset,
                           int fd, void** region);
  Result (*dereg_mr)(void* comm, void* region);
  Result (*isend)(void* sender, void* data, size_t bytes, int tag, void* region, void* event,
                  void** request);
  Result (*irecv)(void* receiver, int count, void** data, size_t* bytes, int* tags, void** regions,
                  void** events, void** request);
  Result (*iflush)(void* receiver, int count, void** data, int* bytes, void** regions,
                   void** request);
  Result (*test)(void* request, int* done, int* bytes);
  Result (*close_send)(void* sender);
  Result (*close_recv)(void* receiver);
  Result (*close_listen)(void* listener);
  UnusedSlot get_device_mr;
  UnusedSlot irecv_consumed;
  UnusedSlot make_virtual_device;
  Result (*finalize)(void* context);
  Result (*set_attributes)(void* context, NetAttributes* attributes);
};

// It has no context, so no call names its communicator.
struct NetTableV10 {
  using Later = NetTable<PropertiesV11>;

  const char* name;
  Result (*init)(Logger logger, void* profiler);
  decltype(Later::devices) devices;
  Result (*get_properties)(int device, PropertiesV10* properties);
  Result (*listen)(int device, void* handle, void** listener);
  Result (*connect)(int device, void* config, void* handle, void** sender, void** offload);
  decltype(Later::accept) accept;
  decltype(Later::reg_mr) reg_mr;
  decltype(Later::reg_mr_dma_buf) reg_mr_dma_buf;
  decltype(Later::dereg_mr) dereg_mr;
  decltype(Later::isend) isend;
  decltype(Later::irecv) irecv;
  decltype(Later::iflush) iflush;
  decltype(Later::test) test;
  decltype(Later::close_send) close_send;
  decltype(Later::close_recv) close_recv;
  decltype(Later::close_listen) close_listen;
  std::array<UnusedSlot, 3> unused;
};

// One part of the buffer that holds a whole window.
struct Part {
  void* region;
  void* address;
  size_t bytes;
};

// Types and ops are numbered as weft::DataType and weft::ReduceOp.
template <typename Properties>
struct CollNetTable {
  const char* name;
  Result (*init)(void** context, uint64_t comm_id, Logger logger);
  Result (*devices)(int* count);
  Result (*get_properties)(int device, Properties* properties);
  Result (*listen)(void* context, int device, void* handle, void** listener);
  Result (*connect)(void** handles, int size, int rank, void* listener, void** group);
  Result (*reduce_support)(int type, int op, int* supported);
  Result (*reg_mr)(void* group, void* data, size_t bytes, int pointer_kind, void** region);
  UnusedSlot reg_mr_dma_buf;
  Result (*dereg_mr)(void* group, void* region);
  Result (*iallreduce)(void* group, void* in, void* out, size_t count, int type, int op,
                       void* in_region, void* out_region, void** request);
  Result (*iallgather)(void* group, void* in, int part_count, Part* out, size_t slice_bytes,
                       size_t window_offset, size_t window_bytes, void* in_region, void** request);
  Result (*ireducescatter)(void* group, int part_count, Part* in, void* out, size_t slice_bytes,
                           size_t window_offset, size_t window_bytes, int type, int op,
                           void* out_region, void** request);
  Result (*iflush)(void* group, void* data, int bytes, void* region, void** request);
  Result (*test)(void* request, int* done, int* bytes);
  Result (*close_coll)(void* group);
  Result (*close_listen)(void* listener);
  UnusedSlot make_virtual_device;
  Result (*finalize)(void* context);
};

struct CollNetTableV10 {
  using Later = CollNetTable<PropertiesV11>;

  const char* name;
  Result (*init)(Logger logger);
  decltype(Later::devices) devices;
  Result (*get_properties)(int device, PropertiesV10* properties);
  Result (*listen)(int device, void* handle, void** listener);
  decltype(Later::connect) connect;
  decltype(Later::reduce_support) reduce_support;
  decltype(Later::reg_mr) reg_mr;
  decltype(Later::reg_mr_dma_buf) reg_mr_dma_buf;
  decltype(Later::dereg_mr) dereg_mr;
  decltype(Later::iallreduce) iallreduce;
  decltype(Later::iallgather) iallgather;
  decltype(Later::ireducescatter) ireducescatter;
  decltype(Later::iflush) iflush;
  decltype(Later::test) test;
  decltype(Later::close_coll) close_coll;
  decltype(Later::close_listen) close_listen;
  decltype(Later::make_virtual_device) make_virtual_device;
};

// The rows of the tuner's cost table. Its columns are the protocols: LL, LL128 and Simple.
enum class Algorithm : uint8_t {
  kTree,
  kRing,
  kCollNetDirect,
  kCollNetChain,
  kNvls,
  kNvlsTree,
  kPat
};
inline constexpr size_t kLl128Column = 1;
// What NCCL puts in a cost table for what it cannot run. A tuner must not write it: see tuner.cc.
inline constexpr float kUnavailableCost = -1;

struct TunerTable {
  const char* name;
  Result (*init)(void** context, uint64_t comm_id, size_t ranks, size_t nodes, Logger logger,
                 void* nvlink_domains, void* model_constants);
  // NCCL declares `costs` as float**, but passes a flat array, row after row.
  Result (*get_coll_info)(void* context, Function function, size_t bytes, int pipelined,
                          float* costs, int algorithms, int protocols, int registered,
                          int* channels);
  Result (*finalize)(void* context);
};

struct TunerTableV4 {
  const char* name;
  Result (*init)(size_t ranks, size_t nodes, Logger logger, void** context);
  decltype(TunerTable::get_coll_info) get_coll_info;
  decltype(TunerTable::finalize) finalize;
};

struct TunerTableV6 {
  TunerTable v5;
  // `*chunk_bytes` comes as NCCL chose it, for each channel. NCCL lowers it to what a step holds.
  Result (*get_chunk_size)(void* context, Function function, size_t bytes, int algorithm,
                           int protocol, int channels, size_t* chunk_bytes);
};

inline constexpr int kGroupEvent = 1 << 0;
inline constexpr int kCollectiveEvent = 1 << 1;
inline constexpr int kPointToPointEvent = 1 << 2;
inline constexpr int kKernelChannelEvent = 1 << 6;
// From v5. It comes from the caller's own thread, before NCCL has planned the collective.
inline constexpr int kCollectiveCallEvent = 1 << 9;

// Each of these three declares an event only as far as Weft reads it.
struct CollectiveEvent {
  uint64_t sequence;  // Counted for each function on its own.
  const char* function;
  const void* in;
  void* out;
  size_t count;
  int root;
  const char* type;
  uint8_t channels;  // NCCL 2.28 leaves it 0 for CollNet. In v3 it is only an upper bound.
  uint8_t warps;
  const char* algorithm;
  const char* protocol;
};

struct PointToPointEvent {
  const char* function;
  void* buffer;
  const char* type;
  size_t count;
  int peer;
};

struct CollectiveCallEvent {
  const char* function;
  size_t count;
  const char* type;
  int root;
  void* stream;
  bool captured;  // In a CUDA graph.
};

template <typename Kind>
struct BasicEvent {
  Kind kind;
  void* parent;
  int rank;
  union {
    CollectiveEvent collective;
    PointToPointEvent point_to_point;
    CollectiveCallEvent collective_call;
  };
};
using Event = BasicEvent<uint64_t>;
using EventV4 = BasicEvent<uint8_t>;

struct EventV3 {
  uint8_t kind;
  void* parent;
  int rank;
  // The rest is for collectives and transfers only.
  const char* comm_name;
  uint64_t comm_id;
  union {
    CollectiveEvent collective;
    PointToPointEvent point_to_point;
  };
};

template <typename AnyEvent, typename... InitArguments>
struct BasicProfilerTable {
  const char* name;
  Result (*init)(void** context, InitArguments...);
  Result (*start_event)(void* context, void** handle, AnyEvent* event);
  Result (*stop_event)(void* handle);
  Result (*record_event_state)(void* handle, int state, void* arguments);
  Result (*finalize)(void* context);
};
// v5 and v6. Init takes the communicator's id, where to put the wanted events, its name, its nodes,
// its size and this rank.
using ProfilerTable = BasicProfilerTable<Event, uint64_t, int*, const char*, int, int, int, Logger>;
// The same in another order: the wanted events, the name, the id.
using ProfilerTableV4 =
    BasicProfilerTable<EventV4, int*, const char*, uint64_t, int, int, int, Logger>;
using ProfilerTableV3 = BasicProfilerTable<EventV3, int*>;

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_ABI_H_
