#include "collnet/fifo/end.h"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <optional>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/status.h"
#include "base/unix_socket.h"
#include "base/versions.h"
#include "collnet/fifo/lines.h"
#include "collnet/plan/ring_sizes.h"

namespace weft::fifo {
namespace {

// A ring then covers 30 ms of a 1 Gbit/s link, so a GPU that is shared by time slices keeps it
// busy.
constexpr size_t kLeastSlotBytes = 512 << 10;
// A peer that rings without pause must not keep this side from its work.
constexpr int kMostRings = 16;

// The first packet on the bell. The memfd travels with it.
struct Greeting {
  uint32_t oldest = kOldestVersion;
  uint32_t version = kVersion;
  Layout layout;
};

}  // namespace

Layout LayoutFor(int ranks) {
  // The group holds a step until the rest of its chunk has come, and on an allgather a step is
  // shared by all the slices. LL halves a slot, so seven slots of a third each are enough.
  const size_t third = size_t{collnet::RingSizes::For(ranks).max_chunk()} * ranks / 3;
  return {.slot_bytes = static_cast<uint32_t>(std::max(kLeastSlotBytes, (third + 4095) & ~4095))};
}

absl::StatusOr<std::pair<End, base::Fd>> End::Create(const Layout& layout) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return base::ErrnoError("creating a FIFO's bell");
  }
  base::Fd near(ends[0]);
  base::Fd far(ends[1]);
  WEFT_ASSIGN_OR_RETURN(const base::Fd memfd, base::CreateMemfd("weft-fifo", layout.total_bytes()));
  WEFT_ASSIGN_OR_RETURN(base::Mapping memory, base::Mapping::Shared(memfd));
  WEFT_ASSIGN_OR_RETURN(const bool sent,
                        base::SendPacket(near, base::Encode(Greeting{.layout = layout}), &memfd));
  if (!sent) return absl::ResourceExhaustedError("too many descriptors are in flight for a FIFO");
  return std::pair(End(/*proxy=*/true, layout, std::move(memory), std::move(near)), std::move(far));
}

absl::StatusOr<End> End::Open(base::Fd descriptor) {
  WEFT_ASSIGN_OR_RETURN(const std::optional<base::Packet> packet, base::ReceivePacket(descriptor));
  const std::optional<Greeting> greeting =
      packet.has_value() ? base::Decode<Greeting>(packet->bytes) : std::nullopt;
  if (!greeting.has_value()) return absl::InternalError("a FIFO came without its memory");
  const auto proxy = base::Versions::Between(greeting->oldest, greeting->version);
  if (constexpr auto kOwn = base::Versions::Between(kOldestVersion, kVersion);
      !Agree(proxy, kOwn).has_value()) {
    return absl::UnimplementedError(absl::StrCat(
        "the proxy's step FIFO has ", ToString(proxy), ", and this one ", ToString(kOwn),
        "; use one release of Weft for the sidecar and the application"));
  }
  WEFT_ASSIGN_OR_RETURN(base::Mapping memory, base::Mapping::Shared(packet->fd));
  if (memory.size() != greeting->layout.total_bytes()) {
    return absl::InternalError("a FIFO's memory has the wrong size");
  }
  return End(/*proxy=*/false, greeting->layout, std::move(memory), std::move(descriptor));
}

void End::CountCall() const { std::atomic_ref(header().calls).fetch_add(1); }

absl::Status End::StopReason() const {
  Header& header = this->header();
  const auto code = static_cast<absl::StatusCode>(Load(header.code));
  const std::string_view message(header.message.data(),
                                 strnlen(header.message.data(), header.message.size()));
  return {code == absl::StatusCode::kOk ? absl::StatusCode::kInternal : code, message};
}

void End::ExpectUncountedCalls() const {
  std::atomic_ref(header().calls).fetch_or(uint64_t{1} << 62);
}

void End::Wake() const {
  // Either the sleeper's last look sees the change, or this sees the sleeper.
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const std::atomic_ref asleep(proxy_ ? header().producer_asleep : header().proxy_asleep);
  if (asleep.load(std::memory_order_relaxed) == 0 || asleep.exchange(0) == 0) return;
  const char ring = 0;
  (void)send(bell_.get(), &ring, 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool End::PrepareSleep(transport::SleepPlan& plan) {
  for (int i = 0; i < kMostRings && !deserted_; ++i) {
    char ring = 0;
    const ssize_t size = recv(bell_.get(), &ring, 1, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) break;
    deserted_ = size <= 0;
  }
  if (deserted_) return false;
  plan.fds.push_back(bell_.get());
  std::atomic_ref(proxy_ ? header().proxy_asleep : header().producer_asleep).store(1);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  return true;
}

}  // namespace weft::fifo
