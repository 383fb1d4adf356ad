#ifndef WEFT_COLLNET_INLET_H_
#define WEFT_COLLNET_INLET_H_

#include "absl/status/status.h"
#include "base/signature.h"
#include "collnet/request.h"

namespace weft::collnet {

// A group as a task on its own progress loop sees it. Call it only with that loop's lock held.
class Inlet {
 public:
  virtual ~Inlet() = default;

  // As on Communicator.
  virtual absl::Status Begin(const Signature& signature) = 0;
  virtual absl::Status Feed(const Range& range, Request& request) = 0;
  // As Communicator::Abort, with any code. Ranks get the message after "rank N failed: ".
  virtual void Fail(const absl::Status& cause) = 0;
  // The first error.
  virtual const absl::Status& status() const = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_INLET_H_
