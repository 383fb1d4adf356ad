// Two bare libfabric endpoints on the strict provider, for the tests of its checks. Nothing is
// closed for a test: each runs in a process of its own, or is short.
#ifndef WEFT_TRANSPORT_TESTING_STRICT_RIG_H_
#define WEFT_TRANSPORT_TESTING_STRICT_RIG_H_

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <span>
#include <vector>

namespace weft::strict {

inline constexpr uint64_t kAnyAccess =
    FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;

struct RigOptions {
  const char* profile = "efa-direct";
  uint64_t caps = FI_MSG | FI_RMA | FI_HMEM;
  uint64_t mode = FI_CONTEXT2;
  int mr_mode = FI_MR_LOCAL | FI_MR_HMEM | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                FI_MR_ENDPOINT;
  size_t completions = 1024;
  // Leave this FI_OPT_..._PERMITTED at its default.
  int permitted = -1;
  bool target_knows_initiator = true;
};

// Null if the provider declines.
fi_info* AskStrict(const RigOptions& options);

struct Node {
  Node(fid_fabric* fabric, fi_info* info, const RigOptions& options);

  fid_mr* RegisterOnly(std::span<std::byte> bytes, uint64_t access = kAnyAccess,
                       fi_hmem_iface iface = FI_HMEM_SYSTEM);
  // Also binds and enables, where that is needed.
  fid_mr* Register(std::span<std::byte> bytes, uint64_t access = kAnyAccess,
                   fi_hmem_iface iface = FI_HMEM_SYSTEM);
  fi_addr_t Insert(const Node& peer) const;
  void* NewContext() { return &contexts.emplace_back(); }
  void Poll();

  fi_info* info;
  fid_domain* domain = nullptr;
  fid_cq* cq = nullptr;
  fid_av* av = nullptr;
  fid_eq* eq = nullptr;
  fid_ep* ep = nullptr;
  std::span<std::byte> memory;  // 1 MiB.
  fid_mr* mr = nullptr;
  uint64_t next_key = 0;
  std::deque<fi_context2> contexts;
  std::vector<fi_cq_data_entry> done;
  std::vector<fi_cq_err_entry> errors;
};

// `a` posts, and `b` is its peer 0.
struct Rig {
  explicit Rig(const RigOptions& options = {});

  // Posts, again while the answer is FI_EAGAIN, and counts those answers.
  ssize_t Retry(const std::function<ssize_t()>& post);
  // These two use `local` and `message`, which a test may spoil first.
  ssize_t Write(uint64_t flags = 0);
  ssize_t Read();
  ssize_t Send(size_t bytes = 8);
  ssize_t Receive(size_t bytes = 8);
  // Polls both until `condition` holds, or for some seconds.
  bool Until(const std::function<bool()>& condition);
  void Settle(size_t completions = 1);

  fi_info* info;
  fid_fabric* fabric;
  Node a;
  Node b;
  iovec local;
  void* descriptor;
  fi_rma_iov remote;
  fi_msg_rma message{&local, &descriptor, 1, 0, &remote, 1};
  int refusals = 0;
};

}  // namespace weft::strict

#endif  // WEFT_TRANSPORT_TESTING_STRICT_RIG_H_
