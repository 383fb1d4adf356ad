#include "api/nccl/testing/job.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

#include "base/clock.h"
#include "gtest/gtest.h"

namespace weft::nccl::testing {
namespace {

[[noreturn]] void Exit() {
  (void)std::fflush(nullptr);
  _exit(::testing::Test::HasFailure() ? 1 : 0);
}

}  // namespace

void Quit(const char* why) {
  ADD_FAILURE() << why;
  Exit();
}

void Await(const std::function<bool()>& condition) {
  const Nanos deadline = base::Now() + 45 * kSecond;
  while (!condition()) {
    if (base::Now() > deadline) Quit("waited too long");
    usleep(200);
  }
}

Job::Job(int size, const std::function<void(Job&)>& body)
    : size_(size),
      shared_(new (mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                        -1, 0)) Shared{}) {
  (void)std::fflush(nullptr);
  for (int rank = 0; rank < size; ++rank) {
    if (const pid_t pid = fork(); pid != 0) {
      shared_->pids[rank] = pid;
      continue;
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    rank_ = rank;
    shared_->pids[rank] = getpid();
    setenv("WEFT_IFNAME", "lo", 1);
    setenv("WEFT_LANES", "fabric", 1);
    setenv("FI_PROVIDER", "tcp", /*replace=*/0);
    setenv("WEFT_SIDECAR", "/nonexistent/sidecar.sock", 1);
    setenv("NCCL_COLLNET_ENABLE", "1", 1);
    {
      SCOPED_TRACE("rank " + std::to_string(rank));
      Barrier();
      body(*this);
    }
    Exit();
  }
}

Job::~Job() {
  for (int rank = 0; rank < size_; ++rank) {
    int status = -1;
    waitpid(shared_->pids[rank], &status, 0);
    EXPECT_EQ(status, 0) << "the wait status of rank " << rank;
  }
  munmap(shared_, sizeof(Shared));
}

void Job::Barrier() {
  const int goal = ++barriers_ * size_;
  ++shared_->arrivals;
  Await([&] { return shared_->arrivals >= goal; });
}

std::vector<Handle> Job::Exchange(const Handle& mine) {
  shared_->handles[rank_] = mine;
  Barrier();
  std::vector<Handle> all(shared_->handles.begin(), shared_->handles.begin() + size_);
  Barrier();
  return all;
}

void Job::Signal(int rank, int signal) const { EXPECT_EQ(kill(shared_->pids[rank], signal), 0); }

bool Job::Stopped(int rank) const {
  std::string line;
  std::getline(std::ifstream("/proc/" + std::to_string(shared_->pids[rank]) + "/stat"), line);
  return line.find(") T ") != std::string::npos;
}

void Job::Crash() { Exit(); }

}  // namespace weft::nccl::testing
