#ifndef WEFT_TRANSPORT_TESTING_STRICT_ENDPOINT_H_
#define WEFT_TRANSPORT_TESTING_STRICT_ENDPOINT_H_

#include <rdma/fabric.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "transport/testing/strict/domain.h"
#include "transport/testing/strict/wire.h"

namespace weft::strict {

class CompletionQueue;
struct EventQueue;

// Checks each post, then takes every liberty that a provider may. A transfer waits a few polls
// before its source is read, completes, and waits again before it is sent, so transfers overtake
// each other and their own completions. The target places the bytes, last first. Those for device
// memory stay unseen until the same endpoint serves a read of device memory.
//
// endpoint.cc has the calls and their checks, and transfer.cc what happens afterwards.
class Endpoint : public fid_ep {
 public:
  static int Open(fid_domain* object, fi_info* info, fid_ep** out, void* context);

  // For the completion queue.
  const Wire& wire() const { return wire_; }
  bool delaying() const { return !transfers_.empty(); }
  void Progress();
  void Release(uint64_t claim);

  // The region is being closed.
  void Forget(const Region& region);

 private:
  // Any post, in the form of the most general call.
  struct Post {
    uint64_t kind = 0;  // FI_SEND, FI_RECV, FI_WRITE or FI_READ.
    const void* buffer = nullptr;
    size_t bytes = 0;
    void* descriptor = nullptr;
    fi_addr_t peer = FI_ADDR_UNSPEC;
    void* context = nullptr;
    uint64_t address = 0;
    uint64_t key = 0;
    uint64_t data = 0;
    uint64_t flags = 0;
    bool silent = false;  // fi_inject: it has no completion.
  };
  // What an operation holds until the application reads its completion.
  struct Claim {
    uint64_t kind;
    void* context;
    const Region* region;
    std::span<std::byte> memory;
  };
  struct Transfer {
    Name peer;
    Packet packet;  // Its `transfer` is the claim, or 0.
    int delay = 0;
    bool read = false;  // The source is in `copy`.
    std::vector<std::byte> copy;
  };
  struct Arrival {
    Packet packet;
    std::vector<std::byte> bytes;
  };
  struct Unflushed {
    const Region* region;
    std::byte* target;
    std::vector<std::byte> bytes;
  };

  Endpoint(Domain& domain, const fi_info& info, void* context);
  ~Endpoint();

  void FillObjectCalls();
  void FillDataCalls();
  template <uint64_t kKind>
  static ssize_t StartRma(fid_ep* self, const fi_msg_rma* message, uint64_t flags);
  int Bind(struct fid* object);
  int SetOption(int name, bool value);
  int GetOption(int name, size_t* value) const;
  ssize_t Start(const Post& post);
  Claim Check(const Post& post) const;
  void CheckRegion(const Region& region) const;
  bool Refuses(const Post& post);
  uint64_t Hold(const Claim& claim);

  bool Step(Transfer& transfer);
  void Complete(uint64_t claim, int error, size_t bytes = 0);
  void Notify(const Packet& write, void* context, uint64_t claim);
  void Receive(const Packet& packet, std::span<const std::byte> bytes);
  void Serve(const Packet& packet, std::span<const std::byte> bytes);
  void Match();
  void Reply(const Packet& request, int error, std::span<const std::byte> bytes = {});

  Domain& domain_;
  const Profile& profile_;
  const uint64_t mode_;
  Wire wire_;
  CompletionQueue* queue_ = nullptr;
  AddressVector* vector_ = nullptr;
  EventQueue* events_ = nullptr;
  bool enabled_ = false;
  bool noted_ = false;  // In the log.
  bool may_call_cuda_ = true;
  bool uses_shm_;
  bool lost_a_region_ = false;  // Only closing is left.
  int refusals_ = 0;
  std::map<fi_addr_t, int> connecting_;  // Refusals so far.

  uint64_t last_claim_ = 0;
  std::map<uint64_t, Claim> claims_;
  std::set<void*> contexts_;
  size_t transmits_ = 0;
  std::deque<uint64_t> receives_;
  std::vector<Transfer> batch_;  // Posted with FI_MORE.
  std::vector<Transfer> transfers_;
  std::map<uint64_t, Clock::time_point> awaiting_reply_;
  std::map<uint64_t, std::vector<std::byte>> partial_messages_;  // By sender.
  std::deque<Arrival> unexpected_;
  std::vector<Unflushed> unflushed_;
};

}  // namespace weft::strict

#endif  // WEFT_TRANSPORT_TESTING_STRICT_ENDPOINT_H_
