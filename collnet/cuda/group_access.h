#ifndef WEFT_COLLNET_CUDA_GROUP_ACCESS_H_
#define WEFT_COLLNET_CUDA_GROUP_ACCESS_H_

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "base/signature.h"
#include "collnet/fifo/layout.h"
#include "collnet/request.h"

namespace weft::cuda {

// What GPU code needs of its rank's group. No destructor calls the functions.
struct GroupAccess {
  int rank = 0;
  int ranks = 1;
  bool one_host = false;
  std::optional<fifo::Protocol> protocol;
  std::function<absl::Status(const Signature& signature, const void* in, void* out)> run_on_host;
  std::function<absl::Status(std::span<const collnet::Transfer> transfers,
                             collnet::Request& request)>
      exchange;
  std::function<absl::Status()> status;
  std::function<void(std::string_view reason)> abort;
  std::function<void(const std::string& line)> note_lane;  // For people.
};

}  // namespace weft::cuda

#endif  // WEFT_COLLNET_CUDA_GROUP_ACCESS_H_
