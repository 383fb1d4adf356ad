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
bool Int8Applies(const Call& call) {
  return call.traits().reduces && call.slice_bytes() >= kLeastInt8Bytes &&
         (call.op == ReduceOp::kSum || call.op == ReduceOp::kAvg) &&
         (call.type == DataType::kFloat16 || call.type == DataType::kBfloat16 ||
          call.type == DataType::kFloat32);
}

// Counts the elements of a spoilt buffer that have been written since.
uint64_t CountWritten(DataType type, std::span<const std::byte> buffer) {
  const std::vector<uint64_t> period(4096, 0x0101010101010101 * std::to_integer<uint64_t>(kSpoilt));
  return Series(type, period).CountWrong(buffer);
}

}  // namespace

Workload::Workload(const Rank& rank, const Call& call, Data data, std::byte* in, std::byte* out)
    : comm_(rank.comm()),
      rank_(rank.rank()),
      call_(call),
      data_(data),
      pattern_{.type = call.type,
               .op = call.op,
               .ranks = call.ranks,
               .seed = call.count << 8 | (in == out ? 0x80 : 0)},
      rounded_(rank.compress() == WEFT_COMPRESS_INT8 && Int8Applies(call)),
      in_place_(in == out),
      in_(in, call.bytes()),
      out_(out, call.bytes()) {
  const size_t own = in_place_ && call.traits().sliced() ? rank_ * call.slice_bytes() : 0;
  if (!call.traits().sliced_in) in_ = in_.subspan(own, call.slice_bytes());
  if (!call.traits().sliced_out) out_ = out_.subspan(own, call.slice_bytes());
  for (int peer = 0; peer < call.ranks; ++peer) {
    in_counts_.push_back(call.Part(rank_, peer));
    out_counts_.push_back(call.Part(peer, rank_));
  }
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
  const auto type = static_cast<weft_dtype>(call_.type);
  const auto op = static_cast<weft_op>(call_.op);
  const size_t count = call_.count;
  const std::byte* in = in_.data();
  std::byte* out = out_.data();
  switch (call_.collective) {
    case Collective::kAllreduce:
      return weft_allreduce(comm_, in, out, count, type, op);
    case Collective::kAllgather:
      return weft_allgather(comm_, in, out, count, type);
    case Collective::kReduceScatter:
      return weft_reduce_scatter(comm_, in, out, count, type, op);
    case Collective::kBroadcast:
      return weft_broadcast(comm_, in, out, count, type, call_.root);
    case Collective::kReduce:
      return weft_reduce(comm_, in, out, count, type, op, call_.root);
    case Collective::kGather:
      return weft_gather(comm_, in, out, count, type, call_.root);
    case Collective::kScatter:
      return weft_scatter(comm_, in, out, count, type, call_.root);
    case Collective::kAlltoall:
      return weft_alltoall(comm_, in, out, count, type);
    case Collective::kAlltoallv:
      return weft_alltoallv(comm_, in, in_counts_.data(), /*in_offsets=*/nullptr, out,
                            out_counts_.data(), /*out_offsets=*/nullptr, type);
    case Collective::kSendrecv:
      return SendAndReceive();
    case Collective::kBarrier:
      break;
  }
  return weft_barrier(comm_);
}

weft_status Workload::SendAndReceive() const {
  const auto type = static_cast<weft_dtype>(call_.type);
  weft_request* receive = nullptr;
  weft_request* send = nullptr;
  weft_status status =
      weft_irecv(comm_, out_.data(), call_.count, type, previous(), /*tag=*/0, &receive);
  if (status != WEFT_OK) return status;
  status = weft_isend(comm_, in_.data(), call_.count, type, next(), /*tag=*/0, &send);
  if (status == WEFT_OK) {
    status = weft_wait(send);
  } else {
    weft_comm_abort(comm_);  // The receive must end before its buffer does.
  }
  const weft_status received = weft_wait(receive);
  return status == WEFT_OK ? received : status;
}

absl::StatusOr<Findings> Workload::Check() const {
  std::span<const std::byte> out = out_;
  std::vector<std::byte> host;
  if (cuda::IsDevicePointer(out.data())) {
    host.resize(out.size());
    WEFT_RETURN_IF_ERROR(cuda::Copy(host.data(), out.data(), out.size()));
    out = host;
  }
  if (call_.traits().to_root && rank_ != call_.root) {
    Findings findings{.wrong = in_place_ ? 0 : CountWritten(call_.type, out)};
    if (rounded_) findings.error = 0;
    return findings;
  }
  if (call_.traits().reduces) return CheckReduction(out);
  return Findings{.wrong = CountWrongCopies(out)};
}

Findings Workload::CheckReduction(std::span<const std::byte> out) const {
  const Series exact = Reduced(data_, pattern_);
  const uint64_t first = call_.Start(rank_, rank_);
  if (!rounded_) return {.wrong = exact.CountWrong(out, first)};
  const Distance distance = exact.DistanceTo(out, first);
  return {.wrong = distance.error > kMaxInt8Error ? exact.CountWrong(out, first) : distance.strays,
          .error = distance.error};
}

uint64_t Workload::CountWrongCopies(std::span<const std::byte> out) const {
  const auto count_wrong = [this](int from, std::span<const std::byte> part) {
    return Input(data_, pattern_, from).CountWrong(part, call_.Start(from, rank_));
  };
  if (!call_.traits().sliced_out) {
    return count_wrong(call_.traits().from_root ? call_.root : previous(), out);
  }
  uint64_t wrong = 0;
  for (int from = 0; from < call_.ranks; ++from) {
    const size_t bytes = out_counts_[from] * SizeOf(call_.type);
    wrong += count_wrong(from, out.first(bytes));
    out = out.subspan(bytes);
  }
  return wrong;
}

}  // namespace weft::bench
