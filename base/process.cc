#include "base/process.h"

#include <pthread.h>
#include <sched.h>
#include <sys/random.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <exception>
#include <fstream>
#include <new>
#include <random>
#include <string>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace weft::base {
namespace {

double CpusOf(pid_t process) {
  cpu_set_t set;
  const bool known = sched_getaffinity(process, sizeof(set), &set) == 0;
  return known ? CPU_COUNT(&set) : std::max(1.0, 1.0 * std::thread::hardware_concurrency());
}

// Lowers `cpus` to the quota of this process's cgroup and of each one above it.
double ApplyQuota(double cpus) {
  double quota = 0;
  double period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota &&
      std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period && quota > 0) {
    cpus = std::min(cpus, quota / period);
  }
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::")) continue;
    for (std::string path = line.substr(3);; path.resize(path.rfind('/'))) {
      if (std::ifstream("/sys/fs/cgroup" + path + "/cpu.max") >> quota >> period) {
        cpus = std::min(cpus, quota / period);
      }
      if (path.find('/') == std::string::npos) break;
    }
  }
  return cpus;
}

}  // namespace

double UsableCpus(int siblings) {
  const double own = CpusOf(getpid());
  // A launcher that has pinned its processes has more CPUs than each of them.
  const double pool = siblings > 1 ? std::max(own, CpusOf(getppid())) : own;
  return std::min(own, ApplyQuota(pool) / siblings);
}

CpuPool OwnCpuPool() {
  cpu_set_t set;
  std::string name;
  if (sched_getaffinity(getpid(), sizeof(set), &set) != 0 ||
      !(std::ifstream("/proc/sys/kernel/random/boot_id") >> name)) {
    return {};
  }
  name.append(reinterpret_cast<const char*>(&set), sizeof(set));
  return {std::hash<std::string>()(name), static_cast<uint32_t>(CPU_COUNT(&set))};
}

uint64_t RandomWord() {
  uint64_t word = 0;
  if (getrandom(&word, sizeof(word), 0) == sizeof(word)) return word;
  std::random_device device;  // For sandboxes that refuse the system call.
  return uint64_t{device()} << 32 | device();
}

absl::StatusOr<std::thread> StartThread(const char* name, std::function<void()> body,
                                        std::span<const int> preferred) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); };
  try {
    std::thread thread([name, body = std::move(body)] {
      // A thread's first throw allocates its record of exceptions, and the loader aborts if it
      // cannot. So that is done now, and not when memory has run out.
      [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
      for (bool told = false;; told = true) {
        try {
          return body();
        } catch (const std::bad_alloc&) {
          if (!told) (void)std::fprintf(stderr, "weft warning: %s is short of memory\n", name);
          std::this_thread::sleep_for(std::chrono::milliseconds(100));
        }
      }
    });
    pthread_setname_np(thread.native_handle(), name);
    if (cpu_set_t set; sched_getaffinity(getpid(), sizeof(set), &set) == 0) {
      cpu_set_t near{};
      for (const int cpu : preferred) {
        if (CPU_ISSET(cpu, &set)) CPU_SET(cpu, &near);
      }
      pthread_setaffinity_np(thread.native_handle(), sizeof(set),
                             CPU_COUNT(&near) > 0 ? &near : &set);
    }
    return thread;
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "starting a thread: ", error.what(),
        "; raise `ulimit -u` or the container's limit on processes, or `ulimit -v` for its stack"));
  }
}

}  // namespace weft::base
