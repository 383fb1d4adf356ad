// The process's log: one line per event, to stderr or to a sink that the host provides.
// Every function may be called from any thread.
#ifndef WEFT_BASE_LOG_H_
#define WEFT_BASE_LOG_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace weft::base {

enum class LogLevel : uint8_t { kError, kWarning, kInfo, kDebug };

// Receives lines that are already printable, without a newline. It may be called with a progress
// loop's lock held, so it must not call back into Weft.
using LogSink = void (*)(LogLevel level, const char* line);

// Null restores stderr.
void SetLogSink(LogSink sink);
// Lines less severe than `level` are dropped. The default is kInfo.
void SetLogLevel(LogLevel level);

void Log(LogLevel level, std::string_view text);
inline void LogError(std::string_view text) { Log(LogLevel::kError, text); }
inline void LogWarning(std::string_view text) { Log(LogLevel::kWarning, text); }
// Says nothing if it has said the same before. For text that has few variants.
void LogWarningOnce(std::string_view text);
inline void LogInfo(std::string_view text) { Log(LogLevel::kInfo, text); }
inline void LogDebug(std::string_view text) { Log(LogLevel::kDebug, text); }

// Returns valid UTF-8 in which control characters and malformed bytes are written as \xNN, so that
// text from a user cannot forge a line or drive a terminal. Applying it twice changes nothing.
std::string Printable(std::string_view text);

}  // namespace weft::base

#endif  // WEFT_BASE_LOG_H_
