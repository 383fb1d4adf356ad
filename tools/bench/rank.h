// This process's communicator and buffers, over the public C API.
#ifndef WEFT_TOOLS_BENCH_RANK_H_
#define WEFT_TOOLS_BENCH_RANK_H_

#include <cstddef>
#include <functional>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "tools/bench/options.h"
#include "weft.h"

namespace weft::bench {

// The outcome of the calling thread's last call into the library.
inline absl::Status ToStatus(weft_status status) {
  return status == WEFT_OK ? absl::OkStatus() : absl::UnknownError(weft_last_error());
}

// Must not outlive the Rank that allocated it.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

class Rank {
 public:
  // Joins the job that the environment describes.
  static absl::StatusOr<Rank> Join();

  weft_comm* comm() const { return comm_.get(); }
  int rank() const { return weft_comm_rank(comm()); }
  int size() const { return weft_comm_size(comm()); }
  weft_compress compress() const { return weft_comm_compress(comm()); }

  absl::StatusOr<Buffer> Allocate(size_t bytes, const Options& options) const;

  // Collectives, by which the ranks agree on a figure.
  absl::StatusOr<double> Max(double value) const { return Reduce(value, WEFT_MAX); }
  absl::StatusOr<double> Sum(double value) const { return Reduce(value, WEFT_SUM); }

 private:
  explicit Rank(weft_comm* comm) : comm_(comm, &weft_comm_destroy) {}

  absl::StatusOr<double> Reduce(double value, weft_op op) const;

  std::unique_ptr<weft_comm, weft_status (*)(weft_comm*)> comm_;
};

}  // namespace weft::bench

#endif  // WEFT_TOOLS_BENCH_RANK_H_
