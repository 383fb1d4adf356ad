#include "base/status.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/log.h"
#include "base/text.h"
#include "control/admin/json.h"
#include "control/diagnosis/diagnose.h"
#include "tools/weftctl/admin.h"
#include "tools/weftctl/gain.h"
#include "tools/weftctl/table.h"
#include "tools/weftctl/verbs.h"

namespace weft::weftctl {
namespace {

using base::BytesText;
using base::SecondsText;

std::string State(const v1::Process& process) {
  if (process.state() != v1::Process::RUNNING) {
    return process.state() == v1::Process::KILLED ? "killed" : "exited";
  }
  if (process.report_age() >= diagnosis::kStale) return "unheard";
  return process.beat_age() >= 1 ? "frozen" : "running";
}

// A rank's first error, or else the call that it has been in longest.
std::string Doing(const v1::Process& process) {
  std::string doing;
  double longest = -1;
  for (const v1::Group& group : process.groups()) {
    if (group.has_failure()) return "failed: " + group.failure().message();
    const auto call = std::ranges::find(group.calls(), group.current(), &v1::Call::sequence);
    if (group.closed() || group.role() == v1::Group::PROXY || call == group.calls().end() ||
        group.waiting() <= longest) {
      continue;
    }
    longest = group.waiting();
    doing = absl::StrCat(call->call(), " #", call->sequence(), " for ", SecondsText(longest));
  }
  return doing;
}

// To reducers alone, or to anyone.
double Sent(const v1::Process& process, bool reducers) {
  double sum = 0;
  for (const auto& [path, bytes] : process.sent_bytes()) {
    if (!reducers || path == "reducers") sum += static_cast<double>(bytes);
  }
  return sum;
}

std::string Heading(const v1::Job& job) {
  const v1::Verdict& verdict = job.verdict();
  return absl::StrCat(base::Printable(verdict.job()), ", attempt ", verdict.attempt(), ", started ",
                      SecondsText(job.started_ago()), " ago\n",
                      base::Printable(verdict.verdict() + ": " + verdict.summary()), "\n\n");
}

std::string StatusText(const v1::Job& job) {
  Table table = {{"RANK", "POD", "NODE", "GPU", "STATE", "STEPS", "COLLECTIVES", "SENT",
                  "TO REDUCERS", "NOW"}};
  std::map<std::string, std::vector<int>> notes;
  for (const v1::Process& process : job.processes()) {
    table.push_back({absl::StrCat(process.rank()), process.pod(), process.node(), process.gpu(),
                     State(process), absl::StrCat(process.steps()),
                     absl::StrCat(process.collectives()), BytesText(Sent(process, false)),
                     BytesText(Sent(process, true)), Doing(process)});
    notes[absl::StrCat("Weft ", process.release(), " on ", process.provider(), " (",
                       process.interfaces(), ")",
                       process.nccl_abi().empty() ? "" : ", NCCL interface ", process.nccl_abi())]
        .push_back(process.rank());
    for (const std::string& note : process.notes()) notes[note].push_back(process.rank());
  }
  std::string text = Heading(job) + Render(table) + "\n";
  for (const auto& [note, ranks] : notes) {
    absl::StrAppend(&text, base::RanksText(ranks), ": ", base::Printable(note), "\n");
  }
  return job.has_gain() ? absl::StrCat(text, "\n", GainText(job.gain())) : text;
}

// How much smaller all that it sent since `old` was on the wire, and why most of the raw part was
// raw.
std::pair<std::string, std::string> Shrinkage(const v1::Process& process, const v1::Process& old) {
  double raw = 0;
  std::pair<uint64_t, std::string> commonest;
  for (const auto& [reason, total] : process.raw_bytes()) {
    const uint64_t bytes =
        total - (old.raw_bytes().contains(reason) ? old.raw_bytes().at(reason) : 0);
    raw += static_cast<double>(bytes);
    commonest = std::max(commonest, {bytes, reason});
  }
  const double before =
      raw + static_cast<double>(process.codec_input_bytes() - old.codec_input_bytes());
  const double after =
      raw + static_cast<double>(process.codec_output_bytes() - old.codec_output_bytes());
  if (after <= 0) return {"-", "-"};
  return {absl::StrFormat("%.2fx", before / after),
          raw < before / 100
              ? "-"
              : absl::StrFormat("%s (%.0f%%)", commonest.second,
                                100 * static_cast<double>(commonest.first) / before)};
}

// Rates are over each rank's own clock, between two of its reports.
std::string TopText(const v1::Job& job, const v1::Job& before) {
  Table table = {{"RANK", "POD", "STATE", "STEPS", "STEP TIME", "CALLS/S", "SENT/S", "SHRUNK",
                  "RAW BECAUSE", "IN CALLS", "NOW"}};
  for (const v1::Process& process : job.processes()) {
    const auto old =
        std::ranges::find(before.processes(), process.incarnation(), &v1::Process::incarnation);
    const double seconds =
        old == before.processes().end() ? 0 : process.started_ago() - old->started_ago();
    const auto [shrunk, raw] = Shrinkage(process, seconds > 0 ? *old : v1::Process());
    float busy = 0;
    for (const v1::Group& group : process.groups()) {
      if (!group.seconds().empty()) busy = std::max(busy, group.seconds(0).busy());
    }
    table.push_back(
        {absl::StrCat(process.rank()), process.pod(), State(process), absl::StrCat(process.steps()),
         process.steps() > 1 ? SecondsText(process.step_seconds()) : "-",
         seconds > 0 ? absl::StrFormat(
                           "%.0f", static_cast<double>(process.collectives() - old->collectives()) /
                                       seconds)
                     : "-",
         seconds > 0 ? BytesText((Sent(process, false) - Sent(*old, false)) / seconds) : "-",
         shrunk, raw, absl::StrFormat("%.0f%%", 100 * std::min(busy, 1.0F)), Doing(process)});
  }
  return Heading(job) + Render(table);
}

struct TopOptions {
  JobChoice choice;
  Nanos interval = kSecond;
  int count = 0;
};

cli::Outcome Top(const TopOptions& options, const Globals& globals) {
  if (options.count < 0) return absl::InvalidArgumentError("--count must not be negative");
  WEFT_ASSIGN_OR_RETURN(const auto admin, ConnectAdmin(globals));
  const char* separator = isatty(STDOUT_FILENO) != 0 ? "\x1b[H\x1b[2J" : "\n";
  v1::Job before;
  for (int shown = 1;; ++shown) {
    WEFT_ASSIGN_OR_RETURN(v1::Job job, admin->GetJob(options.choice.request()));
    std::cout << (globals.json ? control::ToJson(job) + "\n" : separator + TopText(job, before));
    if (!std::cout.flush() || shown == options.count) return 0;
    before = std::move(job);
    std::this_thread::sleep_for(std::chrono::nanoseconds(options.interval));
  }
}

}  // namespace

void AddStatus(cli::Command weftctl, const Globals& globals) {
  cli::Command status =
      weftctl.Subcommand("status", "Show what each rank of a job is doing",
                         "weftctl status llama\nweftctl status --sidecar /run/weft/sidecar.sock");
  auto choice = std::make_shared<JobChoice>();
  choice->Declare(status);
  status.Action([choice, &globals]() -> cli::Outcome {
    WEFT_ASSIGN_OR_RETURN(const auto admin, ConnectAdmin(globals));
    WEFT_ASSIGN_OR_RETURN(const v1::Job job, admin->GetJob(choice->request()));
    std::cout << (globals.json ? control::ToJson(job) + "\n" : StatusText(job));
    return 0;
  });

  cli::Command top = weftctl.Subcommand("top", "Watch each rank's rates",
                                        "weftctl top llama\nweftctl top llama --count 2");
  auto options = std::make_shared<TopOptions>();
  options->choice.Declare(top);
  top.Duration("--interval", options->interval, "Time between screens");
  top.Option("--count", options->count, "How many screens to show; 0 is no end");
  top.Action([options, &globals] { return Top(*options, globals); });
}

}  // namespace weft::weftctl
