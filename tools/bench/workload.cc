#include "tools/bench/workload.h"

#include <algorithm>
#include <vector>

#include "base/status.h"
#include "collnet/cuda/device_memory.h"
#include "tools/bench/samples.h"

namespace weft::bench {
namespace {

// Only random integers can give these bytes as a result.
constexpr std::byte kSpoilt{0x7f};

constexpr uint64_t kLeastInt8Bytes = uint64_t{64} << 10;

// As documented, and not as the library decides it: all else has to be exact.
bool Int8Applies(const Signature& call) {
  return Reduces(call.kind) && call.bytes() >= kLeastInt8Bytes &&
         (call.op == ReduceOp::kSum || call.op == ReduceOp::kAvg) &&
         (call.type == DataType::kFloat16 || call.type == DataType::kBfloat16 ||
          call.type == DataType::kFloat32);
}

}  // namespace

Workload::Workload(const Rank& rank, const Signature& signature, Data data, std::byte* in,
                   std::byte* out)
    : comm_(rank.comm()),
      rank_(rank.rank()),
      signature_(signature),
      data_(data),
      pattern_{.type = signature.type,
               .op = signature.op,
               .ranks = rank.size(),
               .seed = signature.count << 8 | (in == out ? 0x80 : 0)},
      rounded_(rank.compress() == WEFT_COMPRESS_INT8 && Int8Applies(signature)),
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
    Input(data_, pattern_, rank_).Fill(in_);
    return absl::OkStatus();
  }
  std::vector<std::byte> host(out_.size(), kSpoilt);
  WEFT_RETURN_IF_ERROR(cuda::Copy(out_.data(), host.data(), host.size()));
  host.resize(in_.size());
  Input(data_, pattern_, rank_).Fill(host);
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

absl::StatusOr<Findings> Workload::Check() const {
  std::span<const std::byte> out = out_;
  std::vector<std::byte> host;
  if (cuda::IsDevicePointer(out.data())) {
    host.resize(out.size());
    WEFT_RETURN_IF_ERROR(cuda::Copy(host.data(), out.data(), out.size()));
    out = host;
  }
  if (!Reduces(signature_.kind)) return Findings{.wrong = CountWrongCopies(out)};

  const Series exact = Reduced(data_, pattern_);
  const uint64_t first = signature_.kind == Kind::kReduceScatter ? rank_ * signature_.count : 0;
  if (!rounded_) return Findings{.wrong = exact.CountWrong(out, first)};
  const Distance distance = exact.DistanceTo(out, first);
  return Findings{
      .wrong = distance.error > kMaxInt8Error ? exact.CountWrong(out, first) : distance.strays,
      .error = distance.error};
}

uint64_t Workload::CountWrongCopies(std::span<const std::byte> out) const {
  if (signature_.kind == Kind::kBarrier) return 0;
  if (signature_.kind == Kind::kBroadcast) {
    return Input(data_, pattern_, signature_.root).CountWrong(out);
  }
  uint64_t wrong = 0;
  const size_t slice = signature_.bytes();
  for (int rank = 0; rank < pattern_.ranks; ++rank) {
    wrong += Input(data_, pattern_, rank).CountWrong(out.subspan(rank * slice, slice));
  }
  return wrong;
}

}  // namespace weft::bench
