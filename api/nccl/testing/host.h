// Stands in for NCCL: loads the built plugin with dlopen and calls it as NCCL's threads do.
// For use inside a Job's ranks.
#ifndef WEFT_API_NCCL_TESTING_HOST_H_
#define WEFT_API_NCCL_TESTING_HOST_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "api/nccl/abi.h"
#include "api/nccl/testing/job.h"

namespace weft::nccl::testing {

inline constexpr char kPluginPath[] = "api/nccl/libnccl-net-weft.so";

// Quits unless `result` is a success.
void Must(Result result);
// Only while the rank has one thread.
void SetVariable(const char* name, const std::string& value);
// What the plugin has logged at WARN in this process.
std::string Warnings();
void Log(int level, unsigned long subsystems, const char* file, int line, const char* format, ...);
// NCCL sets up and tears down on another thread than the one that moves data.
void OnServiceThread(const std::function<void()>& body);

// Holds every version under one type. With v10 the calling thread is the service thread too, so
// give each communicator a thread of its own.
struct Library {
  explicit Library(int version, const char* path = kPluginPath);
  Library(const Library&) = delete;
  ~Library();

  void* Symbol(const std::string& name) const;

  void* const handle;
  NetTable<void> net{};
  CollNetTable<void> coll{};
  TunerTable tuner{};
  ProfilerTable profiler{};
};

// The net and CollNet contexts of one NCCL communicator.
struct Comm {
  explicit Comm(const Library& library, uint64_t id = 1);
  Comm(const Comm&) = delete;
  ~Comm();

  const Library& library;
  void* net = nullptr;
  void* coll = nullptr;
};

// The profiler's events for one communicator, in the order that NCCL sends them. Make it straight
// after the Comm with the same id, if there is one.
class Events {
 public:
  Events(const Library& library, int rank, int size, uint64_t id = 1);
  Events(const Events&) = delete;
  ~Events() { Must(profiler_.finalize(context_)); }

  // Both enqueue a float32 call, and return the parent of its channels.
  void* Collective(const char* function, size_t count, const char* algorithm = "RING",
                   uint8_t channels = 1);
  void* Transfer(const char* function, size_t count, int peer);
  // What comes first, and for a broadcast from NCCL 2.29 is all.
  void Call(const char* function, size_t count, bool captured = false);

  void* StartChannel(void* call);
  void StopChannel(void* channel);
  void Run(void* call) { StopChannel(StartChannel(call)); }

 private:
  void* Start(Event event);

  const ProfilerTable& profiler_;
  void* context_ = nullptr;
};

// Whole pages, which can tell whether anyone still uses them.
class Buffer {
 public:
  explicit Buffer(size_t bytes);
  Buffer(const Buffer&) = delete;
  ~Buffer();

  template <typename T = uint8_t>
  T* at(size_t offset = 0) const {
    return reinterpret_cast<T*>(data_ + offset);
  }
  size_t size() const { return size_; }

  // Drops the pages, as NCCL's free would. Any later read or write, by the kernel too, shows.
  void Forget();
  bool Touched() const;

 private:
  uint8_t* const data_;
  const size_t size_;
};

struct Outcome {
  Result result = Result::kSuccess;
  int bytes = -1;
};
// Polls a table's `test` until the request is done or fails.
Outcome Finish(Result (*test)(void*, int*, int*), void* request);

// A rank's place in a ring: a connection to the next rank and one from the previous.
class Ring {
 public:
  Ring(Job& job, const Comm& comm, size_t buffer_bytes);
  ~Ring() { Close(); }

  // Null means try again, or a failure if `result` is given and says so.
  void* Send(size_t offset, size_t bytes, Result* result = nullptr);
  void* Receive(size_t offset, size_t bytes, bool polled = false, Result* result = nullptr);
  Outcome Finish(void* request) const { return testing::Finish(net_.test, request); }

  // In NCCL's order: deregister, free, and only then close.
  void Deregister();
  void Close();

  Buffer outbox;
  Buffer inbox;

 private:
  const NetTable<void>& net_;
  void* sender_ = nullptr;
  void* receiver_ = nullptr;
  void* outbox_region_ = nullptr;
  void* inbox_region_ = nullptr;
};

// A rank's end of a CollNet group.
class Group {
 public:
  // Every rank of the job calls this. Rank r is head `r % local_ranks` of node `r / local_ranks`,
  // and only the first `heads` ranks of a node connect.
  Group(Job& job, const Comm& comm, size_t half_bytes, int local_ranks = 1, int heads = 1);
  ~Group() { Close(); }

  void* get() const { return group_; }
  void* region() const { return regions_.front(); }
  // The staging region holds what is sent, then what is received.
  float* in(size_t offset = 0) const { return staging.at<float>(offset); }
  float* out(size_t offset = 0) const { return staging.at<float>(staging.size() / 2 + offset); }

  // A float32 sum.
  void* Allreduce(size_t offset, size_t bytes, Result* result = nullptr);
  Outcome Finish(void* request) const { return testing::Finish(coll_.test, request); }
  // Sums `total` bytes in calls of `call` bytes with `depth` in flight, and checks every element.
  void CheckAllreduce(size_t total, size_t call, size_t depth);

  // NCCL frees the region after the first of its deregistrations.
  void DeregisterOnce();
  void Close();

  Buffer staging;

 private:
  const CollNetTable<void>& coll_;
  const int node_;
  const int nodes_;
  void* group_ = nullptr;
  std::vector<void*> regions_;
};

}  // namespace weft::nccl::testing

#endif  // WEFT_API_NCCL_TESTING_HOST_H_
