#include "collnet/cuda/ipc_lane.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/shape.h"
#include "base/status.h"
#include "transport/planner/planner.h"

namespace weft::cuda {
namespace {

// An area is the barrier's words, then this much for input, then as much for results.
constexpr size_t kWordsBytes = 4096;
constexpr size_t kHalfBytes = 32 << 20;

size_t RoundUp(size_t bytes) { return (bytes + kVectorBytes - 1) / kVectorBytes * kVectorBytes; }

// Device memory can always go through the host's. The speeds are PCIe's and NVLink's, roughly.
transport::LaneOffer Lanes(bool ipc) {
  using transport::Medium;
  transport::LaneOffer offer{{{.name = "staging",
                               .medium = Medium::kMapped,
                               .mbps = 200'000,
                               .memory = transport::kHostMemory | transport::kCudaMemory}}};
  if (ipc)
    offer.devices.push_back({.name = "cuda_ipc",
                             .medium = Medium::kCudaIpc,
                             .mbps = 2'400'000,
                             .memory = transport::kCudaMemory});
  return offer;
}

}  // namespace

// What each rank tells the others.
struct IpcLane::Card {
  cudaIpcMemHandle_t handle{};
  std::array<char, 192> trouble{};  // Empty if it can use the lane.
};

absl::StatusOr<std::unique_ptr<IpcLane>> IpcLane::Connect(const GroupAccess& group,
                                                          fifo::Header* header) {
  std::unique_ptr<IpcLane> lane(new IpcLane(group.rank, group.ranks, header));
  std::vector<Card> cards(group.ranks);
  Card& own = cards[group.rank];
  for (const bool offering : {true, false}) {
    const absl::Status status = offering ? lane->Offer(own) : lane->Map(cards);
    status.message().copy(own.trouble.data(), own.trouble.size() - 1);
    WEFT_RETURN_IF_ERROR(
        group.run_on_host({.kind = Kind::kAllgather, .count = sizeof(Card)}, &own, cards.data()));
    // A rank that cannot use IPC is planned for alike by everyone, so all reach the same answer.
    for (int rank = 0; rank < group.ranks; ++rank) {
      const std::array<char, 192>& trouble = cards[rank].trouble;
      WEFT_ASSIGN_OR_RETURN(const transport::LanePlan plan,
                            PlanLanes(Lanes(true), Lanes(trouble[0] == '\0')));
      const auto best = std::ranges::find_if(plan.lanes, [](const transport::PlannedLane& planned) {
        return (planned.memory & transport::kCudaMemory) != 0;
      });
      if (best->medium == transport::Medium::kCudaIpc) continue;
      const std::string why =
          absl::StrCat("CUDA IPC, so GPU data is staged through the host: rank ", rank, ": ",
                       std::string_view(trouble.data(), strnlen(trouble.data(), trouble.size())));
      base::LogWarning("cannot use " + why);
      group.note_lane("left out: " + why);
      return nullptr;
    }
  }
  group.note_lane("CUDA IPC, for GPU memory");
  return lane;
}

absl::Status IpcLane::Offer(Card& card) {
  if (barrier_.ranks > kMaxIpcRanks)
    return absl::UnimplementedError(
        absl::StrCat("the lane takes at most ", kMaxIpcRanks, " ranks"));
  WEFT_ASSIGN_OR_RETURN(area_, AllocateZeroed(kWordsBytes + 2 * kHalfBytes));
  return Check(cudaIpcGetMemHandle(&card.handle, area_.get()), "sharing memory");
}

absl::Status IpcLane::Map(const std::vector<Card>& cards) {
  for (int rank = 0; rank < barrier_.ranks; ++rank) {
    void* area = area_.get();
    if (rank != barrier_.rank) {
      WEFT_RETURN_IF_ERROR(
          Check(cudaIpcOpenMemHandle(&area, cards[rank].handle, cudaIpcMemLazyEnablePeerAccess),
                absl::StrCat("mapping rank ", rank,
                             "'s memory (ranks must be processes that see each other's GPUs)")));
      mapped_.emplace_back(area);
    }
    barrier_.words[rank] = static_cast<BarrierWords*>(area);
  }
  return absl::OkStatus();
}

std::byte* IpcLane::In(int rank) const {
  return reinterpret_cast<std::byte*>(barrier_.words[rank]) + kWordsBytes;
}

std::byte* IpcLane::Out(int rank) const { return In(rank) + kHalfBytes; }

absl::Status IpcLane::Enqueue(const Signature& signature, const std::byte* in, std::byte* out,
                              cudaStream_t stream) const {
  const size_t total = signature.count * SizeOf(signature.type);
  const size_t most = kHalfBytes / (ShapeOf(signature.kind).sliced_in() ? barrier_.ranks : 1) /
                      kVectorBytes * kVectorBytes;
  for (size_t done = 0; done < total; done += most) {
    WEFT_RETURN_IF_ERROR(Round(signature, in == nullptr ? nullptr : in + done,
                               out == nullptr ? nullptr : out + done, std::min(most, total - done),
                               stream));
  }
  return absl::OkStatus();
}

// Nobody reads an area's input after a round's second barrier, or writes its results before the
// next round's first.
absl::Status IpcLane::Round(const Signature& signature, const std::byte* in, std::byte* out,
                            size_t bytes, cudaStream_t stream) const {
  const int rank = barrier_.rank;
  const int ranks = barrier_.ranks;
  const size_t stride = signature.count * SizeOf(signature.type);
  absl::Status status;
  const auto copy = [&](std::byte* to, const std::byte* from) {
    status.Update(Check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream),
                        "copying between GPUs"));
  };
  const auto barrier = [&] {
    status.Update(Check(LaunchBarrier(barrier_, stream), "launching a barrier"));
  };

  const Shape& shape = ShapeOf(signature.kind);
  const Slices slices = SlicesOf(signature, rank, ranks);
  if (!shape.reduces()) {
    for (uint32_t slice = 0; slice < slices.in; ++slice)
      copy(In(rank) + slice * RoundUp(bytes), in + slice * stride);
    barrier();
    const size_t own = shape.sliced_in() ? rank * RoundUp(bytes) : 0;
    for (uint32_t slice = 0; slice < slices.out; ++slice)
      copy(out + slice * stride,
           In(shape.sliced_out() ? static_cast<int>(slice) : signature.root) + own);
    barrier();
    return status;
  }

  const bool scatters = shape.sliced_in();
  const size_t share = RoundUp(scatters ? bytes : (bytes + ranks - 1) / ranks);
  for (int slice = 0; slice < (scatters ? ranks : 1); ++slice)
    copy(In(rank) + slice * share, in + slice * stride);
  barrier();
  const size_t begin = rank * share;
  const size_t end = scatters ? begin + share : std::min(begin + share, RoundUp(bytes));
  if (begin < end) {
    ReduceJob job{signature.type, signature.op, ranks, scatters ? 1 : ranks, end - begin};
    for (int peer = 0; peer < ranks; ++peer) {
      job.inputs[peer] = In(peer) + begin;
      job.outputs[peer] = scatters ? Out(rank) : Out(peer) + begin;
    }
    status.Update(Check(LaunchReduce(job, stream), "launching a reduction"));
  }
  barrier();
  if (slices.out > 0) copy(out, Out(rank));
  return status;
}

}  // namespace weft::cuda
