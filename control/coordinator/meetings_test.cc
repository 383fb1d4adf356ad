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
    meetings_.Join(std::move(arrival), 0);
    return outcome;
  }
  static std::string Text(const Outcome& outcome) {
    if (!outcome.has_value()) return "waiting";
    return outcome->ok() ? ***outcome : outcome->status().ToString();
  }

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
  Join(0, 3, [](auto& arrival) { arrival.wire_versions = {1, 2}; });
  EXPECT_THAT(
      Text(Join(1, 3, [](auto& arrival) { arrival.wire_versions = {3, 4}; })),
      HasSubstr(
          "UNIMPLEMENTED: rank 1 speaks wire versions 3 to 4, but rank 0 speaks versions 1 to 2"));
  EXPECT_EQ(Text(Join(1, 3, [](auto& arrival) { arrival.wire_versions = {2, 4}; })), "waiting");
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
