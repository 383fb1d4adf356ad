#include <sys/resource.h>

#include <filesystem>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "api/nccl/runtime/provider_rule.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"
#include "collnet/communicator.h"
#include "collnet/settings.h"
#include "control/admin/client.h"
#include "control/admin/json.h"
#include "tools/weftctl/finding.h"
#include "tools/weftctl/nvidia_checks.h"
#include "tools/weftctl/table.h"
#include "tools/weftctl/verbs.h"
#include "transport/host.h"

namespace weft::weftctl {
namespace {

struct DoctorOptions {
  int ranks = 8;
  std::string plugin;
  std::string nccl;
};

rlim_t Limit(int resource) {
  rlimit limit{};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

Finding CheckFabric(transport::Host& host, const collnet::Settings& settings, int ranks) {
  // Opens the endpoints and registers the rings that a rank of such a job would.
  WEFT_RETURN_IF_ERROR(
      collnet::Communicator::Listen(host, collnet::ToCommunicatorOptions(settings, ranks))
          .status());
  WEFT_RETURN_IF_ERROR(nccl::CheckProvider(host.discovery(), settings.discovery.provider));
  if (host.discovery().OnTcp()) return Describe(host.discovery());
  return Describe(host.discovery()) +
         (host.discovery().HasDeviceMemory() ? "; it has GPUDirect" : "; it has no GPUDirect");
}

Finding CheckMemlock(const transport::Discovery& discovery) {
  const rlim_t limit = Limit(RLIMIT_MEMLOCK);
  if (limit == RLIM_INFINITY) return "unlimited";
  std::string text = base::BytesText(static_cast<double>(limit));
  if (discovery.OnTcp()) return text + ", and tcp locks none";
  if (limit >= rlim_t{1} << 30) return text;
  return Wrong(
      text, " is too little for ", discovery.provider,
      "; set LimitMEMLOCK=infinity for the node's container runtime, or `ulimit -l unlimited`");
}

Finding CheckDescriptors(size_t devices, int ranks) {
  // A control link to each peer, and up to two sockets on each device.
  const rlim_t needed = 64 + ranks * (1 + 2 * devices);
  std::string text = absl::StrCat("the limit is ", Limit(RLIMIT_NOFILE), ", and a communicator of ",
                                  ranks, " ranks needs about ", needed);
  if (Limit(RLIMIT_NOFILE) >= needed) return text;
  return Wrong(text, "; raise `ulimit -n`, or the container runtime's LimitNOFILE");
}

Finding CheckCpus() {
  std::string text = absl::StrFormat("%.3g usable", base::UsableCpus());
  if (base::UsableCpus() >= 1) return text;
  return Wrong(text,
               ": a throttled progress thread stalls every rank; raise the CPU limit to 2 or more");
}

Finding CheckCoordinator(const Globals& globals) {
  const auto version = control::AdminClient(globals.coordinator, globals.timeout).Version();
  if (version.ok()) return absl::StrCat(globals.coordinator, " runs Weft ", version->version());
  return Wrong(version.status().message(),
               "; start `weftd coordinator`, or correct WEFT_COORDINATOR");
}

Finding CheckPlugin(const std::string& path) {
  WEFT_RETURN_IF_ERROR(Load(path, "weft_nccl_step", "--plugin").status());
  return path + " loads";
}

cli::Outcome Doctor(const DoctorOptions& options, const Globals& globals) {
  if (options.ranks < 1 || options.ranks > collnet::kMaxRanks) {
    return absl::InvalidArgumentError(
        absl::StrCat("--ranks must be from 1 to ", collnet::kMaxRanks));
  }
  std::vector<std::pair<std::string, Finding>> checks;
  const auto& settings = collnet::ProcessSettings();
  checks.emplace_back("settings",
                      settings.ok() ? Finding("every variable is valid") : settings.status());
  std::string plugin = options.plugin;
  if (settings.ok()) {
    base::SetLogLevel(base::LogLevel::kWarning);
    transport::HostOptions host_options = collnet::ToHostOptions(*settings);
    host_options.discovery.device_memory = true;
    const auto host = transport::Host::Create(host_options);
    checks.emplace_back("fabric",
                        host.ok() ? CheckFabric(**host, *settings, options.ranks) : host.status());
    if (host.ok()) checks.emplace_back("memlock", CheckMemlock((*host)->discovery()));
    checks.emplace_back(
        "descriptors",
        CheckDescriptors(host.ok() ? (*host)->discovery().devices.size() : 1, options.ranks));
    if (!settings->coordinator.empty() || globals.coordinator != kDefaultCoordinator) {
      checks.emplace_back("coordinator", CheckCoordinator(globals));
    }
    if (plugin.empty() && settings->nccl_plugin.find('/') != std::string::npos)
      plugin = settings->nccl_plugin;
  }
  checks.emplace_back("cpus", CheckCpus());
  std::error_code ignored;
  const auto packaged =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path() /
      "lib/libnccl-net-weft.so";
  if (plugin.empty() && std::filesystem::exists(packaged, ignored)) plugin = packaged;
  if (!plugin.empty()) checks.emplace_back("plugin", CheckPlugin(plugin));
  if (const auto nccl = options.nccl.empty() ? CheckPyTorchsNccl() : CheckNccl(options.nccl))
    checks.emplace_back("nccl", *nccl);
  if (const auto gpus = CheckGpus()) checks.emplace_back("gpus", *gpus);

  Table table;
  std::vector<std::string> objects;
  bool ok = true;
  for (const auto& [name, finding] : checks) {
    std::string text = base::Printable(finding.ok() ? *finding : finding.status().message());
    table.push_back({finding.ok() ? "ok" : "FAILED", name, text});
    objects.push_back(absl::StrFormat(R"({"check":"%s","ok":%v,"detail":%s})", name, finding.ok(),
                                      control::ToJson(text)));
    ok &= finding.ok();
  }
  std::cout << (globals.json ? absl::StrFormat("{\"ok\":%v,\"checks\":[%s]}\n", ok,
                                               absl::StrJoin(objects, ","))
                             : Render(table));
  return ok ? 0 : 1;
}

}  // namespace

void AddDoctor(cli::Command weftctl, const Globals& globals) {
  cli::Command doctor =
      weftctl.Subcommand("doctor", "Check that a rank could run here, with this environment",
                         "weftctl doctor\nweftctl doctor --ranks 512 --nccl /usr/lib/libnccl.so.2");
  auto options = std::make_shared<DoctorOptions>();
  doctor.Option("--ranks", options->ranks, "The size of the job to check for");
  doctor.Option("--plugin", options->plugin,
                "The plugin's path; by default NCCL_NET_PLUGIN, or the package's");
  doctor.Option("--nccl", options->nccl,
                "A libnccl.so.2 to check the plugin against; by default that of python3's PyTorch");
  doctor.Action([options, &globals] { return Doctor(*options, globals); });
}

}  // namespace weft::weftctl
