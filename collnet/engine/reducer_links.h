#ifndef WEFT_COLLNET_ENGINE_REDUCER_LINKS_H_
#define WEFT_COLLNET_ENGINE_REDUCER_LINKS_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "collnet/engine/messages.h"
#include "collnet/engine/pipeline.h"
#include "collnet/engine/salvage.h"
#include "collnet/plan/staging.h"
#include "metrics/group_observer.h"
#include "transport/network.h"

namespace weft::collnet {

// One rank's connections to its group's reducers. Each has a port of its own, so that a reducer's
// slots go only when its endpoint has closed, and no other peer is disturbed.
class ReducerLinks {
 public:
  // `network` must outlive this. `device` is as in PortOptions.
  ReducerLinks(transport::Network& network, size_t device, int rank, Staging staging)
      : network_(network), device_(device), rank_(rank), staging_(staging) {}
  // Says goodbye to all of them.
  ~ReducerLinks();

  void Dial(const std::vector<Candidate>& candidates);
  // Once every candidate has connected, failed or timed out: those that did not connect.
  std::optional<std::vector<Unreached>> Unreachable() const;
  // Hands the epoch's reducers to `pipeline`. False if it names one that was never connected.
  bool Adopt(const Epoch& epoch, Pipeline& pipeline);

  // Changes whenever there may be something to receive or to report.
  uint64_t events() const;
  void ReceiveGrants(absl::FunctionRef<void(uint32_t id, uint32_t mbps)> take);
  // Leaves the reducers that are lost or no longer needed, or all of them if `closing`. Returns
  // those that were lost.
  std::vector<Unreached> Prune(Pipeline& pipeline, Salvage& salvage, int timeout_ticks,
                               bool closing);
  void Tick();

  metrics::Traffic traffic() const;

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
  std::string Loss(const Link& link, int timeout_ticks) const;

  transport::Network& network_;
  const size_t device_;
  const int rank_;
  const Staging staging_;
  std::map<uint32_t, Link> links_;
  metrics::Traffic closed_traffic_;
  uint64_t closed_events_ = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_ENGINE_REDUCER_LINKS_H_
