#include "transport/fabric/tcp_sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

namespace weft::transport {
namespace {

std::vector<int> Watched(std::span<const int> epoll_sets) {
  std::vector<int> descriptors;
  for (const int set : epoll_sets) {
    std::ifstream info("/proc/self/fdinfo/" + std::to_string(set));
    for (std::string word; info >> word;) {
      if (int fd = 0; word == "tfd:" && info >> fd) descriptors.push_back(fd);
    }
  }
  return descriptors;
}

// A collective's flows wait for each other between bursts. BBR takes the pauses for a slow path and
// paces each flow ever slower, down to a fifth of the link. A route with `congctl lock bbr` keeps
// it.
void AvoidBbr(int fd) {
  std::array<char, 17> name{};
  socklen_t length = name.size() - 1;
  getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name.data(), &length);
  if (!std::string_view(name.data()).starts_with("bbr")) return;
  // Only reno is always allowed without privileges.
  for (const std::string_view other : {"cubic", "reno"}) {
    if (setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, other.data(), other.size()) == 0) return;
  }
}

// The provider would accept a caller that sends nothing, as a health checker does, and keep its
// descriptor for good. This has the kernel hold it back.
void KeepOutMuteCallers(int fd) {
  constexpr int kSeconds = 24 * 3600;  // The kernel caps it, at some hours.
  int listens = 0;
  socklen_t length = sizeof(listens);
  getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &length);
  if (listens != 0) setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &kSeconds, sizeof(kSeconds));
}

}  // namespace

void SetUpSockets(std::span<const int> epoll_sets) {
  for (const int fd : Watched(epoll_sets)) {
    AvoidBbr(fd);
    KeepOutMuteCallers(fd);
  }
}

}  // namespace weft::transport
