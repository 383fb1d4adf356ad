// The HTTP server under prometheus-cpp calls accept again at once when that fails, so at
// `ulimit -n` it would spin. It has no hook there, but this takes the place of the C library's.
#include <pthread.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <string_view>
#include <thread>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int accept(int listener, sockaddr* address,
                                                     socklen_t* length) {
  const int accepted = accept4(listener, address, length, 0);
  if (const int error = errno; accepted < 0 && (error == EMFILE || error == ENFILE)) {
    std::array<char, 16> thread{};
    pthread_getname_np(pthread_self(), thread.data(), thread.size());
    if (std::string_view(thread.data()).starts_with("civetweb"))
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    errno = error;
  }
  return accepted;
}
