// Usage: net_benchmark PLUGIN SECONDS. One process sends to another through the plugin's net table,
// as NCCL's proxy threads would for a ring. Prints the bytes a second.
#include <sched.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "api/nccl/testing/host.h"
#include "base/clock.h"
#include "gtest/gtest.h"

namespace weft::nccl::testing {
namespace {

// NCCL's default buffer.
constexpr int64_t kSteps = 8;
constexpr size_t kStepBytes = 512 << 10;
constexpr size_t kWords = kStepBytes / sizeof(int64_t);

// Each step starts and ends with its number. An empty one ends the run.
class Proxy {
 public:
  Proxy(Job& job, const Comm& comm)
      : net_(comm.library.net), ring_(job, comm, kSteps * kStepBytes) {}

  void Send(Nanos span) {
    for (size_t i = 0; i < kSteps * kWords; ++i) ring_.outbox.at<size_t>()[i] = i;
    for (const Nanos end = base::Now() + span; base::Now() < end;) {
      if (posted_ - finished_ == kSteps) Finish();
      auto* words = ring_.outbox.at<int64_t>(Offset(posted_));
      words[0] = words[kWords - 1] = posted_;
      Post(ring_.Send(Offset(posted_), kStepBytes));
    }
    while (finished_ < posted_) Finish();
    // The receiver always has this many receives posted.
    for (int step = 0; step < kSteps; ++step) Post(ring_.Send(0, 0));
    while (finished_ < posted_) Finish();
  }

  double Receive() {
    const Nanos start = base::Now();
    for (int bytes = 1; bytes > 0;) {
      while (posted_ - finished_ < kSteps) Post(ring_.Receive(Offset(posted_), kStepBytes));
      const int64_t step = finished_;
      const auto* words = ring_.inbox.at<int64_t>(Offset(step));
      bytes = Finish();
      if (bytes > 0 && (words[0] != step || words[kWords - 1] != step)) Quit("a step is wrong");
    }
    const double rate = 1e9 * kStepBytes * static_cast<double>(finished_ - 1) /
                        static_cast<double>(base::Now() - start);
    while (finished_ < posted_) Finish();
    for (size_t i = 0; i < kSteps * kWords; ++i) {
      if ((i + 1) % kWords > 1 && ring_.inbox.at<size_t>()[i] != i) Quit("a word is wrong");
    }
    return rate;
  }

 private:
  static size_t Offset(int64_t step) { return step % kSteps * kStepBytes; }

  void Post(void* request) {
    if (request == nullptr) Quit("the plugin gave no request");
    requests_[posted_++ % kSteps] = request;
  }

  // NCCL tests only its oldest request, and yields whenever nothing has moved.
  int Finish() {
    void* request = requests_[finished_++ % kSteps];
    int bytes = 0;
    for (int done = 0;; sched_yield()) {
      Must(net_.test(request, &done, &bytes));
      if (done != 0) return bytes;
    }
  }

  const NetTable<void>& net_;
  Ring ring_;
  std::array<void*, kSteps> requests_{};
  int64_t posted_ = 0;
  int64_t finished_ = 0;
};

void RunRank(Job& job, const char* plugin, double seconds) {
  const Library library(11, plugin);
  const Comm comm(library);
  Proxy proxy(job, comm);
  job.Barrier();
  if (job.rank() == 0) {
    proxy.Send(static_cast<Nanos>(seconds * kSecond));
  } else {
    std::cout << proxy.Receive() << "\n";
  }
  job.Barrier();
}

}  // namespace
}  // namespace weft::nccl::testing

int main(int argc, char** argv) {
  using weft::nccl::testing::Job;
  using weft::nccl::testing::RunRank;
  if (argc != 3) {
    std::cerr << "usage: net_benchmark PLUGIN SECONDS\n";
    return 2;
  }
  {
    const Job ranks(2, [&](Job& job) { RunRank(job, argv[1], std::strtod(argv[2], nullptr)); });
  }
  return testing::Test::HasFailure() ? 1 : 0;
}
