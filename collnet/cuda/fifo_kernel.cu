#include "collnet/cuda/fifo_kernel.h"
#include "collnet/cuda/wait.cuh"

namespace weft::cuda {
namespace {

using fifo::Protocol;

constexpr unsigned kThreads = 512;

// The user's side of a copy may have any alignment, and may end within a word.
template <typename Word>
__device__ Word Get(const std::byte* from, uint64_t left) {
  if (left >= sizeof(Word) && reinterpret_cast<uintptr_t>(from) % sizeof(Word) == 0) {
    return *reinterpret_cast<const Word*>(from);
  }
  Word word{};
  memcpy(&word, from, left < sizeof(Word) ? left : sizeof(Word));
  return word;
}

template <typename Word>
__device__ void Put(std::byte* to, uint64_t left, const Word& word) {
  if (left >= sizeof(Word) && reinterpret_cast<uintptr_t>(to) % sizeof(Word) == 0) {
    *reinterpret_cast<Word*>(to) = word;
  } else {
    memcpy(to, &word, left < sizeof(Word) ? left : sizeof(Word));
  }
}

// Calls `visit(place in the user's buffer, bytes left there, word's index in the slot)` for this
// thread's words of a step.
template <typename Word, typename Visit>
__device__ void ForEachWord(const fifo::Cut& cut, uint64_t index, uint32_t slices, Visit visit) {
  const uint64_t bytes = cut.At(index).bytes;
  for (uint32_t slice = 0; slice < slices; ++slice) {
    for (uint64_t at = threadIdx.x * sizeof(Word); at < bytes; at += kThreads * sizeof(Word)) {
      visit(slice * cut.slice_bytes + index * cut.step_bytes + at, bytes - at,
            (slice * fifo::SliceStride(bytes) + at) / sizeof(Word));
    }
  }
}

__device__ bool Send(const FifoJob& job, fifo::Header& header, uint64_t index, uint64_t number) {
  fifo::Slot& slot = header.slots[number % fifo::kSlots];
  const auto has_room = [&] { return fifo::HasRoom(Load(slot.send_head), number); };
  if (__syncthreads_or(threadIdx.x == 0 && !Wait(header, has_room))) return false;

  const fifo::Step step = job.cut.At(index);
  const uint32_t flag = job.layout.Flag(number);
  std::byte* const data = job.fifo + job.layout.SendOffset(step.protocol, number);
  if (threadIdx.x < fifo::kStepLines) {
    uint32_t word = 0;
    memcpy(&word, reinterpret_cast<const char*>(&step) + 4 * threadIdx.x, 4);
    Store(slot.step[threadIdx.x], fifo::Line(word, flag));
  }
  if (step.protocol == Protocol::kLL) {
    ForEachWord<uint32_t>(job.cut, index, job.cut.slices.in,
                          [&](uint64_t at, uint64_t left, uint64_t word) {
                            Store(reinterpret_cast<uint64_t*>(data)[word],
                                  fifo::Line(Get<uint32_t>(job.in + at, left), flag));
                          });
  } else {
    ForEachWord<uint4>(job.cut, index, job.cut.slices.in,
                       [&](uint64_t at, uint64_t left, uint64_t word) {
                         reinterpret_cast<uint4*>(data)[word] = Get<uint4>(job.in + at, left);
                       });
    __threadfence_system();
  }
  __syncthreads();
  if (threadIdx.x == 0) Store(slot.send_tail, number + 1);
  return true;
}

__device__ bool Receive(const FifoJob& job, fifo::Header& header, uint64_t index, uint64_t number) {
  fifo::Slot& slot = header.slots[number % fifo::kSlots];
  const fifo::Step step = job.cut.At(index);
  const std::byte* const data = job.fifo + job.layout.ReceiveOffset(step.protocol, number);
  bool ok = true;
  if (step.protocol == Protocol::kLL && step.bytes > 0 && job.cut.slices.out > 0) {
    const uint32_t flag = job.layout.Flag(number);
    ForEachWord<uint32_t>(
        job.cut, index, job.cut.slices.out, [&](uint64_t at, uint64_t left, uint64_t word) {
          uint64_t line = 0;
          ok = ok && Wait(header, [&] {
                 return fifo::FlagOf(line = Load(reinterpret_cast<const uint64_t*>(data)[word])) ==
                        flag;
               });
          if (ok) Put(job.out + at, left, static_cast<uint32_t>(line));
        });
  } else {
    const auto has_result = [&] { return Load(slot.receive_tail) == number + 1; };
    if (__syncthreads_or(threadIdx.x == 0 && !Wait(header, has_result))) return false;
    __threadfence_system();
    ForEachWord<uint4>(
        job.cut, index, job.cut.slices.out, [&](uint64_t at, uint64_t left, uint64_t word) {
          Put(job.out + at, left, __ldcv(reinterpret_cast<const uint4*>(data) + word));
        });
  }
  if (__syncthreads_or(!ok)) return false;
  if (threadIdx.x == 0) Store(slot.receive_head, number + 1);
  return true;
}

__global__ void __launch_bounds__(kThreads) RunSteps(const __grid_constant__ FifoJob job) {
  auto& header = *reinterpret_cast<fifo::Header*>(job.fifo);
  const uint64_t first = job.position->next_step;
  for (uint64_t index = blockIdx.x; index < job.cut.steps(); index += fifo::kSlots) {
    if (!Send(job, header, index, first + index) || !Receive(job, header, index, first + index))
      break;
  }
  // By the time that the last block ends, all have read the position.
  if (threadIdx.x == 0 &&
      atomicInc(&job.position->finished_blocks, gridDim.x - 1) == gridDim.x - 1) {
    job.position->next_step = first + job.cut.steps();
  }
}

__global__ void AwaitFlag(const volatile uint8_t* flag) {
  while (*flag == 0) __nanosleep(500);
  __threadfence_system();
}

}  // namespace

cudaError_t LoadFifoKernels() {
  cudaFuncAttributes unused;
  const cudaError_t error = cudaFuncGetAttributes(&unused, RunSteps);
  return error != cudaSuccess ? error : cudaFuncGetAttributes(&unused, AwaitFlag);
}

cudaError_t LaunchAwaitFlag(const void* flag, cudaStream_t stream) {
  AwaitFlag<<<1, 1, 0, stream>>>(static_cast<const uint8_t*>(flag));
  return cudaGetLastError();
}

cudaError_t LaunchFifoKernel(const FifoJob& job, cudaStream_t stream) {
  const auto blocks =
      static_cast<unsigned>(job.cut.steps() < fifo::kSlots ? job.cut.steps() : fifo::kSlots);
  RunSteps<<<blocks, kThreads, 0, stream>>>(job);
  return cudaGetLastError();
}

}  // namespace weft::cuda
