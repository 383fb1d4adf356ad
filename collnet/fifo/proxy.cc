#include "collnet/fifo/proxy.h"

#include <sys/timerfd.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/signature_check.h"
#include "base/status.h"
#include "collnet/fifo/lines.h"

namespace weft::fifo {
namespace {

// How often a sleeping proxy looks for a kernel's step. Any shorter, and the loop would take the
// wake-ups for traffic and spin between them.
constexpr Nanos kNap = 320 * kMicrosecond;

template <typename... Parts>
absl::Status Malformed(const Parts&... parts) {
  return absl::InternalError(absl::StrCat("its step FIFO holds ", parts...));
}

Signature SignatureOf(const Step& step) {
  return {.kind = step.kind,
          .type = step.type,
          .op = step.op,
          .root = step.root,
          .count = step.count,
          .by_ipc = step.by_ipc != 0};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Proxy>> Proxy::Create(End end, collnet::Inlet& inlet,
                                                     ProxyOptions options) {
  WEFT_ASSIGN_OR_RETURN(
      base::Mapping plain,
      base::Mapping::Anonymous(2 * kSlots * end.layout().capacity(Protocol::kLL)));
  base::Fd nap(options.silent ? timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK) : -1);
  if (options.silent && !nap.valid()) return base::ErrnoError("creating a timer");
  return std::unique_ptr<Proxy>(
      new Proxy(std::move(end), inlet, std::move(options), std::move(plain), std::move(nap)));
}

Proxy::Proxy(End end, collnet::Inlet& inlet, ProxyOptions options, base::Mapping plain,
             base::Fd nap)
    : end_(std::move(end)),
      inlet_(inlet),
      options_(std::move(options)),
      observer_(options_.observer != nullptr ? *options_.observer : ignorer_),
      plain_(std::move(plain)),
      nap_(std::move(nap)) {}

Proxy::~Proxy() {
  if (stopped_) return;
  Publish();
  // The group must let go of the rings and the requests.
  if (done_ != posted_ || open_.has_value()) {
    inlet_.Fail(absl::AbortedError("it left with collectives unfinished"));
  }
  Stop();
}

bool Proxy::CaughtUp() const { return Load(end_.header().calls) <= calls_fed_; }

bool Proxy::Poll() {
  if (stopped_) return false;
  bool moved = Publish();
  while (inlet_.status().ok()) {
    const absl::StatusOr<bool> posted = Post();
    if (!posted.ok()) inlet_.Fail(posted.status());
    if (!posted.value_or(false)) break;
    moved = true;
  }
  if (!inlet_.status().ok()) {
    Stop();
    return true;
  }
  if (moved) end_.Wake();
  return moved;
}

absl::StatusOr<bool> Proxy::Post() {
  const uint64_t number = posted_;
  Slot& slot = end_.slot(number);
  if (Load(slot.send_tail) != number + 1) return false;
  const Layout& layout = end_.layout();
  const uint32_t flag = layout.Flag(number);
  // A copy, since the producer could change the original after it has been checked.
  Step step;
  if (!ReadLines(slot.step.data(), flag, {sizeof(step)}, reinterpret_cast<std::byte*>(&step))) {
    return false;
  }
  if (number - done_ == kSlots || !HasRoom(Load(slot.receive_head), number)) {
    return Stall(stalls_.credit_stalls);
  }
  if (!open_.has_value() && options_.may_begin && !options_.may_begin()) {
    return Stall(stalls_.retries);
  }

  const Signature signature = SignatureOf(step);
  WEFT_RETURN_IF_ERROR(Check(step, signature));
  WEFT_ASSIGN_OR_RETURN(const collnet::Range range, Locate(step, signature));
  const Slices slices = SlicesOf(signature, options_.rank, options_.ranks);
  uint64_t* const lines = AsLines(end_.Send(Protocol::kLL, number));
  const bool strips = step.protocol == Protocol::kLL && step.in == 0;
  if (strips && !ReadLines(lines, flag, {step.bytes, slices.in, SliceStride(step.bytes)},
                           Plain(number, /*result=*/false))) {
    return false;
  }
  if (layout.Scrubs(number)) ScrubLines(lines, layout.slot_bytes / 8);

  if (!open_.has_value()) {
    WEFT_RETURN_IF_ERROR(inlet_.Begin(signature));
    open_ = signature;
  }
  Flight& flight = flights_[number % kSlots];
  flight.step = step;
  flight.out_slices = slices.out;
  if (step.bytes == 0 && step.last == 0) {
    flight.request.Complete(absl::OkStatus());
  } else {
    WEFT_RETURN_IF_ERROR(inlet_.Feed(range, flight.request));
  }
  observer_.Entered(number, signature, base::Now());
  ++posted_;
  stalled_ = false;
  fed_ += step.bytes;
  if (step.last != 0) {
    open_.reset();
    fed_ = 0;
    ++calls_fed_;
  }
  // The group reads the stripped copy, so the slot is free already.
  if (strips) Store(slot.send_head, number + 1);
  return true;
}

// Counts each step that waits once.
bool Proxy::Stall(uint64_t& counter) {
  if (!std::exchange(stalled_, true)) ++counter;
  return false;
}

absl::Status Proxy::Check(const Step& step, const Signature& signature) const {
  if (step.protocol != Protocol::kSimple && step.protocol != Protocol::kLL) {
    return Malformed("a step of protocol ", static_cast<int>(step.protocol),
                     "; there are only Simple and LL, and no LL128");
  }
  // A slot's layout has no place for one slice of a collective.
  if (!CheckSignature(signature, options_.ranks).ok() ||
      (step.root != kNoRoot && ShapeOf(step.kind).takes_one_slice())) {
    return Malformed("an impossible call, ", ToString(signature));
  }
  if (open_.has_value() && *open_ != signature) {
    return Malformed("a step of ", ToString(signature), " in the middle of ", ToString(*open_));
  }
  const uint64_t left = signature.bytes() - fed_;
  const bool fits = step.last != 0 ? step.bytes == left : step.bytes < left || step.bytes == 0;
  if (!fits || step.bytes % SizeOf(step.type) != 0) {
    return Malformed(step.last != 0 ? "a last step of " : "a step of ", step.bytes, " bytes, but ",
                     ToString(signature), " has ", left, " left");
  }
  return absl::OkStatus();
}

absl::StatusOr<collnet::Range> Proxy::Locate(const Step& step, const Signature& signature) const {
  const Slices slices = SlicesOf(signature, options_.rank, options_.ranks);
  if (slices.in > 1 && slices.out > 1 && (step.in == 0) != (step.out == 0))
    return Malformed("a step that lends only one of two sliced buffers");
  collnet::Range range{.bytes = step.bytes, .stride = SliceStride(step.bytes)};
  const auto find = [&](Loan loan, uint64_t count, std::byte* slot) -> absl::StatusOr<std::byte*> {
    if (count == 0) return nullptr;
    if (loan == 0) {
      if (SliceStride(step.bytes) * count <= end_.layout().capacity(step.protocol)) return slot;
      return Malformed("a step of ", count, " times ", step.bytes, " bytes, more than a slot");
    }
    if (count > 1) range.stride = signature.bytes();
    const uint64_t span = (count - 1) * signature.bytes() + step.bytes;
    std::byte* const data = options_.borrow ? options_.borrow(loan, span) : nullptr;
    if (data != nullptr) return data;
    return Malformed("a step of ", span, " bytes that are not all in one weft_alloc buffer");
  };
  const bool plain = step.protocol == Protocol::kSimple;
  WEFT_ASSIGN_OR_RETURN(
      range.in,
      find(step.in, slices.in, plain ? end_.Send(step.protocol, posted_) : Plain(posted_, false)));
  WEFT_ASSIGN_OR_RETURN(range.out,
                        find(step.out, slices.out,
                             plain ? end_.Receive(step.protocol, posted_) : Plain(posted_, true)));
  return range;
}

bool Proxy::Publish() {
  const uint64_t before = done_;
  const Layout& layout = end_.layout();
  for (; done_ != posted_; ++done_) {
    const Flight& flight = flights_[done_ % kSlots];
    if (!flight.request.done() || !flight.request.status().ok()) break;
    const Step& step = flight.step;
    uint64_t* const lines = AsLines(end_.Receive(Protocol::kLL, done_));
    if (layout.Scrubs(done_)) ScrubLines(lines, layout.slot_bytes / 8);
    if (step.protocol == Protocol::kLL && step.out == 0) {
      WriteLines(Plain(done_, /*result=*/true),
                 {step.bytes, flight.out_slices, SliceStride(step.bytes)}, layout.Flag(done_),
                 lines);
    }
    Slot& slot = end_.slot(done_);
    Store(slot.send_head, done_ + 1);
    Store(slot.receive_tail, done_ + 1);
    observer_.Finished(done_, metrics::Path::kDirect, /*ok=*/true, base::Now());
  }
  return done_ != before;
}

void Proxy::Stop() {
  Publish();
  stopped_ = true;
  for (; done_ != posted_; ++done_) {
    observer_.Finished(done_, metrics::Path::kDirect, /*ok=*/false, base::Now());
  }
  observer_.SetTraffic(metrics::LaneKind::kMapped, /*with_reducers=*/false, stalls_);
  const absl::Status status =
      inlet_.status().ok() ? absl::AbortedError("the communicator is closed") : inlet_.status();
  Header& header = end_.header();
  status.message().copy(header.message.data(), header.message.size() - 1);
  Store(header.code, static_cast<uint64_t>(status.code()));
  Store(header.stopped, 1);
  end_.Wake();
}

void Proxy::Tick() {
  Store(end_.header().beat, ++ticks_);
  observer_.Beat(base::Now());
  observer_.Progress(done_);
  observer_.SetTraffic(metrics::LaneKind::kMapped, /*with_reducers=*/false, stalls_);
}

void Proxy::PrepareSleep(transport::SleepPlan& plan) {
  if (stopped_ || !end_.PrepareSleep(plan)) return;
  if (options_.silent && !CaughtUp() && posted_ - done_ < kSlots) {
    const itimerspec once{.it_value = {.tv_sec = 0, .tv_nsec = kNap}};
    timerfd_settime(nap_.get(), 0, &once, nullptr);
    plan.fds.push_back(nap_.get());
  }
}

std::byte* Proxy::Plain(uint64_t step, bool result) const {
  return plain_.data() +
         (step % kSlots * 2 + (result ? 1 : 0)) * end_.layout().capacity(Protocol::kLL);
}

}  // namespace weft::fifo
