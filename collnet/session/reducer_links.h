#ifndef WEFT_COLLNET_SESSION_REDUCER_LINKS_H_
#define WEFT_COLLNET_SESSION_REDUCER_LINKS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "collnet/plan/ring_sizes.h"
#include "collnet/strand/salvage.h"
#include "collnet/strand/strand.h"
#include "collnet/wire/messages.h"
#include "metrics/group_observer.h"
#include "transport/network.h"

namespace weft::collnet {

// One rank's connections to its group's reducers. Each has a port of its own, so that a reducer's
// slots go only when its endpoint has closed, and no other peer is disturbed.
class ReducerLinks {
 public:
  // `network` must outlive this. `options` are those of the rank's own port, and `name` is as
  // in Mesh.
  ReducerLinks(transport::Network& network, const transport::PortOptions& options, int rank,
               int name, RingSizes ring_sizes, int timeout_ticks)
      : network_(network),
        options_{.dispensable = true,
                 .device = options.device,
                 .rail_sharers = transport::PortOptions::kOneRailEach,
                 .versions = options.versions},
        rank_(rank),
        name_(name),
        ring_sizes_(ring_sizes),
        timeout_ticks_(timeout_ticks) {}
  // Says goodbye to all of them.
  ~ReducerLinks();

  // Links offer no more than `group`, which is what all the ranks go by.
  void Dial(const std::vector<Candidate>& candidates, base::Protocol group);
  // Once every candidate has connected, failed or timed out: those that did not connect.
  std::optional<std::vector<Unreached>> Unreachable() const;
  // Hands the epoch's reducers to `strand`, and notes in it what they can do. False if it names one
  // that was never connected.
  bool Adopt(Epoch& epoch, Strand& strand);
  std::string NameOf(uint32_t id) const;

  // Changes whenever there may be something to receive or to report.
  uint64_t events() const;
  // Passes on each grant. Returns the complaint of a reducer that cannot use a record.
  std::optional<Failure> Receive(absl::FunctionRef<void(uint32_t id, uint32_t mbps)> take_grant);
  // Leaves the reducers that are lost or no longer needed, or all of them if `closing`. Returns
  // those that were lost.
  std::vector<Unreached> Prune(Strand& strand, Salvage& salvage, bool closing);
  void Tick();

  metrics::Traffic traffic() const;
  // The one that has been silent longest, if that is too long to be chance. Its name is valid until
  // the next change.
  metrics::ReducerTrouble Quietest() const;

 private:
  struct Link {
    std::string name;
    absl::Status opened;
    std::unique_ptr<transport::Port> port;
    std::unique_ptr<transport::Connection> connection;
    bool candidate = true;
    int ticks = 0;
  };

  absl::Status Open(Link& link, const transport::Contact& contact);
  void Leave(Link& link);
  std::string Loss(const Link& link) const;

  transport::Network& network_;
  transport::PortOptions options_;
  const int rank_;
  const int name_;
  const RingSizes ring_sizes_;
  const int timeout_ticks_;
  std::map<uint32_t, Link> links_;
  std::set<uint32_t> without_terms_;  // Those that lack the feature, lost ones too.
  metrics::Traffic closed_traffic_;
  uint64_t closed_events_ = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_REDUCER_LINKS_H_
