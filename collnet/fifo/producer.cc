#include "collnet/fifo/producer.h"

#include <cstring>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "base/status.h"
#include "collnet/fifo/lines.h"

namespace weft::fifo {
namespace {

void CopySlices(const std::byte* from, size_t from_stride, std::byte* to, size_t to_stride,
                size_t bytes, size_t slices) {
  for (size_t slice = 0; slice < slices && bytes > 0; ++slice) {
    std::memcpy(to + slice * to_stride, from + slice * from_stride, bytes);
  }
}

}  // namespace

absl::Status Producer::Start(const Signature& signature, const void* in, void* out,
                             collnet::Request& request) {
  WEFT_RETURN_IF_ERROR(status_);
  Call call{
      .cut = CutOf(signature, options_.rank, options_.ranks, end_.layout(), options_.protocol),
      .in = static_cast<const std::byte*>(in),
      .out = static_cast<std::byte*>(out),
      .request = &request};
  Cut& cut = call.cut;
  if (options_.lend && cut.slice_bytes > 0) {
    if (cut.slices.in > 0) call.in_loan = options_.lend(call.in, cut.slice_bytes * cut.slices.in);
    if (cut.slices.out > 0)
      call.out_loan = options_.lend(call.out, cut.slice_bytes * cut.slices.out);
    // A range has one stride for both buffers, and a slot's is not the caller's.
    if (cut.slices.in > 1 && cut.slices.out > 1 && (call.in_loan == 0 || call.out_loan == 0))
      call.in_loan = call.out_loan = 0;
    // With nothing in the rings, one step will do.
    if ((call.out_loan != 0 || cut.slices.out == 0) && (call.in_loan != 0 || cut.slices.in == 0)) {
      cut.step_bytes = cut.slice_bytes;
    }
  }
  request.Reset();
  calls_.Push(call);
  end_.CountCall();
  return absl::OkStatus();
}

bool Producer::Poll() {
  if (!status_.ok()) return false;
  // Read first: what the proxy finished before it stopped is still delivered.
  const bool stopped = Load(end_.header().stopped) != 0;
  bool moved = false;
  for (int i = 0; i < kSlots && Receive(); ++i) moved = true;
  if (stopped || deserted_) {
    Fail(stopped ? end_.StopReason()
                 : absl::UnavailableError("the sidecar, which runs this rank's collectives, died"));
    return true;
  }
  if (moved) end_.Wake();
  for (int i = 0; i < kSlots && Send(); ++i) {
    moved = true;
    end_.Wake();
  }
  return moved;
}

bool Producer::Send() {
  if (sending_.call == calls_.next_number()) return false;
  const uint64_t number = sending_.step;
  Slot& slot = end_.slot(number);
  if (!HasRoom(Load(slot.send_head), number)) return false;
  const Call& call = calls_.Numbered(sending_.call);
  const Cut& cut = call.cut;
  const uint64_t offset = sending_.index * cut.step_bytes;
  const uint32_t flag = end_.layout().Flag(number);
  Step step = cut.At(sending_.index);
  if (call.out_loan != 0) step.out = call.out_loan + offset;
  if (call.in_loan != 0) {
    step.in = call.in_loan + offset;
  } else if (cut.slices.in > 0) {
    std::byte* const data = end_.Send(step.protocol, number);
    if (step.protocol == Protocol::kLL) {
      WriteLines(call.in + offset, {step.bytes, cut.slices.in, cut.slice_bytes}, flag,
                 AsLines(data));
    } else {
      CopySlices(call.in + offset, cut.slice_bytes, data, SliceStride(step.bytes), step.bytes,
                 cut.slices.in);
    }
  }
  WriteLines(reinterpret_cast<const std::byte*>(&step), {sizeof(step)}, flag, slot.step.data());
  Store(slot.send_tail, number + 1);
  sending_.Pass(step);
  return true;
}

bool Producer::Receive() {
  const uint64_t number = receiving_.step;
  if (number == sending_.step) return false;
  Slot& slot = end_.slot(number);
  const Call& call = calls_.front();
  const Cut& cut = call.cut;
  const Step step = cut.At(receiving_.index);
  std::byte* const out =
      cut.slices.out > 0 ? call.out + receiving_.index * cut.step_bytes : nullptr;
  std::byte* const data = end_.Receive(step.protocol, number);
  const bool in_ring = call.out_loan == 0 && step.bytes > 0 && cut.slices.out > 0;
  if (in_ring && step.protocol == Protocol::kLL) {
    if (!ReadLines(AsLines(data), end_.layout().Flag(number),
                   {step.bytes, cut.slices.out, cut.slice_bytes}, out)) {
      return false;
    }
  } else if (Load(slot.receive_tail) != number + 1) {
    return false;
  } else if (in_ring) {
    CopySlices(data, SliceStride(step.bytes), out, cut.slice_bytes, step.bytes, cut.slices.out);
  }
  Store(slot.receive_head, number + 1);
  receiving_.Pass(step);
  if (step.last != 0) {
    call.request->Complete(absl::OkStatus());
    calls_.Pop();
  }
  return true;
}

void Producer::Fail(const absl::Status& status) {
  if (!status_.ok()) return;
  status_ = status;
  if (options_.on_failure) options_.on_failure(status_);
  for (; !calls_.empty(); calls_.Pop()) calls_.front().request->Complete(status_);
}

bool Producer::Uses(std::span<const std::byte> buffer) const {
  for (size_t i = 0; i < calls_.size(); ++i) {
    if (base::PointsInto(buffer, calls_[i].in) || base::PointsInto(buffer, calls_[i].out))
      return true;
  }
  return false;
}

void Producer::Tick() {
  const uint64_t beat = Load(end_.header().beat);
  silent_ticks_ = std::exchange(beat_, beat) == beat ? silent_ticks_ + 1 : 0;
  // The two sides' ticks drift, so one without a beat means nothing.
  if (silent_ticks_ <= transport::Ticks(options_.timeout) + 1) return;
  Fail(absl::DeadlineExceededError(
      absl::StrCat("the sidecar, which runs this rank's collectives, has been silent for ",
                   options_.timeout / kMillisecond, " ms")));
}

void Producer::PrepareSleep(transport::SleepPlan& plan) {
  if (status_.ok()) deserted_ = !end_.PrepareSleep(plan);
}

}  // namespace weft::fifo
