#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "collnet/settings.h"
#include "control/admin/json.h"
#include "tools/weftctl/admin.h"
#include "tools/weftctl/verbs.h"
#include "transport/host.h"
#include "transport/port/rail_plan.h"

namespace weft::weftctl {
namespace {

// By the lines that they have in common.
using RanksByLanes = std::map<std::vector<std::string>, std::vector<int>>;

absl::StatusOr<RanksByLanes> OfThisHost() {
  WEFT_RETURN_IF_ERROR(collnet::ProcessSettings().status());
  base::SetLogLevel(base::LogLevel::kWarning);
  WEFT_ASSIGN_OR_RETURN(const auto host, transport::Host::Create(
                                             collnet::ToHostOptions(*collnet::ProcessSettings())));
  const transport::LaneOffer offer =
      transport::OfferLanes(host->discovery(), {}, host->wiring().rails_per_device);
  WEFT_ASSIGN_OR_RETURN(transport::RailPlan plan, transport::PlanRails(offer, offer));
  for (const std::string& line : host->discovery().left_out)
    plan.description.push_back("left out: " + line);
  return RanksByLanes{{plan.description, {}}};
}

absl::StatusOr<RanksByLanes> OfJob(const JobChoice& choice, const Globals& globals) {
  WEFT_ASSIGN_OR_RETURN(const auto admin, ConnectAdmin(globals));
  RanksByLanes ranks;
  WEFT_RETURN_IF_ERROR(admin->Dump(choice.request(), [&](const v1::Process& process) {
    ranks[{process.lanes().begin(), process.lanes().end()}].push_back(process.rank());
  }));
  return ranks;
}

cli::Outcome Lanes(const JobChoice& choice, const Globals& globals) {
  WEFT_ASSIGN_OR_RETURN(const RanksByLanes groups,
                        choice.job.empty() ? OfThisHost() : OfJob(choice, globals));
  std::string text;
  std::vector<std::string> objects;
  for (const auto& [lines, ranks] : groups) {
    absl::StrAppend(&text, ranks.empty() ? "to a host like this one" : base::RanksText(ranks),
                    ":\n");
    std::vector<std::string> quoted;
    for (const std::string& line : lines) {
      absl::StrAppend(&text, "  ", base::Printable(line), "\n");
      quoted.push_back(control::ToJson(base::Printable(line)));
    }
    objects.push_back(absl::StrCat(R"({"ranks":[)", absl::StrJoin(ranks, ","), R"(],"lanes":[)",
                                   absl::StrJoin(quoted, ","), "]}"));
  }
  std::cout << (globals.json ? absl::StrCat(R"({"plans":[)", absl::StrJoin(objects, ","), "]}\n")
                             : text);
  return 0;
}

}  // namespace

void AddLanes(cli::Command weftctl, const Globals& globals) {
  cli::Command lanes =
      weftctl.Subcommand("lanes", "Show each lane, and why each other candidate was left out",
                         "weftctl lanes\nweftctl lanes llama");
  auto choice = std::make_shared<JobChoice>();
  lanes.Option("JOB", choice->job, "Show its ranks' lanes, instead of what this host would choose");
  lanes.Action([choice, &globals] { return Lanes(*choice, globals); });
}

}  // namespace weft::weftctl
