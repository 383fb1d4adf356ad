// Command lines with subcommands. It wraps CLI11, which is slow to compile, so that each subcommand
// can have a file of its own:
//
//   void AddGreet(cli::Command program) {
//     cli::Command greet = program.Subcommand("greet", "Says hello", "weftctl greet Ada");
//     auto name = std::make_shared<std::string>();
//     greet.Required("NAME", *name, "Whom to greet");
//     greet.Action([name] { return Greet(*name); });
//   }
#ifndef WEFT_TOOLS_CLI_COMMAND_H_
#define WEFT_TOOLS_CLI_COMMAND_H_

#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
}  // namespace CLI

namespace weft::cli {

// The exit code, or an error to print.
using Outcome = absl::StatusOr<int>;

// Exit code 1 is left for commands that worked and bring bad news.
inline constexpr int kErrorExit = 2;

// A handle to the program or to one of its subcommands. Variables must outlive the parsing, and
// what they hold beforehand is the default. A name without dashes is a positional argument.
class Command {
 public:
  // Lets `declare` add subcommands, parses, runs the chosen action and returns the exit code.
  static int Main(int argc, char** argv, const std::string& name, const std::string& summary,
                  const std::string& examples, const std::function<void(Command)>& declare);

  // `examples` has one command a line. The parent's options may also follow the subcommand.
  Command Subcommand(const std::string& name, const std::string& summary,
                     const std::string& examples);

  template <typename T>
  void Option(const std::string& name, T& value, const std::string& help) {
    Add(name, &value, help, /*required=*/false);
  }
  template <typename T>
  void Required(const std::string& name, T& value, const std::string& help) {
    Add(name, &value, help, /*required=*/true);
  }
  void Flag(const std::string& name, bool& value, const std::string& help);
  // Such as "500ms" or "2m".
  void Duration(const std::string& name, Nanos& value, const std::string& help);
  // Bits per second, such as "25G", as Mbit/s. A default of 0 is not shown.
  void Speed(const std::string& name, uint32_t& mbps, const std::string& help);
  // Such as "64M".
  void Bytes(const std::string& name, uint64_t& bytes, const std::string& help);
  // Everything from the first positional argument on, options included.
  void Rest(std::vector<std::string>& words);

  // Whether the command line has that option. Only once it is parsed.
  bool Given(const std::string& name) const;

  void Action(std::function<Outcome()> action);

 private:
  using Variable = std::variant<std::string*, int*, double*>;

  Command(CLI::App* app, std::function<Outcome()>* chosen) : app_(app), chosen_(chosen) {}
  void Add(const std::string& name, Variable variable, const std::string& help, bool required);

  CLI::App* app_;
  std::function<Outcome()>* chosen_;
};

}  // namespace weft::cli

#endif  // WEFT_TOOLS_CLI_COMMAND_H_
