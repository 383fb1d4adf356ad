#include "control/coordinator/meetings.h"

#include <deque>
#include <optional>
#include <utility>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::control {
namespace {

using testing::HasSubstr;

class MeetingsTest : public testing::Test {
 protected:
  using Outcome = std::optional<absl::StatusOr<Meetings::Roster>>;

  const Outcome& Join(int rank, int size,
                      const std::function<void(Meetings::Arrival&)>& change = {}) {
    Outcome& outcome = outcomes_.emplace_back();
    Meetings::Arrival arrival{.key = {.job = "job"},
                              .rank = rank,
                              .size = size,
                              .contact = {std::to_string(rank)},
                              .nonce = outcomes_.size(),
                              .deadline = kSecond,
                              .call = &outcome,
                              .reply = [&outcome](const auto& roster) { outcome = roster; }};
    if (change) change(arrival);
    meetings_.Join(std::move(arrival), ++now_);
    return outcome;
  }
  static std::string Text(const Outcome& outcome) {
    if (!outcome.has_value()) return "waiting";
    return outcome->ok() ? ***outcome : outcome->status().ToString();
  }

  // As the process with that nonce.
  const Outcome& As(uint64_t nonce, int rank, int size) {
    return Join(rank, size, [&](auto& arrival) {
      arrival.nonce = nonce;
      arrival.contact.handle = std::to_string(nonce);
      arrival.deadline = 100 * kSecond;
    });
  }
  void Pass(Nanos time) { meetings_.Expire(now_ += time); }

  Nanos now_ = 0;
  std::deque<Outcome> outcomes_;
  Meetings meetings_{[](uint64_t /*group_id*/, const std::vector<transport::Contact>& contacts) {
    std::string roster;
    for (const transport::Contact& contact : contacts) roster += contact.handle;
    return roster;
  }};
};

TEST_F(MeetingsTest, AllGetTheContactsInRankOrderOnceTheLastHasCome) {
  const Outcome& first = Join(2, 3);
  Join(0, 3);
  EXPECT_EQ(Text(first), "waiting");
  EXPECT_EQ(Text(Join(1, 3)), "012");
  EXPECT_EQ(Text(first), "012");
  EXPECT_EQ(Text(Join(2, 3, [](auto& again) { again.nonce = 1; })), "012");
}

TEST_F(MeetingsTest, RanksWithNoWireVersionInCommonAreRefusedByName) {
  const auto first = [](auto& arrival) { arrival.wire_versions = {1, 2}, arrival.nonce = 0; };
  Join(0, 3, first);
  EXPECT_THAT(
      Text(Join(1, 3, [](auto& arrival) { arrival.wire_versions = {3, 4}; })),
      HasSubstr(
          "UNIMPLEMENTED: rank 1 speaks wire versions 3 to 4, but rank 0 speaks versions 1 to 2"));
  EXPECT_EQ(Text(Join(1, 3, [](auto& arrival) { arrival.wire_versions = {2, 4}; })), "waiting");
}

TEST_F(MeetingsTest, ARankThatHasWaitedCountsOnlyOnceItHasCalledAgain) {
  const Outcome& first = As(1, 0, 2);
  Pass(kSecond);
  const Outcome& last = As(2, 1, 2);
  EXPECT_THAT(Text(first), HasSubstr("UNAVAILABLE"));
  EXPECT_EQ(Text(last), "waiting");
  EXPECT_TRUE(meetings_.incomplete().at(0).missing.empty());
  EXPECT_EQ(Text(As(1, 0, 2)), "12");
  EXPECT_EQ(Text(last), "12");
}

TEST_F(MeetingsTest, RanksThatAreSlowToCallAgainStillMeet) {
  As(1, 0, 3);
  As(2, 1, 3);
  Pass(kSecond);
  As(3, 2, 3);
  Pass(4 * kSecond);
  As(1, 0, 3);
  Pass(kSecond);
  EXPECT_EQ(Text(As(2, 1, 3)), "123");
}

TEST_F(MeetingsTest, AGhostGivesWayToItsRankOrToAnotherSize) {
  uint64_t nonce = 0;
  for (const int size : {2, 3}) {
    As(nonce + 1, 0, size);
    EXPECT_THAT(Text(As(nonce + 2, 0, 2)), HasSubstr("UNAVAILABLE"));
    Pass(4 * kSecond);
    As(nonce + 2, 0, 2);
    EXPECT_EQ(Text(As(nonce + 3, 1, 2)), std::to_string(nonce + 2) + std::to_string(nonce + 3));
    nonce += 3;
  }
}

TEST_F(MeetingsTest, ARankThatLivesKeepsItsPlace) {
  As(1, 0, 2);
  EXPECT_THAT(Text(As(2, 0, 2)), HasSubstr("UNAVAILABLE"));
  const Outcome& back = As(1, 0, 2);
  EXPECT_THAT(Text(As(2, 0, 2)), HasSubstr("duplicate rank 0"));
  EXPECT_EQ(Text(back), "waiting");
}

TEST_F(MeetingsTest, AnotherAttemptIsAnotherMeeting) {
  const Outcome& first = Join(0, 2);
  Join(1, 2, [](auto& arrival) { arrival.key.attempt = "1"; });
  EXPECT_EQ(Text(first), "waiting");
}

TEST_F(MeetingsTest, ATimeoutTellsWhoNeverCameFromWhoLeft) {
  const Outcome& first = Join(0, 4);
  meetings_.Leave({.job = "job"}, 1, &Join(1, 4));
  meetings_.Expire(kSecond - 1);
  EXPECT_EQ(Text(first), "waiting");
  meetings_.Expire(kSecond);
  EXPECT_THAT(Text(first), HasSubstr("missing ranks 2, 3; rank 1 joined but left"));
  EXPECT_TRUE(meetings_.incomplete().empty());
}

}  // namespace
}  // namespace weft::control
