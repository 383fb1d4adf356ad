#include <algorithm>
#include <chrono>
#include <iostream>
#include <memory>
#include <set>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/log.h"
#include "base/text.h"
#include "control/admin/json.h"
#include "control/proto/reducers.grpc.pb.h"
#include "control/rpc/caller.h"
#include "tools/weftctl/table.h"
#include "tools/weftctl/verbs.h"

namespace weft::weftctl {
namespace {

using Caller = rpc::Caller<v1::Reducers>;

struct DrainOptions {
  std::string name;
  bool undo = false;
  Nanos wait = 30 * kSecond;
};

absl::StatusOr<v1::ListReducersResponse> List(Caller& caller, const Globals& globals) {
  return caller.Call(&v1::Reducers::Stub::ListReducers, v1::ListReducersRequest(), globals.timeout);
}

void Print(const v1::ListReducersResponse& list, bool json) {
  Table table = {{"NAME", "STATE", "CAPACITY", "LOAD", "THREADS", "MEMORY", "GROUPS", "JOBS"}};
  for (const v1::ReducerStatus& reducer : list.reducers()) {
    std::set<std::string> jobs;
    for (const v1::LeaseStatus& lease : reducer.leases()) jobs.insert(lease.job());
    const char* drain = reducer.leases().empty() ? "drained" : "draining";
    table.push_back(
        {reducer.name(), reducer.draining() ? drain : "serving",
         base::SpeedText(std::min(reducer.link_mbps(), reducer.cpu_mbps())),
         base::SpeedText(reducer.load_mbps()), absl::StrCat(reducer.threads()),
         absl::StrCat(base::BytesText(static_cast<double>(reducer.memory_used_bytes())), " of ",
                      base::BytesText(static_cast<double>(reducer.memory_budget_bytes()))),
         absl::StrCat(reducer.leases_size()), absl::StrJoin(jobs, ", ")});
  }
  std::cout << (json ? control::ToJson(list) + "\n" : Render(table));
}

cli::Outcome Drain(const DrainOptions& options, const Globals& globals) {
  Caller caller(globals.coordinator);
  v1::DrainRequest request;
  request.set_name(base::Printable(options.name));
  request.set_undo(options.undo);
  WEFT_RETURN_IF_ERROR(caller.Call(&v1::Reducers::Stub::Drain, request, globals.timeout).status());
  const Nanos deadline = base::Now() + options.wait;
  while (true) {
    WEFT_ASSIGN_OR_RETURN(const v1::ListReducersResponse all, List(caller, globals));
    v1::ListReducersResponse named;
    bool done = true;
    for (const v1::ReducerStatus& reducer : all.reducers()) {
      if (reducer.name() != request.name()) continue;
      *named.add_reducers() = reducer;
      done &= options.undo ? !reducer.draining() : reducer.draining() && reducer.leases().empty();
    }
    if (done || base::Now() >= deadline) {
      Print(named, globals.json);
      if (!done) std::cerr << "weftctl: --wait has passed; the reducer is still at it\n";
      return done ? 0 : 1;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

}  // namespace

void AddReducerVerbs(cli::Command weftctl, const Globals& globals) {
  weftctl.Subcommand("reducers", "List the reducers and their load", "weftctl reducers")
      .Action([&globals]() -> cli::Outcome {
        Caller caller(globals.coordinator);
        WEFT_ASSIGN_OR_RETURN(const v1::ListReducersResponse list, List(caller, globals));
        Print(list, globals.json);
        return 0;
      });

  cli::Command drain =
      weftctl.Subcommand("drain", "Move every group off a reducer, with no failed collective",
                         "weftctl drain reducer-3\nweftctl drain reducer-3 --undo");
  auto options = std::make_shared<DrainOptions>();
  drain.Required("NAME", options->name, "As `weftctl reducers` shows it");
  drain.Flag("--undo", options->undo, "Let it take groups again");
  drain.Duration("--wait", options->wait, "How long to wait for the groups to leave");
  drain.Action([options, &globals] { return Drain(*options, globals); });
}

}  // namespace weft::weftctl
