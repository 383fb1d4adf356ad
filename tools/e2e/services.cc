#include "tools/e2e/services.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "base/fd.h"

namespace weft::e2e {

std::string FreeAddress() {
  const base::Fd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(fd.get(), generic, size) != 0 || getsockname(fd.get(), generic, &size) != 0) {
    throw std::runtime_error("no free port on loopback");
  }
  return absl::StrCat("127.0.0.1:", ntohs(address.sin_port));
}

std::string AwaitAddress(Process& service, const std::string& what) {
  const std::optional<std::string> address = service.Await(what + " on ");
  if (!address) throw std::runtime_error(absl::StrCat("no '", what, "' in: ", service.output()));
  return *address;
}

Coordinator::Coordinator(const std::string& listen)
    : Process({kWeftd, "coordinator", "--listen", listen}),
      address_(AwaitAddress(*this, "coordinator listening")) {}

Environment Coordinator::RankEnvironment(const std::string& job, int rank, int size) const {
  return {{"WEFT_COORDINATOR", address_},
          {"WEFT_JOB", job},
          {"RANK", absl::StrCat(rank)},
          {"WORLD_SIZE", absl::StrCat(size)}};
}

Result Coordinator::Ctl(const std::vector<std::string>& arguments) const {
  std::vector<std::string> argv = {kWeftctl, "--coordinator", address_};
  argv.insert(argv.end(), arguments.begin(), arguments.end());
  return Run(argv);
}

}  // namespace weft::e2e
