#include "api/nccl/testing/host.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "base/signature.h"
#include "gtest/gtest.h"

namespace weft::nccl::testing {
namespace {

std::mutex log_mutex;
std::array<char, 16384> warnings{};

const NetTableV10* net_v10 = nullptr;
const CollNetTableV10* coll_v10 = nullptr;

// Puts the later signatures over v10's. The slots that differ only in those are in the same places.
void AdaptV10(Library& library) {
  net_v10 = static_cast<const NetTableV10*>(library.Symbol("ncclNetPlugin_v10"));
  coll_v10 = static_cast<const CollNetTableV10*>(library.Symbol("ncclCollNetPlugin_v10"));
  std::memcpy(static_cast<void*>(&library.net), net_v10, sizeof(*net_v10));
  std::memcpy(static_cast<void*>(&library.coll), coll_v10, sizeof(*coll_v10));
  library.net.init = [](void**, uint64_t, void*, Logger log, void*) {
    return net_v10->init(log, nullptr);
  };
  library.net.listen = [](void*, int device, void* handle, void** out) {
    return net_v10->listen(device, handle, out);
  };
  library.net.connect = [](void*, int device, void* handle, void** out, void** offload) {
    return net_v10->connect(device, nullptr, handle, out, offload);
  };
  library.coll.init = [](void**, uint64_t, Logger log) { return coll_v10->init(log); };
  library.coll.listen = [](void*, int device, void* handle, void** out) {
    return coll_v10->listen(device, handle, out);
  };
  library.net.finalize = library.coll.finalize = [](void*) { return Result::kSuccess; };
}

// Hands a result to a caller that asked for it, and otherwise insists on success.
void Deliver(Result actual, Result* wanted) {
  if (wanted == nullptr) return Must(actual);
  *wanted = actual;
}

// What NCCL leaves in `*request` before a call: it must be overwritten.
void* Stale(uintptr_t value) { return reinterpret_cast<void*>(value); }

}  // namespace

void Must(Result result) {
  if (result == Result::kSuccess) return;
  Quit(("result " + std::to_string(static_cast<int>(result)) + ": " + Warnings()).c_str());
}

void SetVariable(const char* name, const std::string& value) { setenv(name, value.c_str(), 1); }

std::string Warnings() {
  const std::scoped_lock lock(log_mutex);
  return warnings.data();
}

void Log(int level, unsigned long, const char*, int, const char* format, ...) {
  if (level != kLogWarn) return;
  const std::scoped_lock lock(log_mutex);
  const size_t used = std::strlen(warnings.data());
  va_list arguments;
  va_start(arguments, format);
  (void)std::vsnprintf(warnings.data() + used, warnings.size() - used, format, arguments);
  va_end(arguments);
}

void OnServiceThread(const std::function<void()>& body) {
  if (net_v10 != nullptr) return body();
  std::thread(body).join();
}

Library::Library(int version, const char* path) : handle(dlopen(path, RTLD_NOW | RTLD_LOCAL)) {
  if (handle == nullptr) Quit(dlerror());
  const std::string suffix = "Plugin_v" + std::to_string(version);
  if (version == 10) {
    AdaptV10(*this);
  } else {
    std::memcpy(&net, Symbol("ncclNet" + suffix), sizeof(net));
    std::memcpy(&coll, Symbol("ncclCollNet" + suffix), sizeof(coll));
  }
  std::memcpy(&tuner, Symbol("ncclTunerPlugin_v5"), sizeof(tuner));
  std::memcpy(&profiler, Symbol(version == 12 ? "ncclProfiler_v6" : "ncclProfiler_v5"),
              sizeof(profiler));
}

Library::~Library() { dlclose(handle); }

void* Library::Symbol(const std::string& name) const {
  void* symbol = dlsym(handle, name.c_str());
  if (symbol == nullptr) Quit(name.c_str());
  return symbol;
}

Comm::Comm(const Library& library, uint64_t id) : library(library) {
  int traffic_class = -1;
  Must(library.net.init(&net, id, &traffic_class, Log, nullptr));
  Must(library.coll.init(&coll, id, Log));
}

Comm::~Comm() {
  Must(library.net.finalize(net));
  Must(library.coll.finalize(coll));
}

Events::Events(const Library& library, int rank, int size, uint64_t id)
    : profiler_(library.profiler) {
  int wanted = 0;
  Must(profiler_.init(&context_, id, &wanted, nullptr, size, size, rank, Log));
  EXPECT_EQ(wanted & ~kCollectiveCallEvent,
            kCollectiveEvent | kPointToPointEvent | kKernelChannelEvent);
}

void* Events::Start(Event event) {
  void* handle = Stale(8);
  Must(profiler_.start_event(context_, &handle, &event));
  return handle;
}

void* Events::Collective(const char* function, size_t count, const char* algorithm,
                         uint8_t channels) {
  // NCCL sends the events above a collective in its hierarchy too, unasked.
  EXPECT_EQ(Start({.kind = 1}), nullptr);
  void* call = Start({.kind = kCollectiveEvent,
                      .collective = {.function = function,
                                     .count = count,
                                     .type = "ncclFloat32",
                                     .channels = channels,
                                     .algorithm = algorithm,
                                     .protocol = "SIMPLE"}});
  if (call != nullptr) Must(profiler_.stop_event(call));
  return call;
}

void Events::Call(const char* function, size_t count, bool captured) {
  EXPECT_EQ(Start({.kind = kCollectiveCallEvent,
                   .collective_call = {.function = function,
                                       .count = count,
                                       .type = "ncclFloat32",
                                       .captured = captured}}),
            nullptr);
}

void* Events::Transfer(const char* function, size_t count, int peer) {
  void* call =
      Start({.kind = kPointToPointEvent,
             .point_to_point = {
                 .function = function, .type = "ncclFloat32", .count = count, .peer = peer}});
  if (call != nullptr) Must(profiler_.stop_event(call));
  return call;
}

void* Events::StartChannel(void* call) {
  return Start({.kind = kKernelChannelEvent, .parent = call});
}

void Events::StopChannel(void* channel) {
  constexpr int kKernelChannelStop = 22;
  if (channel == nullptr) return;
  uint64_t gpu_time = 0;
  Must(profiler_.record_event_state(channel, kKernelChannelStop, &gpu_time));
  Must(profiler_.stop_event(channel));
}

Buffer::Buffer(size_t bytes)
    : data_(static_cast<uint8_t*>(
          mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
      size_(bytes) {
  if (data_ == MAP_FAILED) Quit("mmap failed");
  // A huge page shared with a neighbouring mapping would count as a touch.
  madvise(data_, size_, MADV_NOHUGEPAGE);
}

Buffer::~Buffer() { munmap(data_, size_); }

void Buffer::Forget() { EXPECT_EQ(madvise(data_, size_, MADV_DONTNEED), 0); }

bool Buffer::Touched() const {
  std::vector<uint8_t> resident(size_ / sysconf(_SC_PAGESIZE) + 1);
  EXPECT_EQ(mincore(data_, size_, resident.data()), 0);
  return std::ranges::any_of(resident, [](uint8_t page) { return (page & 1) != 0; });
}

Outcome Finish(Result (*test)(void*, int*, int*), void* request) {
  if (request == nullptr) Quit("the plugin gave no request");
  Outcome outcome;
  Await([&] {
    int done = -1;
    outcome.result = test(request, &done, &outcome.bytes);
    return outcome.result != Result::kSuccess || done == 1;
  });
  return outcome;
}

Ring::Ring(Job& job, const Comm& comm, size_t buffer_bytes)
    : outbox(buffer_bytes), inbox(buffer_bytes), net_(comm.library.net) {
  OnServiceThread([&] {
    Handle mine{};
    void* listener = nullptr;
    Must(net_.listen(comm.net, 0, mine.data(), &listener));
    Handle next = job.Exchange(mine)[(job.rank() + 1) % job.size()];
    // One thread polls both, so either would wait for ever if the other blocked.
    Await([&] {
      void* offload = nullptr;
      if (sender_ == nullptr) Must(net_.connect(comm.net, 0, next.data(), &sender_, &offload));
      if (receiver_ == nullptr) Must(net_.accept(listener, &receiver_, &offload));
      return sender_ != nullptr && receiver_ != nullptr;
    });
    Must(net_.close_listen(listener));
    Must(net_.reg_mr(sender_, outbox.at(), outbox.size(), kHostPointer, &outbox_region_));
    Must(net_.reg_mr(receiver_, inbox.at(), inbox.size(), kHostPointer, &inbox_region_));
  });
}

void* Ring::Send(size_t offset, size_t bytes, Result* result) {
  void* request = Stale(8);
  Deliver(net_.isend(sender_, outbox.at(offset), bytes, 0, outbox_region_, nullptr, &request),
          result);
  return request;
}

void* Ring::Receive(size_t offset, size_t bytes, bool polled, Result* result) {
  void* request = Stale(polled ? kPolledReceive : 8);
  void* data = inbox.at(offset);
  void* event = nullptr;
  int tag = 0;
  Deliver(net_.irecv(receiver_, 1, &data, &bytes, &tag, &inbox_region_, &event, &request), result);
  return request;
}

void Ring::Deregister() {
  OnServiceThread([&] {
    Must(net_.dereg_mr(receiver_, std::exchange(inbox_region_, nullptr)));
    inbox.Forget();
    Must(net_.dereg_mr(sender_, std::exchange(outbox_region_, nullptr)));
    outbox.Forget();
  });
}

void Ring::Close() {
  Deregister();
  OnServiceThread([&] {
    Must(net_.close_recv(std::exchange(receiver_, nullptr)));
    Must(net_.close_send(std::exchange(sender_, nullptr)));
  });
}

Group::Group(Job& job, const Comm& comm, size_t half_bytes, int local_ranks, int heads)
    : staging(2 * half_bytes),
      coll_(comm.library.coll),
      node_(job.rank() / local_ranks),
      nodes_(job.size() / local_ranks) {
  OnServiceThread([&] {
    const int head = job.rank() % local_ranks;
    Handle mine{};
    void* listener = nullptr;
    if (head < heads) Must(coll_.listen(comm.coll, 0, mine.data(), &listener));
    std::vector<Handle> all = job.Exchange(mine);
    if (head >= heads) return;
    // NCCL sorts handles by global rank, which need not be the order of the nodes.
    std::vector<void*> handles(nodes_);
    for (int i = 0; i < nodes_; ++i) handles[i] = all[(i + 1) % nodes_ * local_ranks + head].data();
    Must(coll_.connect(handles.data(), nodes_, node_, listener, &group_));
    Must(coll_.close_listen(listener));
    regions_.resize(4);
    for (void*& region : regions_) {
      Must(coll_.reg_mr(group_, staging.at(), staging.size(), kHostPointer, &region));
    }
  });
}

void* Group::Allreduce(size_t offset, size_t bytes, Result* result) {
  void* request = Stale(8);
  Deliver(coll_.iallreduce(group_, in(offset), out(offset), bytes / sizeof(float),
                           static_cast<int>(DataType::kFloat32), 0, region(), region(), &request),
          result);
  return request;
}

void Group::CheckAllreduce(size_t total, size_t call, size_t depth) {
  const size_t count = call / sizeof(float);
  const size_t calls = total / call;
  const auto value = [](size_t step, size_t i) {
    return static_cast<float>((step * 7 + i) % 1021);
  };
  std::deque<void*> requests;
  for (size_t posted = 0, done = 0; done < calls;) {
    if (posted < calls && posted < done + depth) {
      float* data = in(posted % depth * call);
      for (size_t i = 0; i < count; ++i) data[i] = value(posted, i) * static_cast<float>(node_ + 1);
      requests.push_back(Allreduce(posted++ % depth * call, call));
      continue;
    }
    Must(Finish(requests.front()).result);
    requests.pop_front();
    const float* data = out(done % depth * call);
    const float weight = static_cast<float>(nodes_ * (nodes_ + 1)) / 2;
    for (size_t i = 0; i < count; ++i) {
      if (data[i] != value(done, i) * weight) Quit("a wrong sum");
    }
    ++done;
  }
}

void Group::DeregisterOnce() {
  OnServiceThread([&] { Must(coll_.dereg_mr(group_, regions_.back())); });
  regions_.pop_back();
  staging.Forget();
}

void Group::Close() {
  while (!regions_.empty()) DeregisterOnce();
  OnServiceThread([&] { Must(coll_.close_coll(std::exchange(group_, nullptr))); });
}

}  // namespace weft::nccl::testing
