// What each RDMA provider demands and lacks, as read from its source and manual. Queue and message
// sizes are far below the real ones, so that small tests reach them.
#ifndef WEFT_TRANSPORT_TESTING_STRICT_PROFILE_H_
#define WEFT_TRANSPORT_TESTING_STRICT_PROFILE_H_

#include <rdma/fabric.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace weft::strict {

struct Profile {
  std::string_view name;
  int mr_mode = 0;
  uint64_t mode = 0;
  size_t key_bytes = 4;
  size_t cq_data_bytes = 4;
  bool writedata = true;  // Whatever cq_data_bytes says.
  size_t inject_bytes = 0;
  size_t send_bytes = 1 << 20;
  size_t rma_bytes = 1 << 20;
  bool size_options = false;  // FI_OPT_MAX_MSG_SIZE and FI_OPT_MAX_RMA_SIZE.
  size_t transmits = 256;
  size_t receives = 1024;
  size_t unexpected_messages = SIZE_MAX;  // How many may wait for a receive.
  bool target_needs_address = false;      // Of an RMA's initiator.
  bool uses_shm = false;                  // For local peers, unless told not to.
  bool wait_fd = true;
  bool needs_event_queue = false;  // It aborts the process on some errors otherwise.
  bool calls_cuda = false;         // On the calling thread, whatever the options say.
  bool misreads_dmabuf = false;    // Before libfabric 2.5.
  int connect_refusals = 0;        // FI_EAGAINs before the first post to each peer.
  bool faults = false;             // Long runs of FI_EAGAIN, lost transfers and stray errors.
};

inline constexpr int kVerbsModes = FI_MR_HMEM | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

inline constexpr std::array<Profile, 5> kProfiles = {{
    {.name = "efa",
     .mr_mode = kVerbsModes,
     .inject_bytes = 4096,
     .size_options = true,
     .uses_shm = true,
     .wait_fd = false,
     .needs_event_queue = true,
     .calls_cuda = true},
    {.name = "efa-direct",
     .mr_mode = kVerbsModes | FI_MR_LOCAL,
     .mode = FI_CONTEXT2,
     .inject_bytes = 32,
     .send_bytes = 8 << 10,
     .size_options = true,
     .unexpected_messages = 16,
     .target_needs_address = true,
     .needs_event_queue = true,
     .calls_cuda = true},
    {.name = "verbs",
     .mr_mode = kVerbsModes | FI_MR_LOCAL,
     .inject_bytes = 16 << 10,
     .calls_cuda = true,
     .connect_refusals = 20},
    {.name = "cxi",
     .mr_mode = FI_MR_ALLOCATED | FI_MR_ENDPOINT,
     .cq_data_bytes = 8,
     .writedata = false,
     .inject_bytes = 192,
     .unexpected_messages = 256,
     .misreads_dmabuf = true},
    {.name = "worst-of-all",
     .mr_mode = kVerbsModes | FI_MR_LOCAL | FI_MR_ENDPOINT,
     .mode = FI_CONTEXT2,
     .key_bytes = 8,
     .writedata = false,
     .send_bytes = 8 << 10,
     .rma_bytes = 64 << 10,
     .size_options = true,
     .transmits = 16,
     .unexpected_messages = 16,
     .target_needs_address = true,
     .uses_shm = true,
     .wait_fd = false,
     .calls_cuda = true,
     .connect_refusals = 20,
     .faults = true},
}};

}  // namespace weft::strict

#endif  // WEFT_TRANSPORT_TESTING_STRICT_PROFILE_H_
