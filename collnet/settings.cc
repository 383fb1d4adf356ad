#include "collnet/settings.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <initializer_list>
#include <numeric>
#include <span>
#include <string_view>
#include <utility>

#include "absl/base/no_destructor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/units.h"
#include "transport/discovery/mapped_gpu.h"

namespace weft::collnet {
namespace {

using Text = std::string_view;

// A value, and the variable that supplied it.
struct Value {
  Text variable;
  Text text;

  absl::Status Refuse(Text why) const {
    return absl::InvalidArgumentError(
        absl::StrCat(variable, "=", base::Printable(text), ": ", why));
  }
};

template <typename T>
absl::Status Assign(absl::StatusOr<T> parsed, T& field) {
  if (parsed.ok()) field = *parsed;
  return parsed.status();
}

template <typename T>
absl::Status OneOf(Value value, std::initializer_list<std::pair<Text, T>> choices, T& field) {
  std::string allowed;
  for (const auto& [word, meaning] : choices) {
    if (absl::EqualsIgnoreCase(value.text, word)) return Assign<T>(meaning, field);
    absl::StrAppend(&allowed, allowed.empty() ? "expected one of " : ", ", word);
  }
  return absl::InvalidArgumentError(allowed);
}

template <std::string Settings::* kField>
absl::Status AnyText(Value value, Settings& settings) {
  settings.*kField = value.text;
  return absl::OkStatus();
}

template <Nanos Settings::* kField>
absl::Status Duration(Value value, Settings& settings) {
  return Assign(base::ParseDuration(value.text), settings.*kField);
}

template <std::optional<int> Settings::* kField, int kLeast, int kMost>
absl::Status Count(Value value, Settings& settings) {
  int number = 0;
  if (!absl::SimpleAtoi(value.text, &number) || number < kLeast || number > kMost) {
    return absl::InvalidArgumentError(
        absl::StrCat("expected a number from ", kLeast, " to ", kMost));
  }
  settings.*kField = number;
  return absl::OkStatus();
}

struct Variable {
  Text name;
  Text fallback;  // Another variable, read if this one is unset.
  Text preset;    // The value if both are unset.
  Text meaning;
  absl::Status (*parse)(Value value, Settings& settings);
};

constexpr auto kVariables = std::to_array<Variable>({
    {"WEFT_COORDINATOR", "", "", "The coordinator's `HOST:PORT`",
     [](Value value, Settings& settings) {
       settings.coordinator = value.text;
       return base::CheckHostPort(value.text);
     }},
    {"WEFT_JOB", "", "", "The job's name. Ranks that give the same name meet",
     AnyText<&Settings::job>},
    {"WEFT_ATTEMPT", "", "",
     "Tells restarts of one job apart. Only ranks that give the same one meet",
     AnyText<&Settings::attempt>},
    {"WEFT_SIDECAR", "", "/run/weft/sidecar.sock", "The sidecar's socket",
     [](Value value, Settings& settings) {
       settings.sidecar = value.text;
       // The length of sockaddr_un::sun_path, less its terminator.
       return value.text.size() <= 107 ? absl::OkStatus()
                                       : absl::InvalidArgumentError("expected at most 107 bytes");
     }},
    {"WEFT_TLS_DIR", "", "",
     "A folder with `ca.crt`, `tls.crt` and `tls.key`, for mutual TLS on gRPC",
     AnyText<&Settings::tls_dir>},
    {"WEFT_CA_FILE", "", "",
     "If `WEFT_TLS_DIR` is unset, the CA by which to check the coordinator. For pods that show a "
     "service account's token",
     AnyText<&Settings::ca_file>},
    {"WEFT_TOKEN_FILE", "", "", "A file with the token to show to the coordinator",
     AnyText<&Settings::token_file>},
    {"WEFT_POD", "", "", "This pod's name in metrics and verdicts; if unset, the host name",
     AnyText<&Settings::pod>},
    {"WEFT_NODE", "", "", "This node's name in metrics and verdicts; if unset, the host name",
     AnyText<&Settings::node>},
    {"WEFT_JOIN_TIMEOUT", "", "5m", "How long to wait for the other ranks to join",
     Duration<&Settings::join_timeout>},
    {"WEFT_PEER_TIMEOUT", "", "30s",
     "How long to wait for a peer that has gone silent, or does not connect",
     Duration<&Settings::peer_timeout>},
    {"WEFT_LANES", "", "auto",
     "`auto`, or `fabric` to use the network even between ranks on one host",
     [](Value value, Settings& settings) {
       return OneOf(value, {{"auto", true}, {"fabric", false}}, settings.mapped_lanes);
     }},
    {"WEFT_PROGRESS", "", "thread",
     "`thread`, or `sidecar` to run libweft's data plane there, on its network and coordinator",
     [](Value value, Settings& settings) {
       return OneOf(value, {{"thread", false}, {"sidecar", true}}, settings.sidecar_progress);
     }},
    {"WEFT_PROTOCOL", "", "auto", "How steps cross the FIFO: `auto` by size, `simple` or `ll`",
     [](Value value, Settings& settings) {
       if (absl::EqualsIgnoreCase(value.text, "ll128")) {
         return absl::InvalidArgumentError(
             "LL128 needs 128-byte stores to be atomic, which host memory does not promise; use "
             "simple or ll");
       }
       return OneOf<std::optional<fifo::Protocol>>(value,
                                                   {{"auto", std::nullopt},
                                                    {"simple", fifo::Protocol::kSimple},
                                                    {"ll", fifo::Protocol::kLL}},
                                                   settings.protocol);
     }},
    {"WEFT_REDUCERS", "", "auto",
     "`auto`, `require` to fail rather than run without them, or `off`",
     [](Value value, Settings& settings) {
       using enum ReducerUse;
       return OneOf(value, {{"auto", kAuto}, {"require", kRequire}, {"off", kOff}},
                    settings.reducers);
     }},
    {"WEFT_COLLNET", "", "auto",
     "When NCCL's allreduce goes to CollNet: `auto`, `always` or `never`",
     [](Value value, Settings& settings) {
       using enum CollNetUse;
       return OneOf(value, {{"auto", kAuto}, {"always", kAlways}, {"never", kNever}},
                    settings.collnet);
     }},
    {"WEFT_COMPRESS", "", "lossless",
     "`lossless`, `off`, or `int8`, which [changes results](compression.md#int8)",
     [](Value value, Settings& settings) {
       using enum Compression;
       return OneOf(value, {{"lossless", kLossless}, {"off", kOff}, {"int8", kInt8}},
                    settings.compression);
     }},
    {"WEFT_LOG", "", "info", "`error`, `warning`, `info` or `debug`",
     [](Value value, Settings& settings) {
       using enum base::LogLevel;
       return OneOf(value,
                    {{"error", kError}, {"warning", kWarning}, {"info", kInfo}, {"debug", kDebug}},
                    settings.log_level);
     }},
    {"WEFT_IFNAME", "NCCL_SOCKET_IFNAME", "", "The network interfaces to use",
     [](Value value, Settings& settings) {
       settings.discovery.interfaces = value.text;
       settings.discovery.interfaces_variable = value.variable;
       return absl::OkStatus();
     }},
    {"WEFT_LINK_SPEED", "", "",
     "Bits per second of each link, such as `25G` or `500M`; if unset, detected",
     [](Value value, Settings& settings) {
       return Assign(base::ParseMbps(value.text), settings.discovery.link_mbps);
     }},
    {"WEFT_STRANDS", "", "",
     "Threads that carry one group's data between hosts; if unset, on tcp as many as "
     "[the link needs](providers.md#fast-links)",
     Count<&Settings::strands, 1, kMaxStrands>},
    {"WEFT_STREAMS", "", "",
     "Flows to a peer on each device; if unset, on tcp as many as the link needs",
     Count<&Settings::rails_per_device, 1, 16>},
    {"WEFT_LANE_THREADS", "", "", "If `WEFT_STRANDS` is unset, the most strands after the first",
     Count<&Settings::lane_threads, 0, 15>},
    {"WEFT_ENDPOINTS", "", "",
     "The most libfabric endpoints that a process may open; if unset, on RDMA as many as fit in "
     "its share of a quarter of the memory",
     Count<&Settings::most_endpoints, 1, 1 << 20>},
    {"WEFT_TCP_DEVICES", "", "",
     "For NCCL from 2.31, which runs CollNet only if each rank of a node has a device: how many it "
     "sees on tcp. Set it to the ranks of a node",
     Count<&Settings::tcp_devices, 1, 8>},
    {"WEFT_GPU", "", "",
     "The PCI address of the GPU to keep NICs and threads near; if unset, the one that the process "
     "has open",
     [](Value value, Settings& settings) {
       settings.discovery.gpu = value.text;
       return absl::OkStatus();
     }},
    {"WEFT_PORTS", "", "",
     "The ports that the data plane may listen on, such as `20000-20999`; if unset, any",
     [](Value value, Settings& settings) {
       return Assign(base::ParsePorts(value.text), settings.ports);
     }},
    {"FI_PROVIDER", "", "", "The libfabric provider to use",
     [](Value value, Settings& settings) {
       settings.discovery.provider = value.text;
       return absl::OkStatus();
     }},
    {"OFI_NCCL_EXCLUDE_TCP_IF", "", "",
     "More interfaces to leave out: exact names, comma-separated",
     [](Value value, Settings& settings) {
       settings.discovery.excluded_interfaces =
           absl::StrSplit(value.text, absl::ByAnyChar(", "), absl::SkipEmpty());
       return absl::OkStatus();
     }},
    {"OFI_NCCL_USE_IPV6_TCP", "", "0", "`1` prefers IPv6 to IPv4",
     [](Value value, Settings& settings) {
       return OneOf(value, {{"0", false}, {"1", true}, {"false", false}, {"true", true}},
                    settings.discovery.prefer_ipv6);
     }},
    {"NCCL_COLLNET_ENABLE", "", "0",
     "NCCL's own. With `1` NCCL may use [CollNet](nccl.md#when-collnet-runs)",
     [](Value value, Settings& settings) {
       return Assign<bool>(value.text == "1", settings.nccl_collnet);
     }},
    {"NCCL_ALGO", "", "", "NCCL's own. If it is set, `WEFT_COLLNET=auto` never withholds CollNet",
     AnyText<&Settings::nccl_algo>},
    {"NCCL_NET_PLUGIN", "", "", "NCCL's own. `weftctl doctor` checks the library at this path",
     AnyText<&Settings::nccl_plugin>},
    {"NCCL_NET_OPTIONAL_RECV_COMPLETION", "", "1",
     "NCCL's own. With another value NCCL does not mark LL receives, so the plugin stages all",
     [](Value value, Settings& settings) {
       return Assign<bool>(value.text == "1", settings.nccl_marks_polled_receives);
     }},
});

// Innermost first: torchrun under mpirun under Slurm sees all three pairs.
constexpr auto kLaunchers =
    std::to_array<std::pair<Text, Text>>({{"RANK", "WORLD_SIZE"},
                                          {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                          {"PMI_RANK", "PMI_SIZE"},
                                          {"SLURM_PROCID", "SLURM_NTASKS"}});

Value Get(const Environment& environment, Text variable) {
  const auto entry = environment.find(variable);
  return {variable, entry == environment.end() ? Text() : entry->second};
}

absl::StatusOr<int> Integer(Value value, int least, int most, Text note = "") {
  if (value.text.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        value.variable, " is not set; set it, or start the job with `weftctl run` or a launcher"));
  }
  int number = 0;
  if (absl::SimpleAtoi(value.text, &number) && number >= least && number <= most) return number;
  return value.Refuse(absl::StrCat("expected a number from ", least, " to ", most, note));
}

// A pod that is one worker of a job has RANK=0 and WORLD_SIZE=1, and a launcher that is started
// inside it passes those on. But a sweep may set them on purpose, in each of a launcher's tasks.
// torchrun and `weftctl run` set LOCAL_WORLD_SIZE too, and so leave no doubt.
absl::Status CheckForTwoLaunchers(const Environment& environment) {
  if (Get(environment, "WORLD_SIZE").text != "1" ||
      !Get(environment, "LOCAL_WORLD_SIZE").text.empty())
    return absl::OkStatus();
  for (const auto& [rank, variable] : std::span(kLaunchers).subspan(1)) {
    const absl::StatusOr<int> size = Integer(Get(environment, variable), 1, INT_MAX);
    if (!size.ok()) continue;
    // A batch script has Slurm's pair too, without being one of several tasks.
    if (*size == 1 || (rank == "SLURM_PROCID" && Get(environment, "SLURM_STEP_ID").text.empty()))
      break;
    return absl::InvalidArgumentError(absl::StrCat(
        "WORLD_SIZE=1 conflicts with ", variable, "=", *size, "; for one job of ", *size,
        " ranks, unset RANK and WORLD_SIZE; for jobs of one rank each, set LOCAL_WORLD_SIZE=1"));
  }
  return absl::OkStatus();
}

// Both come from one launcher: a rank from one and a size from another would describe no job.
void ReadPlacement(const Environment& environment, Settings& settings) {
  const auto* launcher = std::ranges::find_if(kLaunchers, [&](const auto& names) {
    return !Get(environment, names.first).text.empty() ||
           !Get(environment, names.second).text.empty();
  });
  const auto [rank, size] = launcher == kLaunchers.end() ? kLaunchers[0] : *launcher;
  settings.world_size = Integer(Get(environment, size), 1, INT_MAX);
  const int ranks = settings.world_size.value_or(INT_MAX);
  settings.rank = Integer(Get(environment, rank), 0, ranks - 1,
                          settings.world_size.ok() ? absl::StrCat(", as ", size, "=", ranks) : "");
  if (const absl::Status conflict = CheckForTwoLaunchers(environment); !conflict.ok())
    settings.rank = settings.world_size = conflict;
  // torchrun's count differs between nodes once one has been replaced. Release 1 takes it for the
  // attempt, and this meets its ranks at least on a job's first start.
  if (settings.attempt.empty() && !Get(environment, "TORCHELASTIC_RESTART_COUNT").text.empty())
    settings.attempt = "0";
  // torchrun's agents, of which each node has at least one.
  if (const absl::StatusOr<int> agents = Integer(Get(environment, "GROUP_WORLD_SIZE"), 1, INT_MAX);
      agents.ok())
    settings.most_nodes = *agents;
  // Only a hint, so a value that makes no sense is passed over.
  for (const Text variable : {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                              "SLURM_NTASKS_PER_NODE"}) {
    if (const absl::StatusOr<int> local = Integer(Get(environment, variable), 1, INT_MAX);
        local.ok()) {
      settings.local_world_size = *local;
      break;
    }
  }
}

std::string HostName() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

size_t EditDistance(Text a, Text b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replace = diagonal + (absl::ascii_toupper(letter) == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({replace, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

// Kubernetes gives every pod such variables for a Service with a name like weft-coordinator.
bool IsServiceLink(Text name, Text value) {
  return absl::StrContains(name, "_SERVICE_") || absl::StrContains(name, "_TCP_") ||
         (absl::StrContains(name, "_PORT") && value.starts_with("tcp://"));
}

absl::StatusOr<Settings> ReadProcessSettings() {
  Environment environment;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::pair<Text, Text> variable = absl::StrSplit(*entry, absl::MaxSplits('=', 1));
    environment.emplace(variable);
  }
  absl::StatusOr<Settings> settings = ParseSettings(environment);
  if (settings.ok()) base::SetLogLevel(settings->log_level);
  for (const std::string& warning : UnknownVariables(environment)) base::LogWarning(warning);
  return settings;
}

}  // namespace

const absl::StatusOr<Settings>& ProcessSettings() {
  // Never destroyed: other threads may still use it while the process exits.
  static const absl::NoDestructor<absl::StatusOr<Settings>> settings(ReadProcessSettings());
  return *settings;
}

transport::HostOptions ToHostOptions(const Settings& settings) {
  transport::HostOptions options{.discovery = settings.discovery,
                                 .rails_per_device = settings.rails_per_device,
                                 .strands = settings.strands,
                                 .encodes = settings.compression != Compression::kOff,
                                 .local_ranks = settings.local_world_size.value_or(1),
                                 .ports = settings.ports,
                                 .most_endpoints = settings.most_endpoints};
  if (settings.lane_threads.has_value()) options.most_strands = *settings.lane_threads + 1;
  if (options.discovery.gpu.empty())
    options.discovery.gpu = transport::PciAddressOf(transport::MappedGpu());
  return options;
}

CommunicatorOptions ToCommunicatorOptions(const Settings& settings, int size) {
  return {
      .size = size, .mapped_lanes = settings.mapped_lanes, .peer_timeout = settings.peer_timeout};
}

absl::StatusOr<Settings> ParseSettings(const Environment& environment) {
  Settings settings;
  settings.pod = settings.node = HostName();
  for (const Variable& variable : kVariables) {
    Value value = Get(environment, variable.name);
    if (value.text.empty() && !variable.fallback.empty()) {
      value = Get(environment, variable.fallback);
    }
    if (value.text.empty()) value.text = variable.preset;
    if (value.text.empty()) continue;
    if (const absl::Status status = variable.parse(value, settings); !status.ok()) {
      return value.Refuse(status.message());
    }
  }
  ReadPlacement(environment, settings);
  return settings;
}

std::vector<std::string> UnknownVariables(const Environment& environment) {
  std::vector<std::string> warnings;
  for (const auto& entry : environment) {
    const std::string& name = entry.first;
    if (!name.starts_with("WEFT_") || IsServiceLink(name, entry.second)) continue;
    const Variable& nearest = *std::ranges::min_element(
        kVariables, {}, [&](const Variable& known) { return EditDistance(name, known.name); });
    if (nearest.name == name) continue;
    warnings.push_back(absl::StrCat("ignoring the unknown variable ", base::Printable(name),
                                    "; the nearest known one is ", nearest.name));
  }
  return warnings;
}

std::string SettingsTable() {
  std::string table = "| Variable | Default | Meaning |\n|---|---|---|\n";
  for (const Variable& variable : kVariables) {
    std::string preset;
    if (!variable.preset.empty()) preset = absl::StrCat("`", variable.preset, "` ");
    if (!variable.fallback.empty()) preset = absl::StrCat("`$", variable.fallback, "` ");
    absl::StrAppend(&table, "| `", variable.name, "` | ", preset, "| ", variable.meaning, " |\n");
  }
  return table;
}

}  // namespace weft::collnet
