// The one place that reads the environment. docs/settings.md lists the variables.
#ifndef WEFT_COLLNET_SETTINGS_H_
#define WEFT_COLLNET_SETTINGS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/log.h"
#include "collnet/communicator.h"
#include "collnet/fifo/layout.h"
#include "transport/host.h"

namespace weft::collnet {

enum class CollNetUse : uint8_t { kAuto, kAlways, kNever };

// As ParseSettings returns them, with the documented defaults filled in.
struct Settings {
  std::string coordinator;  // HOST:PORT, or empty.
  std::string job;          // May be empty.
  std::string attempt;      // May be empty.
  std::string sidecar;      // Its socket's path.
  std::string tls_dir;
  std::string ca_file;
  std::string token_file;
  std::string pod;
  std::string node;
  // Not every program needs these, so a missing or bad one is an error only for those that do.
  absl::StatusOr<int> rank;
  absl::StatusOr<int> world_size;

  transport::DiscoveryOptions discovery;
  std::optional<int> rails_per_device;
  std::optional<int> lane_threads;
  std::optional<int> strands;
  std::optional<int> most_endpoints;
  std::optional<int> tcp_devices;
  std::optional<int> local_world_size;
  std::optional<int> most_nodes;  // Of the job, if its launcher tells every rank.
  base::PortRange ports;
  bool mapped_lanes = true;
  bool sidecar_progress = false;
  std::optional<fifo::Protocol> protocol;
  Nanos peer_timeout = 0;
  Nanos join_timeout = 0;
  ReducerUse reducers = ReducerUse::kAuto;
  Compression compression = Compression::kLossless;
  CollNetUse collnet = CollNetUse::kAuto;
  bool nccl_marks_polled_receives = true;
  bool nccl_collnet = false;
  std::string nccl_plugin;
  std::string nccl_algo;
  base::LogLevel log_level = base::LogLevel::kInfo;
};

// This process's settings. The first call reads the environment, sets the log level and logs
// UnknownVariables(), so install a log sink before it. Thread-safe.
const absl::StatusOr<Settings>& ProcessSettings();

transport::HostOptions ToHostOptions(const Settings& settings);
// `size` is as in CommunicatorOptions.
CommunicatorOptions ToCommunicatorOptions(const Settings& settings, int size = 0);

using Environment = std::map<std::string, std::string, std::less<>>;

// An empty value counts as unset. A bad one gives kInvalidArgument, with the variable, the value
// and what is allowed.
absl::StatusOr<Settings> ParseSettings(const Environment& environment);
// One warning for each WEFT_ variable that Weft does not have, with the nearest one that it does.
std::vector<std::string> UnknownVariables(const Environment& environment);
// The table in docs/settings.md.
std::string SettingsTable();

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SETTINGS_H_
