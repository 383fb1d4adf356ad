#include "api/c/sidecar_plane.h"

#include <poll.h>

#include <chrono>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/bytes.h"
#include "base/encoding.h"
#include "base/status.h"
#include "base/unix_socket.h"

namespace weft::api {
namespace {

namespace tenancy = agent::tenancy;

constexpr int kLingerMilliseconds = 900;
constexpr size_t kSpareCrates = 16;

}  // namespace

absl::StatusOr<std::unique_ptr<SidecarPlane>> SidecarPlane::Create(control::PlaneOptions options,
                                                                   Parts parts) {
  const std::string& path = parts.settings->sidecar;
  const Nanos deadline = base::Now() + options.rendezvous.timeout;
  absl::StatusOr<base::Fd> socket = base::ConnectUnix(path);
  for (; absl::IsNotFound(socket.status()); socket = base::ConnectUnix(path)) {
    if (base::Now() > deadline) {
      return absl::DeadlineExceededError(
          absl::StrCat("WEFT_PROGRESS=sidecar, but nothing listens on ", path,
                       "; start `weftd sidecar`, or check WEFT_SIDECAR"));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  WEFT_RETURN_IF_ERROR(socket.status());
  return std::unique_ptr<SidecarPlane>(
      new SidecarPlane(std::move(options), std::move(parts), *std::move(socket)));
}

SidecarPlane::~SidecarPlane() {
  Close();
  const std::scoped_lock lock(*parts_.loop);
  if (!producer_.has_value()) return;
  parts_.loop->Remove(&*parcels_);
  parts_.loop->Remove(&*producer_);
}

absl::StatusOr<SidecarPlane::Answer> SidecarPlane::Ask(const std::string& request, Nanos timeout,
                                                       const base::Fd* fd) {
  const std::scoped_lock lock(asking_);
  WEFT_RETURN_IF_ERROR(broken_);
  broken_ = absl::UnavailableError(
      "the sidecar, which runs this rank's collectives, has died or does not answer");
  if (!base::SendPacket(socket_, request, fd).value_or(false)) return broken_;
  for (const Nanos deadline = base::Now() + timeout; base::Now() < deadline;) {
    pollfd entry{.fd = socket_.get(), .events = POLLIN};
    poll(&entry, 1, 100);
    auto packet = base::ReceivePacket(socket_);
    if (!packet.ok()) break;
    if (!packet->has_value()) continue;
    std::optional<tenancy::Reply> reply = base::Decode<tenancy::Reply>((*packet)->bytes);
    if (!reply.has_value()) break;
    broken_ = absl::OkStatus();
    if (reply->code != 0)
      return absl::Status(static_cast<absl::StatusCode>(reply->code), reply->message);
    return Answer{*std::move(reply), std::move((*packet)->fd)};
  }
  return broken_;
}

absl::StatusOr<SidecarPlane::Answer> SidecarPlane::Ask(tenancy::Request request) {
  return Ask(base::Encode(std::move(request)), options_.peer_timeout);
}

absl::StatusOr<uint64_t> SidecarPlane::Meet() {
  const control::RendezvousOptions& place = options_.rendezvous;
  const tenancy::Join join{agent::kSocketVersions,
                           parts_.agent->incarnation(),
                           place.job,
                           place.attempt,
                           place.name,
                           place.rank,
                           place.size,
                           place.timeout,
                           options_.peer_timeout,
                           options_.mapped_lanes,
                           static_cast<uint8_t>(options_.reducers),
                           static_cast<uint8_t>(options_.compression)};
  WEFT_ASSIGN_OR_RETURN(const Answer answer, Ask(agent::Encode(join), place.timeout + 10 * kSecond,
                                                 &parts_.agent->page_memfd()));
  if (options_.compression == collnet::Compression::kInt8 && !answer.reply.has_codecs) {
    return absl::UnimplementedError(
        "this sidecar's release has no int8; upgrade it, or unset WEFT_PROGRESS or WEFT_COMPRESS");
  }
  has_pairs_ = answer.reply.has_pairs;
  return group_id_ = answer.reply.value;
}

absl::StatusOr<control::DataPlane::Connected> SidecarPlane::Connect(
    metrics::GroupRecorder& recorder) {
  const control::RendezvousOptions& place = options_.rendezvous;
  metrics::PageWriter& page = parts_.agent->page();
  WEFT_ASSIGN_OR_RETURN(Answer connected,
                        Ask(base::Encode(tenancy::Request(tenancy::Connect{page.SlotOf(recorder)})),
                            2 * (place.timeout + options_.peer_timeout)));
  steps_ = page.OpenGroup({group_id_, place.name, metrics::Role::kProxy, place.rank, place.size});
  WEFT_ASSIGN_OR_RETURN(Answer opened, Ask(tenancy::OpenFifo{page.SlotOf(*steps_)}));
  WEFT_ASSIGN_OR_RETURN(fifo::End end, fifo::End::Open(std::move(opened.fd)));

  const std::scoped_lock lock(*parts_.loop);
  producer_.emplace(
      std::move(end),
      fifo::ProducerOptions{
          .rank = place.rank,
          .ranks = place.size,
          .protocol = parts_.settings->protocol,
          .timeout = options_.peer_timeout,
          .lend = [this](const std::byte* data, uint64_t bytes) { return Lend(data, bytes); },
          .on_failure = [this](const absl::Status& /*status*/) { parts_.on_failure(); }});
  parts_.loop->Add(&*producer_);
  parts_.loop->Add(&parcels_.emplace(*producer_));
  parts_.loop->Kick();
  return Connected{connected.reply.value != 0, std::move(connected.reply.lanes)};
}

fifo::Loan SidecarPlane::Lend(const std::byte* data, uint64_t bytes) const {
  const auto after = buffers_.upper_bound(data);
  if (after == buffers_.begin()) return 0;
  const Buffer& buffer = std::prev(after)->second;
  const std::optional<size_t> offset = base::OffsetIn(buffer.memory.bytes(), data, bytes);
  return offset.has_value() ? buffer.id << fifo::kLoanOffsetBits | *offset : 0;
}

absl::Status SidecarPlane::CheckKnown(Kind kind) const {
  if (has_pairs_ || kind <= Kind::kBarrier) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat("this sidecar's release has no ", Name(kind),
                                               "; upgrade it, or unset WEFT_PROGRESS"));
}

absl::Status SidecarPlane::Run(const Signature& signature, const void* in, void* out) {
  WEFT_RETURN_IF_ERROR(CheckKnown(signature.kind));
  collnet::Request request;
  const std::scoped_lock lock(*parts_.loop);
  WEFT_RETURN_IF_ERROR(producer_->Start(signature, in, out, request));
  parts_.loop->Drive([&] { return request.done(); });
  return request.status();
}

absl::Status SidecarPlane::Start(const Signature& signature, const void* in, void* out,
                                 collnet::Request& request) {
  WEFT_RETURN_IF_ERROR(CheckKnown(signature.kind));
  const std::scoped_lock lock(*parts_.loop);
  parts_.loop->Kick();
  return producer_->Start(signature, in, out, request);
}

void SidecarPlane::FreeCrates(size_t keep) {
  std::unique_lock lock(*parts_.loop);
  const std::vector<Parcels::Crate> surplus = parcels_->TakeSurplus(keep);
  lock.unlock();
  for (const Parcels::Crate& crate : surplus) Free(crate.memory.data()).IgnoreError();
}

absl::StatusOr<Parcels::Crate> SidecarPlane::FindCrate(size_t bytes) {
  FreeCrates(kSpareCrates);
  std::unique_lock lock(*parts_.loop);
  WEFT_RETURN_IF_ERROR(producer_->status());
  if (const std::optional<Parcels::Crate> spare = parcels_->TakeSpare(bytes)) return *spare;
  lock.unlock();
  WEFT_ASSIGN_OR_RETURN(void* const memory, Allocate(bytes));
  auto* const data = static_cast<std::byte*>(memory);
  lock.lock();
  return Parcels::Crate{buffers_[data].id, {data, bytes}};
}

absl::Status SidecarPlane::Exchange(std::span<const collnet::Transfer> transfers,
                                    collnet::Request& request, bool /*waits*/) {
  WEFT_RETURN_IF_ERROR(
      CheckKnown(transfers[0].tag < 0 ? Kind::kAlltoallv : transfers[0].signature.kind));
  WEFT_ASSIGN_OR_RETURN(const Parcels::Crate crate, FindCrate(Parcels::CrateBytes(transfers)));
  Parcels::Pack(transfers, crate);
  absl::Status status = Ask(tenancy::Exchange{crate.id, transfers.size()}).status();
  const std::scoped_lock lock(*parts_.loop);
  status.ok() ? parcels_->Await(transfers, crate, request) : parcels_->AddSpare(crate);
  parts_.loop->Kick();
  return status;
}

void SidecarPlane::ObservePairs(metrics::GroupRecorder& recorder) {
  if (has_pairs_) Ask(tenancy::ObservePairs{parts_.agent->page().SlotOf(recorder)}).IgnoreError();
}

void SidecarPlane::WaitUntil(const collnet::Request& request, Nanos deadline) {
  const std::scoped_lock lock(*parts_.loop);
  parts_.loop->Drive([&] { return request.done(); }, deadline);
}

absl::StatusOr<void*> SidecarPlane::Allocate(size_t bytes) {
  absl::StatusOr<Answer> asked = Ask(tenancy::Allocate{bytes});
  if (absl::IsResourceExhausted(asked.status())) {
    FreeCrates(/*keep=*/0);
    asked = Ask(tenancy::Allocate{bytes});
  }
  WEFT_ASSIGN_OR_RETURN(const Answer answer, std::move(asked));
  absl::StatusOr<base::Mapping> memory = base::Mapping::Shared(answer.fd);
  if (!memory.ok()) {
    Ask(tenancy::Free{answer.reply.value}).IgnoreError();
    return memory.status();
  }
  std::byte* const data = memory->data();
  const std::scoped_lock lock(*parts_.loop);
  buffers_[data] = {answer.reply.value, *std::move(memory)};
  return data;
}

absl::Status SidecarPlane::Free(void* pointer) {
  std::unique_lock lock(*parts_.loop);
  const auto found = buffers_.find(static_cast<std::byte*>(pointer));
  if (found == buffers_.end()) {
    return absl::InvalidArgumentError(
        "the pointer was not allocated by this communicator, or was freed already");
  }
  const std::span<const std::byte> buffer(found->second.memory.data(), found->second.memory.size());
  if (producer_->Uses(buffer) || parcels_->Uses(buffer)) {
    return absl::InvalidArgumentError("an unfinished request uses this buffer; wait for it first");
  }
  const uint64_t id = buffers_.extract(found).mapped().id;
  const bool failed = !producer_->status().ok();
  lock.unlock();
  // A sidecar that has failed frees all when the connection closes.
  if (!failed) Ask(tenancy::Free{id}).IgnoreError();
  return absl::OkStatus();
}

absl::StatusOr<base::Fd> SidecarPlane::OpenGpuFifo(metrics::GroupRecorder& steps) {
  WEFT_ASSIGN_OR_RETURN(Answer answer, Ask(tenancy::OpenFifo{parts_.agent->page().SlotOf(steps)}));
  return std::move(answer.fd);
}

absl::Status SidecarPlane::status() {
  const std::scoped_lock lock(*parts_.loop);
  producer_->Poll();
  return producer_->status();
}

void SidecarPlane::Abort(std::string_view reason) {
  base::SendPacket(socket_, base::Encode(tenancy::Request(tenancy::Abort{std::string(reason)})))
      .IgnoreError();
  const std::scoped_lock lock(*parts_.loop);
  if (producer_.has_value()) {
    producer_->Fail(
        absl::AbortedError(absl::StrCat("rank ", options_.rendezvous.rank, " aborted: ", reason)));
  }
  parts_.loop->Kick();
}

void SidecarPlane::Close() {
  if (closed_.exchange(true)) return;
  std::unique_lock lock(*parts_.loop);
  const bool unfinished = producer_.has_value() && !(producer_->idle() && parcels_->idle());
  lock.unlock();
  if (unfinished) Abort("it left with collectives unfinished");
  base::SendPacket(socket_, base::Encode(tenancy::Request(tenancy::Leave{}))).IgnoreError();
  // Until it hangs up, the sidecar still writes to this group's slots of the page.
  pollfd entry{.fd = socket_.get(), .events = POLLRDHUP};
  poll(&entry, 1, kLingerMilliseconds);
  lock.lock();
  if (!producer_.has_value()) return;
  producer_->Fail(absl::AbortedError("the communicator is closed"));
  parcels_->Poll();
}

}  // namespace weft::api
