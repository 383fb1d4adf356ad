#include <csignal>
#include <fstream>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "tools/e2e/services.h"

namespace weft::e2e {
namespace {

using ::testing::HasSubstr;

std::vector<std::string> TwoShells(const std::string& script) {
  return {kWeftctl, "run", "-n", "2", "--grace", "300ms", "--", "sh", "-c", script};
}

bool Running(const std::string& pid) {
  std::string stat;
  std::getline(std::ifstream("/proc/" + pid + "/stat"), stat);
  return !stat.empty() && stat.find(") Z") == std::string::npos;
}

TEST(Run, SetsEachRanksEnvironment) {
  const Result result = e2e::Run(TwoShells("echo $RANK/$WORLD_SIZE $WEFT_IFNAME $WEFT_COORDINATOR"),
                                 {{"WEFT_IFNAME", "other"}, {"RANK", "7"}});
  EXPECT_EQ(result.code, 0) << result.err;
  EXPECT_THAT(result.out, HasSubstr("0/2 lo 127.0.0.1:"));
  EXPECT_THAT(result.out, HasSubstr("1/2 lo 127.0.0.1:"));
}

TEST(Run, LeavesTheCommandsWordsAlone) {
  const std::string words = "[a,b]|--json|-n|--|run||--help|";
  EXPECT_EQ(e2e::Run({kWeftctl, "run", "-n", "1", "--", "printf", "%s|", "[a,b]", "--json", "-n",
                      "--", "run", "", "--help"})
                .out,
            words);
  EXPECT_EQ(e2e::Run({kWeftctl, "run", "-n", "1", "printf", "%s|", "-n", "3"}).out, "-n|3|");
}

TEST(Run, ReturnsTheFirstFailureAndEndsRanksThatIgnoreSigterm) {
  const Result result = e2e::Run(TwoShells("trap '' TERM; [ $RANK = 1 ] && exit 7; sleep 100"));
  EXPECT_EQ(result.code, 7);
  EXPECT_THAT(result.err, HasSubstr("rank 1 exited with code 7"));
  EXPECT_EQ(e2e::Run(TwoShells("kill -9 $$")).code, 128 + SIGKILL);
}

TEST(Run, PassesOnSignals) {
  Process run({kWeftctl, "run", "-n", "1", "--", "sh", "-c",
               ("trap 'echo poked' USR1; trap 'exit 9' TERM; echo ready; "
                "while [ $((i += 1)) -lt 1000 ]; do sleep 0.1 & wait; done")});
  ASSERT_TRUE(run.Await("ready"));
  run.Signal(SIGUSR1);
  ASSERT_TRUE(run.Await("poked"));
  run.Signal(SIGTERM);
  EXPECT_EQ(run.Wait(), 9);
}

TEST(Run, LeavesNoDescendantHoweverItEnds) {
  for (const int number : {SIGKILL, SIGINT, 0}) {
    Process run({kWeftctl, "run", "-n", "1", "--", "sh", "-c",
                 "setsid sleep 100 & echo daemon $!; read line"});
    const std::string daemon = run.Await("daemon ").value_or("");
    ASSERT_TRUE(Running(daemon));
    if (number == 0) run.Write("go\n");
    run.Signal(number);
    EXPECT_EQ(run.Wait(), number == 0 ? 0 : 128 + number);
    EXPECT_TRUE(Eventually([&] { return !Running(daemon); })) << "after signal " << number;
  }
}

TEST(Run, NamesBadInput) {
  const Result missing = e2e::Run({kWeftctl, "run", "-n", "1", "--", "./no-such-program"});
  EXPECT_EQ(missing.code, 127);
  EXPECT_THAT(missing.err, HasSubstr("cannot run ./no-such-program"));
  EXPECT_THAT(e2e::Run({kWeftctl, "run", "-n", "0", "true"}).err, HasSubstr("-n must be"));
  EXPECT_THAT(e2e::Run({kWeftctl, "run", "-n", "1"}).err, HasSubstr("no command"));
  EXPECT_THAT(e2e::Run({kWeftctl, "run", "-n", "1", "--typo", "true"}).err, HasSubstr("--typo"));
}

}  // namespace
}  // namespace weft::e2e
