#ifndef WEFT_CONTROL_SIDECAR_REPORTER_H_
#define WEFT_CONTROL_SIDECAR_REPORTER_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "absl/status/statusor.h"
#include "control/proto/jobs.pb.h"
#include "control/sidecar/pod.h"

namespace weft::control {

// A thread that reports a pod to one registry, and carries out the orders that come back. Every
// report is complete, so a registry that has restarted needs nothing else.
class Reporter {
 public:
  // All are called on the reporter's threads.
  struct Parts {
    std::string pod_name;
    std::function<absl::StatusOr<v1::ReportResponse>(const v1::ReportRequest&)> send;
    std::function<void(uint64_t incarnation, const std::string& reason)> abort;
    std::function<v1::Link(const v1::Order::Probe&)> probe;  // May block.
  };

  // `pod` must outlive the reporter.
  Reporter(Pod& pod, Parts parts);
  // Sends a last report, unless the one before failed.
  ~Reporter();

  // Asks for a report now. From any thread.
  void Wake();
  bool connected() const { return connected_; }

 private:
  void Run();
  void Report(bool leaving);
  absl::StatusOr<v1::ReportResponse> Send(v1::ReportRequest request);
  bool SendRecords(uint64_t incarnation);
  void Obey(const v1::Order& order);

  Pod& pod_;
  const Parts parts_;
  const uint64_t id_;
  std::atomic<bool> connected_{false};

  std::mutex mutex_;
  std::condition_variable woken_;
  bool due_ = true;
  bool stopping_ = false;

  // The thread's own.
  std::map<uint64_t, std::shared_future<v1::Link>> orders_;  // Invalid but for probes.
  std::set<uint64_t> recorded_;  // Processes that ended badly, whose records the registry has.
  std::string problem_;

  std::thread thread_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_SIDECAR_REPORTER_H_
