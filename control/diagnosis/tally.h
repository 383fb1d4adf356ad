#ifndef WEFT_CONTROL_DIAGNOSIS_TALLY_H_
#define WEFT_CONTROL_DIAGNOSIS_TALLY_H_

#include <cstdint>
#include <map>
#include <string>

#include "control/diagnosis/scene.h"

namespace weft::diagnosis {

// A job's traffic, summed over its ranks.
struct Tally {
  explicit Tally(const Scene& scene);

  double wire_bytes() const { return net + between_ranks + to_reducers; }

  int hosts = 0;
  bool plugin = false;
  bool weft_net = false;  // NCCL has chosen the plugin's network.
  bool collnet = false;   // NCCL has set CollNet up.

  // Bytes across the network, and through shared memory.
  double net = 0;
  double between_ranks = 0;
  double to_reducers = 0;
  double shared = 0;

  // What a plain ring would have sent across the network, and how much of that for allreduce.
  double ring_bytes = 0;
  double ring_allreduce_bytes = 0;
  // The allreduces' buffers, once for each host.
  double allreduce_buffers = 0;
  // What it would have sent for an average call on one rank, or -1 if no call was seen.
  double bytes_per_call = -1;

  double codec_input = 0;
  double codec_output = 0;
  double int8_input = 0;
  double raw = 0;      // But for what went through shared memory.
  double raw_off = 0;  // The part of that for which compression was off.

  std::map<std::string, uint64_t> fallbacks;
};

}  // namespace weft::diagnosis

#endif  // WEFT_CONTROL_DIAGNOSIS_TALLY_H_
