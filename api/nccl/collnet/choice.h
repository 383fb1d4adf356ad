#ifndef WEFT_API_NCCL_COLLNET_CHOICE_H_
#define WEFT_API_NCCL_COLLNET_CHOICE_H_

#include <memory>
#include <mutex>
#include <vector>

#include "api/nccl/collnet/coll_group.h"

namespace weft::nccl {

// WEFT_COLLNET=auto's choice for one communicator, between CollNet and NCCL's ring.
//
// Only the first node's groups have an opinion. If they decline, that node supports no reduction,
// which NCCL tells every rank, heads or not. Thread-safe.
class Choice {
 public:
  void Add(const std::shared_ptr<CollGroup>& group);
  // Weighs the groups that were added since the last call. If they decline, they let their reducers
  // go.
  bool KeepsCollNet();

 private:
  std::mutex mutex_;
  std::vector<std::weak_ptr<CollGroup>> unweighed_;
  bool keeps_ = true;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_COLLNET_CHOICE_H_
