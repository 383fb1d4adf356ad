#include "transport/loop/slack.h"

#include "gtest/gtest.h"

namespace weft::transport {
namespace {

void Move(Slack& slack, int mebibytes) {
  for (int i = 0; i < mebibytes; ++i) slack.AddBytes(1 << 20);
}

TEST(SlackTest, ALoopThatWaitsBetweenBurstsKeepsItsWholeDuty) {
  Slack slack;
  for (int burst = 0; burst < 20; ++burst) {
    slack.AddIdle(10 * kMillisecond);
    Move(slack, 3);
    EXPECT_EQ(slack.duty(), 255);
  }
}

TEST(SlackTest, OneLongWaitDoesNotHideABusyCore) {
  Slack slack;
  slack.AddIdle(kSecond);
  Move(slack, 8);
  EXPECT_EQ(slack.duty(), 1);
}

TEST(SlackTest, PausesBetweenCollectivesAreNoSlack) {
  Slack slack;
  for (int call = 0; call < 8; ++call) {
    slack.AddIdle(kSecond);
    slack.ForgetPause();
    Move(slack, 1);
  }
  EXPECT_EQ(slack.duty(), 1);
}

TEST(SlackTest, PiecesAreDrawnByTheLesserDuty) {
  Slack slack;
  int drawn = 0;
  for (int piece = 0; piece < 255; ++piece) drawn += static_cast<int>(slack.Draw(51));
  EXPECT_EQ(drawn, 51);
}

}  // namespace
}  // namespace weft::transport
