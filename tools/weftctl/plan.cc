#include <algorithm>
#include <iostream>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "collnet/group_options.h"
#include "collnet/plan/forecast.h"
#include "tools/weftctl/verbs.h"

namespace weft::weftctl {
namespace {

constexpr int kMaxCount = 100'000;

struct PlanOptions {
  int nodes = 0;
  int nics = 1;
  uint32_t node_mbps = 25'000;
  int reducers = 0;
  uint32_t reducer_mbps = 0;
  double reducer_cores = 0;
  uint64_t bytes = 256 << 20;
};

absl::Status CheckRange(const char* flag, double value, int least, int most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(flag, " must be from ", least, " to ", most));
}

cli::Outcome Plan(const PlanOptions& options, bool json) {
  absl::Status status = CheckRange("--nodes", options.nodes, 2, collnet::kMaxRanks);
  status.Update(CheckRange("--nics", options.nics, 1, 64));
  status.Update(CheckRange("--reducers", options.reducers, 0, kMaxCount));
  status.Update(CheckRange("--reducer-cores", options.reducer_cores, 0, kMaxCount));
  if (!status.ok()) return status;
  const double reducer_mbps = options.reducer_mbps != 0 ? options.reducer_mbps : options.node_mbps;
  const collnet::Forecast forecast =
      collnet::Predict({options.nodes, 1.0 * options.nics * options.node_mbps, options.reducers,
                        reducer_mbps, options.reducer_cores},
                       options.bytes);
  const double moved = 1 - forecast.shares.rank * options.nodes;
  const bool cpu_bound = forecast.reducer_capacity_mbps < reducer_mbps;
  if (json) {
    std::cout << absl::StrFormat(
        R"({"seconds": %g, "ring_seconds": %g, "gain": %g, "reducers_share": %g, )"
        R"("reducer_capacity_mbps": %g, "reducer_limit": "%s", "reducers_for_full_gain": %d})"
        "\n",
        forecast.seconds, forecast.ring_seconds, forecast.shares.gain, moved,
        forecast.reducer_capacity_mbps, cpu_bound ? "cpu" : "link",
        forecast.reducers_for_full_gain);
    return 0;
  }
  const auto time = [](double seconds) {
    return base::DurationText(static_cast<Nanos>(std::min(seconds, 1e9) * kSecond));
  };
  std::cout << absl::StrFormat("An allreduce of %s takes %s, against %s for a ring: %.2fx.\n",
                               base::BytesText(static_cast<double>(options.bytes)),
                               time(forecast.seconds), time(forecast.ring_seconds),
                               forecast.shares.gain);
  if (!collnet::GainsFromReducers(options.nodes)) {
    std::cout << "Two nodes gain nothing from reducers.\n";
    return 0;
  }
  std::cout << absl::StrFormat(
      "Reducers sum %.0f%% of it. Each carries %s, which its %s limit%s.\n"
      "%d such reducers give the full gain, %.2fx.\n",
      100 * moved, base::SpeedText(forecast.reducer_capacity_mbps), cpu_bound ? "cores" : "link",
      cpu_bound ? "" : "s", forecast.reducers_for_full_gain, 2 - 2.0 / options.nodes);
  return 0;
}

}  // namespace

void AddPlan(cli::Command weftctl, const Globals& globals) {
  cli::Command plan = weftctl.Subcommand(
      "plan", "Predict what reducers gain, from the hardware alone",
      "weftctl plan --nodes 8 --node-link 25G --reducers 4 --reducer-link 50G\n"
      "weftctl plan --nodes 16 --nics 4 --node-link 100G --reducers 64 --reducer-cores 16");
  auto options = std::make_shared<PlanOptions>();
  plan.Required("--nodes", options->nodes, "The nodes of one job");
  plan.Option("--nics", options->nics, "NICs on each node");
  plan.Speed("--node-link", options->node_mbps, "Bits per second of one NIC");
  plan.Option("--reducers", options->reducers, "Reducers that the job has to itself");
  plan.Speed("--reducer-link", options->reducer_mbps, "Of each reducer; if unset, --node-link");
  plan.Option("--reducer-cores", options->reducer_cores, "Of each reducer, on TCP; 0 is enough");
  plan.Bytes("--bytes", options->bytes, "The size of the allreduce");
  plan.Action([options, &globals] { return Plan(*options, globals.json); });
}

}  // namespace weft::weftctl
