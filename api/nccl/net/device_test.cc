// GPU buffers, against the strict provider's model: the CPU faults on them, and writes show only
// after a flush.
#include <algorithm>
#include <array>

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

TEST(DeviceTest, CollNetAndGpuDirectExcludeEachOther) {
  for (const bool collnet : {false, true}) {
    const Job ranks(1, [&](Job&) {
      UseStrict("verbs", collnet ? "1" : "0");
      const Library library(11);
      const Comm comm(library);
      EXPECT_EQ(Offered(library), collnet
                                      ? std::pair(1, kHostPointer)
                                      : std::pair(0, kHostPointer | kCudaPointer | kDmaBufPointer));
      EXPECT_EQ(Warnings().find("gives up GPUDirect") != std::string::npos, collnet);
    });
  }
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
    Must(kind == kDmaBufPointer
             ? net.reg_mr_dma_buf(link, data, kBytes, kCudaPointer, 0, gpu.fd(), &region)
             : net.reg_mr(link, data, kBytes, kind, &region));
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

}  // namespace
}  // namespace weft::nccl::testing
