#ifndef WEFT_COLLNET_PLAN_PLACEMENT_H_
#define WEFT_COLLNET_PLAN_PLACEMENT_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/signature.h"
#include "collnet/kernels/reduce.h"

namespace weft::collnet {

// Which ranks of a group share a host, and what follows from that for the level between hosts.
// Every rank computes the same. Hosts are numbered in the order of their lowest ranks. Immutable.
//
// A host's *terms* are the largest subtrees of the promised order that it holds whole. It sends the
// value of each, so that the bits do not depend on where ranks run.
class Placement {
 public:
  // By rank. Those with equal labels share a host.
  explicit Placement(std::span<const int> labels);

  int ranks() const { return static_cast<int>(host_of_.size()); }
  int hosts() const { return static_cast<int>(hosts_.size()); }
  int HostOf(int rank) const { return host_of_[rank]; }
  // In order.
  std::span<const int> RanksOf(int host) const { return hosts_[host].ranks; }
  // The ranks on the smallest host.
  int fewest() const;
  // The rank that runs that bulk strand for the host.
  int Carrier(int host, int strand) const { return RanksOf(host)[strand % RanksOf(host).size()]; }

  // In order.
  std::span<const Subtree> TermsOf(int host, const Signature& signature) const {
    return signature.int8 ? hosts_[host].int8_terms : hosts_[host].terms;
  }
  // Whether an owner must be told which subtree each contribution is. Otherwise hosts look to it
  // just as ranks would.
  bool NamesTerms(const Signature& signature) const;
  // The largest chunk of which any host's terms fit in `room`, with their headers. A power of two,
  // or 0.
  uint32_t LargestChunk(const Signature& signature, uint32_t room) const;
  // Whether every collective has chunks of a useful size in that room.
  bool Fits(uint32_t room) const;

 private:
  struct Host {
    std::vector<int> ranks;
    std::vector<Subtree> terms;
    // A partial is not rounded again, so it has four times the bytes of a rank's own int8.
    std::vector<Subtree> int8_terms;
  };
  // The most terms of each kind that a host has.
  struct Load {
    uint32_t terms = 0;
    uint32_t partials = 0;
  };

  std::vector<int> host_of_;
  std::vector<Host> hosts_;
  Load load_;
  Load int8_load_;
  bool level_ = true;  // Each host has one term, and those are the leaves of a pairwise tree.
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PLAN_PLACEMENT_H_
