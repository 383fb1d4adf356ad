#include "transport/link/dialler.h"

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/process.h"

namespace weft::transport {
namespace {

// TCP's own retries soon grow further apart than this.
constexpr int kPatienceTicks = Ticks(kSecond);

}  // namespace

Dialler::Dialler(Loop& loop, Loop::Watcher& watcher, const ListenHandle& peer, uint32_t index_there,
                 const ListenHandle& own)
    : loop_(loop),
      watcher_(watcher),
      hello_{own.preamble, peer.credentials, index_there, base::RandomWord()},
      own_addresses_(own.addresses),
      untried_(peer.addresses.size()) {
  for (const base::Address& address : peer.addresses) {
    targets_.push_back({address,
                        std::ranges::count(own_addresses_, address.ip, &base::Address::ip) > 0,
                        peer.addresses.size() > 1 ? Packets::kUnknown : Packets::kAnySize});
  }
  std::ranges::stable_sort(targets_, {}, &Target::own);
}

void Dialler::Call() {
  Target& target = targets_[next_];
  next_ = (next_ + 1) % targets_.size();
  if (untried_ > 0) --untried_;
  if (target.call != nullptr) {
    const bool scouts = target.packets == Packets::kUnknown;
    if (scouts && target.call->Acknowledged()) return Pass(target);
    if (target.call->established()) target.error = 0;
    // A frozen peer's kernel takes a call, which then waits for it.
    if (target.call->established() && !scouts) return;
    if (++target.turns * std::ssize(targets_) < kPatienceTicks) return;
    if (target.call->established()) target.packets = Packets::kOnlySmall;
  }
  const auto awaits_answer = [](const Target& other) {
    return other.packets == Packets::kAnySize && other.call != nullptr && other.call->established();
  };
  // The other may never answer, and the scout may have met a passing outage.
  if (target.packets == Packets::kOnlySmall && std::ranges::any_of(targets_, awaits_answer)) {
    target.packets = Packets::kUnknown;
  }
  Open(target);
}

void Dialler::Pass(Target& scouted) {
  scouted.packets = Packets::kAnySize;
  // A late peer would answer the older call first.
  for (Target& other : targets_) {
    if (other.packets == Packets::kOnlySmall) other.call.reset();
  }
  Open(scouted);
}

void Dialler::Open(Target& target) {
  target.turns = 0;
  target.call.reset();
  const bool scouts = target.packets == Packets::kUnknown;
  absl::StatusOr<std::unique_ptr<FrameSocket>> call =
      scouts ? FrameSocket::Scout(loop_, target.address) : FrameSocket::Dial(loop_, target.address);
  if (!call.ok()) {
    target.refusal = call.status().message();
    return;
  }
  target.call = *std::move(call);
  if (scouts) return target.call->SetWatcher(&watcher_);
  const auto own = std::ranges::find(own_addresses_, target.call->local().ip, &base::Address::ip);
  hello_.back = own != own_addresses_.end() ? *own : base::Address();
  target.call->Send(base::Encode(hello_));
  target.call->SetWatcher(&watcher_);
}

absl::StatusOr<std::unique_ptr<FrameSocket>> Dialler::OnReady(int fd) {
  const auto target = std::ranges::find_if(
      targets_, [&](const Target& one) { return one.call != nullptr && one.call->fd() == fd; });
  if (target == targets_.end()) return nullptr;
  const auto index = static_cast<size_t>(target - targets_.begin());
  target->call->Pump();
  const std::optional<std::string> bytes = target->call->Take(kMaxFrameBytes);
  if (!bytes.has_value() && target->call->open()) return nullptr;
  if (target->packets == Packets::kUnknown && target->call->established()) {
    Pass(*target);
    return nullptr;
  }

  const std::optional<Frame> frame = base::Decode<Frame>(bytes.value_or(""));
  if (frame.has_value() && std::holds_alternative<Heartbeat>(*frame)) {
    answered_ = next_ = index;
    untried_ = 0;
    target->error = 0;
    // The path is chosen, so later calls need no scout.
    for (Target& other : targets_) {
      if (std::exchange(other.packets, Packets::kAnySize) == Packets::kUnknown) other.call.reset();
    }
    return std::move(target->call);
  }
  const auto* refusal = frame.has_value() ? std::get_if<Refusal>(&*frame) : nullptr;
  if (refusal != nullptr && refusal->incompatible) return absl::UnimplementedError(refusal->reason);
  target->refusal = refusal != nullptr ? refusal->reason : "";
  target->error = refusal != nullptr ? ECONNREFUSED : bytes ? EPROTO : target->call->error();
  target->call.reset();
  if (absl::Status status = OnFailed(index); !status.ok()) return status;
  if (untried_ > 0) Call();
  return nullptr;
}

// Its handle was issued while it listened, so a refusal at an address of its own means that it has
// gone since.
absl::Status Dialler::OnFailed(size_t index) {
  const Target& failed = targets_[index];
  if (answered_.has_value()) {
    if (index != *answered_ || failed.error != ECONNREFUSED) return absl::OkStatus();
    return absl::UnavailableError(failed.refusal.empty() ? kDied : failed.refusal);
  }
  const auto hopeless = [](const Target& one) {
    return one.error == ECONNREFUSED || one.error == ENETUNREACH || one.error == EADDRNOTAVAIL;
  };
  const auto refused = [&](const Target& one) {
    return one.error == ECONNREFUSED && one.own == targets_[0].own;
  };
  if (!std::ranges::all_of(targets_, hopeless) || std::ranges::none_of(targets_, refused))
    return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat(Tried(), "; it has died, or a firewall rejects that port"));
}

void Dialler::Rest() {
  next_ = answered_.value_or(0);
  for (Target& target : targets_) {
    if (target.call != nullptr && !target.call->established()) target.call.reset();
  }
}

std::string Dialler::Tried() const {
  std::string text;
  for (const Target& target : targets_) {
    const bool lost = target.packets == Packets::kOnlySmall ||
                      (target.packets == Packets::kUnknown && target.call != nullptr &&
                       target.call->established() && !target.call->Acknowledged());
    absl::StrAppend(&text, text.empty() ? "connecting to " : ", and to ", target.address.ToString(),
                    ": ",
                    !target.refusal.empty() ? target.refusal
                    : target.error != 0     ? std::generic_category().message(target.error)
                    : lost ? "connected, but a large packet was lost, so the MTU may be too large"
                           : "no answer");
  }
  return text;
}

}  // namespace weft::transport
