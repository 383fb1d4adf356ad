#include "tools/cli/command.h"

#include <algorithm>
#include <iostream>

#include "CLI/CLI.hpp"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "base/log.h"
#include "base/release.h"
#include "base/units.h"

namespace weft::cli {
namespace {

std::string Footer(const std::string& examples) {
  return absl::StrCat("Examples:\n  ", absl::StrReplaceAll(examples, {{"\n", "\n  "}}));
}

int Fail(const std::string& program, std::string_view message) {
  std::cerr << absl::StrCat(program, ": ", base::Printable(message), "\n");
  return kErrorExit;
}

// For shell completion: what may follow the words typed so far.
void PrintWords(const CLI::App& program, const std::vector<std::string>& typed) {
  const auto subcommands = program.get_subcommands([](const CLI::App*) { return true; });
  const auto chosen = std::ranges::find_first_of(subcommands, typed, {}, &CLI::App::get_name);
  std::vector<const CLI::Option*> options = program.get_options();
  if (chosen == subcommands.end()) {
    for (const CLI::App* subcommand : subcommands) std::cout << subcommand->get_name() << "\n";
  } else {
    std::ranges::copy((*chosen)->get_options(), std::back_inserter(options));
  }
  for (const CLI::Option* option : options) {
    for (const std::string& name : option->get_lnames()) std::cout << "--" << name << "\n";
  }
}

template <typename T>
CLI::Option* AddParsed(CLI::App& app, const std::string& name, T& value,
                       absl::StatusOr<T> (*parser)(std::string_view), const std::string& help) {
  const auto parse = [name, &value, parser](const std::string& text) {
    const absl::StatusOr<T> parsed = parser(text);
    if (!parsed.ok()) {
      throw CLI::ValidationError(name, absl::StrCat("'", text, "': ", parsed.status().message()));
    }
    value = *parsed;
  };
  return app.add_option_function<std::string>(name, parse, help);
}

}  // namespace

int Command::Main(int argc, char** argv, const std::string& name, const std::string& summary,
                  const std::string& examples, const std::function<void(Command)>& declare) {
  CLI::App app(summary, name);
  std::function<Outcome()> chosen;
  app.get_formatter()->enable_footer_formatting(false);
  app.footer(Footer(examples));
  app.set_version_flag("--version", absl::StrCat(name, " ", kVersion));
  app.require_subcommand(0, 1);
  declare(Command(&app, &chosen));
  if (argc >= 2 && std::string_view(argv[1]) == "--words") {
    PrintWords(app, {argv + 2, argv + argc});
    return 0;
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return Fail(name, absl::StrCat(error.what(), "; see --help"));
  }
  if (!chosen) {
    std::cerr << app.help();
    return kErrorExit;
  }
  const Outcome outcome = chosen();
  return outcome.ok() ? *outcome : Fail(name, outcome.status().message());
}

Command Command::Subcommand(const std::string& name, const std::string& summary,
                            const std::string& examples) {
  return {app_->add_subcommand(name, summary)->fallthrough()->footer(Footer(examples)), chosen_};
}

void Command::Add(const std::string& name, Variable variable, const std::string& help,
                  bool required) {
  CLI::Option* option =
      std::visit([&](auto* value) { return app_->add_option(name, *value, help); }, variable);
  if (required) {
    option->required();
  } else {
    option->capture_default_str();
  }
}

void Command::Flag(const std::string& name, bool& value, const std::string& help) {
  app_->add_flag(name, value, help);
}

void Command::Duration(const std::string& name, Nanos& value, const std::string& help) {
  AddParsed(*app_, name, value, base::ParseDuration, help)
      ->type_name("DURATION")
      ->default_str(absl::FormatDuration(absl::Nanoseconds(value)));
}

void Command::Speed(const std::string& name, uint32_t& mbps, const std::string& help) {
  AddParsed(*app_, name, mbps, base::ParseMbps, help)
      ->type_name("SPEED")
      ->default_str(mbps == 0 ? "" : absl::StrCat(mbps, "M"));
}

void Command::Bytes(const std::string& name, uint64_t& bytes, const std::string& help) {
  AddParsed(*app_, name, bytes, base::ParseBytes, help)
      ->type_name("SIZE")
      ->default_str(absl::StrCat(bytes >> 20, "M"));
}

void Command::Rest(std::vector<std::string>& words) {
  // Not a positional option, which would split a word such as "[a,b]".
  app_->fallthrough(false)->prefix_command()->parse_complete_callback([app = app_, &words] {
    words = app->remaining();
    if (!words.empty() && words[0] == "--") {
      words.erase(words.begin());
    } else if (!words.empty() && words[0].starts_with('-')) {
      throw CLI::ExtrasError({words[0]});
    }
  });
}

bool Command::Given(const std::string& name) const { return app_->count(name) > 0; }

void Command::Action(std::function<Outcome()> action) {
  app_->final_callback([chosen = chosen_, action = std::move(action)] { *chosen = action; });
}

}  // namespace weft::cli
