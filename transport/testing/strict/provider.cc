// The entry point of the strict provider, which libfabric loads from FI_PROVIDER_PATH. It offers
// devices on loopback only. docs/providers.md lists its settings and checks.
#include <rdma/fabric.h>
#include <rdma/fi_errno.h>
#include <rdma/providers/fi_prov.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>

#include "transport/testing/strict/completion_queue.h"
#include "transport/testing/strict/domain.h"
#include "transport/testing/strict/event_queue.h"
#include "transport/testing/strict/profile.h"
#include "transport/testing/strict/report.h"

namespace weft::strict {
namespace {

constexpr uint64_t kDirections =
    FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
constexpr uint64_t kCaps = FI_MSG | FI_RMA | kDirections | FI_LOCAL_COMM | FI_REMOTE_COMM;

const Profile& ProfileNamed(const char* name) {
  const auto* found = std::ranges::find(kProfiles, name == nullptr ? "" : name, &Profile::name);
  Require(found != kProfiles.end(),
          "FI_STRICT_PROFILE is not efa, efa-direct, verbs, cxi or worst-of-all");
  return *found;
}

bool Satisfies(const Profile& profile, const fi_info* hints) {
  // Without hints nothing is offered. libfabric's layers ask for other endpoint types.
  if (hints == nullptr || hints->domain_attr == nullptr || hints->ep_attr == nullptr) return false;
  const int needed = profile.mr_mode & ((hints->caps & FI_HMEM) != 0 ? ~0 : ~FI_MR_HMEM);
  return hints->ep_attr->type == FI_EP_RDM && (hints->caps & ~(kCaps | FI_HMEM)) == 0 &&
         (profile.mode & ~hints->mode) == 0 && (needed & ~hints->domain_attr->mr_mode) == 0 &&
         (hints->tx_attr == nullptr || hints->tx_attr->msg_order == 0);
}

fi_info* Describe(const Profile& profile, const fi_info& hints, uint64_t device) {
  fi_info* info = fi_allocinfo();
  info->caps = kCaps | hints.caps;
  info->mode = profile.mode | (hints.mode & FI_RX_CQ_DATA);
  info->addr_format = FI_FORMAT_UNSPEC;
  info->fabric_attr->name = strdup(std::string(profile.name).c_str());
  info->domain_attr->name = strdup(("strict" + std::to_string(device)).c_str());
  info->domain_attr->threading = FI_THREAD_DOMAIN;
  info->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  info->domain_attr->av_type = FI_AV_TABLE;
  info->domain_attr->mr_mode = profile.mr_mode & hints.domain_attr->mr_mode;
  info->domain_attr->mr_key_size = profile.key_bytes;
  info->domain_attr->mr_iov_limit = 1;
  info->domain_attr->cq_data_size = profile.cq_data_bytes;
  info->ep_attr->type = FI_EP_RDM;
  // Where the options give the true limits, this one overstates them.
  info->ep_attr->max_msg_size = profile.size_options ? 1 << 30 : profile.rma_bytes;
  info->tx_attr->inject_size = profile.inject_bytes;
  info->tx_attr->size = profile.transmits;
  info->tx_attr->iov_limit = info->tx_attr->rma_iov_limit = info->rx_attr->iov_limit = 1;
  info->rx_attr->size = profile.receives;
  return info;
}

int GetInfo(uint32_t /*version*/, const char* /*node*/, const char* /*service*/, uint64_t /*flags*/,
            const fi_info* hints, fi_info** out) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): none is set meanwhile.
  const Profile& profile = ProfileNamed(std::getenv("FI_STRICT_PROFILE"));
  if (!Satisfies(profile, hints)) return -FI_ENODATA;
  for (uint64_t device = 0; device < Setting("FI_STRICT_DEVICES", 1); ++device) {
    *out = Describe(profile, *hints, device);
    out = &(*out)->next;
  }
  return 0;
}

fi_info* TcpOnLoopback() {
  // libfabric's own flag for layering: look at providers that FI_PROVIDER hides, too.
  constexpr uint64_t kHidden = uint64_t{1} << 60;
  const std::unique_ptr<fi_info, void (*)(fi_info*)> hints(fi_allocinfo(), fi_freeinfo);
  hints->caps = FI_MSG;
  hints->addr_format = FI_SOCKADDR_IN;
  hints->ep_attr->type = FI_EP_RDM;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->fabric_attr->prov_name = strdup("tcp;^ofi_rxm;^ofi_rxd;^ofi_mrail");
  fi_info* info = nullptr;
  MustWork(
      fi_getinfo(FI_VERSION(1, 18), "127.0.0.1", nullptr, FI_SOURCE | kHidden, hints.get(), &info),
      "fi_getinfo");
  return info;
}

int CloseFabric(fid* object) {
  auto& fabric = As<Fabric>(object);
  Require(fabric.domains == 0, "a fabric was closed before its domain");
  fi_close(&fabric.tcp->fid);
  fi_freeinfo(fabric.tcp_info);
  delete &fabric;
  return 0;
}

int OpenFabric(fi_fabric_attr* attributes, fid_fabric** out, void* context) {
  auto* calls = Calls<fi_ops>([](fi_ops& table) { table.close = CloseFabric; });
  auto* fabric_calls = Calls<fi_ops_fabric>([](fi_ops_fabric& table) {
    table.domain = OpenDomain;
    table.eq_open = EventQueue::Open;
    table.trywait = CompletionQueue::TryWait;
  });
  auto* fabric = new Fabric{{{FI_CLASS_FABRIC, context, calls}, fabric_calls},
                            &ProfileNamed(attributes->name),
                            TcpOnLoopback()};
  MustWork(fi_fabric(fabric->tcp_info->fabric_attr, &fabric->tcp, nullptr), "fi_fabric");
  *out = fabric;
  return 0;
}

}  // namespace
}  // namespace weft::strict

// NOLINTNEXTLINE(readability-identifier-naming): libfabric looks for this name.
extern "C" __attribute__((visibility("default"))) fi_provider* fi_prov_ini() {
  static fi_provider provider{.version = FI_VERSION(1, 0),
                              .fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
                              .name = "strict",
                              .getinfo = weft::strict::GetInfo,
                              .fabric = weft::strict::OpenFabric};
  return &provider;
}
