#include "control/sidecar/tenant.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/status.h"
#include "base/unix_socket.h"
#include "collnet/agent/messages.h"
#include "metrics/page/reader.h"

namespace weft::control {
namespace {

namespace tenancy = agent::tenancy;

// About the most that the rings and links to reducers take, in a group of up to 128 ranks.
constexpr int64_t kGroupBytes = 64 << 20;
// Each costs the sidecar a descriptor.
constexpr size_t kMaxBuffers = 1024;
constexpr size_t kMaxFifos = 2;
constexpr Nanos kLongestTimeout = 366 * 24 * 3600 * kSecond;

bool Readable(const base::Fd& socket, int milliseconds) {
  pollfd entry{.fd = socket.get(), .events = POLLIN};
  return poll(&entry, 1, milliseconds) > 0;
}

}  // namespace

void Tenant::Serve(const base::Fd& page) {
  // A second call follows a shortage of memory. It only cleans up, so the rank leaves its group.
  if (!std::exchange(served_, true)) {
    const absl::StatusOr<Reply> joined = Join(page);
    Answer(joined);
    if (joined.ok() && !ServeRequests()) {
      plane_->communicator().OnLoop([](transport::Loop& /*loop*/, collnet::Inlet& group) {
        group.Fail(absl::UnavailableError("its process has died"));
      });
    }
  }
  std::unique_lock lock(mutex_);
  std::unique_ptr<LocalPlane> plane = std::move(plane_);
  lock.unlock();
  if (connected_)
    plane->communicator().OnLoop(
        [this](transport::Loop& loop, auto& /*group*/) { loop.Remove(&exchanges_); });
  plane.reset();
  recorders_.clear();
  page_ = {};
  Charge(-charged_).IgnoreError();
  shutdown(socket_.get(), SHUT_RDWR);
}

void Tenant::Evict() {
  const std::scoped_lock lock(mutex_);
  if (plane_ != nullptr) plane_->Abort("its sidecar was stopped");
  shutdown(socket_.get(), SHUT_RD);
}

absl::Status Tenant::Charge(int64_t bytes) {
  WEFT_RETURN_IF_ERROR(parts_.charge(bytes));
  charged_ += bytes;
  return absl::OkStatus();
}

absl::StatusOr<tenancy::Reply> Tenant::Join(const base::Fd& page) {
  WEFT_RETURN_IF_ERROR(agent::CheckVersions(join_.versions));
  if (join_.size < 1 || join_.size > collnet::kMaxRanks || join_.rank < 0 ||
      join_.rank >= join_.size) {
    return absl::InvalidArgumentError("the rank or the size is out of range");
  }
  if (join_.size > 1 && parts_.coordinator.empty()) {
    return absl::InvalidArgumentError(
        "the sidecar has no coordinator; start it with --coordinator");
  }
  WEFT_ASSIGN_OR_RETURN(page_, base::Mapping::Shared(page));
  WEFT_RETURN_IF_ERROR(metrics::ReadPage({page_.data(), page_.size()}, 0).status());
  WEFT_RETURN_IF_ERROR(Charge(kGroupBytes));
  WEFT_ASSIGN_OR_RETURN(transport::Host* const host, parts_.host());
  const PlaneOptions options{
      .rendezvous = {.coordinator = parts_.coordinator,
                     .job = join_.job,
                     .attempt = join_.attempt,
                     .name = join_.name,
                     .rank = join_.rank,
                     .size = join_.size,
                     .timeout = std::clamp(join_.join_timeout, kMillisecond, kLongestTimeout),
                     // A process that waits says nothing, so this is an abort or its end.
                     .cancelled = [this] { return Readable(socket_, 0); }},
      .mapped_lanes = join_.mapped_lanes,
      .peer_timeout = std::clamp(join_.peer_timeout, kMillisecond, kLongestTimeout),
      .reducers =
          std::min(static_cast<collnet::ReducerUse>(join_.reducers), collnet::ReducerUse::kOff),
      .compression = std::min(static_cast<collnet::Compression>(join_.compression),
                              collnet::Compression::kInt8)};
  {
    const std::scoped_lock lock(mutex_);
    WEFT_ASSIGN_OR_RETURN(plane_, LocalPlane::Create(*host, options));
  }
  WEFT_ASSIGN_OR_RETURN(const uint64_t id, plane_->Meet());
  return Reply{.value = id, .has_codecs = true, .has_pairs = true};
}

bool Tenant::ServeRequests() {
  while (true) {
    Readable(socket_, -1);
    const absl::StatusOr<std::optional<base::Packet>> packet = base::ReceivePacket(socket_);
    if (!packet.ok()) return false;
    if (!packet->has_value()) continue;
    const std::optional<tenancy::Request> request =
        base::Decode<tenancy::Request>((*packet)->bytes);
    if (!request.has_value()) {
      Answer(absl::UnimplementedError("the sidecar does not know this request; upgrade it"));
    } else if (std::holds_alternative<tenancy::Leave>(*request)) {
      return true;
    } else {
      std::visit([this](const auto& chosen) { Handle(chosen); }, *request);
    }
  }
}

void Tenant::Answer(const absl::StatusOr<Reply>& reply, const base::Fd* fd) const {
  const Reply sent =
      reply.value_or(Reply{reply.status().raw_code(), std::string(reply.status().message())});
  base::SendPacket(socket_, base::Encode(sent), fd).IgnoreError();
}

metrics::GroupRecorder& Tenant::Recorder(uint64_t slot, metrics::Role role) {
  return *recorders_.emplace_back(
      metrics::GroupRecorder::Borrow({page_.data(), page_.size()}, slot, role, join_.size));
}

void Tenant::Handle(const tenancy::Connect& request) {
  if (!recorders_.empty())
    return Answer(absl::InvalidArgumentError("the group was connected before"));
  absl::StatusOr<DataPlane::Connected> connected =
      plane_->Connect(Recorder(request.slot, metrics::Role::kHost));
  if (!connected.ok()) return Answer(connected.status());
  plane_->communicator().OnLoop(
      [this](transport::Loop& loop, auto& /*group*/) { loop.Add(&exchanges_); });
  connected_ = true;
  connected->lanes.resize(std::min(connected->lanes.size(), agent::kMaxLaneLines));
  Answer(Reply{.value = connected->one_host ? 1U : 0U, .lanes = std::move(connected->lanes)});
}

void Tenant::Handle(const tenancy::OpenFifo& request) {
  if (!connected_ || fifos_ == kMaxFifos) {
    return Answer(
        absl::InvalidArgumentError("a connected group has one FIFO, and one more for a GPU"));
  }
  const auto bytes = static_cast<int64_t>(fifo::LayoutFor(join_.size).total_bytes());
  if (const absl::Status status = Charge(bytes); !status.ok()) return Answer(status);
  const auto borrow = [this](fifo::Loan loan, uint64_t span) -> std::byte* {
    const auto found = buffers_.find(loan >> fifo::kLoanOffsetBits);
    const uint64_t offset = loan & ((uint64_t{1} << fifo::kLoanOffsetBits) - 1);
    const bool inside = found != buffers_.end() && offset <= found->second.size() &&
                        span <= found->second.size() - offset;
    return inside ? found->second.data() + offset : nullptr;
  };
  const bool gpu = ++fifos_ == kMaxFifos;
  const absl::StatusOr<base::Fd> fifo =
      plane_->OpenFifo({.silent = gpu,
                        .borrow = borrow,
                        .observer = &Recorder(request.slot, metrics::Role::kProxy)});
  fifo.ok() ? Answer(Reply(), &*fifo) : Answer(fifo.status());
}

void Tenant::Handle(const tenancy::Allocate& request) {
  if (buffers_.size() == kMaxBuffers || request.bytes == 0 ||
      request.bytes >> fifo::kLoanOffsetBits != 0) {
    return Answer(absl::ResourceExhaustedError(absl::StrCat(
        "the sidecar holds at most ", kMaxBuffers, " buffers of under 1 TiB for a communicator")));
  }
  const auto bytes = static_cast<int64_t>(request.bytes);
  if (const absl::Status status = Charge(bytes); !status.ok()) return Answer(status);
  const absl::StatusOr<void*> data = plane_->Allocate(request.bytes);
  if (!data.ok()) {
    Charge(-bytes).IgnoreError();
    return Answer(data.status());
  }
  uint64_t id = 1;
  while (buffers_.contains(id)) ++id;
  plane_->communicator().OnLoop([&](auto& /*loop*/, auto& /*group*/) {
    buffers_[id] = {static_cast<std::byte*>(*data), request.bytes};
  });
  Answer(Reply{.value = id}, plane_->communicator().MemfdOf(*data));
}

void Tenant::Handle(const tenancy::Free& request) {
  // First no new step may name it; then the group says whether an old one still does.
  decltype(buffers_)::node_type buffer;
  plane_->communicator().OnLoop([&](auto& /*loop*/, auto& /*group*/) {
    const auto found = buffers_.find(request.id);
    if (found != buffers_.end() && !exchanges_.Uses(found->second))
      buffer = buffers_.extract(found);
  });
  if (buffer.empty())
    return Answer(absl::InvalidArgumentError("there is no such buffer, or it is in use"));
  if (const absl::Status status = plane_->Free(buffer.mapped().data()); !status.ok()) {
    plane_->communicator().OnLoop(
        [&](auto& /*loop*/, auto& /*group*/) { buffers_.insert(std::move(buffer)); });
    return Answer(status);
  }
  Charge(-std::ssize(buffer.mapped())).IgnoreError();
  Answer(Reply());
}

void Tenant::Handle(const tenancy::ObservePairs& request) {
  if (connected_ && !std::exchange(observes_pairs_, true))
    plane_->ObservePairs(Recorder(request.slot, metrics::Role::kPointToPoint));
  Answer(Reply());
}

void Tenant::Handle(const tenancy::Exchange& request) {
  const auto buffer = buffers_.find(request.buffer);
  if (!connected_ || buffer == buffers_.end())
    return Answer(absl::InvalidArgumentError("there is no such buffer"));
  absl::StatusOr<Exchanges::Entry*> added;
  plane_->communicator().OnLoop([&](auto& /*loop*/, auto& /*group*/) {
    added = exchanges_.Add(buffer->second, request.parcels);
  });
  if (!added.ok()) return Answer(added.status());
  Exchanges::Entry& entry = **added;
  const absl::Status status = plane_->Exchange(entry.transfers, entry.request, /*waits=*/false);
  if (status.ok()) return Answer(Reply());
  plane_->communicator().OnLoop([&](auto& /*loop*/, auto& /*group*/) {
    entry.request.Complete(status);
    exchanges_.Poll();
  });
  Answer(status);
}

void Tenant::Handle(const tenancy::Abort& request) {
  plane_->Abort(request.reason.substr(0, 2 * agent::kMaxTextBytes));
}

}  // namespace weft::control
