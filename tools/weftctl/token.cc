#include <iostream>
#include <memory>
#include <string>

#include "base/status.h"
#include "control/rpc/gate.h"
#include "tools/weftctl/verbs.h"

namespace weft::weftctl {

void AddToken(cli::Command weftctl, const Globals& globals) {
  struct Options {
    std::string job;
    std::string tokens = "/etc/weft/tokens";
  };
  cli::Command token =
      weftctl.Subcommand("token", "Print a job's token, from the coordinator's key",
                         "weftctl token llama --tokens /etc/weft/tokens");
  auto options = std::make_shared<Options>();
  token.Required("JOB", options->job, "As in WEFT_JOB");
  token.Option("--tokens", options->tokens, "The coordinator's --tokens");
  token.Action([options, &globals]() -> cli::Outcome {
    if (options->job.empty()) return absl::InvalidArgumentError("the job's name is empty");
    WEFT_ASSIGN_OR_RETURN(const std::string text,
                          rpc::Gate::TokenOfJob(options->tokens, options->job));
    std::cout << (globals.json ? R"({"token":")" + text + R"("})" : text) << "\n";
    return 0;
  });
}

}  // namespace weft::weftctl
