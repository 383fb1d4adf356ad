// Carries the strict provider's packets as messages of the tcp provider, in order for each peer.
#ifndef WEFT_TRANSPORT_TESTING_STRICT_WIRE_H_
#define WEFT_TRANSPORT_TESTING_STRICT_WIRE_H_

#include <netinet/in.h>
#include <rdma/fabric.h>

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <span>
#include <vector>

namespace weft::strict {

// All ends are on one machine, so they share this clock.
using Clock = std::chrono::steady_clock;

// An endpoint's address: longer than tcp's, and with zeros inside.
struct Name {
  uint64_t id = 0;  // Tells an endpoint from an earlier one on its port.
  sockaddr_in tcp{};
  std::array<uint8_t, 32> padding{};
};

struct Packet {
  enum class Kind : uint8_t { kSend, kWrite, kRead, kReply };

  Name from;
  uint64_t to = 0;
  Kind kind = Kind::kSend;
  bool last = true;
  bool confirm = false;
  bool has_data = false;
  int error = 0;
  uint64_t transfer = 0;
  uint64_t data = 0;
  uint64_t key = 0;
  uint64_t address = 0;
  uint64_t total = 0;   // The transfer's bytes.
  uint64_t offset = 0;  // Of this packet's, among them.
  // Stands for a NIC's retries running out: later, the packet is dropped wherever it is.
  Clock::time_point deadline;
};

class Wire {
 public:
  using Receiver = std::function<void(const Packet&, std::span<const std::byte>)>;

  // `domain` is tcp's, and must outlive the wire.
  Wire(fid_domain* domain, fi_info* info);
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;
  ~Wire();

  const Name& name() const { return name_; }
  int fd() const { return fd_; }
  fid* queue() const;
  // Whether packets wait that no event on fd() will announce.
  bool backlog() const;

  // Copies `bytes`, and sends them from the end to the start.
  void Send(const Name& to, Packet packet, std::span<const std::byte> bytes);
  void Poll(const Receiver& receiver);

 private:
  using Buffer = std::vector<std::byte>;
  struct Peer {
    fi_addr_t address = FI_ADDR_NOTAVAIL;
    std::deque<Buffer> waiting;
  };

  void Pump(Peer& peer);
  void PostReceive(void* buffer);

  fid_cq* cq_ = nullptr;
  fid_av* av_ = nullptr;
  fid_ep* endpoint_ = nullptr;
  int fd_ = -1;
  Name name_;
  Buffer receives_;
  std::map<uint64_t, Peer> peers_;
  std::map<void*, Buffer> sending_;
};

// For calls to tcp, which have no reason to fail.
void MustWork(int64_t result, const char* call);

}  // namespace weft::strict

#endif  // WEFT_TRANSPORT_TESTING_STRICT_WIRE_H_
