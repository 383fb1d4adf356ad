#ifndef WEFT_CONTROL_SIDECAR_EXCHANGES_H_
#define WEFT_CONTROL_SIDECAR_EXCHANGES_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "collnet/agent/tenancy.h"
#include "collnet/request.h"
#include "transport/loop/task.h"

namespace weft::control {

// A tenant's unfinished sends and receives. It tells the process of each one's end, through the
// buffer that holds it. Belongs to the group's progress loop.
class Exchanges final : public transport::Task {
 public:
  struct Entry {
    std::span<std::byte> buffer;
    std::vector<collnet::Transfer> transfers;
    collnet::Request request;
    int sender = 0;
  };

  // Reads a buffer as tenancy::Exchange describes it, trusting nothing. The entry stays until its
  // request is done.
  absl::StatusOr<Entry*> Add(std::span<std::byte> buffer, uint64_t parcels);
  bool Uses(std::span<const std::byte> buffer) const;

  bool Poll() override;
  void Tick() override {}

 private:
  std::list<Entry> entries_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_SIDECAR_EXCHANGES_H_
