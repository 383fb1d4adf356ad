#include <algorithm>
#include <chrono>
#include <iostream>
#include <memory>
#include <set>
#include <string>
#include <thread>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "control/proto/reducers.grpc.pb.h"
#include "control/rpc/caller.h"
#include "control/text.h"
#include "google/protobuf/json/json.h"
#include "metrics/log.h"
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

cli::Outcome Print(const v1::ListReducersResponse& list, bool json) {
  if (json) {
    std::string text;
    google::protobuf::json::PrintOptions options;
    options.always_print_fields_with_no_presence = true;
    options.preserve_proto_field_names = true;
    WEFT_RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(list, &text, options));
    std::cout << text << "\n";
    return 0;
  }
  constexpr char kRow[] = "%-24s %-9s %12s %12s %7s %19s %6s  %s\n";
  std::cout << absl::StrFormat(kRow, "NAME", "STATE", "CAPACITY", "LOAD", "THREADS", "MEMORY",
                               "GROUPS", "JOBS");
  for (const v1::ReducerStatus& reducer : list.reducers()) {
    std::set<std::string> jobs;
    for (const v1::LeaseStatus& lease : reducer.leases())
      jobs.insert(metrics::Printable(lease.job()));
    const char* drain = reducer.leases().empty() ? "drained" : "draining";
    std::cout << absl::StrFormat(
        kRow, metrics::Printable(reducer.name()), reducer.draining() ? drain : "serving",
        control::SpeedText(std::min(reducer.link_mbps(), reducer.cpu_mbps())),
        control::SpeedText(reducer.load_mbps()), absl::StrCat(reducer.threads()),
        absl::StrCat(control::BytesText(static_cast<double>(reducer.memory_used_bytes())), " of ",
                     control::BytesText(static_cast<double>(reducer.memory_budget_bytes()))),
        absl::StrCat(reducer.leases_size()), absl::StrJoin(jobs, ", "));
  }
  return 0;
}

cli::Outcome Drain(const DrainOptions& options, const Globals& globals) {
  Caller caller(globals.coordinator);
  v1::DrainRequest request;
  request.set_name(metrics::Printable(options.name));
  request.set_undo(options.undo);
  WEFT_RETURN_IF_ERROR(caller.Call(&v1::Reducers::Stub::Drain, request, globals.timeout).status());
  const Nanos deadline = os::Now() + options.wait;
  while (true) {
    WEFT_ASSIGN_OR_RETURN(const v1::ListReducersResponse all, List(caller, globals));
    v1::ListReducersResponse named;
    bool done = true;
    for (const v1::ReducerStatus& reducer : all.reducers()) {
      if (reducer.name() != request.name()) continue;
      *named.add_reducers() = reducer;
      done &= options.undo ? !reducer.draining() : reducer.draining() && reducer.leases().empty();
    }
    if (done || os::Now() >= deadline) {
      WEFT_RETURN_IF_ERROR(Print(named, globals.json).status());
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
        return Print(list, globals.json);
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
