// What becomes of an accepted post, at both ends.
#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstring>

#include "transport/testing/strict/completion_queue.h"
#include "transport/testing/strict/endpoint.h"
#include "transport/testing/strict/report.h"

namespace weft::strict {
namespace {

using Kind = Packet::Kind;

constexpr std::chrono::seconds kRetryBudget(2);

}  // namespace

void Endpoint::Progress() {
  Require(!lost_a_region_, "an endpoint was used after a region that it needs was closed");
  std::erase_if(transfers_, [this](Transfer& transfer) { return Step(transfer); });
  Match();
  wire_.Poll(
      [this](const Packet& packet, std::span<const std::byte> bytes) { Receive(packet, bytes); });
  const Clock::time_point now = Clock::now();
  while (!awaiting_reply_.empty() && awaiting_reply_.begin()->second < now) {
    Complete(awaiting_reply_.extract(awaiting_reply_.begin()).key(), FI_EHOSTUNREACH);
  }
}

// Returns whether the transfer has gone.
bool Endpoint::Step(Transfer& transfer) {
  if (transfer.delay-- > 0) return false;
  Packet& packet = transfer.packet;
  if (transfer.read) {
    wire_.Send(transfer.peer, packet, transfer.copy);
    return true;
  }
  transfer.read = true;
  transfer.delay = domain_.Delay(packet.kind == Kind::kWrite ? 8 : 2);
  packet.deadline = Clock::now() + kRetryBudget;
  if (packet.transfer == 0) return false;
  if (profile_.faults && domain_.OneIn(4096)) {
    Complete(packet.transfer, FI_ECONNABORTED);
    return true;
  }
  if (const auto source = claims_.at(packet.transfer).memory;
      packet.kind != Kind::kRead && transfer.copy.empty()) {
    transfer.copy.assign(source.begin(), source.end());
  }
  if (packet.confirm) {
    awaiting_reply_[packet.transfer] = packet.deadline;
  } else {
    Complete(packet.transfer, 0);
  }
  return false;
}

void Endpoint::Complete(uint64_t claim, int error, size_t bytes) {
  const Claim& held = claims_.at(claim);
  const uint64_t family = held.kind == FI_SEND || held.kind == FI_RECV ? FI_MSG : FI_RMA;
  queue_->Add({.op_context = held.context, .flags = held.kind | family, .len = bytes, .err = error},
              claim);
}

void Endpoint::Receive(const Packet& packet, std::span<const std::byte> bytes) {
  if (packet.kind == Kind::kReply) {
    if (!awaiting_reply_.contains(packet.transfer)) return;
    std::ranges::copy(bytes, claims_.at(packet.transfer).memory.data() + packet.offset);
    if (!packet.last) return;
    awaiting_reply_.erase(packet.transfer);
    return Complete(packet.transfer, packet.error);
  }
  if (packet.kind != Kind::kSend) return Serve(packet, bytes);
  std::vector<std::byte>& message = partial_messages_[packet.from.id];
  message.resize(packet.total);
  std::ranges::copy(bytes, message.data() + packet.offset);
  if (!packet.last) return;
  unexpected_.push_back({packet, std::exchange(message, {})});
  Match();
}

void Endpoint::Serve(const Packet& packet, std::span<const std::byte> bytes) {
  Require(!profile_.target_needs_address ||
              std::ranges::count(vector_->names, packet.from.id, &Name::id) > 0,
          "the target of an RMA has not inserted the initiator's address");
  const auto found = domain_.regions.find(packet.key);
  if (found == domain_.regions.end()) {
    // A peer may not have heard yet that a region is gone.
    Require(domain_.closed_keys.contains(packet.key), "a key is not one of the target's");
    if (packet.last) Reply(packet, FI_EACCES);
    return;
  }
  const Region& region = *found->second;
  const bool write = packet.kind == Kind::kWrite;
  CheckRegion(region);
  Require((region.access & (write ? FI_REMOTE_WRITE : FI_REMOTE_READ)) != 0,
          "a region lacks the access for this RMA");
  std::byte* memory = region.Reach(
      packet.address + (domain_.Has(FI_MR_VIRT_ADDR) ? 0 : region.begin), packet.total);
  Require(memory != nullptr, "a remote address lies outside its key's region");

  if (!write) {
    if (region.device) {
      Require(!uses_shm_ || packet.from.id != wire_.name().id,
              "a flush went through the provider's shared memory");
      for (const Unflushed& late : std::exchange(unflushed_, {})) {
        std::ranges::copy(late.bytes, late.target);
      }
    }
    return Reply(packet, 0, {memory, packet.total});
  }
  if (region.device) {
    unflushed_.push_back({&region, memory + packet.offset, {bytes.begin(), bytes.end()}});
  } else {
    std::ranges::copy(bytes, memory + packet.offset);
  }
  if (!packet.last) return;
  if (!packet.has_data) return Reply(packet, 0);
  if ((mode_ & FI_RX_CQ_DATA) == 0) return Notify(packet, nullptr, 0);
  unexpected_.push_back({packet, {}});
  Match();
}

void Endpoint::Notify(const Packet& write, void* context, uint64_t claim) {
  // Only the flags and the data mean anything, unless a receive was consumed.
  fi_cq_err_entry entry{.op_context = context,
                        .flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
                        .len = SIZE_MAX,
                        .data = write.data};
  if (claim == 0)
    std::memset(static_cast<void*>(&entry.op_context), 0xde, sizeof(entry.op_context));
  queue_->Add(entry, claim);
  Reply(write, 0);
}

void Endpoint::Match() {
  for (; !unexpected_.empty() && !receives_.empty(); unexpected_.pop_front()) {
    const Arrival& arrival = unexpected_.front();
    const uint64_t claim = receives_.front();
    receives_.pop_front();
    const Claim& receive = claims_.at(claim);
    if (arrival.packet.kind == Kind::kWrite) {
      Notify(arrival.packet, receive.context, claim);
      continue;
    }
    Require(arrival.bytes.size() <= receive.memory.size(), "a message is larger than its receive");
    std::ranges::copy(arrival.bytes, receive.memory.data());
    Complete(claim, 0, arrival.bytes.size());
  }
  Require(unexpected_.size() <= profile_.unexpected_messages,
          "too many messages arrived with no receive posted");
}

void Endpoint::Reply(const Packet& request, int error, std::span<const std::byte> bytes) {
  if (!request.confirm) return;
  wire_.Send(request.from,
             {.kind = Kind::kReply,
              .error = error,
              .transfer = request.transfer,
              .deadline = request.deadline},
             bytes);
}

}  // namespace weft::strict
