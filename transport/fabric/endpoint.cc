#include "transport/fabric/endpoint.h"

#include <netinet/in.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "transport/link/strangers.h"

namespace weft::transport {
namespace {

constexpr size_t kMaxAddressBytes = 256;
constexpr size_t kMaxTransmits = 1024;
constexpr size_t kReceivesPerPeer = 16;
constexpr uint32_t kImmediateMask = (1U << Lane::kImmediateBits) - 1;

}  // namespace

class Endpoint::PeerLane final : public Lane {
 public:
  PeerLane(Endpoint& endpoint, fi_addr_t address, const Name& peer, int peer_index, int index_there)
      : address(address),
        peer_index(peer_index),
        tag(peer.tag),
        sender_(static_cast<uint32_t>(index_there) << kImmediateBits),
        secret_(peer.secret),
        endpoint_(endpoint) {}

  void SetListener(Listener* listener) override { endpoint_.listeners_[peer_index] = listener; }

  bool gathers() const override { return endpoint_.gathers_; }

  bool Send(std::span<const std::byte> message) override {
    Operation operation{.kind = Operation::Kind::kSend, .lane = this};
    operation.envelope = {sender_, static_cast<uint32_t>(message.size()), secret_};
    std::ranges::copy(message, operation.envelope.message.begin());
    return endpoint_.Start(operation);
  }

  bool Write(const WriteArgs& write) override {
    return endpoint_.Start({.kind = Operation::Kind::kWrite,
                            .lane = this,
                            .write = write,
                            .envelope = {.sender = sender_ | write.immediate, .secret = secret_}});
  }

  const fi_addr_t address;
  const int peer_index;
  const uint64_t tag;
  bool posting = false;  // The provider took the last operation.

 private:
  const uint32_t sender_;
  const uint64_t secret_;
  Endpoint& endpoint_;
};

absl::StatusOr<std::unique_ptr<Endpoint>> Endpoint::Open(Domain& domain, const fi_info& device,
                                                         int peers, size_t completions,
                                                         base::PortRange ports) {
  const fi_info& info = *domain.info();
  const size_t receives = std::min(info.rx_attr->size, kReceivesPerPeer * peers);
  const size_t transmits =
      std::min({info.tx_attr->size, kMaxTransmits, (completions + kReceivesPerPeer) * peers});
  std::unique_ptr<Endpoint> endpoint(new Endpoint(domain, device));
  endpoint->listeners_.resize(peers);
  WEFT_ASSIGN_OR_RETURN(endpoint->operations_,
                        base::Mapping::Anonymous((receives + transmits) * sizeof(Operation)));
  WEFT_ASSIGN_OR_RETURN(endpoint->queue_,
                        CompletionQueue::For(domain, completions * peers + receives + transmits));
  endpoint->name_.tag = endpoint->queue_->Add(
      *endpoint, {endpoint->operations_.data(), endpoint->operations_.size()});
  WEFT_RETURN_IF_ERROR(endpoint->OpenObjects(peers, ports));
  WEFT_RETURN_IF_ERROR(endpoint->PostReceives(receives, transmits));
  endpoint->queue_->NoteNewSocket();
  return endpoint;
}

Endpoint::Endpoint(Domain& domain, const fi_info& device) : domain_(domain), device_(device) {}

Endpoint::~Endpoint() {
  if (listens_at_.has_value()) queue_->DropCallers(*listens_at_);
  for (const std::weak_ptr<Registration>& weak : bound_) {
    if (const auto registration = weak.lock()) registration->mr.reset();
  }
  endpoint_.reset();
  if (queue_ != nullptr) queue_->Remove(*this);
}

absl::Status Endpoint::OpenObjects(int peers, base::PortRange ports) {
  fi_av_attr av_attributes{.type = domain_.info()->domain_attr->av_type,
                           .count = static_cast<size_t>(peers)};
  WEFT_RETURN_IF_ERROR(OpenFid(av_, "fi_av_open", [&](fid_av** out) {
    return fi_av_open(domain_.get(), &av_attributes, out, nullptr);
  }));
  const fi_info& info = *domain_.info();
  // With no such queue, efa aborts the process on an error that belongs to no operation.
  if (std::string_view(info.fabric_attr->name).starts_with("efa")) {
    fi_eq_attr attributes{.wait_obj = FI_WAIT_NONE};
    WEFT_RETURN_IF_ERROR(OpenFid(events_, "fi_eq_open", [&](fid_eq** out) {
      return fi_eq_open(domain_.fabric(), &attributes, out, nullptr);
    }));
  }
  const bool ip = info.addr_format == FI_SOCKADDR || info.addr_format == FI_SOCKADDR_IN ||
                  info.addr_format == FI_SOCKADDR_IN6;
  WEFT_RETURN_IF_ERROR(base::TryPorts(ip && info.src_addr != nullptr ? ports : base::PortRange(),
                                      [&](uint16_t port) { return Enable(port); }));
  fid_ep* endpoint = endpoint_.get();

  name_.secret = base::RandomWord();
  size_t length = kMaxAddressBytes;
  name_.address.resize(length);
  WEFT_RETURN_IF_ERROR(
      FabricStatus(fi_getname(&endpoint->fid, name_.address.data(), &length), "fi_getname"));
  name_.address.resize(length);
  if (ip)
    listens_at_ = base::Address::From(reinterpret_cast<const sockaddr*>(name_.address.data()));

  length = sizeof(max_write_bytes_);
  if (fi_getopt(&endpoint->fid, FI_OPT_ENDPOINT, FI_OPT_MAX_RMA_SIZE, &max_write_bytes_, &length) !=
          0 ||
      max_write_bytes_ == 0) {
    max_write_bytes_ = domain_.info()->ep_attr->max_msg_size;
  }
  // rxm crashes on tcp's report that a write with completion data was cut off.
  has_completion_data_ = info.domain_attr->cq_data_size >= sizeof(uint32_t) &&
                         std::string_view(info.fabric_attr->prov_name) != "tcp;ofi_rxm";
  gathers_ = std::string_view(info.fabric_attr->prov_name) == "tcp" &&
             info.tx_attr->iov_limit > 1 && has_completion_data_;
  return absl::OkStatus();
}

absl::Status Endpoint::Enable(uint16_t port) {
  endpoint_.reset();
  const std::unique_ptr<fi_info, decltype(&fi_freeinfo)> info(fi_dupinfo(&device_), fi_freeinfo);
  if (info == nullptr) return FabricStatus(-FI_ENOMEM, "fi_dupinfo");
  // Both families keep the port in the same place.
  if (port != 0) static_cast<sockaddr_in*>(info->src_addr)->sin_port = htons(port);
  WEFT_RETURN_IF_ERROR(OpenFid(endpoint_, "fi_endpoint", [&](fid_ep** out) {
    return fi_endpoint(domain_.get(), info.get(), out, nullptr);
  }));
  fid_ep* endpoint = endpoint_.get();
  // A CUDA call on NCCL's proxy thread can deadlock, and same-host peers have mapped lanes.
  // A refusal matters only for GPU memory, which CheckGpuDirect has seen to.
  const bool permitted = false;
  for (const int option : {FI_OPT_CUDA_API_PERMITTED, FI_OPT_SHARED_MEMORY_PERMITTED}) {
    fi_setopt(&endpoint->fid, FI_OPT_ENDPOINT, option, &permitted, sizeof(permitted));
  }
  WEFT_RETURN_IF_ERROR(
      FabricStatus(fi_ep_bind(endpoint, &av_->fid, 0), "binding the address vector"));
  WEFT_RETURN_IF_ERROR(FabricStatus(fi_ep_bind(endpoint, queue_->get(), FI_TRANSMIT | FI_RECV),
                                    "binding the completion queue"));
  if (events_ != nullptr)
    WEFT_RETURN_IF_ERROR(
        FabricStatus(fi_ep_bind(endpoint, &events_->fid, 0), "binding the event queue"));
  return FabricStatus(fi_enable(endpoint), "fi_enable");
}

absl::Status Endpoint::PostReceives(size_t receives, size_t transmits) {
  WEFT_ASSIGN_OR_RETURN(operations_region_,
                        Register({{operations_.data(), operations_.size()}}, FI_SEND | FI_RECV));
  auto* const operations = reinterpret_cast<Operation*>(operations_.data());
  // These take no memory until they are used.
  for (size_t i = 0; i < transmits; ++i) free_.push_back(operations + receives + i);
  for (size_t i = 0; i < receives; ++i) {
    auto* operation = new (operations + i) Operation{};
    if (const ssize_t result = Post(*operation); result == -FI_EAGAIN) {
      refused_.push_back(operation);
    } else {
      WEFT_RETURN_IF_ERROR(FabricStatus(result, "fi_recv"));
    }
  }
  return absl::OkStatus();
}

std::string Endpoint::Protocol() const {
  const fi_info& info = *domain_.info();
  std::string text = info.fabric_attr->prov_name;
  if (info.addr_format == FI_SOCKADDR_IN) text += " over IPv4";
  if (info.addr_format == FI_SOCKADDR_IN6) text += " over IPv6";
  return text;
}

absl::StatusOr<Lane*> Endpoint::AddLane(int peer_index, const Name& peer, int index_there) {
  // The provider decides how much to read, so it gets a whole buffer.
  std::array<char, kMaxAddressBytes + 1> padded{};
  peer.address.copy(padded.data(), kMaxAddressBytes);
  fi_addr_t inserted = FI_ADDR_NOTAVAIL;
  if (fi_av_insert(av_.get(), padded.data(), 1, &inserted, 0, nullptr) != 1) {
    return absl::DataLossError("libfabric refused its address");
  }
  return lanes_
      .emplace_back(std::make_unique<PeerLane>(*this, inserted, peer, peer_index, index_there))
      .get();
}

absl::StatusOr<std::unique_ptr<FabricRegion>> Endpoint::Register(const Memory& memory,
                                                                 uint64_t access) {
  WEFT_ASSIGN_OR_RETURN(auto region, domain_.Register(memory, access, endpoint_.get()));
  if (domain_.HasMode(FI_MR_ENDPOINT)) {
    std::erase_if(bound_, [](const auto& weak) { return weak.expired(); });
    bound_.push_back(region->registration());
  }
  return region;
}

bool Endpoint::Copy(const Region& from, std::span<const std::byte> source, const Region& to,
                    std::byte* target, std::atomic<CopyState>& outcome) {
  if (self_ == nullptr) self_ = static_cast<PeerLane*>(AddLane(0, name_, 0).value_or(nullptr));
  outcome.store(self_ == nullptr ? CopyState::kFailed : CopyState::kPending);
  return self_ == nullptr || Start({.kind = Operation::Kind::kRead,
                                    .lane = self_,
                                    .write = {.region = &to,
                                              .source = {target, source.size()},
                                              .target = from.Remote(source.data())},
                                    .outcome = &outcome});
}

// Any failure counts as "try later": a peer's death is for the control link to declare.
bool Endpoint::Start(const Operation& operation) {
  if (free_.empty()) return false;
  const bool posted = Post(*new (free_.back()) Operation(operation)) == 0;
  // tcp refuses while it connects, but not if the peer has called first.
  if (!std::exchange(operation.lane->posting, posted) || !posted) queue_->NoteNewSocket();
  if (posted) free_.pop_back();
  return posted;
}

ssize_t Endpoint::Post(Operation& operation) {
  void* descriptor = operations_region_->descriptor();
  if (operation.kind == Operation::Kind::kReceive) {
    return fi_recv(endpoint_.get(), &operation.envelope, sizeof(Envelope), descriptor,
                   FI_ADDR_UNSPEC, &operation.context);
  }
  if (operation.kind == Operation::Kind::kRead) return PostRead(operation);
  if (!operation.write.source.empty()) return PostWrite(operation);
  operation.last = true;
  return fi_send(endpoint_.get(), &operation.envelope, sizeof(Envelope), descriptor,
                 operation.lane->address, &operation.context);
}

ssize_t Endpoint::PostRma(auto post, Operation& operation, size_t bytes, uint64_t flags) {
  const Lane::WriteArgs& write = operation.write;
  const std::array<iovec, 2> local = {
      {{const_cast<std::byte*>(write.source.data()), bytes},
       {const_cast<std::byte*>(write.tail.data()), write.tail.size()}}};
  std::array<void*, 2> descriptors = {static_cast<const FabricRegion*>(write.region)->descriptor()};
  const fi_rma_iov remote{write.target.address, bytes + write.tail.size(), write.target.key};
  const fi_msg_rma message{local.data(),
                           descriptors.data(),
                           write.tail.empty() ? 1U : 2U,
                           operation.lane->address,
                           &remote,
                           1,
                           &operation.context,
                           operation.lane->tag << 32 | operation.envelope.sender};
  return post(endpoint_.get(), &message, flags);
}

ssize_t Endpoint::PostWrite(Operation& operation) {
  Lane::WriteArgs& write = operation.write;
  const size_t bytes = std::min(write.source.size(), max_write_bytes_);
  operation.last = has_completion_data_ && bytes == write.source.size();
  uint64_t flags = FI_COMPLETION;
  // tcp then sends the header and the data from one buffer, which is quicker.
  if (gathers_ && bytes + write.tail.size() <= domain_.info()->tx_attr->inject_size &&
      !write.confirm)
    flags |= FI_INJECT;
  if (operation.last) flags |= FI_REMOTE_CQ_DATA;
  if (!operation.last || write.confirm) flags |= FI_DELIVERY_COMPLETE;
  const ssize_t result = PostRma(fi_writemsg, operation, bytes, flags);
  if (result == 0) {
    write.source = write.source.subspan(bytes);
    write.target.address += bytes;
  } else if (operation.last && (result == -FI_ENOSYS || result == -FI_EOPNOTSUPP ||
                                result == -FI_EINVAL || result == -FI_EBADFLAGS)) {
    // cxi advertises completion data and then refuses it. Every receiver takes both forms.
    has_completion_data_ = false;
    return PostWrite(operation);
  }
  return result;
}

ssize_t Endpoint::PostRead(Operation& operation) {
  Lane::WriteArgs& read = operation.write;
  const size_t bytes = std::min(read.source.size(), max_write_bytes_);
  const ssize_t result = PostRma(fi_readmsg, operation, bytes, FI_COMPLETION);
  if (result != 0) return result;
  read.source = read.source.subspan(bytes);
  read.target.address += bytes;
  operation.last = read.source.empty();
  return 0;
}

void Endpoint::Continue(Operation& operation) {
  if (Post(operation) != 0) refused_.push_back(&operation);
}

bool Endpoint::Poll() {
  if (!refused_.empty()) {
    for (Operation* operation : std::exchange(refused_, {})) Continue(*operation);
  }
  return queue_->Poll(*this);
}

// What such an error has lost shows as a stalled path, so only that peer's group fails.
void Endpoint::Tick() {
  queue_->Tick();
  if (events_ == nullptr) return;
  for (fi_eq_err_entry error{}; fi_eq_readerr(events_.get(), &error, 0) > 0; error = {}) {
    base::LogWarningOnce(absl::StrCat(device_.domain_attr->name,
                                      " reports an error: ", fi_strerror(std::abs(error.err)),
                                      ", provider's code ", error.prov_errno));
  }
}

void Endpoint::OnRemoteWrite(uint32_t data) {
  if (Lane::Listener* listener = ListenerFor(data)) listener->OnImmediate(data & kImmediateMask);
}

void Endpoint::OnDone(void* context, bool ok) {
  Operation& operation = *static_cast<Operation*>(context);
  if (operation.kind == Operation::Kind::kReceive) {
    const Envelope& envelope = operation.envelope;
    const bool member = ok && envelope.secret == name_.secret;
    if (ok && !member) CountStranger();
    if (Lane::Listener* listener = member ? ListenerFor(envelope.sender) : nullptr) {
      if (envelope.bytes == 0) {
        listener->OnImmediate(envelope.sender & kImmediateMask);
      } else if (envelope.bytes <= envelope.message.size()) {
        listener->OnMessage({envelope.message.data(), envelope.bytes});
      }
    }
    operation.envelope.secret = 0;  // A short message must not pass on the last one's.
    return Continue(operation);
  }
  if (ok && !operation.last) return Continue(operation);
  free_.push_back(&operation);
  if (operation.kind == Operation::Kind::kRead)
    operation.outcome->store(ok ? CopyState::kDone : CopyState::kFailed);
  if (Lane::Listener* listener = listeners_[operation.lane->peer_index];
      listener != nullptr && operation.kind == Operation::Kind::kWrite) {
    listener->OnWriteDone(operation.write.token);
  }
}

Lane::Listener* Endpoint::ListenerFor(uint32_t sender) const {
  const size_t peer_index = sender >> Lane::kImmediateBits;
  return peer_index < listeners_.size() ? listeners_[peer_index] : nullptr;
}

void Endpoint::PrepareSleep(SleepPlan& plan) {
  plan.briefly |= !refused_.empty();
  queue_->PrepareSleep(plan);
}

}  // namespace weft::transport
