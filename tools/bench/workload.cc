#include "tools/bench/workload.h"

#include <algorithm>
#include <vector>

#include "base/status.h"
#include "collnet/cuda/device_memory.h"

namespace weft::bench {
namespace {

// No pattern gives these bytes as a result, in any type.
constexpr std::byte kSpoilt{0x7f};

}  // namespace

Workload::Workload(const Rank& rank, const Signature& signature, std::byte* in, std::byte* out)
    : comm_(rank.comm()),
      rank_(rank.rank()),
      signature_(signature),
      pattern_{.type = signature.type,
               .op = signature.op,
               .ranks = rank.size(),
               .seed = signature.count << 8 | (in == out ? 0x80 : 0)},
      in_place_(in == out),
      in_(in, signature.bytes() * Slices(signature.kind, rank.size())),
      out_(out, in_.size()) {
  const size_t own = in_place_ ? rank_ * signature.bytes() : 0;
  if (signature.kind == Kind::kAllgather) in_ = in_.subspan(own, signature.bytes());
  if (signature.kind == Kind::kReduceScatter) out_ = out_.subspan(own, signature.bytes());
}

absl::Status Workload::Prepare() {
  ++pattern_.seed;
  if (!cuda::IsDevicePointer(out_.data())) {
    std::ranges::fill(out_, kSpoilt);
    pattern_.Input(rank_).Fill(in_);
    return absl::OkStatus();
  }
  std::vector<std::byte> host(out_.size(), kSpoilt);
  WEFT_RETURN_IF_ERROR(cuda::Copy(out_.data(), host.data(), host.size()));
  host.resize(in_.size());
  pattern_.Input(rank_).Fill(host);
  return cuda::Copy(in_.data(), host.data(), host.size());
}

absl::Status Workload::Run(int64_t iterations) {
  runs_ += iterations;
  weft_status status = WEFT_OK;
  for (int64_t i = 0; i < iterations && status == WEFT_OK; ++i) status = RunOnce();
  return ToStatus(status);
}

weft_status Workload::RunOnce() const {
  const auto type = static_cast<weft_dtype>(signature_.type);
  const auto op = static_cast<weft_op>(signature_.op);
  const size_t count = signature_.count;
  switch (signature_.kind) {
    case Kind::kAllreduce:
      return weft_allreduce(comm_, in_.data(), out_.data(), count, type, op);
    case Kind::kAllgather:
      return weft_allgather(comm_, in_.data(), out_.data(), count, type);
    case Kind::kReduceScatter:
      return weft_reduce_scatter(comm_, in_.data(), out_.data(), count, type, op);
    case Kind::kBroadcast:
      return weft_broadcast(comm_, in_.data(), out_.data(), count, type, signature_.root);
    case Kind::kBarrier:
      break;
  }
  return weft_barrier(comm_);
}

absl::StatusOr<uint64_t> Workload::CountWrong() const {
  std::span<const std::byte> out = out_;
  std::vector<std::byte> host;
  if (cuda::IsDevicePointer(out.data())) {
    host.resize(out.size());
    WEFT_RETURN_IF_ERROR(cuda::Copy(host.data(), out.data(), out.size()));
    out = host;
  }
  switch (signature_.kind) {
    case Kind::kAllreduce:
      return pattern_.Reduced().CountWrong(out);
    case Kind::kAllgather: {
      uint64_t wrong = 0;
      const size_t slice = signature_.bytes();
      for (int rank = 0; rank < pattern_.ranks; ++rank) {
        wrong += pattern_.Input(rank).CountWrong(out.subspan(rank * slice, slice));
      }
      return wrong;
    }
    case Kind::kReduceScatter:
      return pattern_.Reduced().CountWrong(out, rank_ * signature_.count);
    case Kind::kBroadcast:
      return pattern_.Input(signature_.root).CountWrong(out);
    case Kind::kBarrier:
      break;
  }
  return 0;
}

}  // namespace weft::bench
