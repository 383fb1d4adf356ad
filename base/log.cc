#include "base/log.h"

#include <array>
#include <atomic>
#include <cstdio>
#include <mutex>
#include <set>

#include "absl/base/no_destructor.h"
#include "absl/strings/str_cat.h"

namespace weft::base {
namespace {

std::atomic<LogSink> log_sink{nullptr};
std::atomic<LogLevel> log_level{LogLevel::kInfo};

// The length of the printable character that starts `text`, or 0 if there is none.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  const size_t length = 2 + static_cast<size_t>(lead >= 0xe0) + static_cast<size_t>(lead >= 0xf0);
  if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return 0;
  uint32_t code = lead & (0x7fU >> length);
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<uint8_t>(text[i]);
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3fU);
  }
  // Below these lie overlong forms and the C1 controls.
  constexpr std::array<uint32_t, 3> kLeast = {0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code < kLeast[length - 2] || code > 0x10ffff || surrogate || reorders ? 0 : length;
}

}  // namespace

void SetLogSink(LogSink sink) { log_sink.store(sink); }

void SetLogLevel(LogLevel level) { log_level.store(level); }

void Log(LogLevel level, std::string_view text) {
  if (level > log_level.load(std::memory_order_relaxed)) return;
  if (const LogSink sink = log_sink.load(); sink != nullptr) {
    sink(level, Printable(text).c_str());
    return;
  }
  constexpr std::array<std::string_view, 4> kNames = {"error", "warning", "info", "debug"};
  // One write, so that lines from several ranks do not interleave.
  const std::string line =
      absl::StrCat("weft ", kNames[static_cast<size_t>(level)], ": ", Printable(text), "\n");
  (void)std::fwrite(line.data(), 1, line.size(), stderr);
}

void LogWarningOnce(std::string_view text) {
  static absl::NoDestructor<std::mutex> mutex;
  static absl::NoDestructor<std::set<std::string>> said;
  const std::scoped_lock lock(*mutex);
  if (said->emplace(text).second) LogWarning(text);
}

std::string Printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    if (const size_t length = PrintableLength(text); length > 0) {
      result.append(text.substr(0, length));
      text.remove_prefix(length);
    } else {
      absl::StrAppend(&result, "\\x", absl::Hex(static_cast<uint8_t>(text[0]), absl::kZeroPad2));
      text.remove_prefix(1);
    }
  }
  return result;
}

}  // namespace weft::base
