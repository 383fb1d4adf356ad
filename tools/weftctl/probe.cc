#include <algorithm>
#include <iostream>
#include <memory>
#include <string>

#include "absl/strings/str_format.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "control/admin/json.h"
#include "tools/weftctl/admin.h"
#include "tools/weftctl/table.h"
#include "tools/weftctl/verbs.h"

namespace weft::weftctl {
namespace {

struct ProbeOptions {
  std::string job;
  int rounds = 15;
};

cli::Outcome Probe(const ProbeOptions& options, const Globals& globals) {
  WEFT_ASSIGN_OR_RETURN(const auto admin, ConnectAdmin(globals));
  v1::ProbeRequest request;
  request.set_job(base::Printable(options.job));
  request.set_rounds(options.rounds);
  WEFT_ASSIGN_OR_RETURN(const v1::ProbeResponse response, admin->Probe(request));
  Table table = {{"FROM", "TO", "LATENCY", "THERE", "BACK"}};
  bool broken = false;
  for (const v1::Link& link : response.links()) {
    if (link.error().empty()) {
      table.push_back({link.from(), link.to(), absl::StrFormat("%.1f us", link.latency_us()),
                       base::SpeedText(link.forward_mbps()),
                       base::SpeedText(link.backward_mbps())});
    } else {
      table.push_back({link.from(), link.to(), "-", "-", "-", link.error()});
      broken = true;
    }
  }
  std::cout << (globals.json ? control::ToJson(response) + "\n" : Render(table));
  if (response.links_size() < response.pairs()) {
    std::cerr << absl::StrFormat("weftctl: measured %d of %d pairs; raise --rounds for the rest\n",
                                 response.links_size(), response.pairs());
  }
  return broken ? 1 : 0;
}

}  // namespace

void AddProbe(cli::Command weftctl, const Globals& globals) {
  cli::Command probe = weftctl.Subcommand(
      "probe", "Measure the data path between pairs of pods, and list the worst first",
      "weftctl probe\nweftctl probe llama --rounds 63");
  auto options = std::make_shared<ProbeOptions>();
  probe.Option("JOB", options->job, "Only this job's pods");
  probe.Option("--rounds", options->rounds,
               "How many partners each pod meets, about a second each");
  probe.Action([options, &globals] { return Probe(*options, globals); });
}

}  // namespace weft::weftctl
