#include "transport/fabric/load_meter.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <ctime>
#include <functional>
#include <optional>
#include <utility>

#include "base/address.h"
#include "base/process.h"
#include "transport/fabric/tcp_sockets.h"

namespace weft::transport {
namespace {

constexpr Nanos kWindow = 10 * kSecond;
constexpr Nanos kLookPause = 100 * kMillisecond;
constexpr Nanos kSearchPause = kSecond;
// Fewer segments may only be waiting for a delayed acknowledgement.
constexpr uint32_t kQueuedSegments = 3;
constexpr uint32_t kQueueMicroseconds = 200;
// In a row, for one segment.
constexpr uint8_t kOutageTimeouts = 3;
// A remote that was sent data in fewer looks says nothing by having no queue.
constexpr uint32_t kLeastBusyShare = 100;
// More than heartbeats and acks come to.
constexpr int kDataBytes = 16 << 10;

std::string IpOf(int fd, decltype(getpeername) get) {
  sockaddr_storage storage{};
  socklen_t length = sizeof(storage);
  auto* const raw = reinterpret_cast<sockaddr*>(&storage);
  std::optional<base::Address> address =
      get(fd, raw, &length) == 0 ? base::Address::From(raw) : std::nullopt;
  if (!address.has_value()) return "";
  address->port = 0;
  return address->ToString();
}

std::optional<tcp_info> InfoOf(int fd) {
  tcp_info info{};
  socklen_t length = sizeof(info);
  return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &length) == 0 ? std::optional(info)
                                                                    : std::nullopt;
}

// On a fast or a long path much is in flight with no queue, and then the round trip stays short.
bool Queued(const tcp_info& info) {
  const bool delayed = info.tcpi_rtt > 2 * uint64_t{info.tcpi_min_rtt} + kQueueMicroseconds;
  return info.tcpi_unacked >= kQueuedSegments && (delayed || info.tcpi_ca_state >= TCP_CA_Recovery);
}

Nanos CpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

uint64_t Rate(uint64_t bytes, Nanos span) {
  return static_cast<uint64_t>(static_cast<double>(bytes) * kSecond /
                               static_cast<double>(std::max(span, kLookPause)));
}

}  // namespace

Nanos LoadMeter::Poll() {
  if (base::Now() < next_look_) return next_look_;
  const Nanos cpu_before = CpuTime();
  Look look = TakeLook();
  const Nanos now = base::Now();
  if (!looks_.empty()) {
    look.span = look.began - looks_.back().began;
    // To the end of this look, in case the thread lost its core in the middle.
    peak_rate_ =
        std::max(peak_rate_, Rate(std::max(look.sent, look.received), now - looks_.back().began));
  }
  // Or the link would pass for a slow one after it has been mended.
  if (look.outage) looks_.clear();
  looks_.push_back(std::move(look));
  while (looks_.size() > 1 && now - looks_.front().began > kWindow) looks_.pop_front();
  if (now >= next_search_) {
    FindSockets();
    next_search_ = now + kSearchPause;
  }
  // The chance part keeps looks from falling in step with the job.
  const Nanos pause = kLookPause + static_cast<Nanos>(base::RandomWord() % (kLookPause / 4));
  return next_look_ = now + std::max(sockets_.empty() ? kSearchPause : pause,
                                     100 * (CpuTime() - cpu_before));
}

void LoadMeter::FindSockets() {
  sockets_.clear();
  own_addresses_.clear();
  std::map<std::string, int> known;
  for (int index = 0; index < std::ssize(remotes_); ++index) known[remotes_[index]] = index;
  for (const int fd : TcpSockets::All()) {
    const std::string own = IpOf(fd, getsockname);
    const std::string remote = IpOf(fd, getpeername);
    const std::optional<tcp_info> info = InfoOf(fd);
    if (remote.empty() || remote == own || !info.has_value()) continue;
    if (own_addresses_.size() < LinkLoad::kMostAddresses) own_addresses_.insert(own);
    const auto [entry, fresh] = known.try_emplace(remote, remotes_.size());
    if (fresh) remotes_.push_back(remote);
    sockets_[fd] = {entry->second, info->tcpi_bytes_acked, info->tcpi_bytes_received};
  }
}

LoadMeter::Look LoadMeter::TakeLook() {
  Look look{.began = base::Now()};
  std::set<int> busy;
  std::set<int> queued;
  for (auto& [fd, socket] : sockets_) {
    const std::optional<tcp_info> info = InfoOf(fd);
    // Counts that went down are another socket's.
    if (!info || info->tcpi_bytes_acked < socket.sent ||
        info->tcpi_bytes_received < socket.received)
      continue;
    const uint64_t sent = info->tcpi_bytes_acked - socket.sent;
    look.sent += sent;
    look.received += info->tcpi_bytes_received - socket.received;
    socket = {socket.remote, info->tcpi_bytes_acked, info->tcpi_bytes_received};
    if (sent >= kDataBytes) busy.insert(socket.remote);
    if (Queued(*info)) queued.insert(socket.remote);
    look.outage |= info->tcpi_retransmits >= kOutageTimeouts;
    int unread = 0;
    look.unread = look.unread || (ioctl(fd, SIOCINQ, &unread) == 0 && unread >= kDataBytes);
  }
  look.busy.assign(busy.begin(), busy.end());
  look.queued.assign(queued.begin(), queued.end());
  return look;
}

LinkLoad LoadMeter::Load() const {
  if (sockets_.empty()) return {};
  Look total;
  std::map<int, size_t> busy_with;
  std::map<int, size_t> queued_to;
  for (const Look& look : looks_) {
    total.span += look.span;
    total.sent += look.sent;
    total.received += look.received;
    for (const int remote : look.busy) ++busy_with[remote];
    for (const int remote : look.queued) ++queued_to[remote];
  }
  const auto share = [&](size_t count) {
    return static_cast<uint32_t>(1000 * count / looks_.size());
  };
  LinkLoad load{.milliseconds = static_cast<uint32_t>(total.span / kMillisecond),
                .queued_share = share(std::ranges::count_if(
                    looks_, [](const Look& look) { return !look.queued.empty(); })),
                .unread_share = share(std::ranges::count_if(looks_, &Look::unread)),
                .rate = Rate(std::max(total.sent, total.received), total.span),
                .peak_rate = peak_rate_,
                .own_addresses = {own_addresses_.begin(), own_addresses_.end()}};
  for (const auto& [remote, count] : busy_with) queued_to.try_emplace(remote);
  for (const auto& [remote, count] : queued_to) {
    if (share(std::max(count, busy_with[remote])) >= kLeastBusyShare)
      load.remotes.push_back({remotes_[remote], share(count)});
  }
  std::ranges::stable_sort(load.remotes, std::greater(), &LinkLoad::Remote::queued_share);
  load.remotes.resize(std::min(load.remotes.size(), LinkLoad::kMostAddresses));
  return load;
}

}  // namespace weft::transport
