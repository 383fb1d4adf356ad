#ifndef WEFT_CONTROL_RPC_CALL_OVER_H_
#define WEFT_CONTROL_RPC_CALL_OVER_H_

namespace weft::rpc {

// The message of the UNAVAILABLE with which a coordinator that is well asks a rank to call again.
inline constexpr const char* kCallOver = "the coordinator is checking which ranks still live";

}  // namespace weft::rpc

#endif  // WEFT_CONTROL_RPC_CALL_OVER_H_
