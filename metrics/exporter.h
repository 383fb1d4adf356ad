#ifndef WEFT_METRICS_EXPORTER_H_
#define WEFT_METRICS_EXPORTER_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "metrics/report.h"

namespace weft::metrics {

// Serves /metrics over HTTP, and /healthz and /readyz, which succeed for as long as it exists.
class Exporter {
 public:
  using Collect = std::function<void(Report&)>;

  // `address` is HOST:PORT, where port 0 takes a free one. `collect` runs for each scrape, on one
  // of the exporter's threads, and several may run at once.
  static absl::StatusOr<std::unique_ptr<Exporter>> Start(const std::string& address,
                                                         Collect collect);
  // Waits for the scrapes in progress.
  virtual ~Exporter() = default;

  // With the port that was bound.
  virtual const std::string& address() const = 0;
};

}  // namespace weft::metrics

#endif  // WEFT_METRICS_EXPORTER_H_
