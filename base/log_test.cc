#include "base/log.h"

#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::base {
namespace {

TEST(PrintableTest, KeepsTextAndEscapesControls) {
  EXPECT_EQ(Printable("pod \"é\" 訓練 🚀"), "pod \"é\" 訓練 🚀");
  EXPECT_EQ(Printable("a\nb\x1b[2J\x7f"), "a\\x0ab\\x1b[2J\\x7f");
  EXPECT_EQ(Printable("\xc2\x9b"), "\\xc2\\x9b");  // The one-character form of ESC [.
  EXPECT_EQ(Printable("\xff\xe0\x80\x80\xe8"), "\\xff\\xe0\\x80\\x80\\xe8");
  EXPECT_EQ(Printable(Printable("\n")), "\\x0a");
}

TEST(LogTest, SinkGetsPrintableLinesAtOrAboveTheLevel) {
  static std::vector<std::string> lines;
  SetLogSink([](LogLevel, const char* line) { lines.emplace_back(line); });
  SetLogLevel(LogLevel::kWarning);
  LogInfo("dropped");
  LogWarning("one\ntwo");
  SetLogSink(nullptr);
  EXPECT_THAT(lines, testing::ElementsAre("one\\x0atwo"));
}

}  // namespace
}  // namespace weft::base
