#include "base/text.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace weft::base {
namespace {

std::string Quantity(double value, const char* unit) {
  return value < 9.95 ? absl::StrFormat("%.2g %s", value, unit)
                      : absl::StrFormat("%.0f %s", value, unit);
}

}  // namespace

std::string RanksText(std::vector<int> ranks) {
  std::ranges::sort(ranks);
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  std::string text = ranks.size() == 1 ? "rank " : "ranks ";
  for (size_t first = 0; first < ranks.size();) {
    if (text.size() > 400) return absl::StrCat(text, " and ", ranks.size() - first, " more");
    size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] - 1 == ranks[last]) ++last;
    if (last == first + 1) last = first;  // Two read better as "2, 3".
    absl::StrAppend(&text, first == 0 ? "" : ", ", ranks[first]);
    if (last > first) absl::StrAppend(&text, "-", ranks[last]);
    first = last + 1;
  }
  return text;
}

std::string DurationText(Nanos duration) {
  const auto nanos = static_cast<double>(duration);
  if (duration >= kSecond) return Quantity(nanos / kSecond, "s");
  if (duration >= kMillisecond) return Quantity(nanos / kMillisecond, "ms");
  return Quantity(nanos / kMicrosecond, "us");
}

std::string SecondsText(double seconds) {
  return DurationText(seconds > 0 ? static_cast<Nanos>(std::min(seconds, 1e9) * kSecond) : 0);
}

std::string BytesText(double bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  size_t unit = 0;
  for (; bytes >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return Quantity(bytes, kUnits[unit]);
}

std::string SpeedText(double mbps) {
  return mbps < 1000 ? Quantity(mbps, "Mbit/s") : Quantity(mbps / 1000, "Gbit/s");
}

}  // namespace weft::base
