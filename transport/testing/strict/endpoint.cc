#include "transport/testing/strict/endpoint.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <cstring>
#include <string>

#include "transport/testing/strict/completion_queue.h"
#include "transport/testing/strict/event_queue.h"
#include "transport/testing/strict/fake_gpu.h"
#include "transport/testing/strict/report.h"

namespace weft::strict {
namespace {

// What the provider keeps in a context that it has been lent.
fi_context2 Scribble() {
  fi_context2 context;
  std::memset(&context, 0xa5, sizeof(context));
  return context;
}

}  // namespace

int Endpoint::Open(fid_domain* object, fi_info* info, fid_ep** out, void* context) {
  auto& domain = As<Domain>(object);
  const Domain::Call call(domain);
  *out = new Endpoint(domain, *info, context);
  return 0;
}

Endpoint::Endpoint(Domain& domain, const fi_info& info, void* context)
    : fid_ep{},
      domain_(domain),
      profile_(*domain.profile),
      mode_(info.mode | profile_.mode),
      wire_(domain.tcp, domain.fabric->tcp_info),
      uses_shm_(profile_.uses_shm) {
  fid = {FI_CLASS_EP, context};
  FillObjectCalls();
  FillDataCalls();
  domain_.endpoints.insert(this);
}

Endpoint::~Endpoint() {
  for (const auto& [key, region] : domain_.regions) {
    Require(region->bound != this, "an endpoint was closed before a region that is bound to it");
  }
  if (queue_ != nullptr) queue_->Attach(nullptr);
  if (vector_ != nullptr) --vector_->endpoints;
  if (events_ != nullptr) --events_->endpoints;
  domain_.endpoints.erase(this);
}

void Endpoint::FillObjectCalls() {
  fid.ops = Calls<fi_ops>([](fi_ops& calls) {
    calls.close = [](fid_t object) {
      const Domain::Call call(As<Endpoint>(object).domain_);
      delete &As<Endpoint>(object);
      return 0;
    };
    calls.bind = [](fid_t object, fid_t other, uint64_t) {
      return As<Endpoint>(object).Bind(other);
    };
    calls.control = [](fid_t object, int command, void*) {
      auto& self = As<Endpoint>(object);
      if (command != FI_ENABLE) return -FI_ENOSYS;
      Require(self.events_ != nullptr || !self.profile_.needs_event_queue,
              "an endpoint has no event queue, so an error would abort the process");
      self.enabled_ = self.queue_ != nullptr && self.vector_ != nullptr;
      return self.enabled_ ? 0 : -FI_EOPBADSTATE;
    };
  });
  ops = Calls<fi_ops_ep>([](fi_ops_ep& options) {
    options.setopt = [](fid_t object, int, int name, const void* value, size_t) {
      return As<Endpoint>(object).SetOption(name, *static_cast<const bool*>(value));
    };
    options.getopt = [](fid_t object, int, int name, void* value, size_t*) {
      return As<Endpoint>(object).GetOption(name, static_cast<size_t*>(value));
    };
  });
  cm = Calls<fi_ops_cm>([](fi_ops_cm& names) {
    names.getname = [](fid_t object, void* address, size_t* bytes) {
      if (std::exchange(*bytes, sizeof(Name)) < sizeof(Name)) return -FI_ETOOSMALL;
      std::memcpy(address, &As<Endpoint>(object).wire_.name(), sizeof(Name));
      return 0;
    };
  });
}

void Endpoint::FillDataCalls() {
  msg = Calls<fi_ops_msg>([](fi_ops_msg& messages) {
    messages.recv = [](fid_ep* self, void* buffer, size_t bytes, void* descriptor, fi_addr_t peer,
                       void* context) {
      return As<Endpoint>(self).Start({FI_RECV, buffer, bytes, descriptor, peer, context});
    };
    messages.send = [](fid_ep* self, const void* buffer, size_t bytes, void* descriptor,
                       fi_addr_t peer, void* context) {
      return As<Endpoint>(self).Start({FI_SEND, buffer, bytes, descriptor, peer, context});
    };
    messages.inject = [](fid_ep* self, const void* buffer, size_t bytes, fi_addr_t peer) {
      return As<Endpoint>(self).Start(
          {FI_SEND, buffer, bytes, nullptr, peer, nullptr, 0, 0, 0, FI_INJECT, true});
    };
  });
  rma = Calls<fi_ops_rma>([](fi_ops_rma& calls) {
    calls.writemsg = StartRma<FI_WRITE>;
    calls.readmsg = StartRma<FI_READ>;
  });
  tagged = Calls<fi_ops_tagged>([](fi_ops_tagged&) {});
}

template <uint64_t kKind>
ssize_t Endpoint::StartRma(fid_ep* self, const fi_msg_rma* message, uint64_t flags) {
  Require(message->iov_count == 1 && message->rma_iov_count == 1, "more than one iov");
  return As<Endpoint>(self).Start({kKind, message->msg_iov->iov_base, message->msg_iov->iov_len,
                                   message->desc == nullptr ? nullptr : *message->desc,
                                   message->addr, message->context, message->rma_iov->addr,
                                   message->rma_iov->key, message->data, flags});
}

int Endpoint::Bind(struct fid* object) {
  const Domain::Call call(domain_);
  if (object->fclass == FI_CLASS_AV) {
    vector_ = &As<AddressVector>(object);
    ++vector_->endpoints;
  } else if (object->fclass == FI_CLASS_CQ) {
    queue_ = &As<CompletionQueue>(object);
    queue_->Attach(this);
  } else if (object->fclass == FI_CLASS_EQ) {
    events_ = &As<EventQueue>(object);
    ++events_->endpoints;
  } else {
    return -FI_ENOSYS;
  }
  return 0;
}

int Endpoint::SetOption(int name, bool value) {
  Require(!enabled_, "an option was set after fi_enable");
  if (name == FI_OPT_CUDA_API_PERMITTED) {
    // A NIC without peer-to-peer access has to copy through CUDA.
    if (!value && Setting("FI_STRICT_PEER_TO_PEER", 1) == 0) return -FI_EOPNOTSUPP;
    may_call_cuda_ = value;
  } else if (name == FI_OPT_SHARED_MEMORY_PERMITTED && profile_.uses_shm) {
    uses_shm_ = value;
  } else {
    return -FI_ENOPROTOOPT;
  }
  return 0;
}

int Endpoint::GetOption(int name, size_t* value) const {
  if (!profile_.size_options || (name != FI_OPT_MAX_MSG_SIZE && name != FI_OPT_MAX_RMA_SIZE)) {
    return -FI_ENOPROTOOPT;
  }
  *value = name == FI_OPT_MAX_MSG_SIZE ? profile_.send_bytes : profile_.rma_bytes;
  return 0;
}

void Endpoint::CheckRegion(const Region& region) const {
  Require(!domain_.Has(FI_MR_ENDPOINT) || (region.bound == this && region.key != FI_KEY_NOTAVAIL),
          "a region was used that is not bound to this endpoint and enabled");
  Require(!region.device || !may_call_cuda_,
          "device memory was used while the provider may call CUDA");
}

Endpoint::Claim Endpoint::Check(const Post& post) const {
  const bool rma = post.kind == FI_WRITE || post.kind == FI_READ;
  Require(enabled_, "a post before fi_enable");
  Require((post.flags & FI_FENCE) == 0, "FI_FENCE, which not every provider has");
  Require(!rma || post.bytes > 0, "an empty RMA");
  if (post.kind != FI_RECV) {
    Require(post.peer < vector_->names.size(), "a peer that is not in the address vector");
    Require(post.bytes <= (rma ? profile_.rma_bytes : profile_.send_bytes),
            "a transfer is larger than the provider takes");
  }
  Require((post.flags & FI_REMOTE_CQ_DATA) == 0 || profile_.cq_data_bytes == 8 ||
              post.data <= UINT32_MAX,
          "completion data is wider than cq_data_size");
  if (!post.silent && (mode_ & FI_CONTEXT2) != 0) {
    Require(post.context != nullptr && !contexts_.contains(post.context),
            "an operation has no fi_context2 of its own");
  }

  Claim claim{post.kind,
              post.context,
              nullptr,
              {static_cast<std::byte*>(const_cast<void*>(post.buffer)), post.bytes}};
  if ((post.flags & FI_INJECT) != 0) {
    Require(post.bytes <= profile_.inject_bytes, "an inject is larger than inject_size");
    Require(FakeGpuContents(post.buffer) == nullptr, "device memory was injected");
    return claim;
  }
  if (post.descriptor == nullptr) {
    Require(!domain_.Has(FI_MR_LOCAL), "a local buffer has no descriptor");
    return claim;
  }
  Require(domain_.descriptors.contains(post.descriptor), "a descriptor is not this domain's");
  claim.region = &As<Region>(post.descriptor);
  CheckRegion(*claim.region);
  Require((claim.region->access & post.kind) != 0, "a region lacks the access for this use");
  std::byte* memory = claim.region->Reach(reinterpret_cast<uintptr_t>(post.buffer), post.bytes);
  Require(memory != nullptr, "a local buffer lies outside its descriptor's region");
  claim.memory = {memory, post.bytes};
  return claim;
}

bool Endpoint::Refuses(const Post& post) {
  if (post.kind == FI_RECV) {
    return receives_.size() >= profile_.receives || (profile_.faults && domain_.OneIn(64));
  }
  if (transmits_ >= profile_.transmits) return true;
  if (int& refused = connecting_[post.peer]; refused < profile_.connect_refusals) {
    ++refused;
    return true;
  }
  if (refusals_ == 0 && domain_.OneIn(32))
    refusals_ = profile_.faults && domain_.OneIn(16) ? 100 : 1;
  if (refusals_ == 0) return false;
  --refusals_;
  return true;
}

uint64_t Endpoint::Hold(const Claim& claim) {
  claims_.emplace(++last_claim_, claim);
  if (claim.kind != FI_RECV) ++transmits_;
  if ((mode_ & FI_CONTEXT2) != 0) {
    contexts_.insert(claim.context);
    *static_cast<fi_context2*>(claim.context) = Scribble();
  }
  return last_claim_;
}

void Endpoint::Release(uint64_t claim) {
  const auto held = claims_.extract(claim);
  if (held.empty()) return;
  if (held.mapped().kind != FI_RECV) --transmits_;
  if (contexts_.erase(held.mapped().context) == 0) return;
  const fi_context2 scribble = Scribble();
  Require(std::memcmp(held.mapped().context, &scribble, sizeof(scribble)) == 0,
          "a context was changed before its completion");
}

void Endpoint::Forget(const Region& region) {
  std::erase_if(unflushed_, [&](const Unflushed& write) { return write.region == &region; });
  if (std::ranges::none_of(claims_, [&](auto& held) { return held.second.region == &region; })) {
    return;
  }
  // A bound region has to be closed first, even to abort.
  Require(region.bound == this, "a region was closed while an operation uses it");
  lost_a_region_ = true;
}

ssize_t Endpoint::Start(const Post& post) {
  const Domain::Call call(domain_);
  const Claim claim = Check(post);
  const bool has_data = (post.flags & FI_REMOTE_CQ_DATA) != 0;
  if (has_data && !profile_.writedata) return -FI_ENOSYS;
  if (Refuses(post)) return -FI_EAGAIN;
  if (post.kind == FI_RECV) {
    receives_.push_back(Hold(claim));
    if (!unexpected_.empty()) queue_->Wake();
    return 0;
  }
  if (!std::exchange(noted_, true)) {
    Note("strict provider: used as " + std::string(profile_.name));
  }

  Transfer& transfer = batch_.emplace_back();
  transfer.peer = vector_->names[post.peer];
  transfer.packet = {.confirm = post.kind == FI_READ || (post.flags & FI_DELIVERY_COMPLETE) != 0,
                     .has_data = has_data,
                     .transfer = post.silent ? 0 : Hold(claim),
                     .data = post.data,
                     .key = post.key,
                     .address = post.address,
                     .total = post.bytes};
  if (post.kind == FI_WRITE) transfer.packet.kind = Packet::Kind::kWrite;
  if (post.kind == FI_READ) transfer.packet.kind = Packet::Kind::kRead;
  transfer.delay = domain_.Delay(4);
  if ((post.flags & FI_INJECT) != 0) transfer.copy.assign(claim.memory.begin(), claim.memory.end());
  if ((post.flags & FI_MORE) != 0) return 0;
  std::ranges::move(batch_, std::back_inserter(transfers_));
  batch_.clear();
  queue_->Wake();
  return 0;
}

}  // namespace weft::strict
