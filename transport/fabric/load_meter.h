#ifndef WEFT_TRANSPORT_FABRIC_LOAD_METER_H_
#define WEFT_TRANSPORT_FABRIC_LOAD_METER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "transport/fabric/link_load.h"

namespace weft::transport {

// Measures the LinkLoad of this process's tcp providers from outside, so that progress loops pay
// nothing for it. It sees nothing on RDMA. Not thread-safe.
class LoadMeter {
 public:
  // Takes a look if one is due, and returns when the next will be. Looks grow rarer where sockets
  // are many, so that they take a hundredth of a core at most.
  Nanos Poll();
  LinkLoad Load() const;

 private:
  struct Socket {
    int remote = 0;  // An index into remotes_.
    uint64_t sent = 0;
    uint64_t received = 0;
  };
  struct Look {
    Nanos began = 0;
    Nanos span = 0;  // Since the one before.
    // In that time.
    uint64_t sent = 0;
    uint64_t received = 0;
    bool unread = false;
    bool outage = false;
    std::vector<int> busy;    // The remotes that took data,
    std::vector<int> queued;  // and those that have yet to acknowledge some.
  };

  void FindSockets();
  Look TakeLook();

  std::map<int, Socket> sockets_;  // By descriptor.
  std::vector<std::string> remotes_;
  std::set<std::string> own_addresses_;
  std::deque<Look> looks_;  // Oldest first.
  uint64_t peak_rate_ = 0;
  Nanos next_look_ = 0;
  Nanos next_search_ = 0;
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_FABRIC_LOAD_METER_H_
