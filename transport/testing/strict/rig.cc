#include "transport/testing/strict/rig.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <sys/mman.h>

#include <array>
#include <chrono>
#include <cstdlib>

#include "gtest/gtest.h"

namespace weft::strict {
namespace {

constexpr size_t kMemoryBytes = 1 << 20;

fid_fabric* OpenFabric(fi_info* info) {
  fid_fabric* fabric = nullptr;
  EXPECT_EQ(fi_fabric(info->fabric_attr, &fabric, nullptr), 0);
  return fabric;
}

}  // namespace

fi_info* AskStrict(const RigOptions& options) {
  setenv("FI_STRICT_PROFILE", options.profile, 1);  // NOLINT(concurrency-mt-unsafe): one thread.
  fi_info* hints = fi_allocinfo();
  hints->caps = options.caps;
  hints->mode = options.mode;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->mr_mode = options.mr_mode;
  fi_info* info = nullptr;
  fi_getinfo(FI_VERSION(1, 22), nullptr, nullptr, 0, hints, &info);
  fi_freeinfo(hints);
  return info;
}

Node::Node(fid_fabric* fabric, fi_info* info, const RigOptions& options)
    : info(info),
      memory(static_cast<std::byte*>(mmap(nullptr, kMemoryBytes, PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
             kMemoryBytes) {
  fi_cq_attr cq_attributes{.size = options.completions, .format = FI_CQ_FORMAT_DATA};
  fi_av_attr av_attributes{};
  fi_domain(fabric, info, &domain, nullptr);
  fi_cq_open(domain, &cq_attributes, &cq, nullptr);
  fi_av_open(domain, &av_attributes, &av, nullptr);
  fi_endpoint(domain, info, &ep, nullptr);
  const bool no = false;
  for (const int option : {FI_OPT_CUDA_API_PERMITTED, FI_OPT_SHARED_MEMORY_PERMITTED}) {
    if (option != options.permitted) fi_setopt(&ep->fid, FI_OPT_ENDPOINT, option, &no, sizeof(no));
  }
  fi_ep_bind(ep, &av->fid, 0);
  fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV);
  fi_eq_attr eq_attributes{};
  fi_eq_open(fabric, &eq_attributes, &eq, nullptr);
  fi_ep_bind(ep, &eq->fid, 0);
  EXPECT_EQ(fi_enable(ep), 0);
  mr = Register(memory);
}

fid_mr* Node::RegisterOnly(std::span<std::byte> bytes, uint64_t access, fi_hmem_iface iface) {
  const iovec range{bytes.data(), bytes.size()};
  const fi_mr_attr attributes{.mr_iov = &range,
                              .iov_count = 1,
                              .access = access,
                              .requested_key = next_key++,
                              .iface = iface};
  fid_mr* region = nullptr;
  fi_mr_regattr(domain, &attributes, 0, &region);
  return region;
}

fid_mr* Node::Register(std::span<std::byte> bytes, uint64_t access, fi_hmem_iface iface) {
  fid_mr* region = RegisterOnly(bytes, access, iface);
  if ((info->domain_attr->mr_mode & FI_MR_ENDPOINT) != 0) {
    fi_mr_bind(region, &ep->fid, 0);
    fi_mr_enable(region);
  }
  return region;
}

fi_addr_t Node::Insert(const Node& peer) const {
  std::array<char, 256> name{};
  size_t bytes = name.size();
  fi_getname(&peer.ep->fid, name.data(), &bytes);
  fi_addr_t address = FI_ADDR_NOTAVAIL;
  EXPECT_EQ(fi_av_insert(av, name.data(), 1, &address, 0, nullptr), 1);
  return address;
}

void Node::Poll() {
  std::array<fi_cq_data_entry, 64> entries{};
  const ssize_t count = fi_cq_read(cq, entries.data(), entries.size());
  if (count > 0) done.insert(done.end(), entries.begin(), entries.begin() + count);
  if (count == -FI_EAVAIL) fi_cq_readerr(cq, &errors.emplace_back(), 0);
}

Rig::Rig(const RigOptions& options)
    : info(AskStrict(options)),
      fabric(OpenFabric(info)),
      a(fabric, info, options),
      b(fabric, info, options),
      local{a.memory.data(), 8},
      descriptor(fi_mr_desc(a.mr)),
      remote{0, 8, fi_mr_key(b.mr)} {
  if ((info->domain_attr->mr_mode & FI_MR_VIRT_ADDR) != 0) {
    remote.addr = reinterpret_cast<uintptr_t>(b.memory.data());
  }
  a.Insert(b);
  if (options.target_knows_initiator) b.Insert(a);
}

ssize_t Rig::Retry(const std::function<ssize_t()>& post) {
  ssize_t result = post();
  for (; result == -FI_EAGAIN; result = post()) ++refusals;
  return result;
}

ssize_t Rig::Write(uint64_t flags) {
  message.context = a.NewContext();
  return Retry([&] { return fi_writemsg(a.ep, &message, flags); });
}

ssize_t Rig::Read() {
  message.context = a.NewContext();
  return Retry([&] { return fi_readmsg(a.ep, &message, 0); });
}

ssize_t Rig::Send(size_t bytes) {
  void* context = a.NewContext();
  return Retry([&] { return fi_send(a.ep, local.iov_base, bytes, descriptor, 0, context); });
}

ssize_t Rig::Receive(size_t bytes) {
  void* context = b.NewContext();
  std::byte* buffer = b.memory.last(bytes).data();
  return Retry([&] { return fi_recv(b.ep, buffer, bytes, fi_mr_desc(b.mr), 0, context); });
}

bool Rig::Until(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    a.Poll();
    b.Poll();
  }
  return true;
}

void Rig::Settle(size_t completions) {
  EXPECT_TRUE(Until([&] { return a.done.size() >= completions; }));
  a.done.clear();
}

}  // namespace weft::strict
