#include "control/sidecar/door.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "base/process.h"
#include "base/status.h"
#include "base/unix_socket.h"
#include "control/sidecar/neighbours.h"
#include "control/sidecar/pod.h"

namespace weft::control {
namespace {

constexpr size_t kMaxClients = 4096;
constexpr int kPacketsPerTurn = 16;
constexpr int kNeighbourMilliseconds = 500;

absl::StatusOr<base::Fd> Listen(const std::string& path) {
  if (path.starts_with('@')) return base::ListenUnix(path);
  const absl::Status other = base::ConnectUnix(path).status();
  if (other.ok()) {
    return absl::AlreadyExistsError(
        absl::StrCat("another sidecar listens on ", path, "; stop it, or choose another --socket"));
  }
  std::error_code ignored;  // Listening fails, and says why.
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  if (absl::IsNotFound(other) && std::filesystem::is_socket(path, ignored)) unlink(path.c_str());
  WEFT_ASSIGN_OR_RETURN(base::Fd listener, base::ListenUnix(path));
  // Ranks may run as any user. Who can reach the socket is up to its directory.
  if (chmod(path.c_str(), 0666) != 0) return base::ErrnoError(absl::StrCat("opening up ", path));
  return listener;
}

void Send(const base::Fd& socket, const agent::ToRank& message) {
  base::SendPacket(socket, agent::Encode(message)).IgnoreError();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Door>> Door::Open(Options options, Pod& pod) {
  base::Fd stop(eventfd(0, EFD_CLOEXEC));
  if (!stop.valid()) return base::ErrnoError("creating an event");
  WEFT_ASSIGN_OR_RETURN(base::Fd listener, Listen(options.path));
  std::unique_ptr<Door> self(
      new Door(std::move(options), pod, std::move(listener), std::move(stop)));
  WEFT_ASSIGN_OR_RETURN(self->thread_,
                        base::StartThread("weft-door", [door = self.get()] { door->Run(); }));
  return self;
}

Door::Door(Options options, Pod& pod, base::Fd listener, base::Fd stop)
    : options_(std::move(options)),
      pod_(pod),
      listener_(std::move(listener)),
      stop_(std::move(stop)),
      leases_(options_.coordinator, [this](uint64_t incarnation, agent::LeaseNews news) {
        Tell(incarnation, std::move(news));
      }) {}

Door::~Door() {
  eventfd_write(stop_.get(), 1);
  if (thread_.joinable()) thread_.join();
  if (!options_.path.starts_with('@')) unlink(options_.path.c_str());
}

void Door::Tell(uint64_t incarnation, const agent::ToRank& message) {
  const std::scoped_lock lock(mutex_);
  const auto client = std::ranges::find(clients_, incarnation, &Client::incarnation);
  if (client != clients_.end()) Send(client->socket, message);
}

void Door::Run() {
  Nanos next_look = 0;
  for (bool stopping = false; !stopping;) {
    if (base::Now() >= next_look) {
      for (const auto& [incarnation, loss] : FindLostNeighbours(pod_.Summaries()))
        Tell(incarnation, loss);
      next_look = base::Now() + kNeighbourMilliseconds * kMillisecond;
    }
    std::vector<pollfd> fds = {{stop_.get(), POLLIN}, {listener_.get(), POLLIN}};
    for (const Client& client : clients_) fds.push_back({client.socket.get(), POLLIN});
    if (poll(fds.data(), fds.size(), clients_.empty() ? -1 : kNeighbourMilliseconds) < 0) continue;
    stopping = fds[0].revents != 0;
    if (fds[1].revents != 0) Accept();
    size_t index = 2;
    for (auto client = clients_.begin(); client != clients_.end(); ++index) {
      if ((index < fds.size() && fds[index].revents == 0) || Serve(*client)) {
        ++client;
        continue;
      }
      if (client->incarnation) {
        pod_.End(*client->incarnation);
        leases_.EndAll(*client->incarnation);
        options_.on_change();
      }
      const std::scoped_lock lock(mutex_);
      client = clients_.erase(client);
    }
  }
}

void Door::Accept() {
  int accepted = 0;
  for (base::Fd socket = base::Accept(listener_); socket.valid();
       socket = base::Accept(listener_)) {
    const std::scoped_lock lock(mutex_);
    if (clients_.size() < kMaxClients) clients_.push_back({std::move(socket)});
    if (++accepted == kMaxClients) return;
  }
  // Out of descriptors, the listener stays readable.
  if (accepted == 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
}

bool Door::Serve(Client& client) {
  for (int i = 0; i < kPacketsPerTurn; ++i) {
    absl::StatusOr<std::optional<base::Packet>> packet = base::ReceivePacket(client.socket);
    if (!packet.ok()) return false;
    if (!packet->has_value()) break;
    if (std::optional<agent::ToSidecar> message = agent::DecodeToSidecar((*packet)->bytes)) {
      std::visit([&](auto& chosen) { Handle(client, chosen, (*packet)->fd); }, *message);
    }
    if (!client.socket.valid()) return false;
  }
  return true;
}

void Door::Handle(Client& client, agent::Announce& announce, const base::Fd& fd) {
  if (std::exchange(client.announced, true)) return;
  const uint64_t incarnation = announce.incarnation;
  // A process that could not share its page is not watched, but may still lease reducers.
  const bool pageless = !fd.valid() && agent::CheckVersions(announce.versions).ok();
  const absl::StatusOr<std::string> job =
      pageless ? pod_.JobOf(announce.identity) : pod_.Attach(std::move(announce), fd);
  // The connection stays open, or the process would try again at every beat.
  if (!job.ok()) return Send(client.socket, agent::Refusal{std::string(job.status().message())});
  {
    const std::scoped_lock lock(mutex_);
    client.incarnation = incarnation;
    client.job = *job;
  }
  Send(client.socket, agent::Welcome{agent::kSocketVersions});
  options_.on_change();
}

void Door::Handle(Client& client, agent::Reidentify& message, const base::Fd& /*fd*/) {
  if (client.incarnation) pod_.Reidentify(*client.incarnation, std::move(message.identity));
}

void Door::Handle(Client& client, const agent::FindAdmin& /*message*/, const base::Fd& /*fd*/) {
  Send(client.socket, agent::AdminAddress{options_.admin_address});
}

void Door::Handle(Client& client, const agent::LeaseRequest& request, const base::Fd& /*fd*/) {
  const absl::Status status =
      client.incarnation ? leases_.Begin(*client.incarnation, client.job, request)
                         : absl::FailedPreconditionError("the sidecar has refused this process");
  if (status.ok()) return;
  Send(client.socket,
       agent::LeaseNews{
           request.group_id,
           {.refusals = {{metrics::FallbackReason::kAbsent, std::string(status.message())}}}});
}

void Door::Handle(Client& client, const agent::Release& release, const base::Fd& /*fd*/) {
  if (client.incarnation) leases_.End(*client.incarnation, release.group_id);
}

void Door::Handle(Client& client, const agent::LinkReport& report, const base::Fd& /*fd*/) {
  if (client.incarnation) pod_.SetLink(*client.incarnation, report);
}

void Door::Handle(Client& /*client*/, const agent::Stopping& stopping, const base::Fd& /*fd*/) {
  pod_.NoteStopping(stopping);
}

void Door::Handle(Client& client, agent::tenancy::Join& join, base::Fd& fd) {
  if (!client.announced)
    options_.on_tenant(std::move(client.socket), std::move(join), std::move(fd));
}

}  // namespace weft::control
