#ifndef WEFT_TRANSPORT_FABRIC_ENDPOINT_H_
#define WEFT_TRANSPORT_FABRIC_ENDPOINT_H_

#include <rdma/fabric.h>
#include <rdma/fi_endpoint.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "base/memory.h"
#include "transport/channel/lane.h"
#include "transport/fabric/completion_queue.h"
#include "transport/fabric/domain.h"
#include "transport/loop/task.h"

namespace weft::transport {

// A libfabric RDM endpoint, with lanes to its peers. Belongs to one progress loop.
//
// It uses only what every provider has: small untagged sends into posted buffers, and RMA writes
// with one iov, or on tcp two. Immediate data normally rides on its write as completion data. If
// the write is larger than the provider takes, or the provider has no such data, the leading pieces
// are confirmed before the last piece, or a message, carries the immediate data.
class Endpoint final : private CompletionQueue::Reader {
 public:
  // `device` gives its address, and must outlive it.
  // `completions` is the most writes that one peer may have under way, in each direction.
  static absl::StatusOr<std::unique_ptr<Endpoint>> Open(Domain& domain, const fi_info& device,
                                                        int peers, size_t completions,
                                                        base::PortRange ports);
  // On return the provider touches no memory.
  ~Endpoint() override;

  // What a peer needs to reach it. Messages that lack the secret are dropped.
  struct Name {
    std::string address;
    uint64_t secret = 0;
    uint32_t tag = 0;  // In its completion queue.

    void Fields(auto& visit) { visit(address, secret, tag); }
  };
  const Name& name() const { return name_; }
  // Equal on endpoints that can talk to each other.
  std::string Protocol() const;

  // The lane lives as long as the endpoint. `index_there` is this end's index at the peer.
  absl::StatusOr<Lane*> AddLane(int peer_index, const Name& peer, int index_there);
  absl::StatusOr<std::unique_ptr<FabricRegion>> Register(const Memory& memory, uint64_t access);

  // Copies between two of its regions through the provider, by reading from itself. A read from
  // device memory also flushes earlier writes to it. `outcome` must stay until it is set. Returns
  // false to mean "try later".
  bool Copy(const Region& from, std::span<const std::byte> source, const Region& to,
            std::byte* target, std::atomic<CopyState>& outcome);

  // Delivers completions to lanes' listeners, perhaps other endpoints' too. Returns whether there
  // were any.
  bool Poll();
  void Tick();
  void PrepareSleep(SleepPlan& plan);

 private:
  class PeerLane;

  // A small message as it travels.
  struct Envelope {
    uint32_t sender;  // The peer index and, if `bytes` is 0, immediate data: as in completion data.
    uint32_t bytes;
    uint64_t secret;
    std::array<std::byte, Lane::kMaxMessageBytes> message;
  };
  // Operations live in registered memory, so that an envelope needs no other buffer.
  struct Operation {
    enum class Kind : uint8_t { kReceive, kSend, kWrite, kRead };
    fi_context2 context;  // First, so that a completion's context is the operation.
    Kind kind;
    bool last;  // The piece in flight is the last.
    PeerLane* lane;
    Lane::WriteArgs write;  // What is left to post. A read swaps the source and the target.
    std::atomic<CopyState>* outcome;
    Envelope envelope;
  };

  Endpoint(Domain& domain, const fi_info& device);

  absl::Status OpenObjects(int peers, base::PortRange ports);
  absl::Status Enable(uint16_t port);
  absl::Status PostReceives(size_t receives, size_t transmits);
  bool Start(const Operation& operation);
  ssize_t Post(Operation& operation);
  ssize_t PostRma(auto post, Operation& operation, size_t bytes, uint64_t flags);
  ssize_t PostWrite(Operation& operation);
  ssize_t PostRead(Operation& operation);
  void Continue(Operation& operation);
  void OnDone(void* context, bool ok) override;
  void OnRemoteWrite(uint32_t data) override;
  Lane::Listener* ListenerFor(uint32_t sender) const;

  Domain& domain_;
  const fi_info& device_;
  base::Mapping operations_;
  std::unique_ptr<FabricRegion> operations_region_;
  std::vector<std::weak_ptr<Registration>> bound_;
  std::shared_ptr<CompletionQueue> queue_;
  Fid<fid_eq> events_;  // Null unless the provider needs one.
  Fid<fid_av> av_;
  Fid<fid_ep> endpoint_;
  Name name_;
  std::optional<base::Address> listens_at_;
  size_t max_write_bytes_ = 0;
  bool has_completion_data_ = false;
  bool gathers_ = false;  // Only tcp sends from unregistered memory at no cost.
  std::vector<std::unique_ptr<PeerLane>> lanes_;
  std::vector<Lane::Listener*> listeners_;  // By peer index.
  PeerLane* self_ = nullptr;
  std::vector<Operation*> free_;
  std::vector<Operation*> refused_;  // Receives and later pieces that the provider had no room for.
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_FABRIC_ENDPOINT_H_
