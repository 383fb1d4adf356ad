#include "transport/channel/mapped_channel.h"

#include <algorithm>
#include <utility>

#include "base/encoding.h"
#include "base/process.h"
#include "base/status.h"
#include "base/unix_socket.h"

namespace weft::transport {
namespace {

// The memfd holds a page with both sides, then the dialling end's send rings, then the other's.
constexpr size_t kHeaderBytes = 4096;

// A packet is an allocation's id: with a descriptor to map it, without one to unmap it.
constexpr uint64_t kWakeUp = 0;
constexpr uint64_t kPrefetchBytes = 1536;

bool Send(const base::Fd& socket, uint64_t id, const base::Fd* memfd = nullptr) {
  return base::SendPacket(socket, base::Encode(id), memfd).value_or(false);
}

}  // namespace

size_t MappedChannel::MemoryBytes(const Geometry& geometry) {
  return kHeaderBytes + geometry.send_bytes() + geometry.receive_bytes();
}

absl::StatusOr<std::unique_ptr<MappedChannel>> MappedChannel::Create(Loop& loop, base::Fd socket,
                                                                     const base::Fd& memfd,
                                                                     const Geometry& geometry,
                                                                     bool dialled) {
  WEFT_ASSIGN_OR_RETURN(base::Mapping memory, base::Mapping::Shared(memfd));
  if (memory.size() != MemoryBytes(geometry)) {
    return absl::DataLossError("its shared memory has the wrong size");
  }
  std::unique_ptr<MappedChannel> channel(
      new MappedChannel(loop, std::move(socket), std::move(memory), geometry, dialled));
  WEFT_RETURN_IF_ERROR(loop.Watch(channel->socket_.get(), channel.get()));
  return channel;
}

MappedChannel::MappedChannel(Loop& loop, base::Fd socket, base::Mapping memory,
                             const Geometry& geometry, bool dialled)
    : Channel(metrics::LaneKind::kMapped, geometry,
              memory.data() + kHeaderBytes + (dialled ? 0 : geometry.receive_bytes()),
              memory.data() + kHeaderBytes + (dialled ? geometry.send_bytes() : 0)),
      loop_(loop),
      socket_(std::move(socket)),
      memory_(std::move(memory)),
      mine_(reinterpret_cast<Side*>(memory_.data())[dialled ? 0 : 1]),
      theirs_(reinterpret_cast<Side*>(memory_.data())[dialled ? 1 : 0]),
      // The top bit keeps a stamp from being 0, as a new ring is.
      key_(dialled ? base::RandomWord() | uint64_t{1} << 63 : theirs_.key.load()) {
  mine_.key.store(key_);
}

MappedChannel::~MappedChannel() {
  mine_.closed.store(1);
  loop_.Unwatch(socket_.get());
}

void MappedChannel::Publish() {
  for (int stream = 0; stream < kStreams; ++stream) {
    const Outbound& out = out_[stream];
    if (const uint64_t begin = std::exchange(published_[stream], out.committed);
        begin != out.committed) {
      auto& prefix = *reinterpret_cast<Prefix*>(out.ring + (begin & (out.size - 1)));
      prefix.batch_bytes.store(out.committed - begin, std::memory_order_relaxed);
      prefix.stamp.store(begin ^ key_, std::memory_order_release);
    }
    if (owes_credit_) {
      in_[stream].told = in_[stream].released;
      mine_.released[stream].store(in_[stream].released, std::memory_order_release);
    }
  }
  dirty_ = owes_credit_ = false;
  // Pairs with PrepareSleep: either the peer sees all this, or this end sees that it sleeps.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  if (theirs_.asleep.load(std::memory_order_relaxed) != 0 && theirs_.asleep.exchange(0) != 0) {
    Send(socket_, kWakeUp);  // A full socket wakes it too.
  }
  // While this end waits, it takes over the lines that it will write next. The peer watches the
  // first of them.
  const Outbound& out = out_[0];
  const uint64_t end = std::min(out.committed + kPrefetchBytes, out.reusable + out.size);
  for (uint64_t at = std::max(prefetched_, out.committed + kAlignment); at < end; at += kAlignment)
    asm("prefetchw %0" : : "m"(out.ring[at & (out.size - 1)]));
  prefetched_ = end;
}

void MappedChannel::PrepareSleep() {
  mine_.asleep.store(1, std::memory_order_relaxed);
  std::atomic_thread_fence(std::memory_order_seq_cst);
}

void MappedChannel::RefreshArrived(int stream) {
  Inbound& in = in_[stream];
  const auto& prefix = *reinterpret_cast<const Prefix*>(in.ring + (in.arrived & (in.size - 1)));
  if (prefix.stamp.load(std::memory_order_acquire) != (in.arrived ^ key_)) return;
  const uint64_t bytes = prefix.batch_bytes.load(std::memory_order_relaxed);
  if (bytes % kAlignment != 0)
    return Fail(absl::DataLossError("it sent a batch of impossible size"));
  // A small record's other lines then cross together, not one after another.
  for (uint64_t at = kAlignment; at < std::min(bytes, kPrefetchBytes); at += kAlignment)
    __builtin_prefetch(in.ring + ((in.arrived + at) & (in.size - 1)));
  in.arrived += bytes;
}

void MappedChannel::RefreshReusable(int stream) {
  out_[stream].reusable = theirs_.released[stream].load(std::memory_order_acquire);
}

SharedBuffer MappedChannel::Lend(const Allocation& allocation, const std::byte* data) {
  if (!lent_.contains(allocation.id)) {
    if (!Send(socket_, allocation.id, &allocation.memfd)) return {};
    lent_.insert(allocation.id);
  }
  return {allocation.id, static_cast<uint64_t>(data - allocation.mapping.data())};
}

void MappedChannel::Forget(uint64_t id) {
  if (lent_.erase(id) != 0 && !Send(socket_, id)) forgotten_.push_back(id);
}

void MappedChannel::Tick() {
  std::erase_if(forgotten_, [&](uint64_t id) { return Send(socket_, id); });
}

std::byte* MappedChannel::Borrow(SharedBuffer buffer, size_t bytes) {
  auto found = borrowed_.find(buffer.id);
  if (found == borrowed_.end()) {
    OnReady(socket_.get());  // The descriptor was sent before the record that names it.
    found = borrowed_.find(buffer.id);
  }
  if (found == borrowed_.end() || buffer.offset > found->second.size() ||
      bytes > found->second.size() - buffer.offset) {
    if (!Revoked()) Fail(absl::DataLossError("it named memory that it has not shared"));
    return nullptr;
  }
  return found->second.data() + buffer.offset;
}

bool MappedChannel::Revoked() const {
  std::atomic_thread_fence(std::memory_order_acquire);  // After the reads that this vouches for.
  return theirs_.closed.load(std::memory_order_relaxed) != 0;
}

void MappedChannel::OnReady(int /*fd*/) {
  while (true) {
    auto packet = base::ReceivePacket(socket_);
    if (!packet.ok()) {
      // A closed socket proves nothing: the control link says whether the peer died or finished.
      if (!absl::IsUnavailable(packet.status())) Fail(packet.status());
      return loop_.Unwatch(socket_.get());
    }
    if (!packet->has_value()) return;
    const uint64_t id = base::Decode<uint64_t>((*packet)->bytes).value_or(kWakeUp);
    if (!(*packet)->fd.valid()) {
      borrowed_.erase(id);
    } else if (auto mapping = base::Mapping::Shared((*packet)->fd); mapping.ok()) {
      borrowed_.emplace(id, *std::move(mapping));
    } else {
      Fail(mapping.status());
    }
  }
}

}  // namespace weft::transport
