#include "tools/weftctl/gain.h"

#include <iostream>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "control/admin/json.h"
#include "tools/weftctl/admin.h"
#include "tools/weftctl/verbs.h"

namespace weft::weftctl {
namespace {

std::string PathsText(const v1::Gain& gain) {
  std::multimap<double, std::string, std::greater<>> by_share;
  for (const auto& [path, share] : gain.paths()) by_share.emplace(share, path);
  std::vector<std::string> parts;
  for (const auto& [share, path] : by_share)
    parts.push_back(absl::StrFormat("%s %.0f%%", path, 100 * share));
  return parts.empty() ? "none" : absl::StrJoin(parts, ", ");
}

std::string WireText(const v1::Gain& gain) {
  const auto wire = static_cast<double>(gain.wire_bytes());
  const auto ring = static_cast<double>(gain.ring_bytes());
  if (ring == 0) return base::BytesText(wire);
  return absl::StrCat(base::BytesText(wire), ", where a plain ring would send ",
                      base::BytesText(ring),
                      wire > 0 ? absl::StrFormat(" (%.2fx as much)", ring / wire) : "");
}

cli::Outcome Gain(const JobChoice& choice, const Globals& globals) {
  WEFT_ASSIGN_OR_RETURN(const auto admin, ConnectAdmin(globals));
  WEFT_ASSIGN_OR_RETURN(const v1::Job job, admin->GetJob(choice.request()));
  if (!job.has_gain()) return absl::UnimplementedError("that service is of release 1; upgrade it");
  std::cout << (globals.json ? control::ToJson(job.gain()) + "\n" : GainText(job.gain()));
  return 0;
}

}  // namespace

std::string GainText(const v1::Gain& gain) {
  std::string text;
  const auto line = [&](const char* label, const std::string& value) {
    absl::StrAppendFormat(&text, "%-13s%s\n", label, base::Printable(value));
  };
  line("path", PathsText(gain));
  line("codec", gain.codec() == "none"
                    ? gain.codec()
                    : absl::StrFormat("%s, %.2fx", gain.codec(), gain.shrinkage()));
  line("on the wire", WireText(gain));
  if (!gain.unused().empty()) line("unused", gain.unused());
  line("held up by",
       gain.limit() == "unknown" ? "not known: " + gain.limit_text() : gain.limit_text());
  line("best change", gain.change_text());
  return text;
}

void AddGain(cli::Command weftctl, const Globals& globals) {
  cli::Command gain = weftctl.Subcommand(
      "gain", "Say whether Weft helps a job, what holds it up, and what would help most",
      "weftctl gain llama\nweftctl gain llama --json");
  auto choice = std::make_shared<JobChoice>();
  choice->Declare(gain);
  gain.Action([choice, &globals] { return Gain(*choice, globals); });
}

}  // namespace weft::weftctl
