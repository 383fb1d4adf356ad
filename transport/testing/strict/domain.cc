#include "transport/testing/strict/domain.h"

#include <dlfcn.h>
#include <rdma/fi_errno.h>
#include <sys/mman.h>

#include <cstdlib>
#include <cstring>

#include "transport/testing/strict/completion_queue.h"
#include "transport/testing/strict/endpoint.h"
#include "transport/testing/strict/fake_gpu.h"
#include "transport/testing/strict/report.h"

namespace weft::strict {
namespace {

bool Mapped(std::span<std::byte> memory) {
  const size_t slack = reinterpret_cast<uintptr_t>(memory.data()) % getpagesize();
  return msync(memory.data() - slack, memory.size() + slack, MS_ASYNC) == 0;
}

int CloseRegion(fid* object) {
  auto& region = As<Region>(object);
  Domain& domain = *region.domain;
  const Domain::Call call(domain);
  Require(Mapped(region.contents), "memory was freed while it was registered");
  for (Endpoint* endpoint : domain.endpoints) endpoint->Forget(region);
  domain.regions.erase(region.remote_key);
  domain.descriptors.erase(&region);
  domain.closed_keys.insert(region.remote_key);
  delete &region;
  return 0;
}

int BindRegion(fid* object, fid* endpoint, uint64_t /*flags*/) {
  auto& region = As<Region>(object);
  const Domain::Call call(*region.domain);
  Require(region.domain->Has(FI_MR_ENDPOINT), "a region was bound without FI_MR_ENDPOINT");
  Require(region.bound == nullptr, "a region was bound twice");
  region.bound = &As<Endpoint>(endpoint);
  return 0;
}

int EnableRegion(fid* object, int command, void* /*argument*/) {
  auto& region = As<Region>(object);
  const Domain::Call call(*region.domain);
  if (command != FI_ENABLE) return -FI_ENOSYS;
  Require(region.bound != nullptr, "a region was enabled before it was bound");
  region.key = region.remote_key;
  return 0;
}

void Locate(Region& region, const fi_mr_attr& attributes, uint64_t flags) {
  std::byte* contents = nullptr;
  size_t bytes = 0;
  if ((flags & FI_MR_DMABUF) != 0) {
    const fi_mr_dmabuf& buffer = *attributes.dmabuf;
    const std::byte* address = static_cast<std::byte*>(buffer.base_addr) + buffer.offset;
    region.begin = reinterpret_cast<uintptr_t>(address);
    contents = FakeGpuContents(buffer.fd, buffer.offset);
    bytes = buffer.len;
    Require(contents != nullptr && contents == FakeGpuContents(address),
            "a dma-buf's descriptor, offset and base address do not agree");
  } else {
    region.begin = reinterpret_cast<uintptr_t>(attributes.mr_iov->iov_base);
    contents = FakeGpuContents(attributes.mr_iov->iov_base);
    bytes = attributes.mr_iov->iov_len;
  }
  region.device = contents != nullptr;
  if (!region.device) contents = static_cast<std::byte*>(attributes.mr_iov->iov_base);
  region.contents = {contents, bytes};
}

int Register(fid* object, const fi_mr_attr* attributes, uint64_t flags, fid_mr** out) {
  auto* calls = Calls<fi_ops>([](fi_ops& table) {
    table.close = CloseRegion;
    table.bind = BindRegion;
    table.control = EnableRegion;
  });
  auto& domain = As<Domain>(object);
  const Domain::Call call(domain);
  Require(attributes->iov_count == 1, "more than one iov");
  if (Setting("FI_STRICT_NO_MEMORY", 0) != 0) return -FI_ENOMEM;
  if ((flags & FI_MR_DMABUF) != 0) {
    Require(!domain.profile->misreads_dmabuf || fi_version() >= FI_VERSION(2, 5),
            "a dma-buf would be taken for an address");
    if (Setting("FI_STRICT_DMABUF", 1) == 0) return -FI_ENOSYS;
  }
  Region region{{.fid = {FI_CLASS_MR, attributes->context, calls}}, &domain};
  region.access = attributes->access;
  Locate(region, *attributes, flags);
  Require(!region.contents.empty() && Mapped(region.contents),
          "memory that is empty or not mapped was registered");
  Require(attributes->iface == (region.device ? FI_HMEM_CUDA : FI_HMEM_SYSTEM),
          "memory was registered with the wrong iface");
  Require(!region.device || (domain.caps & FI_HMEM) != 0, "device memory without FI_HMEM");

  const uint64_t mask = UINT64_MAX >> (64 - 8 * domain.profile->key_bytes);
  region.remote_key = attributes->requested_key;
  if (domain.Has(FI_MR_PROV_KEY)) {
    // Not from the seed: every domain would then have the same keys, and a mix-up would pass.
    std::random_device random;
    region.remote_key = std::uniform_int_distribution<uint64_t>(mask / 2, mask - 1)(random);
  }
  Require(region.remote_key <= mask, "a requested key is wider than mr_key_size");
  if (domain.regions.contains(region.remote_key)) return -FI_ENOKEY;
  region.key = domain.Has(FI_MR_ENDPOINT) ? FI_KEY_NOTAVAIL : region.remote_key;

  auto* made = new Region(region);
  made->mem_desc = made;
  domain.regions[made->remote_key] = made;
  domain.descriptors.insert(made);
  *out = made;
  return 0;
}

int CloseVector(fid* object) {
  auto& vector = As<AddressVector>(object);
  const Domain::Call call(*vector.domain);
  Require(vector.endpoints == 0, "an address vector was closed before its endpoint");
  --vector.domain->queues_and_vectors;
  delete &vector;
  return 0;
}

int Insert(fid_av* object, const void* addresses, size_t count, fi_addr_t* out, uint64_t /*flags*/,
           void* /*context*/) {
  auto& vector = As<AddressVector>(object);
  const Domain::Call call(*vector.domain);
  for (size_t i = 0; i < count; ++i) {
    Name name;
    std::memcpy(&name, static_cast<const Name*>(addresses) + i, sizeof(name));
    if (name.tcp.sin_family != AF_INET || name.tcp.sin_addr.s_addr != htonl(INADDR_LOOPBACK)) {
      return static_cast<int>(i);
    }
    if (out != nullptr) out[i] = vector.names.size();
    vector.names.push_back(name);
  }
  return static_cast<int>(count);
}

int OpenVector(fid_domain* object, fi_av_attr* /*attributes*/, fid_av** out, void* context) {
  auto* calls = Calls<fi_ops>([](fi_ops& table) { table.close = CloseVector; });
  auto* vector_calls = Calls<fi_ops_av>([](fi_ops_av& table) { table.insert = Insert; });
  auto& domain = As<Domain>(object);
  const Domain::Call call(domain);
  ++domain.queues_and_vectors;
  *out = new AddressVector{{{FI_CLASS_AV, context, calls}, vector_calls}, &domain};
  return 0;
}

int CloseDomain(fid* object) {
  auto& domain = As<Domain>(object);
  Require(domain.regions.empty() && domain.endpoints.empty() && domain.queues_and_vectors == 0,
          "a domain was closed before what it holds");
  fi_close(&domain.tcp->fid);
  --domain.fabric->domains;
  delete &domain;
  return 0;
}

}  // namespace

std::byte* Region::Reach(uintptr_t address, size_t bytes) const {
  const uintptr_t offset = address - begin;
  return offset <= contents.size() && bytes <= contents.size() - offset ? contents.data() + offset
                                                                        : nullptr;
}

Domain::Call::Call(Domain& domain) : domain_(domain) {
  Require(getpid() == domain.owner, "a forked child used its parent's domain");
  Require(!domain.busy.exchange(true), "two threads used a domain at once");
}

void Domain::CallCuda() const {
  void* context = nullptr;
  if (get_cuda_context == nullptr || !profile->calls_cuda) return;
  get_cuda_context(&context);
  Require(context != nullptr, "CUDA was called on a thread that has chosen no GPU");
}

uint64_t Setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): none is set meanwhile.
  return text == nullptr ? otherwise : std::strtoull(text, nullptr, 10);
}

int OpenDomain(fid_fabric* fabric, fi_info* info, fid_domain** out, void* context) {
  auto* calls = Calls<fi_ops>([](fi_ops& table) { table.close = CloseDomain; });
  auto* region_calls = Calls<fi_ops_mr>([](fi_ops_mr& table) { table.regattr = Register; });
  auto* domain_calls = Calls<fi_ops_domain>([](fi_ops_domain& table) {
    table.av_open = OpenVector;
    table.cq_open = CompletionQueue::Open;
    table.endpoint = Endpoint::Open;
  });
  auto* domain = new Domain{{{FI_CLASS_DOMAIN, context, calls}, domain_calls, region_calls}};
  domain->fabric = &As<Fabric>(fabric);
  domain->profile = domain->fabric->profile;
  domain->caps = info->caps;
  if (void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD))
    domain->get_cuda_context = reinterpret_cast<int (*)(void**)>(dlsym(driver, "cuCtxGetCurrent"));
  domain->CallCuda();
  domain->random.seed(Setting("FI_STRICT_SEED", 1));
  MustWork(fi_domain(domain->fabric->tcp, domain->fabric->tcp_info, &domain->tcp, nullptr),
           "fi_domain");
  ++domain->fabric->domains;
  *out = domain;
  return 0;
}

}  // namespace weft::strict
