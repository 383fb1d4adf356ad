#include "metrics/exporter.h"

#include <algorithm>
#include <exception>
#include <limits>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "prometheus/collectable.h"
#include "prometheus/exposer.h"
#include "prometheus/metric_family.h"

namespace weft::metrics {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

class Families final : public Report {
 public:
  void Counter(std::string_view name, std::string_view help, double value,
               const Labels& labels) override {
    Add(name, help, MetricType::Counter, labels).counter.value = value;
  }
  void Gauge(std::string_view name, std::string_view help, double value,
             const Labels& labels) override {
    Add(name, help, MetricType::Gauge, labels).gauge.value = value;
  }
  void Histogram(std::string_view name, std::string_view help, std::span<const double> bounds,
                 std::span<const uint64_t> counts, double sum, const Labels& labels) override {
    auto& histogram = Add(name, help, MetricType::Histogram, labels).histogram;
    histogram.sample_sum = sum;
    for (size_t i = 0; i < counts.size(); ++i) {
      histogram.sample_count += counts[i];
      histogram.bucket.push_back(
          {histogram.sample_count,
           i < bounds.size() ? bounds[i] : std::numeric_limits<double>::infinity()});
    }
  }

  std::vector<MetricFamily> Take() && { return std::move(families_); }

 private:
  prometheus::ClientMetric& Add(std::string_view name, std::string_view help, MetricType type,
                                const Labels& labels) {
    auto family = std::ranges::find(families_, name, &MetricFamily::name);
    if (family == families_.end()) {
      family = families_.insert(family, {std::string(name), std::string(help), type});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    for (const auto& [label, value] : labels)
      metric.label.push_back({label, base::Printable(value)});
    return metric;
  }

  std::vector<MetricFamily> families_;
};

class Source final : public prometheus::Collectable {
 public:
  explicit Source(Exporter::Collect collect) : collect_(std::move(collect)) {}

  std::vector<MetricFamily> Collect() const override {
    Families families;
    collect_(families);
    return std::move(families).Take();
  }

 private:
  const Exporter::Collect collect_;
};

class HttpExporter final : public Exporter {
 public:
  // Throws if it cannot listen.
  HttpExporter(const std::string& host, const std::string& listen, Collect collect)
      : source_(std::make_shared<Source>(std::move(collect))),
        // The timeout keeps silent clients from holding every thread while a probe waits.
        exposer_({"listening_ports", listen, "num_threads", "4", "request_timeout_ms", "2000"}),
        address_(absl::StrCat(host, ":", exposer_.GetListeningPorts().at(0))) {
    exposer_.RegisterCollectable(source_);
    exposer_.RegisterCollectable(nothing_, "/healthz");
  }

  // A handler can only answer 200. Until there is one, the server answers 404.
  void SetReady() override { exposer_.RegisterCollectable(nothing_, "/readyz"); }
  const std::string& address() const override { return address_; }

 private:
  const std::shared_ptr<Source> source_;
  const std::shared_ptr<Source> nothing_ = std::make_shared<Source>([](Report&) {});
  prometheus::Exposer exposer_;
  const std::string address_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Exporter>> Exporter::Start(const std::string& address,
                                                          Collect collect, bool ready) {
  const size_t colon = address.rfind(':');
  uint32_t port = 0;
  // The server would read a comma as the start of another address.
  if (colon == std::string::npos || colon == 0 || address.find(',') != std::string::npos ||
      !absl::SimpleAtoi(address.substr(colon + 1), &port) || port > UINT16_MAX) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", address, "' is not an address for metrics; write HOST:PORT, such as 0.0.0.0:9470"));
  }
  const std::string host = address.substr(0, colon);
  const auto serve = [&](const std::string& listen) -> std::unique_ptr<Exporter> {
    try {
      return std::make_unique<HttpExporter>(host, listen, collect);
    } catch (const std::exception&) {
      return nullptr;
    }
  };
  std::unique_ptr<Exporter> exporter;
  // "+PORT" is the server's word for both families. It fails on a kernel without IPv6.
  if (host == "0.0.0.0" || host == "[::]") exporter = serve(absl::StrCat("+", port));
  if (exporter == nullptr) exporter = serve(absl::StrCat(host, ":", port));
  if (exporter == nullptr) {
    return absl::UnavailableError(
        absl::StrCat("cannot serve metrics on ", address,
                     ": the port is taken, or the address is not this host's"));
  }
  if (ready) exporter->SetReady();
  return exporter;
}

}  // namespace weft::metrics
