#include "transport/fabric/endpoint.h"

#include <sys/socket.h>

#include <cerrno>
#include <memory>
#include <string>

#include "base/fd.h"
#include "gtest/gtest.h"
#include "transport/discovery/discovery.h"
#include "transport/fabric/domain.h"

namespace weft::transport {
namespace {

TEST(EndpointTest, ACallerThatHasYetToSpeakDoesNotOutliveIt) {
  const absl::StatusOr<Discovery> discovery = Discover({.provider = "tcp", .interfaces = "lo"});
  ASSERT_EQ(discovery.status(), absl::OkStatus());
  const Device& device = discovery->devices[0];
  const std::unique_ptr<Domain> domain = *Domain::Open(device);
  std::unique_ptr<Endpoint> closing = *Endpoint::Open(*domain, *device.info, 1, 1, {});
  const std::unique_ptr<Endpoint> staying = *Endpoint::Open(*domain, *device.info, 1, 1, {});

  const std::string address = closing->name().address;
  const auto* const to = reinterpret_cast<const sockaddr*>(address.data());
  const base::Fd caller(socket(to->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval patience{.tv_sec = 20};
  setsockopt(caller.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
  ASSERT_EQ(connect(caller.get(), to, address.size()), 0);
  for (int pass = 0; pass < 100; ++pass) staying->Poll();

  closing.reset();
  char byte = 0;
  EXPECT_TRUE(recv(caller.get(), &byte, 1, 0) == 0 || errno == ECONNRESET);
}

}  // namespace
}  // namespace weft::transport
