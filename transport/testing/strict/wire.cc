#include "transport/testing/strict/wire.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <string>

#include "transport/testing/strict/report.h"

namespace weft::strict {
namespace {

constexpr size_t kPayloadBytes = 32 << 10;
constexpr size_t kPacketBytes = sizeof(Packet) + kPayloadBytes;
constexpr size_t kReceives = 8;
// So that a large write is seen half done.
constexpr int kPacketsPerPoll = 4;

Packet HeaderOf(const void* buffer) {
  Packet packet;
  std::memcpy(&packet, buffer, sizeof(packet));
  return packet;
}

}  // namespace

void MustWork(int64_t result, const char* call) {
  if (result == 0) return;
  Violation(std::string("none, but tcp failed: ") + call + ": " +
            fi_strerror(static_cast<int>(-result)));
}

Wire::Wire(fid_domain* domain, fi_info* info) : receives_(kReceives * kPacketBytes) {
  fi_cq_attr cq_attributes{.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
  fi_av_attr av_attributes{.type = FI_AV_TABLE};
  MustWork(fi_cq_open(domain, &cq_attributes, &cq_, nullptr), "fi_cq_open");
  MustWork(fi_control(&cq_->fid, FI_GETWAIT, &fd_), "FI_GETWAIT");
  MustWork(fi_av_open(domain, &av_attributes, &av_, nullptr), "fi_av_open");
  MustWork(fi_endpoint(domain, info, &endpoint_, nullptr), "fi_endpoint");
  MustWork(fi_ep_bind(endpoint_, &av_->fid, 0), "fi_ep_bind");
  MustWork(fi_ep_bind(endpoint_, &cq_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  MustWork(fi_enable(endpoint_), "fi_enable");
  size_t length = sizeof(name_.tcp);
  MustWork(fi_getname(&endpoint_->fid, &name_.tcp, &length), "fi_getname");
  std::random_device random;
  name_.id = std::uniform_int_distribution<uint64_t>(1)(random);
  for (size_t i = 0; i < kReceives; ++i) PostReceive(&receives_[i * kPacketBytes]);
}

Wire::~Wire() {
  fi_close(&endpoint_->fid);
  fi_close(&av_->fid);
  fi_close(&cq_->fid);
}

fid* Wire::queue() const { return &cq_->fid; }

bool Wire::backlog() const {
  return std::ranges::any_of(peers_, [](const auto& peer) { return !peer.second.waiting.empty(); });
}

void Wire::PostReceive(void* buffer) {
  MustWork(fi_recv(endpoint_, buffer, kPacketBytes, nullptr, FI_ADDR_UNSPEC, buffer), "fi_recv");
}

void Wire::Send(const Name& to, Packet packet, std::span<const std::byte> bytes) {
  Peer& peer = peers_[to.id];
  if (peer.address == FI_ADDR_NOTAVAIL) {
    MustWork(fi_av_insert(av_, &to.tcp, 1, &peer.address, 0, nullptr) - 1, "fi_av_insert");
  }
  packet.from = name_;
  packet.to = to.id;
  for (packet.last = false; !packet.last; bytes = bytes.first(packet.offset)) {
    packet.offset = bytes.size() - std::min(bytes.size(), kPayloadBytes);
    packet.last = packet.offset == 0;
    const auto header = std::as_bytes(std::span(&packet, 1));
    Buffer& buffer = peer.waiting.emplace_back(sizeof(packet) + bytes.size() - packet.offset);
    std::ranges::copy(bytes.subspan(packet.offset), std::ranges::copy(header, buffer.begin()).out);
  }
}

void Wire::Pump(Peer& peer) {
  for (int sent = 0; sent < kPacketsPerPoll && !peer.waiting.empty(); peer.waiting.pop_front()) {
    Buffer& buffer = peer.waiting.front();
    void* data = buffer.data();
    if (HeaderOf(data).deadline < Clock::now()) continue;
    if (fi_send(endpoint_, data, buffer.size(), nullptr, peer.address, data) != 0) return;
    sending_[data] = std::move(buffer);
    ++sent;
  }
}

void Wire::Poll(const Receiver& receiver) {
  while (true) {
    fi_cq_err_entry entry{};  // It starts as a completion does.
    const ssize_t count = fi_cq_read(cq_, &entry, 1);
    if (count != 1 && (count != -FI_EAVAIL || fi_cq_readerr(cq_, &entry, 0) != 1)) break;
    if (entry.op_context == nullptr || sending_.erase(entry.op_context) != 0) continue;
    if (count == 1 && entry.len >= sizeof(Packet)) {
      const Packet packet = HeaderOf(entry.op_context);
      const std::span bytes(static_cast<const std::byte*>(entry.op_context), entry.len);
      if (packet.to == name_.id && Clock::now() <= packet.deadline) {
        receiver(packet, bytes.subspan(sizeof(packet)));
      }
    }
    PostReceive(entry.op_context);
  }
  for (auto& [id, peer] : peers_) Pump(peer);
}

}  // namespace weft::strict
