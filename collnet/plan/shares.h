// How an allreduce is divided between ranks and reducers.
//
// With n ranks, a byte that a rank owns costs every rank's link 2(n-1)/n bytes each way, as in a
// ring. A byte that a reducer owns costs every rank 1, and that reducer n. Reducers take as much as
// keeps their links exactly as busy as the ranks'. With k reducers on links like the ranks', that
// is a gain of 1 + k(n-2)/n^2 over a ring, up to k = n.
#ifndef WEFT_COLLNET_PLAN_SHARES_H_
#define WEFT_COLLNET_PLAN_SHARES_H_

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

namespace weft::collnet {

struct Shares {
  double rank = 0;               // The fraction of the buffer that each rank owns,
  std::vector<double> reducers;  // and each reducer.
  double passes = 0;             // Bytes on a rank's link, each way, per byte of the buffer.
  double gain = 1;               // Over a ring.
};

// A fraction as an epoch holds it.
inline uint32_t Weight(double share) {
  return static_cast<uint32_t>(std::lround(share * (1 << 20)));
}

// `link` is the ranks' bandwidth and `reducers` what each gives this group, in any one unit.
Shares Divide(int ranks, double link, std::span<const double> reducers);

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_PLAN_SHARES_H_
