#include <chrono>
#include <iostream>
#include <memory>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/release.h"
#include "base/status.h"
#include "base/text.h"
#include "control/admin/json.h"
#include "control/diagnosis/diagnose.h"
#include "tools/weftctl/admin.h"
#include "tools/weftctl/table.h"
#include "tools/weftctl/verbs.h"

namespace weft::weftctl {
namespace {

using base::Printable;
using control::ToJson;

cli::Outcome Jobs(const Globals& globals) {
  WEFT_ASSIGN_OR_RETURN(const auto admin, ConnectAdmin(globals));
  WEFT_ASSIGN_OR_RETURN(const v1::ListJobsResponse list, admin->ListJobs());
  Table table = {{"JOB", "ATTEMPT", "RUNNING", "STEPS", "AGE", "VERDICT"}};
  for (const v1::Job& job : list.jobs()) {
    const v1::Verdict& verdict = job.verdict();
    table.push_back({verdict.job(), absl::StrCat(verdict.attempt()),
                     absl::StrCat(job.running(), "/", job.world_size()), absl::StrCat(job.steps()),
                     base::SecondsText(job.started_ago()),
                     verdict.verdict() + (verdict.ended() ? " (ended)" : "")});
  }
  std::cout << (globals.json ? ToJson(list) + "\n" : Render(table));
  return 0;
}

cli::Outcome Why(const JobChoice& choice, const Globals& globals) {
  WEFT_ASSIGN_OR_RETURN(const auto admin, ConnectAdmin(globals));
  WEFT_ASSIGN_OR_RETURN(const v1::Verdict verdict, admin->Why(choice.request()));
  std::cout << (globals.json ? ToJson(verdict)
                             : Printable(verdict.verdict() + ": " + verdict.summary()))
            << "\n";
  return verdict.verdict() == diagnosis::kHealthy ? 0 : 1;
}

struct EventsOptions {
  std::string job;
  bool follow = false;
};

cli::Outcome Events(const EventsOptions& options, const Globals& globals) {
  WEFT_ASSIGN_OR_RETURN(const auto admin, ConnectAdmin(globals));
  v1::ListEventsRequest request;
  request.set_job(Printable(options.job));
  for (bool reachable = true;; std::this_thread::sleep_for(std::chrono::milliseconds(250))) {
    const absl::StatusOr<v1::ListEventsResponse> list = admin->ListEvents(request);
    if (!list.ok()) {
      if (!options.follow || !absl::IsUnavailable(list.status())) return list.status();
      if (std::exchange(reachable, false)) std::cerr << "weftctl: waiting for the service\n";
      continue;
    }
    reachable = true;
    for (const v1::Event& event : list->events()) {
      const std::string line = absl::StrCat(
          event.time(), " ", event.job(), " #", event.attempt(), " ",
          event.verdict().empty() ? event.event() : event.verdict(), ": ", event.summary());
      std::cout << (globals.json ? ToJson(event) : Printable(line)) << "\n";
      request.set_after(event.id());
    }
    if (!std::cout.flush() || !options.follow) return 0;
  }
}

struct AbortOptions {
  std::string job;
  std::string reason;
};

cli::Outcome Abort(const AbortOptions& options, const Globals& globals) {
  WEFT_ASSIGN_OR_RETURN(const auto admin, ConnectAdmin(globals));
  v1::AbortRequest request;
  request.set_job(Printable(options.job));
  request.set_reason(Printable(options.reason));
  WEFT_ASSIGN_OR_RETURN(const v1::AbortResponse response, admin->Abort(request));
  const auto ranks = [](const auto& list) {
    return list.empty() ? "no rank" : base::RanksText({list.begin(), list.end()});
  };
  std::string text = "the abort reached " + ranks(response.reached());
  if (!response.unreached().empty())
    text += "; no sidecar answered for " + ranks(response.unreached());
  std::cout << (globals.json ? ToJson(response) : text) << "\n";
  return response.unreached().empty() ? 0 : 1;
}

// The client's version is worth having with no service about, so that is no error.
cli::Outcome Version(const Globals& globals) {
  const auto admin = ConnectAdmin(globals);
  const absl::StatusOr<v1::VersionResponse> server =
      admin.ok() ? (*admin)->Version() : admin.status();
  if (globals.json) {
    std::cout << R"({"version":")" << kVersion << R"(","server":)"
              << (server.ok() ? ToJson(*server) : "null") << "}\n";
  } else {
    std::cout << "weftctl " << kVersion << "\nserver  "
              << (server.ok() ? Printable(server->version()) : "none answers") << "\n";
  }
  return 0;
}

}  // namespace

void AddJobVerbs(cli::Command weftctl, const Globals& globals) {
  weftctl.Subcommand("jobs", "List the jobs and their verdicts", "weftctl jobs").Action([&globals] {
    return Jobs(globals);
  });

  cli::Command why = weftctl.Subcommand(
      "why", "Name the rank that holds a job up; exits 0 only if the job is healthy",
      "weftctl why llama\nweftctl why llama --previous --json");
  auto choice = std::make_shared<JobChoice>();
  choice->Declare(why);
  why.Action([choice, &globals] { return Why(*choice, globals); });

  cli::Command events = weftctl.Subcommand("events", "Show changes of verdict, and aborts",
                                           "weftctl events\nweftctl events llama -f --json");
  auto filter = std::make_shared<EventsOptions>();
  events.Option("JOB", filter->job, "Only this job's");
  events.Flag("-f,--follow", filter->follow, "Go on showing new ones");
  events.Action([filter, &globals] { return Events(*filter, globals); });

  cli::Command abort =
      weftctl.Subcommand("abort", "Fail a job's communicators on every rank",
                         "weftctl abort llama --reason 'node n17 is being replaced'");
  auto order = std::make_shared<AbortOptions>();
  abort.Required("JOB", order->job, "As `weftctl jobs` shows it");
  abort.Required("--reason", order->reason, "What the ranks' errors are to say");
  abort.Action([order, &globals] { return Abort(*order, globals); });

  weftctl.Subcommand("version", "Show this program's release and the service's", "weftctl version")
      .Action([&globals] { return Version(globals); });
}

}  // namespace weft::weftctl
