#include <algorithm>
#include <iostream>
#include <memory>
#include <span>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "collnet/group_options.h"
#include "collnet/plan/budget.h"
#include "collnet/plan/forecast.h"
#include "tools/weftctl/verbs.h"
#include "transport/host.h"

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
  double node_cores = 0;
  double shared_cores = 0;
  uint32_t core_mbps = collnet::kTcpMbpsPerCore;
  uint64_t bytes = 256 << 20;
  uint64_t call_bytes = 0;
  std::string data = "random";
  std::string compress = "lossless";
};

absl::Status CheckRange(const char* flag, double value, int least, int most) {
  if (value >= least && value <= most) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(flag, " must be from ", least, " to ", most));
}

template <typename Enum>
absl::StatusOr<Enum> OneOf(const char* flag, const std::string& word,
                           std::span<const char* const> names) {
  const auto found =
      std::ranges::find(names, absl::AsciiStrToLower(absl::StripAsciiWhitespace(word)));
  if (found != names.end()) return static_cast<Enum>(found - names.begin());
  return absl::InvalidArgumentError(
      absl::StrCat(flag, " must be one of ", absl::StrJoin(names, ", ")));
}

absl::StatusOr<collnet::Cluster> ToCluster(const PlanOptions& options) {
  absl::Status status = CheckRange("--nodes", options.nodes, 2, collnet::kMaxRanks);
  status.Update(CheckRange("--nics", options.nics, 1, 64));
  status.Update(CheckRange("--reducers", options.reducers, 0, kMaxCount));
  status.Update(CheckRange("--reducer-cores", options.reducer_cores, 0, kMaxCount));
  status.Update(CheckRange("--node-cores", options.node_cores, 0, kMaxCount));
  status.Update(CheckRange("--shared-cores", options.shared_cores, 0, kMaxCount));
  if (!status.ok()) return status;
  const auto or_shared = [&](double cores) { return cores > 0 ? cores : options.shared_cores; };
  collnet::Cluster cluster{
      .nodes = options.nodes,
      .node_mbps = 1.0 * options.nics * options.node_mbps,
      .reducers = options.reducers,
      .reducer_mbps = 1.0 * (options.reducer_mbps != 0 ? options.reducer_mbps : options.node_mbps),
      .reducer_cores = or_shared(options.reducer_cores),
      .shared_cores = options.shared_cores,
      .core_mbps = 1.0 * options.core_mbps};
  WEFT_ASSIGN_OR_RETURN(
      cluster.compression,
      OneOf<collnet::Compression>("--compress", options.compress, collnet::kCompressionNames));
  WEFT_ASSIGN_OR_RETURN(cluster.data,
                        OneOf<collnet::DataKind>("--data", options.data, collnet::kDataKindNames));
  // Cores of any kind mean TCP, where a node's strands are a limit even if its cores are not.
  if (options.node_cores > 0 || cluster.reducer_cores > 0) {
    const double cores =
        or_shared(options.node_cores) > 0 ? or_shared(options.node_cores) : kMaxCount;
    const int offered =
        transport::StrandsFor(static_cast<uint32_t>(std::min(cluster.node_mbps, 1e9)), cores,
                              cluster.compression != collnet::Compression::kOff);
    cluster.net_threads = std::max(offered, transport::ThreadsFor(cores));
    cluster.strands = std::min(offered, collnet::MostStrands(options.nodes));
    if (options.shared_cores > 0) {
      cluster.strands =
          std::clamp(static_cast<int>(options.shared_cores / options.nodes), 1, cluster.strands);
    }
  }
  return cluster;
}

cli::Outcome Plan(const PlanOptions& options, bool json) {
  WEFT_ASSIGN_OR_RETURN(const collnet::Cluster cluster, ToCluster(options));
  const collnet::Forecast forecast = collnet::Predict(cluster, options.bytes, options.call_bytes);
  const double moved = 1 - forecast.shares.rank * options.nodes;
  const bool cpu_bound = forecast.reducer_capacity_mbps < cluster.reducer_mbps;
  if (json) {
    const int strands = std::max(1, cluster.strands);
    std::cout << absl::StrFormat(
        R"({"seconds": %g, "ring_seconds": %g, "gain": %g, "limit": "%s", "reducers_share": %g, )"
        R"("reducers_used": %d, "reducer_capacity_mbps": %g, "reducer_limit": "%s", )"
        R"("reducers_for_full_gain": %d, "reducer_cores_for_full_gain": %d, "rank_bytes": %d})"
        "\n",
        forecast.seconds, forecast.ring_seconds, forecast.gain(), Name(forecast.limit), moved,
        forecast.epoch.reducers.size(), forecast.reducer_capacity_mbps, cpu_bound ? "cpu" : "link",
        forecast.reducers_for_full_gain, forecast.reducer_cores_for_full_gain,
        collnet::RankBytes(cluster.nodes, strands, forecast.epoch.reducers.size() * strands));
    return 0;
  }
  const auto time = [](double seconds) {
    return base::DurationText(static_cast<Nanos>(std::min(seconds, 1e9) * kSecond));
  };
  std::cout << absl::StrFormat(
      "An allreduce of %s takes %s, against %s for a ring: %.2fx.\nThe limit is %s.\n",
      base::BytesText(static_cast<double>(options.bytes)), time(forecast.seconds),
      time(forecast.ring_seconds), forecast.gain(), Advice(forecast.limit));
  if (!collnet::GainsFromReducers(options.nodes)) {
    std::cout << "Two nodes gain nothing from reducers.\n";
    return 0;
  }
  std::cout << absl::StrFormat(
      "%d reducers sum %.0f%% of it. Each carries %s, which its %s limit%s.\n"
      "It takes %d such reducers to sum it all, and on TCP %d cores among them. That gains %.2fx "
      "at most.\n",
      forecast.epoch.reducers.size(), 100 * moved, base::SpeedText(forecast.reducer_capacity_mbps),
      cpu_bound ? "cores" : "link", cpu_bound ? "" : "s", forecast.reducers_for_full_gain,
      forecast.reducer_cores_for_full_gain, 2 - 2.0 / options.nodes);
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
  plan.Option("--node-cores", options->node_cores, "Of each node, on TCP; 0 is enough");
  plan.Option("--shared-cores", options->shared_cores,
              "If nodes and reducers all run on one machine, over TCP: its cores");
  plan.Speed("--core-speed", options->core_mbps, "Bits per second that one core receives and sums");
  plan.Bytes("--bytes", options->bytes, "The size of the allreduce");
  plan.Bytes("--call-bytes", options->call_bytes,
             "Under NCCL, the size of its calls: 256K for each channel. 0 is one call");
  plan.Option("--data", options->data,
              "What is summed: random, or gradients in float32, bfloat16 or autocast");
  plan.Option("--compress", options->compress, "As WEFT_COMPRESS");
  plan.Action([options, &globals] { return Plan(*options, globals.json); });
}

}  // namespace weft::weftctl
