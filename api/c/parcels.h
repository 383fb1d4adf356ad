#ifndef WEFT_API_C_PARCELS_H_
#define WEFT_API_C_PARCELS_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <span>
#include <vector>

#include "collnet/fifo/producer.h"
#include "collnet/request.h"
#include "transport/loop/task.h"

namespace weft::api {

// The sends and receives that a process has handed to its sidecar. Their data is copied through
// *crates*: buffers that both have mapped, as agent::tenancy::Exchange describes. Belongs to one
// loop.
class Parcels final : public transport::Task {
 public:
  struct Crate {
    uint64_t id = 0;
    std::span<std::byte> memory;
  };

  // `producer` must outlive it, and is how it learns of a failure.
  explicit Parcels(const fifo::Producer& producer) : producer_(producer) {}

  // A power of two, so that crates can be used again.
  static size_t CrateBytes(std::span<const collnet::Transfer> transfers);
  // Needs no lock.
  static void Pack(std::span<const collnet::Transfer> transfers, Crate crate);

  std::optional<Crate> TakeSpare(size_t bytes);
  // Gives up all the spares but those that were used last.
  std::vector<Crate> TakeSurplus(size_t keep);
  void AddSpare(Crate crate) { spare_.push_back(crate); }
  // Completes `request` once the sidecar has finished with the crate, which is spare then.
  void Await(std::span<const collnet::Transfer> transfers, Crate crate, collnet::Request& request);
  bool idle() const { return awaited_.empty(); }
  bool Uses(std::span<const std::byte> buffer) const;

  bool Poll() override;
  void Tick() override {}
  void PrepareSleep(transport::SleepPlan& plan) override { plan.briefly |= !idle(); }

 private:
  struct Awaited {
    std::vector<collnet::Transfer> transfers;
    Crate crate;
    collnet::Request* request = nullptr;
  };

  const fifo::Producer& producer_;
  std::list<Awaited> awaited_;
  std::vector<Crate> spare_;
};

}  // namespace weft::api

#endif  // WEFT_API_C_PARCELS_H_
