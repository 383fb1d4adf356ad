#include <algorithm>
#include <fstream>
#include <iostream>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/text.h"
#include "control/admin/json.h"
#include "tools/weftctl/admin.h"
#include "tools/weftctl/table.h"
#include "tools/weftctl/verbs.h"

namespace weft::weftctl {
namespace {

using base::SecondsText;
using control::ToJson;
using Processes = std::vector<v1::Process>;

struct DumpOptions {
  JobChoice choice;
  std::string trace;
  int last = 10;
};

std::string GroupName(const v1::Group& group) {
  const std::string name =
      group.name().empty() ? absl::StrCat(absl::Hex(group.id())) : group.name();
  if (group.role() == v1::Group::PROXY) return name + " (proxy)";
  return group.role() == v1::Group::POINT_TO_POINT ? name + " (send, recv)" : name;
}

std::string Outcome(const v1::Call& call) {
  if (!call.has_finished_ago()) return call.has_started_ago() ? "unfinished" : "not started";
  if (call.failed()) return "failed";
  return absl::StrCat(SecondsText(call.entered_ago() - call.finished_ago()), ", ", call.path());
}

std::string Text(const Processes& processes, int last) {
  Table table = {{"RANK", "COMMUNICATOR", "NUMBER", "CALL", "ENTERED", "OUTCOME"}};
  for (const v1::Process& process : processes) {
    for (const v1::Group& group : process.groups()) {
      for (int i = std::max(0, group.calls_size() - last); i < group.calls_size(); ++i) {
        const v1::Call& call = group.calls(i);
        table.push_back({absl::StrCat(process.rank()), GroupName(group),
                         absl::StrCat(call.sequence()), call.call(),
                         SecondsText(call.entered_ago() + process.report_age()) + " ago",
                         Outcome(call)});
      }
    }
  }
  return Render(table);
}

// The Trace Event Format: a process for each rank, and a thread for each communicator. Calls that
// overlap there start when the one before ends, since slices of one thread must nest.
void WriteTrace(const Processes& processes, std::ostream& out) {
  double origin = 0;
  for (const v1::Process& process : processes) {
    origin = std::max(origin, process.started_ago() + process.report_age());
  }
  const char* comma = "";
  const auto event = [&](int pid, int tid, const std::string& fields) {
    out << std::exchange(comma, ",\n")
        << absl::StrFormat(R"({"pid":%d,"tid":%d,%s})", pid, tid, fields);
  };
  const auto title = [](const char* kind, const std::string& name) {
    return absl::StrFormat(R"("ph":"M","name":"%s","args":{"name":%s})", kind, ToJson(name));
  };
  out << R"({"traceEvents":[)";
  int pid = 0;
  int tid = 0;
  for (const v1::Process& process : processes) {
    event(++pid, 0,
          title("process_name", absl::StrCat("rank ", process.rank(), " on ", process.pod())));
    const auto micros = [&](double ago) {
      return static_cast<int64_t>((origin - ago - process.report_age()) * 1e6);
    };
    for (const v1::Group& group : process.groups()) {
      event(pid, ++tid, title("thread_name", GroupName(group)));
      int64_t end = 0;
      for (const v1::Call& call : group.calls()) {
        const int64_t begin = std::max(end, micros(call.entered_ago()));
        end = std::max(begin,
                       micros(call.has_finished_ago() ? call.finished_ago() : process.ended_ago()));
        event(pid, tid,
              absl::StrFormat(
                  R"("ph":"X","name":%s,"ts":%d,"dur":%d,"args":{"number":%d,"outcome":%s})",
                  ToJson(call.call()), begin, end - begin, call.sequence(), ToJson(Outcome(call))));
      }
    }
  }
  out << "]}\n";
}

cli::Outcome Dump(const DumpOptions& options, const Globals& globals) {
  if (options.last < 1) return absl::InvalidArgumentError("--last must be at least 1");
  WEFT_ASSIGN_OR_RETURN(const auto admin, ConnectAdmin(globals));
  Processes processes;
  WEFT_RETURN_IF_ERROR(admin->Dump(options.choice.request(),
                                   [&](const v1::Process& one) { processes.push_back(one); }));
  if (!options.trace.empty()) {
    std::ofstream file(options.trace);
    WriteTrace(processes, file);
    if (!file.flush()) return base::ErrnoError("writing " + options.trace);
  } else if (globals.json) {
    const auto format = [](std::string* out, const v1::Process& one) { *out += ToJson(one); };
    std::cout << R"({"processes":[)" << absl::StrJoin(processes, ",", format) << "]}\n";
  } else {
    std::cout << Text(processes, options.last);
  }
  return 0;
}

}  // namespace

void AddDump(cli::Command weftctl, const Globals& globals) {
  cli::Command dump =
      weftctl.Subcommand("dump", "Show every rank's recent collectives, dead ranks included",
                         "weftctl dump llama\nweftctl dump llama --previous --trace llama.json");
  auto options = std::make_shared<DumpOptions>();
  options->choice.Declare(dump);
  dump.Option("--last", options->last,
              "Calls to show of each communicator; JSON and traces have all");
  dump.Option("--trace", options->trace, "Write a file for ui.perfetto.dev instead");
  dump.Action([options, &globals] { return Dump(*options, globals); });
}

}  // namespace weft::weftctl
