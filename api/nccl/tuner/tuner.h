// Decides which collectives NCCL gives to CollNet.
//
// Every rank decides alone, and ranks that differ hang. Only a node's head ranks ever connect
// CollNet, so the choice here is a pure function of what all ranks know. What only a connected
// group knows reaches NCCL another way: see CollGroup::Register.
//
// The channel count is left to NCCL, which gives a CollNet collective every channel that it can
// fill. A tuner is not told how many exist, and NCCL does not check a request for more.
#ifndef WEFT_API_NCCL_TUNER_TUNER_H_
#define WEFT_API_NCCL_TUNER_TUNER_H_

#include <cstddef>
#include <span>

#include "api/nccl/abi.h"
#include "collnet/settings.h"

namespace weft::nccl {

// What else all ranks have in common.
struct TunerFacts {
  bool int8 = false;  // Only CollNet has it, and it gains on any number of nodes.
  bool rdma = false;  // The net is Weft's, and not on tcp.
  int nccl_version = 0;
};

class Tuner {
 public:
  // Below this, for each rank of a node, NCCL's padding to whole chunks outweighs the gain.
  static constexpr size_t kLeastBytesPerLocalRank = 512 << 10;

  Tuner(collnet::CollNetUse mode, size_t ranks, size_t nodes, const TunerFacts& facts = {})
      : mode_(mode), ranks_(ranks), nodes_(nodes), facts_(facts) {}

  // `costs` has a row of `protocols` entries for each algorithm. Strikes out either the algorithms
  // that use CollNet or the others, and lets NCCL pick among the rest. It never strikes out the
  // last choice, so NCCL_ALGO has the final word.
  void Adjust(Function function, size_t bytes, std::span<float> costs, size_t protocols) const;
  // Whether CollNet is wanted, and `costs` lack it as they do if some rank of a node has no device.
  bool LacksDevices(Function function, size_t bytes, std::span<const float> costs,
                    size_t protocols) const;
  // What each channel should hand CollNet at a time, where NCCL would hand it `proposed`.
  static size_t ChunkBytes(Algorithm algorithm, size_t bytes, size_t channels, size_t proposed);

 private:
  bool WantsCollNet(Function function, size_t bytes) const;
  bool TrustsChain(bool others_offered) const;

  const collnet::CollNetUse mode_;
  const size_t ranks_;
  const size_t nodes_;
  const TunerFacts facts_;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_TUNER_TUNER_H_
