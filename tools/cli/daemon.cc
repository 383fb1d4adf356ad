#include "tools/cli/daemon.h"

#include <pthread.h>
#include <sys/resource.h>

#include <iostream>

#include "absl/strings/str_cat.h"

namespace weft::cli {

Daemon::Daemon() {
  sigemptyset(&stop_);
  sigaddset(&stop_, SIGTERM);
  sigaddset(&stop_, SIGINT);
  pthread_sigmask(SIG_BLOCK, &stop_, nullptr);
  (void)std::signal(SIGPIPE, SIG_IGN);
  RaiseDescriptorLimit();
}

void Daemon::Announce(std::string_view what, std::string_view address) {
  std::cout << absl::StrCat(what, " on ", address, "\n") << std::flush;
}

void Daemon::WaitForStop() const {
  int number = 0;
  sigwait(&stop_, &number);
}

bool Daemon::StopsWithin(Nanos span) const {
  const timespec timeout{.tv_sec = span / kSecond, .tv_nsec = span % kSecond};
  return sigtimedwait(&stop_, nullptr, &timeout) > 0;
}

void RaiseDescriptorLimit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace weft::cli
