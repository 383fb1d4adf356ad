#ifndef WEFT_CONTROL_KUBERNETES_WEBHOOK_H_
#define WEFT_CONTROL_KUBERNETES_WEBHOOK_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "metrics/report.h"

namespace weft::kubernetes {

// Answers the API server's AdmissionReviews of new pods. Thread-safe.
class Webhook {
 public:
  // Both are read for each pod, so they may be replaced.
  struct Files {
    std::string fragment;  // As in injection.h.
    std::string ca;        // For the annotation weft-ca. May be empty.
  };

  explicit Webhook(Files files) : files_(std::move(files)) {}

  absl::Status CheckFiles() const;
  // Both are JSON. An error means that `review` is none.
  absl::StatusOr<std::string> Answer(const std::string& review);
  void Collect(metrics::Report& report) const;

 private:
  enum Outcome : uint8_t { kInjected, kSkipped, kRefused };

  const Files files_;
  std::array<std::atomic<uint64_t>, 3> pods_{};  // By outcome.
};

}  // namespace weft::kubernetes

#endif  // WEFT_CONTROL_KUBERNETES_WEBHOOK_H_
