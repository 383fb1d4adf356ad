#include "collnet/agent/agent.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <set>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/parent.h"
#include "base/process.h"
#include "base/release.h"
#include "base/status.h"
#include "base/unix_socket.h"
#include "transport/link/strangers.h"

namespace weft::agent {
namespace {

constexpr Nanos kBeat = 200 * kMillisecond;
constexpr Nanos kLinkReportPause = 400 * kMillisecond;

std::vector<int32_t> Ancestors() {
  constexpr size_t kMost = 16;
  std::vector<int32_t> ancestors;
  for (pid_t pid = getppid(); pid > 0 && ancestors.size() < kMost; pid = base::ParentOf(pid))
    ancestors.push_back(pid);
  return ancestors;
}

// The pages to mark when the process exits, since few programs close their groups first.
class ExitList {
 public:
  static ExitList& Get() {
    static auto* const list = new ExitList;  // Never destroyed: it is needed during exit.
    return *list;
  }

  void Add(metrics::PageWriter* page) {
    const std::scoped_lock lock(mutex_);
    // A forked child inherits its parent's pages, but does not speak for them.
    if (owner_.exchange(getpid()) != getpid()) pages_.clear();
    pages_.insert(page);
  }
  void Remove(metrics::PageWriter* page) {
    const std::scoped_lock lock(mutex_);
    pages_.erase(page);
  }

 private:
  ExitList() {
    (void)std::atexit([] {
      ExitList& list = Get();
      if (list.owner_ != getpid()) return;
      const std::scoped_lock lock(list.mutex_);
      for (metrics::PageWriter* page : list.pages_) page->MarkExited();
    });
  }

  std::atomic<pid_t> owner_{0};
  std::mutex mutex_;
  std::set<metrics::PageWriter*> pages_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Agent>> Agent::Start(std::string socket, Identity identity) {
  absl::StatusOr<base::Fd> shared = base::CreateMemfd("weft-page", metrics::PageWriter::kBytes);
  if (!shared.ok()) {
    base::LogWarning(
        absl::StrCat("running without the counter page, so with no metrics or verdicts: ",
                     shared.status().message()));
  }
  WEFT_ASSIGN_OR_RETURN(base::Mapping memory,
                        shared.ok() ? base::Mapping::Shared(*shared)
                                    : base::Mapping::Anonymous(metrics::PageWriter::kBytes));
  base::Fd memfd = std::move(shared).value_or(base::Fd());
  base::Fd stop(eventfd(0, EFD_CLOEXEC));
  if (!stop.valid()) return base::ErrnoError("creating an event");
  std::unique_ptr<Agent> self(new Agent(std::move(socket), std::move(identity), std::move(memfd),
                                        std::move(memory), std::move(stop)));
  // Before the thread starts, so that a process that dies at once has still been seen.
  self->Connect();
  WEFT_ASSIGN_OR_RETURN(self->thread_,
                        base::StartThread("weft-agent", [agent = self.get()] { agent->Run(); }));
  return self;
}

Agent::Agent(std::string socket, Identity identity, base::Fd memfd, base::Mapping memory,
             base::Fd stop)
    : path_(std::move(socket)),
      memfd_(std::move(memfd)),
      memory_(std::move(memory)),
      page_(memory_.data()),
      stop_(std::move(stop)),
      announce_{.versions = kSocketVersions,
                .incarnation = base::RandomWord(),
                .pid = getpid(),
                .release = kVersion,
                .identity = std::move(identity),
                .ancestors = Ancestors()} {
  ExitList::Get().Add(&page_);
}

Agent::~Agent() {
  ExitList::Get().Remove(&page_);
  page_.MarkExited();
  eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

void Agent::Update(const std::function<void(Identity&)>& change) {
  const std::scoped_lock lock(mutex_);
  change(announce_.identity);
  changed_ = true;
  Flush();
}

template <typename Handler>
Agent::Registration Agent::Register(std::list<Handler>& handlers, Handler handler) {
  const std::scoped_lock lock(handlers_mutex_);
  const auto entry = handlers.insert(handlers.end(), std::move(handler));
  return {this, [&handlers, entry](Agent* agent) {
            const std::scoped_lock ending(agent->handlers_mutex_);
            handlers.erase(entry);
          }};
}

Agent::Registration Agent::OnAbort(AbortHandler handler) {
  return Register(abort_handlers_, std::move(handler));
}

Agent::Registration Agent::OnNeighbourLost(LossHandler handler) {
  return Register(loss_handlers_, std::move(handler));
}

base::Protocol Agent::protocol() {
  const std::scoped_lock lock(mutex_);
  return Agree(kSocketVersions, sidecar_versions_).value_or(base::Protocol());
}

Agent::Registration Agent::LeaseReducers(const LeaseRequest& request,
                                         collnet::NewsHandler handler) {
  const uint64_t group = request.group_id;
  const std::scoped_lock lock(handlers_mutex_, mutex_);

  leases_[group] = {request};
  Flush();
  if (!leases_[group].sent) {
    handler({.refusals = {{metrics::FallbackReason::kAbsent,
                           absl::StrCat("no sidecar listens on ", path_, " to lease reducers")}}});
  }
  news_handlers_[group] = std::move(handler);
  return {this, [this, group](Agent* /*agent*/) {
            const std::scoped_lock ending(handlers_mutex_, mutex_);
            news_handlers_.erase(group);
            leases_.erase(group);
            Send(Release{group});
          }};
}

void Agent::Run() {
  while (true) {
    std::array<pollfd, 2> fds = {{{stop_.get(), POLLIN}, {socket_.get(), POLLIN}}};
    const Nanos pause = welcomed_ ? std::clamp<Nanos>(ReportLink() - base::Now(), 0, kBeat) : kBeat;
    poll(fds.data(), fds.size(), static_cast<int>(pause / kMillisecond) + 1);
    if (fds[0].revents != 0) return;
    page_.Beat(base::Now());
    page_.SetStrangers(transport::strangers.load(std::memory_order_relaxed));
    if (fds[1].revents != 0) {
      Receive();
    } else {
      Connect();
    }
  }
}

Nanos Agent::ReportLink() {
  const Nanos next_look = meter_.Poll();
  if (base::Now() >= next_link_report_) {
    next_link_report_ = base::Now() + kLinkReportPause;
    const LinkReport report{link_mbps_, meter_.Load()};
    const std::scoped_lock lock(mutex_);
    Send(report);
  }
  return next_look;
}

void Agent::Connect() {
  const std::scoped_lock lock(mutex_);
  if (!socket_.valid()) {
    absl::StatusOr<base::Fd> socket = base::ConnectUnix(path_);
    if (!socket.ok()) {
      // No sidecar is normal. One that cannot be reached, say for its permissions, is not.
      const std::string problem(socket.status().message());
      if (!absl::IsNotFound(socket.status()) && std::exchange(last_warning_, problem) != problem) {
        base::LogWarning(absl::StrCat("running without the sidecar: ", problem));
      }
      return;
    }
    socket_ = *std::move(socket);
    announced_ = false;
    sidecar_versions_ = {};
    for (auto& [group, lease] : leases_) lease.sent = false;
  }
  Flush();
}

bool Agent::Send(const ToSidecar& message, const base::Fd* fd) {
  return socket_.valid() && base::SendPacket(socket_, Encode(message), fd).value_or(false);
}

void Agent::Flush() {
  if (!announced_) {
    if (!Send(announce_, memfd_.valid() ? &memfd_ : nullptr)) return;
    announced_ = true;
    changed_ = false;
  }
  if (changed_) changed_ = !Send(Reidentify{announce_.identity});
  for (auto& [group, lease] : leases_) lease.sent = lease.sent || Send(lease.request);
}

void Agent::Receive() {
  const absl::StatusOr<std::optional<base::Packet>> packet = base::ReceivePacket(socket_);
  if (!packet.ok()) {
    const std::scoped_lock lock(mutex_);
    socket_.Close();
    welcomed_ = false;
    return;
  }
  const std::optional<base::Packet>& received = *packet;
  if (!received) return;
  if (const std::optional<ToRank> message = DecodeToRank(received->bytes)) {
    std::visit([this](const auto& chosen) { Handle(chosen); }, *message);
  }
}

void Agent::Handle(const Refusal& refusal) {
  if (!memfd_.valid()) return;  // That has been said.
  base::LogWarning(absl::StrCat("the sidecar does not watch this process: ", refusal.reason));
}

void Agent::Handle(const LeaseNews& news) {
  const std::scoped_lock lock(handlers_mutex_);
  if (const auto found = news_handlers_.find(news.group_id); found != news_handlers_.end())
    found->second(news.news);
}

void Agent::Handle(const Welcome& welcome) {
  const std::scoped_lock lock(mutex_);
  sidecar_versions_ = welcome.versions;
  welcomed_ = true;
}

void Agent::Handle(const Abort& abort) {
  const std::scoped_lock lock(handlers_mutex_);
  for (const AbortHandler& handler : abort_handlers_) handler(abort.reason);
}

void Agent::Handle(const NeighbourLost& loss) {
  const std::scoped_lock lock(handlers_mutex_);
  for (const LossHandler& handler : loss_handlers_) handler(loss);
}

}  // namespace weft::agent
