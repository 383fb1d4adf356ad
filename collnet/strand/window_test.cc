#include "collnet/strand/window.h"

#include <deque>

#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

constexpr uint64_t kChunk = 16 << 10;

// Keeps the window full on a link of that speed and round trip, and returns where it settles.
uint64_t Settle(Window& window, uint64_t mbps, Nanos round_trip, Nanos& now) {
  std::deque<Nanos> finishes;
  Nanos link_free = now;
  for (int chunk = 0; chunk < 50000; ++chunk) {
    while (!window.HasRoom(kChunk)) {
      window.Full(now);
      now = finishes.front();
      finishes.pop_front();
      window.Close(kChunk);
    }
    window.Open(kChunk);
    link_free = std::max(link_free, now) + static_cast<Nanos>(kChunk * 8 * kMicrosecond / mbps);
    finishes.push_back(link_free + round_trip);
  }
  window.Close(finishes.size() * kChunk);
  window.Starved();
  now = finishes.back();
  return window.limit();
}

// The milliseconds of the link that a new window comes to hold.
double Holds(uint64_t mbps, Nanos round_trip) {
  Window window;
  Nanos now = kSecond;
  return static_cast<double>(Settle(window, mbps, round_trip, now)) * 8 / 1000 /
         static_cast<double>(mbps);
}

TEST(WindowTest, HoldsSixMillisecondsOfTheLink) {
  EXPECT_NEAR(Holds(1000, 50 * kMicrosecond), 6, 0.5);
  EXPECT_NEAR(Holds(25000, 50 * kMicrosecond), 6, 0.5);
}

TEST(WindowTest, CoversALongRoundTrip) { EXPECT_NEAR(Holds(1000, 20 * kMillisecond), 30, 4); }

TEST(WindowTest, FollowsALinkThatChangesWithinItsBounds) {
  Window window;
  Nanos now = kSecond;
  EXPECT_EQ(Settle(window, 400000, kMicrosecond, now), 64 << 20);
  EXPECT_EQ(Settle(window, 10, kMicrosecond, now), 256 << 10);
}

TEST(WindowTest, AnIdleSpellSaysNothingOfTheLink) {
  Window window;
  const uint64_t limit = window.limit();
  window.Open(limit);
  window.Full(kSecond);
  window.Close(limit);
  window.Starved();
  window.Open(limit);
  window.Full(100 * kSecond);
  EXPECT_EQ(window.limit(), limit);
}

TEST(WindowTest, AlwaysHasRoomForTwoRounds) {
  Window window;
  window.Open(3 << 20);
  EXPECT_TRUE(window.HasRoom(2 << 20));
  EXPECT_FALSE(window.HasRoom(1 << 20));
}

}  // namespace
}  // namespace weft::collnet
