// Runs the ranks of a test as forked processes, with shared memory in place of NCCL's bootstrap.
#ifndef WEFT_API_NCCL_TESTING_JOB_H_
#define WEFT_API_NCCL_TESTING_JOB_H_

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

#include "api/nccl/abi.h"

namespace weft::nccl::testing {

using Handle = std::array<char, kHandleBytes>;

// Ends the calling rank as failed, for a fault after which it cannot go on.
[[noreturn]] void Quit(const char* why);

// Polls `condition`, and quits if it stays false for most of a minute.
void Await(const std::function<bool()>& condition);

// The test's own process must have no other threads, and never loads the plugin.
class Job {
 public:
  static constexpr int kMaxRanks = 32;

  // Starts `body` in each of `size` processes, on loopback and with no sidecar unless `body` sets
  // one. Its gtest failures fail the test.
  Job(int size, const std::function<void(Job&)>& body);
  // Waits for the ranks.
  ~Job();

  int rank() const { return rank_; }
  int size() const { return size_; }

  // The rest is for ranks. The test's process may use value() and Signal too.
  void Barrier();
  // Gives every rank's handle to every rank.
  std::vector<Handle> Exchange(const Handle& mine);
  // A number that all can see, 0 at first.
  std::atomic<int64_t>& value(int index) const { return shared_->values[index]; }
  void Signal(int rank, int signal) const;
  bool Stopped(int rank) const;
  // Dies at once, as after kill -9, without failing the test.
  [[noreturn]] static void Crash();

 private:
  struct Shared {
    std::atomic<int> arrivals;
    std::array<std::atomic<pid_t>, kMaxRanks> pids;
    std::array<Handle, kMaxRanks> handles;
    std::array<std::atomic<int64_t>, kMaxRanks> values;
  };

  const int size_;
  Shared* const shared_;
  int rank_ = -1;
  int barriers_ = 0;
};

}  // namespace weft::nccl::testing

#endif  // WEFT_API_NCCL_TESTING_JOB_H_
