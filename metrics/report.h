#ifndef WEFT_METRICS_REPORT_H_
#define WEFT_METRICS_REPORT_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace weft::metrics {

using Labels = std::vector<std::pair<std::string, std::string>>;

// Takes the series of one scrape, in any order. Label values may be any bytes.
class Report {
 public:
  virtual ~Report() = default;

  virtual void Counter(std::string_view name, std::string_view help, double value,
                       const Labels& labels) = 0;
  virtual void Gauge(std::string_view name, std::string_view help, double value,
                     const Labels& labels) = 0;
  // `counts` is not cumulative, and has one more entry than `bounds`, for what exceeds them all.
  virtual void Histogram(std::string_view name, std::string_view help,
                         std::span<const double> bounds, std::span<const uint64_t> counts,
                         double sum, const Labels& labels) = 0;
};

}  // namespace weft::metrics

#endif  // WEFT_METRICS_REPORT_H_
