// Seeded inputs that shrink as real data does, and their exact reduction.
//
// Any rank can make any rank's input, and so reduce them all in the order that weft.h promises,
// without the kernels under test. Only integer and correctly rounded arithmetic is used, so all
// hosts get the same bits. The period is prime, so no two blocks of a codec are alike.
#ifndef WEFT_TOOLS_BENCH_SAMPLES_H_
#define WEFT_TOOLS_BENCH_SAMPLES_H_

#include "tools/bench/data.h"
#include "tools/bench/pattern.h"

namespace weft::bench {

// The data must suit the pattern's type and op. For Data::kPattern these are the pattern's own.
Series Input(Data data, const Pattern& pattern, int rank);
Series Reduced(Data data, const Pattern& pattern);

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_SAMPLES_H_
