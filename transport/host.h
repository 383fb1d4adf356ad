#ifndef WEFT_TRANSPORT_HOST_H_
#define WEFT_TRANSPORT_HOST_H_

#include <climits>
#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "transport/contact.h"
#include "transport/discovery/discovery.h"
#include "transport/port/worker_pool.h"

namespace weft::transport {

struct HostOptions {
  DiscoveryOptions discovery;
  // The most progress threads for sessions or shards. 0 means a quarter of this rank's CPUs.
  int threads = 0;
  // Flows to a peer on each device. Unless given, as many as tcp needs to fill the link.
  std::optional<int> rails_per_device;
  // The strands of one group. Unless given, as many as tcp needs and the CPUs allow.
  std::optional<int> strands;
  int most_strands = INT_MAX;  // Bounds that default.
  bool encodes = false;        // Then more data crosses a link, and takes more strands.
  int local_ranks = 1;         // The processes that were launched on this host.
  base::PortRange ports;
  std::optional<int> most_endpoints;  // Unless given, no limit on tcp, and else by the memory.
};

// The strands that tcp needs on a link, as far as a rank with that many CPUs can afford them. A
// link of unknown speed has 0 `mbps`.
int StrandsFor(uint32_t mbps, double cpus, bool encodes);
// The default of HostOptions::threads.
int ThreadsFor(double cpus);

// A process's devices and progress threads. Thread-safe.
class Host {
 public:
  // Runs discovery and logs its choice. Keeps no device open, and starts no thread.
  static absl::StatusOr<std::unique_ptr<Host>> Create(const HostOptions& options);

  const Wiring& wiring() const { return workers_.wiring(); }
  const Discovery& discovery() const { return wiring().discovery; }
  // Of its devices together, or 0 if that is unknown.
  uint32_t mbps() const { return mbps_; }
  int local_ranks() const { return local_ranks_; }
  int threads() const { return workers_.size(); }
  int strands() const { return strand_workers_.size(); }
  // Whether the user chose their number, which a group then does not lower of its own accord.
  bool strands_given() const { return strands_given_; }
  // The TCP flows that it takes to fill the link to one peer.
  int flows() const { return flows_; }
  // Whether the port with that contact runs on this process's CPUs.
  bool SharesCpus(const Contact& contact) const;

  // It stops when its last user lets go, and may outlive the host.
  absl::StatusOr<std::shared_ptr<Worker>> AcquireWorker() { return workers_.Acquire(); }
  // The same, for a group's strands after the first. These never take another loop's lock.
  absl::StatusOr<std::shared_ptr<Worker>> AcquireStrandWorker() {
    return strand_workers_.Acquire();
  }
  // For work that can go on either kind, and places itself: the kind that there are more of.
  WorkerPool& larger_pool() { return strands() > threads() ? strand_workers_ : workers_; }
  // How many of those it takes to fill the link with raw data. Loops that spin should be no more.
  int link_loops() const { return link_loops_; }

 private:
  Host(const Wiring& wiring, int threads, int strands)
      : workers_(wiring, threads), strand_workers_(wiring, strands) {}

  WorkerPool workers_;
  WorkerPool strand_workers_;
  bool strands_given_ = false;
  int local_ranks_ = 1;
  int flows_ = 1;
  int link_loops_ = 1;
  uint32_t mbps_ = 0;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_HOST_H_
