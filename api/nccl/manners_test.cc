// How the plugin behaves as a guest in a trainer's process.
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <iterator>
#include <vector>

#include "api/nccl/testing/host.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace {
bool lost_its_threads = false;
}  // namespace

// A forked child has none of its parent's threads, so what they hold would look leaked.
// NOLINTNEXTLINE(readability-identifier-naming): LeakSanitizer's name.
extern "C" [[gnu::visibility("default")]] int __lsan_is_turned_off() {
  return lost_its_threads ? 1 : 0;
}

namespace weft::nccl::testing {
namespace {

using ::testing::HasSubstr;

constexpr size_t kMiB = 1 << 20;

ptrdiff_t Entries(const char* directory) {
  return std::distance(std::filesystem::directory_iterator(directory), {});
}

std::vector<void (*)(int)> SignalHandlers() {
  std::vector<void (*)(int)> handlers;
  for (int signal = 1; signal < 32; ++signal) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

void UseBoth(Job& job, const Comm& comm) {
  Group group(job, comm, kMiB);
  Ring ring(job, comm, kMiB);
  group.CheckAllreduce(kMiB, kMiB / 8, 8);
  void* send = ring.Send(0, kMiB);
  Must(ring.Finish(ring.Receive(0, kMiB)).result);
  Must(ring.Finish(send).result);
}

template <typename Properties>
void CheckProperties(int version) {
  const Library library(version);
  const Comm comm(library);
  for (const auto& [devices, get] : {std::pair(library.net.devices, library.net.get_properties),
                                     {library.coll.devices, library.coll.get_properties}}) {
    int count = 0;
    Must(devices(&count));
    EXPECT_EQ(count, 1);
    struct {
      Properties properties;
      int guard = 7;
    } got;
    std::memset(&got.properties, 0xff, sizeof(got.properties));
    Must(get(0, &got.properties));
    EXPECT_STREQ(got.properties.name, "weft-lo");
    EXPECT_EQ(got.properties.pci_path, nullptr);
    EXPECT_EQ(got.properties.pointer_kinds, kHostPointer);
    EXPECT_GT(got.properties.mbps, 0);
    EXPECT_EQ(got.properties.max_grouped_receives, 1);
    EXPECT_EQ(got.properties.offload_type, 0);
    EXPECT_GE(got.properties.max_p2p_bytes, 1024 * kMiB);
    EXPECT_GE(got.properties.max_collective_bytes, 1024 * kMiB);
    EXPECT_EQ(got.guard, 7);
    EXPECT_EQ(get(1, &got.properties), Result::kInvalidArgument);
  }
}

TEST(MannersTest, DescribesItsDevicesInBothVersions) {
  const Job ranks(1, [](Job&) {
    CheckProperties<PropertiesV11>(11);
    CheckProperties<PropertiesV12>(12);
  });
}

TEST(MannersTest, AFailedInitSaysWhyAndMayBeFinalized) {
  for (const char* variable : {"WEFT_IFNAME", "WEFT_COLLNET", "FI_PROVIDER"}) {
    const Job ranks(1, [&](Job&) {
      SetVariable(variable, "nonsense");
      const Library library(11);
      void* context = &context;
      EXPECT_NE(library.net.init(&context, 1, nullptr, Log, nullptr), Result::kSuccess);
      EXPECT_THAT(Warnings(), HasSubstr(variable));
      Must(library.net.finalize(context));
    });
  }
}

TEST(MannersTest, InstallsNoSignalHandler) {
  const Job ranks(2, [](Job& job) {
    const auto before = SignalHandlers();
    const Library library(11);
    const Comm comm(library);
    UseBoth(job, comm);
    EXPECT_EQ(SignalHandlers(), before);
  });
}

// NCCL up to 2.29 unloads the plugin with its last communicator, forgets NCCL_NET_PLUGIN, and
// looks for the next one under the default name.
TEST(MannersTest, IsFoundAgainAfterUnloadingAndLeaksNothing) {
  const Job ranks(3, [](Job& job) {
    SetVariable("WEFT_REDUCERS", "off");
    ptrdiff_t descriptors = 0;
    ptrdiff_t threads = 0;
    for (uint64_t cycle = 0; cycle < 20; ++cycle) {
      {
        const Library library(11, cycle == 0 ? kPluginPath : "libnccl-net.so");
        const Comm comm(library, cycle);
        const Events events(library, job.rank(), job.size(), cycle);
        UseBoth(job, comm);
      }
      if (cycle != 1) continue;
      descriptors = Entries("/proc/self/fd");
      threads = Entries("/proc/self/task");
    }
    Await([&] {
      return Entries("/proc/self/fd") <= descriptors && Entries("/proc/self/task") <= threads;
    });
    EXPECT_EQ(Warnings(), "");
  });
}

TEST(MannersTest, SurvivesForksUnderTraffic) {
  const Job ranks(2, [](Job& job) {
    const Library library(11);
    const Comm comm(library);
    Group group(job, comm, kMiB);
    Ring ring(job, comm, kMiB);
    for (int i = 0; i < 30; ++i) {
      void* send = ring.Send(0, kMiB);
      void* receive = ring.Receive(0, kMiB);
      void* sum = group.Allreduce(0, kMiB);
      const pid_t child = fork();
      if (child == 0) {
        lost_its_threads = true;
        // As a data loader's worker may, when its copies of the parent's objects are destroyed.
        int done = 0;
        EXPECT_EQ(library.net.test(send, &done, nullptr), Result::kInvalidUsage);
        reinterpret_cast<void (*)()>(library.Symbol("weft_nccl_step"))();
        Must(library.coll.close_coll(group.get()));
        Must(library.net.finalize(comm.net));
        std::exit(HasFailure() ? 1 : 0);
      }
      int status = -1;
      waitpid(child, &status, 0);
      ASSERT_EQ(status, 0);
      Must(ring.Finish(receive).result);
      Must(ring.Finish(send).result);
      Must(group.Finish(sum).result);
    }
  });
}

TEST(MannersTest, AForkedChildDoesNotHideItsParentsDeath) {
  const Job ranks(2, [](Job& job) {
    const Library library(11);
    const Comm comm(library);
    Ring ring(job, comm, kMiB);
    job.Barrier();
    if (job.rank() == 1) {
      if (fork() == 0) Await([&] { return job.value(0) == 1; });
      Job::Crash();
    }
    EXPECT_EQ(ring.Finish(ring.Receive(0, 8)).result, Result::kRemoteError);
    EXPECT_THAT(Warnings(), HasSubstr("died"));
    job.value(0) = 1;
  });
}

TEST(MannersTest, AProcessMayExitWithRequestsInFlight) {
  const Job ranks(2, [](Job& job) {
    const Library library(11);
    const Comm comm(library);
    Group group(job, comm, 64 * kMiB);
    Ring ring(job, comm, 64 * kMiB);
    job.Barrier();
    Result result = Result::kSuccess;
    group.Allreduce(0, 64 * kMiB, &result);
    ring.Receive(0, 64 * kMiB, false, &result);
    ring.Send(0, 64 * kMiB, &result);
    job.Barrier();
    std::exit(0);
  });
}

}  // namespace
}  // namespace weft::nccl::testing
