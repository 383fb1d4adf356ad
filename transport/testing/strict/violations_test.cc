// Breaks each rule once. behaviour_test.cc shows that the same rig passes when it keeps them.
#include <rdma/fi_tagged.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <string>
#include <thread>

#include "gtest/gtest.h"
#include "transport/testing/strict/fake_gpu.h"
#include "transport/testing/strict/rig.h"

namespace weft::strict {
namespace {

struct Breach {
  const char* message;
  void (*commit)(Rig&);
  RigOptions options;
};

void Expect(std::initializer_list<Breach> breaches) {
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  fi_freeinfo(AskStrict({}));  // Loads libfabric once for all the children.
  for (const Breach& breach : breaches) {
    const auto commit = [&] {
      Rig rig(breach.options);
      breach.commit(rig);
      rig.Until([] { return false; });
    };
    EXPECT_DEATH(commit(), std::string("violation: .*") + breach.message);
  }
}

constexpr RigOptions kCxi{.profile = "cxi"};

// Makes the rig's target the start of a new device buffer at `node`.
void AimAtDevice(Rig& rig, Node& node) {
  static const FakeGpuBuffer kBuffer(4096);
  rig.remote.addr = reinterpret_cast<uintptr_t>(kBuffer.device().data());
  rig.remote.key = fi_mr_key(node.Register(kBuffer.device(), kAnyAccess, FI_HMEM_CUDA));
}

TEST(ViolationsDeathTest, Descriptors) {
  Expect({
      {"has no descriptor", [](Rig& r) { r.descriptor = nullptr, r.Send(); }},
      {"not this domain's", [](Rig& r) { r.descriptor = fi_mr_desc(r.b.mr), r.Write(); }},
      {"outside its descriptor's",
       [](Rig& r) { r.local.iov_base = &r.a.memory.back(), r.Write(); }},
      {"lacks the access for this use",
       [](Rig& r) { r.descriptor = fi_mr_desc(r.a.Register(r.a.memory, FI_SEND)), r.Write(); }},
  });
}

TEST(ViolationsDeathTest, KeysAndAddresses) {
  Expect({
      {"not one of the target's", [](Rig& r) { r.remote.key = fi_mr_key(r.a.mr), r.Write(); }},
      {"not one of the target's",
       [](Rig& r) { r.remote.key &= UINT32_MAX, r.Write(); },
       {.profile = "worst-of-all"}},
      {"wider than mr_key_size",
       [](Rig& r) { r.a.next_key = uint64_t{1} << 32, r.a.Register(r.a.memory); }, kCxi},
      {"outside its key's region", [](Rig& r) { r.remote.addr = 0, r.Write(); }},
      {"outside its key's region",
       [](Rig& r) { r.remote.addr = reinterpret_cast<uintptr_t>(r.b.memory.data()), r.Write(); },
       kCxi},
      {"lacks the access for this RMA",
       [](Rig& r) {
         r.remote.key = fi_mr_key(r.b.Register(r.b.memory, FI_REMOTE_WRITE)), r.Read();
       }},
      {"not in the address vector", [](Rig& r) { r.message.addr = 1, r.Write(); }},
      {"has not inserted", [](Rig& r) { r.Write(); }, {.target_knows_initiator = false}},
  });
}

TEST(ViolationsDeathTest, BoundRegions) {
  Expect({
      {"without FI_MR_ENDPOINT", [](Rig& r) { fi_mr_bind(r.a.mr, &r.a.ep->fid, 0); }},
      {"bound twice", [](Rig& r) { fi_mr_bind(r.a.mr, &r.a.ep->fid, 0); }, kCxi},
      {"before it was bound", [](Rig& r) { fi_mr_enable(r.a.RegisterOnly(r.a.memory)); }, kCxi},
      {"not bound to this endpoint",
       [](Rig& r) { r.descriptor = fi_mr_desc(r.a.RegisterOnly(r.a.memory)), r.Write(); }, kCxi},
      {"not one of the target's",
       [](Rig& r) { r.remote.key = fi_mr_key(r.b.RegisterOnly(r.b.memory)), r.Write(); }, kCxi},
      {"before a region that is bound", [](Rig& r) { fi_close(&r.a.ep->fid); }, kCxi},
      {"after a region that it needs", [](Rig& r) { r.Write(), fi_close(&r.a.mr->fid); }, kCxi},
  });
}

TEST(ViolationsDeathTest, Lifetimes) {
  Expect({
      {"not mapped", [](Rig& r) { munmap(r.a.memory.data(), 4096), r.a.Register(r.a.memory); }},
      {"freed while", [](Rig& r) { munmap(r.a.memory.data(), 4096), fi_close(&r.a.mr->fid); }},
      {"while an operation uses it", [](Rig& r) { r.Receive(), fi_close(&r.b.mr->fid); }},
      {"queue was closed before", [](Rig& r) { fi_close(&r.a.cq->fid); }},
      {"vector was closed before", [](Rig& r) { fi_close(&r.a.av->fid); }},
      {"domain was closed before", [](Rig& r) { fi_close(&r.a.domain->fid); }},
      {"fabric was closed before", [](Rig& r) { fi_close(&r.fabric->fid); }},
      {"before fi_enable",
       [](Rig& r) { fi_endpoint(r.a.domain, r.info, &r.a.ep, nullptr), r.Send(); }},
      {"after fi_enable",
       [](Rig& r) {
         const bool no = false;
         fi_setopt(&r.a.ep->fid, FI_OPT_ENDPOINT, FI_OPT_CUDA_API_PERMITTED, &no, sizeof(no));
       }},
  });
}

TEST(ViolationsDeathTest, Contexts) {
  Expect({
      {"of its own", [](Rig& r) { fi_writemsg(r.a.ep, &r.message, 0); }},
      {"of its own", [](Rig& r) { r.Write(), fi_writemsg(r.a.ep, &r.message, 0); }},
      {"changed before", [](Rig& r) { r.Write(), r.a.contexts.back() = {}; }},
  });
}

TEST(ViolationsDeathTest, SizesAndCapabilities) {
  Expect({
      {"empty RMA", [](Rig& r) { r.local.iov_len = 0, r.Write(); }},
      {"inject_size", [](Rig& r) { fi_inject(r.a.ep, r.a.memory.data(), 33, 0); }},
      {"larger than the provider", [](Rig& r) { r.Send(8193); }},
      {"larger than the provider",
       [](Rig& r) { r.local.iov_len = 65537, r.Write(); },
       {.profile = "worst-of-all"}},
      {"more than one iov", [](Rig& r) { r.message.iov_count = 2, r.Write(); }},
      {"cq_data_size",
       [](Rig& r) { r.message.data = uint64_t{1} << 32, r.Write(FI_REMOTE_CQ_DATA); }},
      {"FI_FENCE", [](Rig& r) { r.Write(FI_FENCE); }},
      {"not every provider", [](Rig& r) { fi_tinject(r.a.ep, r.a.memory.data(), 1, 0, 0); }},
      {"larger than its receive", [](Rig& r) { r.Receive(8), r.Send(9); }},
  });
}

TEST(ViolationsDeathTest, Queues) {
  Expect({
      {"overran",
       [](Rig& r) {
         for (int i = 0; i < 64; ++i) r.Write();
       },
       {.completions = 4}},
      {"overran",
       [](Rig& r) {
         // Only the target's queue can overrun: it is never emptied.
         for (int i = 0; i < 64; ++i) {
           r.Write(FI_REMOTE_CQ_DATA | FI_DELIVERY_COMPLETE);
           while (r.a.done.size() + r.a.errors.size() <= static_cast<size_t>(i)) {
             r.a.Poll();
             fi_cq_read(r.b.cq, nullptr, 0);
           }
         }
       },
       {.completions = 4}},
      {"no receive posted",
       [](Rig& r) {
         for (int i = 0; i < 17; ++i) r.Send();
       }},
      {"not zeroed",
       [](Rig& r) {
         fi_cq_err_entry entry{.err_data_size = 64};
         fi_cq_readerr(r.a.cq, &entry, 0);
       }},
      {"no wait object",
       [](Rig& r) {
         fid* queue = &r.a.cq->fid;
         fi_trywait(r.fabric, &queue, 1);
       }},
  });
}

TEST(ViolationsDeathTest, DeviceMemory) {
  Expect({
      {"wrong iface", [](Rig& r) { r.a.Register(FakeGpuBuffer(64).device()); }},
      {"wrong iface", [](Rig& r) { r.a.Register(r.a.memory, kAnyAccess, FI_HMEM_CUDA); }},
      {"without FI_HMEM", [](Rig& r) { AimAtDevice(r, r.b); }, {.caps = FI_MSG | FI_RMA}},
      {"was injected", [](Rig& r) { fi_inject(r.a.ep, FakeGpuBuffer(64).device().data(), 8, 0); }},
      {"may call CUDA",
       [](Rig& r) { AimAtDevice(r, r.b), r.Write(); },
       {.permitted = FI_OPT_CUDA_API_PERMITTED}},
      {"shared memory",
       [](Rig& r) { AimAtDevice(r, r.a), r.message.addr = r.a.Insert(r.a), r.Read(); },
       {.profile = "efa", .permitted = FI_OPT_SHARED_MEMORY_PERMITTED}},
      {"do not agree",
       [](Rig& r) {
         const FakeGpuBuffer buffer(8192);
         const fi_mr_dmabuf range{buffer.fd(), 0, 64, buffer.device().data() + 4096};
         const fi_mr_attr attributes{.dmabuf = &range, .iov_count = 1, .iface = FI_HMEM_CUDA};
         fi_mr_regattr(r.a.domain, &attributes, FI_MR_DMABUF, &r.a.mr);
       }},
  });
  EXPECT_DEATH(*static_cast<volatile std::byte*>(FakeGpuBuffer(64).device().data()) = std::byte{},
               "");
}

TEST(ViolationsDeathTest, ThreadsAndChildren) {
  Expect({{"two threads",
           [](Rig& r) { std::thread([&] { r.Until([] { return false; }); }).detach(); }}});
  Rig rig;
  EXPECT_DEATH(rig.a.Poll(), "forked child");
}

}  // namespace
}  // namespace weft::strict
