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

}  // namespace

void AvoidBbr(std::span<const int> epoll_sets) {
  for (const int fd : Watched(epoll_sets)) {
    std::array<char, 17> name{};
    socklen_t length = name.size() - 1;
    getsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, name.data(), &length);
    if (!std::string_view(name.data()).starts_with("bbr")) continue;
    // Only reno is always allowed without privileges.
    for (const std::string_view other : {"cubic", "reno"}) {
      if (setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, other.data(), other.size()) == 0) break;
    }
  }
}

}  // namespace weft::transport
