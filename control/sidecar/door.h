#ifndef WEFT_CONTROL_SIDECAR_DOOR_H_
#define WEFT_CONTROL_SIDECAR_DOOR_H_

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "base/fd.h"
#include "collnet/agent/messages.h"
#include "control/sidecar/lease_relay.h"

namespace weft::control {

class Pod;

// The sidecar's Unix socket, and the thread that serves it. A process's connection is its sign of
// life, since process ids mean nothing across namespaces. It never waits for a client.
class Door {
 public:
  struct Options {
    std::string path;
    std::string admin_address;
    std::string coordinator;  // May be empty.
    // Called on the door's thread when a process has come or gone.
    std::function<void()> on_change;
    // Takes a connection that wants a communicator run.
    std::function<void(base::Fd socket, agent::tenancy::Join join, base::Fd page)> on_tenant;
  };

  // Replaces a socket that an earlier sidecar left, but no other file. `pod` must outlive the door.
  static absl::StatusOr<std::unique_ptr<Door>> Open(Options options, Pod& pod);
  // Takes in what has already happened on the socket. Processes that still run are left as running.
  ~Door();

  // From any thread. Does nothing if the process is not connected.
  void Tell(uint64_t incarnation, const agent::ToRank& message);

 private:
  struct Client {
    base::Fd socket;
    bool announced = false;
    std::optional<uint64_t> incarnation;  // If the pod took its page.
    std::string job;
  };

  Door(Options options, Pod& pod, base::Fd listener, base::Fd stop);

  void Run();
  void Accept();
  // Returns false once the client has gone.
  bool Serve(Client& client);
  void Handle(Client& client, agent::Announce& announce, const base::Fd& fd);
  void Handle(Client& client, agent::Reidentify& message, const base::Fd& fd);
  void Handle(Client& client, const agent::FindAdmin& message, const base::Fd& fd);
  void Handle(Client& client, const agent::LeaseRequest& request, const base::Fd& fd);
  void Handle(Client& client, const agent::Release& release, const base::Fd& fd);
  void Handle(Client& client, const agent::LinkReport& report, const base::Fd& fd);
  void Handle(Client& client, const agent::Stopping& stopping, const base::Fd& fd);
  void Handle(Client& client, agent::tenancy::Join& join, base::Fd& fd);

  const Options options_;
  Pod& pod_;
  const base::Fd listener_;
  const base::Fd stop_;
  // Only the thread changes the clients, and it holds the lock to add, name or remove one.
  std::mutex mutex_;
  std::list<Client> clients_;
  LeaseRelay leases_;
  std::thread thread_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_SIDECAR_DOOR_H_
