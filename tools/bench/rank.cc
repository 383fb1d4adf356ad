#include "tools/bench/rank.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace weft::bench {

absl::StatusOr<Rank> Rank::Join() {
  weft_comm* comm = nullptr;
  WEFT_RETURN_IF_ERROR(ToStatus(weft_comm_create(nullptr, &comm)));
  return Rank(comm);
}

absl::StatusOr<Buffer> Rank::Allocate(size_t bytes, const Options& options) const {
  bytes = std::max<size_t>(bytes, 1);
  if (options.weft_alloc || options.cuda) {
    void* memory = nullptr;
    WEFT_RETURN_IF_ERROR(
        ToStatus(weft_alloc(comm(), bytes, options.cuda ? WEFT_CUDA : WEFT_HOST, &memory)));
    return Buffer(static_cast<std::byte*>(memory),
                  [comm = comm()](std::byte* buffer) { weft_free(comm, buffer); });
  }
  Buffer buffer(static_cast<std::byte*>(std::malloc(bytes)), &std::free);
  if (!buffer) return absl::ResourceExhaustedError(absl::StrCat("cannot malloc ", bytes, " bytes"));
  return buffer;
}

absl::StatusOr<double> Rank::Reduce(double value, weft_op op) const {
  double result = 0;
  WEFT_RETURN_IF_ERROR(ToStatus(weft_allreduce(comm(), &value, &result, 1, WEFT_FLOAT64, op)));
  return result;
}

}  // namespace weft::bench
