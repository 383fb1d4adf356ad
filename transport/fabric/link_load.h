#ifndef WEFT_TRANSPORT_FABRIC_LINK_LOAD_H_
#define WEFT_TRANSPORT_FABRIC_LINK_LOAD_H_

#include <cstdint>
#include <string>
#include <vector>

namespace weft::transport {

// What the kernel's TCP queues have shown of a process's traffic with other hosts, over the last
// few seconds. *Shares* are thousandths of the looks that were taken.
//
// The kernel acknowledges data whether or not the receiver is scheduled. So data that stays
// unacknowledged waits for a link, and data that stays unread waits for a CPU.
struct LinkLoad {
  struct Remote {
    std::string address;
    uint32_t queued_share = 0;

    void Fields(auto& visit) { visit(address, queued_share); }
  };
  static constexpr size_t kMostAddresses = 8;

  uint32_t milliseconds = 0;
  uint32_t queued_share = 0;  // To any host.
  uint32_t unread_share = 0;
  // Bytes a second in the busier direction: lately, and in the best tenth of a second so far.
  uint64_t rate = 0;
  uint64_t peak_rate = 0;
  std::vector<std::string> own_addresses;
  std::vector<Remote> remotes;  // Of those that it sent data, the ones with the largest shares.

  void Fields(auto& visit) {
    visit(milliseconds, queued_share, unread_share, rate, peak_rate, own_addresses, remotes);
  }
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_FABRIC_LINK_LOAD_H_
