// Chooses which libfabric this process uses, and defines the few functions that it exports so that
// they go to that one. The dynamic loader cannot choose: a site's build must win where there is
// RDMA, since only it has the drivers and CUDA, and an old one must not stop Weft from loading.
#ifndef WEFT_TRANSPORT_DISCOVERY_LIBFABRIC_H_
#define WEFT_TRANSPORT_DISCOVERY_LIBFABRIC_H_

#include <string>
#include <vector>

namespace weft::transport {

struct Libfabric {
  std::string path;  // Empty if none could be used.
  bool packaged = false;
  std::vector<std::string> passed_over;  // Each with the reason.
};

// The first call chooses the library, which then stays. Thread-safe.
const Libfabric& LoadedLibfabric();

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_DISCOVERY_LIBFABRIC_H_
