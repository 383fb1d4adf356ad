#ifndef WEFT_METRICS_EXPORTER_H_
#define WEFT_METRICS_EXPORTER_H_

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "metrics/report.h"

namespace weft::metrics {

// Serves /metrics over HTTP, /healthz, which succeeds for as long as it exists, and /readyz.
class Exporter {
 public:
  using Collect = std::function<void(Report&)>;

  // `address` is HOST:PORT, where port 0 takes a free one. As in gRPC, 0.0.0.0 and [::] both mean
  // every address of both families. `collect` runs for each scrape, on one of the exporter's
  // threads, and several may run at once. Unless `ready`, /readyz fails until SetReady.
  static absl::StatusOr<std::unique_ptr<Exporter>> Start(const std::string& address,
                                                         Collect collect, bool ready = true);
  // Waits for the scrapes in progress.
  virtual ~Exporter() = default;

  // From now on /readyz succeeds. Call it once at most.
  virtual void SetReady() = 0;

  // With the port that was bound.
  virtual const std::string& address() const = 0;
};

}  // namespace weft::metrics

#endif  // WEFT_METRICS_EXPORTER_H_
