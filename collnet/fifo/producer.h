#ifndef WEFT_COLLNET_FIFO_PRODUCER_H_
#define WEFT_COLLNET_FIFO_PRODUCER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "base/clock.h"
#include "base/queue.h"
#include "base/signature.h"
#include "base/status.h"
#include "collnet/fifo/cut.h"
#include "collnet/fifo/end.h"
#include "collnet/fifo/layout.h"
#include "collnet/request.h"
#include "transport/loop/task.h"

namespace weft::fifo {

struct ProducerOptions {
  int rank = 0;
  int ranks = 1;
  std::optional<Protocol> protocol;  // By default, chosen by size.
  // How long the proxy may show no sign of life.
  Nanos timeout = 30 * kSecond;
  // The loan for these bytes, or 0 if the proxy cannot reach them. May be empty.
  std::function<Loan(const std::byte* data, uint64_t bytes)> lend;
  // Gets the first error. May be empty.
  std::function<void(const absl::Status&)> on_failure;
};

// Feeds a FIFO from host memory, and drains it. Belongs to one progress loop.
class Producer final : public transport::Task {
 public:
  // `end` came from End::Open.
  Producer(End end, ProducerOptions options) : end_(std::move(end)), options_(std::move(options)) {}

  // As on Communicator. `signature` is valid. Requests must be done before the producer goes.
  absl::Status Start(const Signature& signature, const void* in, void* out,
                     collnet::Request& request);
  // Ends every request. Only lent buffers may be touched afterwards, by the proxy.
  void Fail(const absl::Status& status);
  // The first error.
  const absl::Status& status() const { return status_; }
  bool idle() const { return calls_.empty(); }
  bool Uses(std::span<const std::byte> buffer) const;

  bool Poll() override;
  void Tick() override;
  void OnOutOfMemory() override { Fail(base::OutOfMemoryError("on a progress thread")); }
  void PrepareSleep(transport::SleepPlan& plan) override;

 private:
  struct Call {
    Cut cut;
    const std::byte* in = nullptr;
    std::byte* out = nullptr;
    Loan in_loan = 0;
    Loan out_loan = 0;
    collnet::Request* request = nullptr;
  };
  // The next step to send, or to receive.
  struct Position {
    uint64_t step = 0;
    uint64_t call = 0;
    uint64_t index = 0;  // In the call.

    void Pass(const Step& passed) {
      ++step;
      call += passed.last;
      index = passed.last != 0 ? 0 : index + 1;
    }
  };

  bool Send();
  bool Receive();

  End end_;
  const ProducerOptions options_;
  base::Queue<Call> calls_;
  Position sending_;
  Position receiving_;
  uint64_t beat_ = 0;
  int silent_ticks_ = 0;
  bool deserted_ = false;
  absl::Status status_;
};

}  // namespace weft::fifo

#endif  // WEFT_COLLNET_FIFO_PRODUCER_H_
