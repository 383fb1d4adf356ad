// One host's part in a float32 allreduce on plain TCP sockets: the floor that the kernel and the
// links set. The plan is Weft's, in which each owner sums one part and sends it back, but there is
// no protocol and no fault handling. The owners are the reducers, or the ranks if there are none.
#include <arpa/inet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <barrier>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <span>
#include <string_view>
#include <thread>
#include <vector>

namespace weft::lab {
namespace {

constexpr char kUsage[] =
    "usage: bare_sockets HOST RANKS THREADS BYTES ROUNDS ADDRESS...\n"
    "Give the ranks' IPv4 addresses, then the reducers'. HOST is this one's place, from 0";
constexpr int kFirstAddress = 6;
constexpr int kFirstPort = 7500;  // Each thread listens on one of its own.
constexpr size_t kMaxThreads = 256;
constexpr int kPatienceMs = 30'000;
constexpr int kRetryMs = 5;
// Small enough that a block is still in the cache when it is summed and when it is sent.
constexpr size_t kBlockBytes = 128 * 1024;
constexpr size_t kWindowBytes = 2 * kBlockBytes;
constexpr size_t kTileFloats = 32;  // Their sums stay in registers.
constexpr size_t kPeriod = 8191;    // A prime, so that a misplaced block shows.

struct Options {
  size_t host = 0;
  size_t ranks = 0;
  size_t threads = 0;
  size_t bytes = 0;
  size_t rounds = 0;
  std::vector<in_addr> addresses;

  bool is_rank() const { return host < ranks; }
  size_t first_owner() const { return addresses.size() > ranks ? ranks : 0; }
  size_t owners() const { return addresses.size() - first_owner(); }
};

[[noreturn]] void Fail(const char* message) {
  std::fprintf(stderr, "bare_sockets: %s\n", message);
  std::_Exit(1);
}

template <typename Result>
Result Check(Result result, const char* call) {
  if (result >= 0) return result;
  std::perror(call);
  Fail("a system call failed");
}

size_t ParseNumber(std::string_view text) {
  size_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) Fail(kUsage);
  return value;
}

Options ParseOptions(std::span<char*> words) {
  if (words.size() <= kFirstAddress) Fail(kUsage);
  Options options{ParseNumber(words[1]), ParseNumber(words[2]), ParseNumber(words[3]),
                  ParseNumber(words[4]), ParseNumber(words[5]), {}};
  for (const char* word : words.subspan(kFirstAddress)) {
    if (inet_pton(AF_INET, word, &options.addresses.emplace_back()) != 1) Fail(kUsage);
  }
  const size_t hosts = options.addresses.size();
  if (options.host >= hosts) Fail("HOST must be the place of an address");
  if (options.ranks < 2 || options.ranks > hosts) Fail("give 2 ranks or more, each an address");
  if (options.threads == 0 || options.threads > kMaxThreads) Fail("give 1 to 256 threads");
  if (options.bytes % sizeof(float) != 0) Fail("BYTES must be a multiple of 4");
  if (options.rounds == 0) Fail("give 1 round or more");
  return options;
}

sockaddr_in Endpoint(in_addr address, size_t thread) {
  return {AF_INET, htons(kFirstPort + thread), address, {}};
}

int Enable(int fd, int level, int option) {
  const int on = 1;
  Check(setsockopt(fd, level, option, &on, sizeof(on)), "setsockopt");
  return fd;
}

int NewSocket() { return Check(socket(AF_INET, SOCK_STREAM, 0), "socket"); }

void Await(std::span<pollfd> waits) {
  if (Check(poll(waits.data(), waits.size(), kPatienceMs), "poll") == 0) Fail("a peer is silent");
}

int Listen(const sockaddr_in& here) {
  const int fd = Enable(NewSocket(), SOL_SOCKET, SO_REUSEADDR);
  Check(bind(fd, reinterpret_cast<const sockaddr*>(&here), sizeof(here)), "bind");
  Check(listen(fd, SOMAXCONN), "listen");
  return fd;
}

int Accept(int listener) {
  pollfd wait{listener, POLLIN, 0};
  Await({&wait, 1});
  return Enable(Check(accept(listener, nullptr, nullptr), "accept"), IPPROTO_TCP, TCP_NODELAY);
}

int Connect(const sockaddr_in& there) {
  for (int waited_ms = 0;; waited_ms += kRetryMs) {
    const int fd = NewSocket();
    const int result = connect(fd, reinterpret_cast<const sockaddr*>(&there), sizeof(there));
    if (result == 0) return Enable(fd, IPPROTO_TCP, TCP_NODELAY);
    if (errno != ECONNREFUSED || waited_ms >= kPatienceMs) Check(result, "connect");
    close(fd);
    std::this_thread::sleep_for(std::chrono::milliseconds(kRetryMs));
  }
}

// Memory that a stream's bytes pass through, wrapping around if it is shorter than the stream.
using Ring = std::span<float>;

std::span<std::byte> Stretch(Ring ring, size_t begin, size_t end) {
  const std::span<std::byte> rest = std::as_writable_bytes(ring).subspan(begin % ring.size_bytes());
  return rest.first(std::min(rest.size(), end - begin));
}

float* At(Ring ring, size_t offset) { return &ring[offset % ring.size_bytes() / sizeof(float)]; }

// A connection that carries one part each way in each round.
struct Flow {
  int fd;
  size_t bytes;
  Ring source;
  Ring target;
  size_t sent = 0;
  size_t received = 0;
  bool full = false;  // Then only poll() says when to send again.

  void SendUpTo(size_t limit) {
    while (!full && sent < limit) {
      const std::span<std::byte> data = Stretch(source, sent, limit);
      const ssize_t count = send(fd, data.data(), data.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (count >= 0 || errno != EAGAIN) sent += Check(count, "send");
      full = count != std::ssize(data);
    }
  }

  pollfd Wait() const {
    const int events = (received < bytes ? POLLIN : 0) | (full ? POLLOUT : 0);
    return {events != 0 ? fd : -1, static_cast<short>(events), 0};
  }

  void Handle(int events) {
    if ((events & ~POLLIN) != 0) full = false;
    if ((events & ~POLLOUT) == 0 || received == bytes) return;
    const std::span<std::byte> room = Stretch(target, received, bytes);
    const ssize_t count = recv(fd, room.data(), room.size(), MSG_DONTWAIT);
    if (count == 0) Fail("a peer has gone");
    if (count > 0 || errno != EAGAIN) received += Check(count, "recv");
  }

  bool done() const { return sent == bytes && received == bytes; }
};

template <size_t Width>
void SumTile(std::span<const float* const> terms, size_t at, float* result) {
  std::array<float, Width> sums;
  for (size_t i = 0; i < Width; ++i) sums[i] = terms.front()[at + i];
  for (const float* term : terms.subspan(1)) {
    for (size_t i = 0; i < Width; ++i) sums[i] += term[at + i];
  }
  for (size_t i = 0; i < Width; ++i) result[at + i] = sums[i];
}

void Sum(std::span<const float* const> terms, size_t count, float* result) {
  size_t at = 0;
  for (; at + kTileFloats <= count; at += kTileFloats) SumTile<kTileFloats>(terms, at, result);
  for (; at < count; ++at) SumTile<1>(terms, at, result);
}

// One thread's share of every owner's part, and its own connections. They last until the exit.
class Stripe {
 public:
  // A reducer's `in` and `out` are empty.
  Stripe(const Options& options, size_t thread, std::span<float> in, std::span<float> out) {
    const int listener = Listen(Endpoint(options.addresses[options.host], thread));
    const size_t count = options.bytes / sizeof(float);
    const size_t parts = options.owners() * options.threads;
    for (size_t owner = 0; owner < options.owners(); ++owner) {
      const size_t host = options.first_owner() + owner;
      const size_t part = owner * options.threads + thread;
      const size_t begin = count * part / parts;
      const size_t size = count * (part + 1) / parts - begin;
      if (host == options.host) owned_bytes_ = size * sizeof(float);
      if (!options.is_rank()) continue;
      if (host == options.host) {
        terms_.push_back(in.subspan(begin, size));
        results_ = out.subspan(begin, size);
      } else {
        flows_.push_back({Connect(Endpoint(options.addresses[host], thread)), size * sizeof(float),
                          in.subspan(begin, size), out.subspan(begin, size)});
      }
    }
    owner_flows_ = flows_.size();
    if (!options.is_rank()) results_ = NewWindow();
    if (options.host >= options.first_owner()) AcceptRanks(listener, options.ranks);
    close(listener);
  }

  void Allreduce() {
    summed_ = 0;
    for (Flow& flow : flows_) flow.sent = flow.received = 0;
    std::vector<pollfd> waits(flows_.size());
    for (Send(); !std::ranges::all_of(flows_, &Flow::done); Send()) {
      std::ranges::transform(flows_, waits.begin(), &Flow::Wait);
      Await(waits);
      for (size_t i = 0; i < flows_.size(); ++i) flows_[i].Handle(waits[i].revents);
      SumWhatArrived();
    }
  }

 private:
  std::span<Flow> to_owners() { return std::span(flows_).first(owner_flows_); }
  std::span<Flow> to_ranks() { return std::span(flows_).subspan(owner_flows_); }

  Ring NewWindow() { return windows_.emplace_back(kWindowBytes / sizeof(float)); }

  void AcceptRanks(int listener, size_t ranks) {
    while (terms_.size() < ranks) {
      terms_.push_back(NewWindow());
      flows_.push_back({Accept(listener), owned_bytes_, results_, terms_.back()});
    }
  }

  // A rank stays within a window of the results that it has, so no owner's ring can overflow.
  void Send() {
    for (Flow& flow : to_ranks()) flow.SendUpTo(summed_);
    for (Flow& flow : to_owners()) {
      flow.SendUpTo(std::min(flow.bytes, flow.received / kBlockBytes * kBlockBytes + kWindowBytes));
    }
  }

  void SumWhatArrived() {
    size_t arrived = owned_bytes_;
    for (const Flow& flow : to_ranks()) arrived = std::min(arrived, flow.received);
    while (summed_ < arrived) {
      const size_t bytes = std::min(kBlockBytes, owned_bytes_ - summed_);
      if (summed_ + bytes > arrived) return;
      blocks_.clear();
      for (const Ring term : terms_) blocks_.push_back(At(term, summed_));
      Sum(blocks_, bytes / sizeof(float), At(results_, summed_));
      summed_ += bytes;
    }
  }

  std::vector<Flow> flows_;  // To the other owners, then to the ranks that this one sums for.
  size_t owner_flows_ = 0;
  std::vector<std::vector<float>> windows_;
  std::vector<Ring> terms_;
  std::vector<const float*> blocks_;
  Ring results_;
  size_t owned_bytes_ = 0;
  size_t summed_ = 0;
};

double Seconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

struct Timing {
  double seconds;
  double cpu_seconds;
};

Timing Measure(const Options& options, std::span<float> in, std::span<float> out) {
  std::barrier<> gate(static_cast<std::ptrdiff_t>(options.threads) + 1);
  std::vector<std::jthread> threads;
  for (size_t thread = 0; thread < options.threads; ++thread) {
    threads.emplace_back([&, thread] {
      Stripe stripe(options, thread, in, out);
      for (size_t round = 0; round <= options.rounds; ++round) {
        gate.arrive_and_wait();
        stripe.Allreduce();
        gate.arrive_and_wait();
      }
    });
  }
  const auto run_round = [&gate] {
    const double start = Seconds(CLOCK_MONOTONIC);
    gate.arrive_and_wait();
    gate.arrive_and_wait();
    return Seconds(CLOCK_MONOTONIC) - start;
  };
  run_round();
  std::ranges::fill(out, 0.0F);  // So that the warm-up's result cannot pass the check.
  const double cpu_start = Seconds(CLOCK_PROCESS_CPUTIME_ID);
  std::vector<double> times(options.rounds);
  std::ranges::generate(times, run_round);
  const double cpu_seconds = Seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu_start;
  std::ranges::sort(times);
  return {(times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2,
          cpu_seconds / static_cast<double>(options.rounds)};
}

void Run(const Options& options) {
  const size_t count = options.is_rank() ? options.bytes / sizeof(float) : 0;
  std::vector<float> in(count);
  std::vector<float> out(count);
  // Small whole numbers, whose sum is exact in any order.
  for (size_t i = 0; i < count; ++i) in[i] = static_cast<float>(i % kPeriod + options.host);
  const Timing timing = Measure(options, in, out);
  const size_t sum_of_ranks = options.ranks * (options.ranks - 1) / 2;
  for (size_t i = 0; i < count; ++i) {
    const size_t expected = i % kPeriod * options.ranks + sum_of_ranks;
    if (out[i] != static_cast<float>(expected)) Fail("a wrong sum");
  }
  std::printf("{\"host\": %zu, \"seconds\": %.9f, \"cpu_seconds\": %.9f}\n", options.host,
              timing.seconds, timing.cpu_seconds);
}

}  // namespace
}  // namespace weft::lab

int main(int argc, char** argv) {
  weft::lab::Run(weft::lab::ParseOptions({argv, static_cast<size_t>(argc)}));
}
