#ifndef WEFT_COLLNET_SESSION_SIDE_LINKS_H_
#define WEFT_COLLNET_SESSION_SIDE_LINKS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "collnet/wire/messages.h"
#include "metrics/group_observer.h"
#include "transport/network.h"

namespace weft::collnet {

// Channels to some of a group's ranks besides the mesh's, on a port of their own, so that their
// data never waits for the strand's. The mesh is what tells of a rank's death. Belongs to one
// session.
class SideLinks {
 public:
  // `network` must outlive it. Each peer will have an index below `peers`.
  static absl::StatusOr<std::unique_ptr<SideLinks>> Open(transport::Network& network,
                                                         const transport::PortOptions& options,
                                                         int peers,
                                                         const transport::Geometry& geometry);

  const std::string& handle() const { return port_->contact().handle; }
  // Once for each peer, at both ends. The connection is valid as long as this object.
  transport::Connection& Link(int rank, int index, const std::string& handle, int own_index);
  // What it has sent stays readable.
  void OnGoodbye(int rank);

  // Call it each tick. Returns the first link that fails though its rank lives.
  std::optional<Failure> Tick(int own_rank, int timeout_ticks);
  // Whether every peer has all that this rank sent.
  bool Drain();
  void Report(metrics::GroupObserver& observer) const;

 private:
  struct Peer {
    std::unique_ptr<transport::Connection> connection;
    bool left = false;
    int unconnected_ticks = 0;
    int broken_ticks = 0;
  };

  explicit SideLinks(std::unique_ptr<transport::Port> port) : port_(std::move(port)) {}

  const std::unique_ptr<transport::Port> port_;
  std::map<int, Peer> peers_;  // By rank.
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_SIDE_LINKS_H_
