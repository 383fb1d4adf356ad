// GPU buffers, against the strict provider's model: the CPU faults on them, and writes show only
// after a flush.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <functional>
#include <set>
#include <string>
#include <tuple>

#include "api/nccl/testing/host.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "transport/testing/strict/fake_gpu.h"

namespace weft::nccl::testing {
namespace {

constexpr size_t kBytes = 256 << 10;

void UseStrict(const char* profile, const char* collnet) {
  SetVariable("FI_PROVIDER", "strict");
  SetVariable("FI_PROVIDER_PATH", "transport/testing/strict");
  SetVariable("FI_STRICT_PROFILE", profile);
  SetVariable("NCCL_COLLNET_ENABLE", collnet);
}

// How many devices CollNet has, and which pointers the net takes.
std::pair<int, int> Offered(const Library& library) {
  int count = 0;
  PropertiesV11 properties{};
  Must(library.coll.devices(&count));
  Must(library.net.get_properties(0, &properties));
  return {count, properties.pointer_kinds};
}

constexpr int kGpuDirect = kHostPointer | kCudaPointer | kDmaBufPointer;

TEST(DeviceTest, OnlyAUserWhoInsistsGivesUpGpuDirectForCollNet) {
  for (const auto& [enable, variable, value, collnet] :
       {std::tuple("0", "WEFT_COLLNET", "auto", false),
        {"1", "WEFT_COLLNET", "auto", false},
        {"1", "WEFT_COLLNET", "never", false},
        {"0", "WEFT_COLLNET", "always", false},
        {"1", "WEFT_COLLNET", "always", true},
        {"1", "WEFT_REDUCERS", "require", true},
        {"1", "WEFT_COMPRESS", "int8", true},
        {"0", "WEFT_COMPRESS", "int8", false},
        {"1", "NCCL_ALGO", "allreduce:CollNetChain", true},
        {"1", "NCCL_ALGO", "allreduce:collnetchain;broadcast:^tree", true},
        {"1", "NCCL_ALGO", "ring,nvls", true},
        {"1", "NCCL_ALGO", "ring,nvlstree", false},
        {"1", "NCCL_ALGO", "^CollNetChain", false}}) {
    SCOPED_TRACE(std::string(enable) + " " + value);
    const Job ranks(1, [enable = enable, variable = variable, value = value,
                        collnet = collnet](Job&) {
      UseStrict("verbs", enable);
      SetVariable(variable, value);
      const Library library(11);
      const Comm comm(library);
      EXPECT_EQ(Offered(library), collnet ? std::pair(1, kHostPointer) : std::pair(0, kGpuDirect));
      EXPECT_EQ(Warnings().find("gives up GPUDirect") != std::string::npos, collnet);
    });
  }
}

// A communicator's config can turn CollNet on, which NCCL does not tell the plugin.
TEST(DeviceTest, TcpOffersCollNetUnasked) {
  for (const bool never : {false, true}) {
    const Job ranks(1, [&](Job&) {
      SetVariable("NCCL_COLLNET_ENABLE", "");
      SetVariable("WEFT_COLLNET", never ? "never" : "auto");
      const Library library(11);
      const Comm comm(library);
      EXPECT_EQ(Offered(library), std::pair(never ? 0 : 1, kHostPointer));
    });
  }
}

TEST(DeviceTest, AJobOfTwoNodesIsOfferedCollNetOnlyIfItCouldUseIt) {
  for (const auto& [nodes, compression, devices] :
       {std::tuple("2", "off", 0), std::tuple("2", "int8", 1), std::tuple("3", "off", 1)}) {
    const Job ranks(1, [&](Job&) {
      SetVariable("GROUP_WORLD_SIZE", nodes);
      SetVariable("WEFT_COMPRESS", compression);
      SetVariable("WEFT_COLLNET", "auto");
      const Library library(11);
      const Comm comm(library);
      EXPECT_EQ(Offered(library), std::pair(devices, kHostPointer));
    });
  }
}

TEST(DeviceTest, TcpCanLookLikeADeviceForEachRank) {
  const Job ranks(1, [](Job&) {
    SetVariable("WEFT_TCP_DEVICES", "4");
    SetVariable("WEFT_LINK_SPEED", "100G");
    const Library library(11);
    const Comm comm(library);
    EXPECT_EQ(Offered(library), std::pair(4, kHostPointer));
    PropertiesV11 properties{};
    Must(library.net.get_properties(3, &properties));
    EXPECT_THAT(properties.name, ::testing::EndsWith("/3"));
    EXPECT_EQ(properties.mbps, 25000);
  });
}

TEST(DeviceTest, NamesAreNotThoseOfNcclsOwnDevices) {
  const Job ranks(1, [](Job&) {
    UseStrict("verbs", "0");
    const Library library(11);
    const Comm comm(library);
    PropertiesV11 properties{};
    Must(library.net.get_properties(0, &properties));
    EXPECT_STREQ(properties.name, "weft-strict0");
  });
}

TEST(DeviceTest, AProviderThatNeedsCudaCopiesGetsNoGpuMemory) {
  const Job ranks(1, [](Job&) {
    UseStrict("efa", "1");
    SetVariable("FI_STRICT_PEER_TO_PEER", "0");
    const Library library(11);
    const Comm comm(library);
    EXPECT_EQ(Offered(library), std::pair(1, kHostPointer));
    EXPECT_THAT(Warnings(), ::testing::HasSubstr("no GPUDirect RDMA"));
  });
}

TEST(DeviceTest, ASlowLinkIsReportedFastEnoughForCollNet) {
  for (const auto& [speed, mbps] : {std::pair("500M", 1000), std::pair("25G", 25000)}) {
    const Job ranks(1, [&](Job&) {
      SetVariable("WEFT_LINK_SPEED", speed);
      const Library library(11);
      const Comm comm(library);
      PropertiesV11 properties{};
      Must(library.net.get_properties(0, &properties));
      EXPECT_EQ(properties.mbps, mbps);
    });
  }
}

// One end of a connection, with a buffer on the GPU or on the host.
struct End {
  End(Job& job, const Comm& comm, int kind) : net(comm.library.net) {
    Handle handle{};
    void* listener = nullptr;
    if (job.rank() == 1) Must(net.listen(comm.net, 0, handle.data(), &listener));
    handle = job.Exchange(handle)[1];
    Await([&] {
      Must(job.rank() == 0 ? net.connect(comm.net, 0, handle.data(), &link, nullptr)
                           : net.accept(listener, &link, nullptr));
      return link != nullptr;
    });
    if (listener != nullptr) Must(net.close_listen(listener));
    data = kind == kHostPointer ? host.at() : static_cast<void*>(gpu.device().data());
    contents = kind == kHostPointer ? std::span(host.at<std::byte>(), kBytes) : gpu.contents();
    Must(kind == kDmaBufPointer && (Offered(comm.library).second & kDmaBufPointer) != 0
             ? net.reg_mr_dma_buf(link, data, kBytes, kCudaPointer, 0, gpu.fd(), &region)
             : net.reg_mr(link, data, kBytes, std::min(kind, kCudaPointer), &region));
  }
  ~End() {
    Must(net.dereg_mr(link, region));
    Must(net.close_send(link));
  }

  void Send(size_t bytes) const {
    void* request = nullptr;
    Must(net.isend(link, data, bytes, 0, region, nullptr, &request));
    Must(Finish(net.test, request).result);
  }
  void Receive(int bytes, bool polled) {
    size_t capacity = kBytes;
    void* request = polled ? reinterpret_cast<void*>(kPolledReceive)
                           : nullptr;  // NOLINT(performance-no-int-to-ptr)
    Must(net.irecv(link, 1, &data, &capacity, nullptr, &region, nullptr, &request));
    EXPECT_EQ(Finish(net.test, request).bytes, bytes);
    if (polled) return;  // NCCL does not flush these.
    Must(net.iflush(link, 1, &data, &bytes, &region, &request));
    if (request != nullptr) Must(Finish(net.test, request).result);
  }

  const NetTable<void>& net;
  strict::FakeGpuBuffer gpu{kBytes};
  Buffer host{kBytes};
  void* data = nullptr;
  std::span<std::byte> contents;
  void* link = nullptr;
  void* region = nullptr;
};

TEST(DeviceTest, MessagesOfAnySizeReachTheGpuOrLeaveIt) {
  for (const char* profile : {"efa", "efa-direct", "verbs", "cxi", "worst-of-all"}) {
    SCOPED_TRACE(profile);
    const Job ranks(2, [&](Job& job) {
      UseStrict(profile, "0");
      const Library library(11);
      const Comm comm(library);
      for (const std::array kinds : {std::array{kCudaPointer, kDmaBufPointer},
                                     {kHostPointer, kCudaPointer},
                                     {kDmaBufPointer, kHostPointer}}) {
        End end(job, comm, kinds[job.rank()]);
        uint8_t fill = 0;
        for (const size_t bytes : {size_t{0}, size_t{8}, size_t{4096}, size_t{70016}, kBytes}) {
          for (const bool polled : {false, true}) {
            const std::byte value{++fill};
            if (job.rank() == 0) {
              std::ranges::fill(end.contents, value);
              end.Send(bytes);
            } else {
              end.Receive(static_cast<int>(bytes), polled);
              EXPECT_EQ(std::ranges::count(end.contents, value), bytes) << "polled: " << polled;
            }
          }
        }
        job.Barrier();
      }
    });
  }
}

// Runs `body` on both ends of a link between GPU buffers, and then sends a message.
void WithGpuLink(const char* profile, const std::function<void()>& prepare,
                 const std::function<void()>& body) {
  const Job ranks(2, [&](Job& job) {
    UseStrict(profile, "0");
    prepare();
    const Library library(11);
    const Comm comm(library);
    End end(job, comm, kDmaBufPointer);
    body();
    if (job.rank() == 0) {
      std::ranges::fill(end.contents, std::byte{7});
      end.Send(kBytes);
    } else {
      end.Receive(kBytes, /*polled=*/false);
      EXPECT_EQ(std::ranges::count(end.contents, std::byte{7}), kBytes);
    }
    job.Barrier();
  });
}

TEST(DeviceTest, ARefusedDmaBufIsRegisteredByItsAddress) {
  WithGpuLink("verbs", [] { SetVariable("FI_STRICT_DMABUF", "0"); }, [] {});
}

TEST(DeviceTest, AnErrorInTheEventQueueIsLoggedAndSurvived) {
  WithGpuLink(
      "efa", [] { SetVariable("FI_STRICT_EVENT_ERRORS", "3"); },
      [] {
        Await([] { return Warnings().find("strict0 reports an error") != std::string::npos; });
      });
}

// The provider aborts if a thread that polls it has no context.
TEST(DeviceTest, ProgressThreadsUseTheRanksGpu) {
  const auto choose_gpu = [] {
    void* const driver = dlopen("transport/testing/libcuda.so.1", RTLD_NOW);
    ASSERT_NE(driver, nullptr);
    reinterpret_cast<int (*)(void*)>(dlsym(driver, "cuCtxSetCurrent"))(driver);
  };
  for (const char* profile : {"efa", "verbs"}) WithGpuLink(profile, choose_gpu, [] {});
}

TEST(DeviceTest, RdmaLinksShareTheirEndpoints) {
  const Job ranks(1, [](Job&) {
    UseStrict("efa", "0");
    const Library library(11);
    const Comm comm(library);
    std::set<std::string> ports;
    for (int link = 0; link < 64; ++link) {
      Handle handle{};
      void* listener = nullptr;
      Must(library.net.listen(comm.net, 0, handle.data(), &listener));
      ports.emplace(handle.data(), handle.size() - 1);  // The last byte tells a port's links apart.
    }
    EXPECT_EQ(ports.size(), 3U);
  });
}

}  // namespace
}  // namespace weft::nccl::testing
