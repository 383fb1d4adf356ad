#ifndef WEFT_CONTROL_RPC_ADDRESS_H_
#define WEFT_CONTROL_RPC_ADDRESS_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace weft::rpc {

struct HostPort {
  std::string host;  // An IPv6 address keeps its brackets.
  uint16_t port = 0;

  std::string ToString() const;
};

absl::StatusOr<HostPort> ParseHostPort(std::string_view address);

}  // namespace weft::rpc

#endif  // WEFT_CONTROL_RPC_ADDRESS_H_
