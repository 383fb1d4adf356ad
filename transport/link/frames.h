// What travels on a control link. The dialling end sends a Hello; all later frames are a Frame.
#ifndef WEFT_TRANSPORT_LINK_FRAMES_H_
#define WEFT_TRANSPORT_LINK_FRAMES_H_

#include <cstdint>
#include <string>
#include <variant>

#include "transport/link/listen_handle.h"

namespace weft::transport {

struct Hello {
  Preamble preamble;
  Credentials credentials;  // The listener's.
  uint32_t peer_index = 0;
  uint64_t caller = 0;  // The same on a redial, and on no other link.
  // Where the caller listens, on the address that it calls from; or port 0. A refusal there shows
  // at once that it has died.
  base::Address back;

  void Fields(auto& visit) { visit(preamble, credentials, peer_index, caller, back); }
};

struct Refusal {
  bool incompatible = false;
  std::string reason;

  void Fields(auto& visit) { visit(incompatible, reason); }
};

// The first one from the listener accepts the hello.
struct Heartbeat {
  uint64_t received = 0;  // Letters so far.
};

struct Letter {
  uint64_t number = 0;
  std::string text;

  void Fields(auto& visit) { visit(number, text); }
};

using Frame = std::variant<Refusal, Heartbeat, Letter>;

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_LINK_FRAMES_H_
