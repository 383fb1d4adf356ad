#include "transport/fabric/tcp_sockets.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>
#include <mutex>
#include <set>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/base/no_destructor.h"
#include "base/status.h"

namespace weft::transport {
namespace {

using Lists = std::vector<base::Fd>;

struct Registry {
  std::mutex mutex;
  std::set<const Lists*> members;

  static Registry& Get() {
    static absl::NoDestructor<Registry> registry;
    return *registry;
  }
};

std::shared_ptr<const Lists> Register(Lists lists) {
  std::shared_ptr<const Lists> shared(new Lists(std::move(lists)), [](const Lists* ended) {
    const std::scoped_lock lock(Registry::Get().mutex);
    Registry::Get().members.erase(ended);
    delete ended;
  });
  const std::scoped_lock lock(Registry::Get().mutex);
  Registry::Get().members.insert(shared.get());
  return shared;
}

std::vector<int> Watched(std::span<const base::Fd> lists) {
  std::vector<int> descriptors;
  for (const base::Fd& list : lists) {
    std::stringstream info;
    std::array<char, 4096> part;
    ssize_t size = 0;
    for (off_t at = 0; (size = pread(list.get(), part.data(), part.size(), at)) > 0; at += size)
      info.write(part.data(), size);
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

absl::StatusOr<TcpSockets> TcpSockets::Open(std::span<const int> descriptors) {
  Lists lists;
  for (const int fd : descriptors) {
    std::error_code ignored;
    const std::string number = std::to_string(fd);
    if (std::filesystem::read_symlink("/proc/self/fd/" + number, ignored) !=
        "anon_inode:[eventpoll]") {
      continue;
    }
    base::Fd list(open(("/proc/self/fdinfo/" + number).c_str(), O_RDONLY | O_CLOEXEC));
    if (list.valid()) {
      lists.push_back(std::move(list));
    } else if (errno == EMFILE || errno == ENFILE) {
      return base::ErrnoError("opening a completion queue");
    }
  }
  TcpSockets sockets;
  sockets.lists_ = Register(std::move(lists));
  return sockets;
}

std::vector<int> TcpSockets::All() {
  std::vector<int> all;
  const std::scoped_lock lock(Registry::Get().mutex);
  for (const Lists* lists : Registry::Get().members) {
    const std::vector<int> some = Watched(*lists);
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

std::vector<int> TcpSockets::Own() const {
  return lists_ == nullptr ? std::vector<int>() : Watched(*lists_);
}

void TcpSockets::SetUp() const {
  for (const int fd : Own()) {
    AvoidBbr(fd);
    KeepOutMuteCallers(fd);
  }
}

size_t TcpSockets::StopReceiving(const base::Address& local) const {
  const std::vector<int> watched = Own();
  for (const int fd : watched) {
    sockaddr_storage storage{};
    socklen_t length = sizeof(storage);
    auto* const address = reinterpret_cast<sockaddr*>(&storage);
    if (getsockname(fd, address, &length) == 0 && base::Address::From(address) == local)
      shutdown(fd, SHUT_RD);
  }
  return watched.size();
}

}  // namespace weft::transport
