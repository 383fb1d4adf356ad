#ifndef WEFT_CONTROL_REDUCER_LEASE_TABLE_H_
#define WEFT_CONTROL_REDUCER_LEASE_TABLE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/versions.h"
#include "control/reducer/capacity.h"
#include "metrics/group_observer.h"
#include "transport/contact.h"
#include "transport/host.h"

namespace weft::control {

// The groups that a reducer serves, and their shares of it. Thread-safe.
//
// A group's lease is one or more *shards*, each on a progress thread of its own: as many as
// it takes to fill the link, and the same number for each of its strands. Busy groups split the
// bandwidth evenly, but none gets more than twice what its ranks can send. An idle group keeps the
// share that it would have if all were busy, so waking up never floods the reducer. Groups on one
// link count as one, and each is granted what they have together, since each plans for the whole
// link.
class LeaseTable {
 public:
  struct Request {
    uint64_t group = 0;
    std::string job;
    int ranks = 0;
    int max_shards = 1;
    base::Versions versions;
    uint32_t strands = 1;
    uint32_t link_mbps = 0;  // Of one rank, or 0.
    uint64_t link = 0;       // As in v1::LeaseRequest.
  };
  struct Granted {
    std::vector<transport::Contact> shards;
    uint32_t mbps_per_shard = 0;
  };
  struct Row {
    Request request;
    int shards = 0;
    uint32_t granted_mbps = 0;
    bool idle = false;
  };
  struct Snapshot {
    std::vector<Row> leases;
    uint64_t memory_used = 0;
    uint32_t load_mbps = 0;
    bool draining = false;
    // Since the start.
    uint64_t opened = 0;
    metrics::Traffic traffic;
    metrics::CodecBytes codec_bytes;
  };

  // `host` must outlive the table.
  LeaseTable(transport::Host& host, Capacity capacity);
  ~LeaseTable();

  // Grants no shards to a group that has some, or while draining. An error means that it is full.
  absl::StatusOr<Granted> Open(const Request& request);
  // Asks every group to leave, or lets groups come again.
  void SetDraining(bool draining);
  // Frees what groups have left, and divides the bandwidth anew. Call it every tick.
  void Balance();

  Snapshot Read() const;

 private:
  class RunningShard;
  struct Group {
    Row row;
    std::vector<std::unique_ptr<RunningShard>> shards;
    Nanos busy_at = 0;
  };

  uint64_t MemoryUsed() const;
  void Grant();

  transport::Host& host_;
  const Capacity capacity_;
  mutable std::mutex mutex_;
  std::map<uint64_t, Group> groups_;
  bool draining_ = false;
  uint64_t opened_ = 0;
  metrics::Traffic closed_traffic_;
  metrics::Traffic traffic_;
  metrics::CodecBytes codec_bytes_;
  uint32_t load_mbps_ = 0;
  Nanos load_since_ = base::Now();
  uint64_t load_from_ = 0;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_REDUCER_LEASE_TABLE_H_
