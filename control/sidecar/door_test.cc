#include "control/sidecar/door.h"

#include <poll.h>
#include <unistd.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "base/encoding.h"
#include "base/unix_socket.h"
#include "collnet/agent/agent.h"
#include "collnet/news_box.h"
#include "control/sidecar/pod.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::control {
namespace {

using testing::HasSubstr;

class DoorTest : public testing::Test {
 protected:
  // What the sidecar answers to a process that announces itself with these bytes.
  agent::ToRank Announce(const std::string& bytes) {
    const auto owner = *agent::Agent::Start(path_ + "-unheard", {});
    const base::Fd socket = *base::ConnectUnix(path_);
    EXPECT_TRUE(base::SendPacket(socket, "\xf0of a later release").value_or(false));
    EXPECT_TRUE(base::SendPacket(socket, bytes, &owner->page_memfd()).value_or(false));
    pollfd entry{.fd = socket.get(), .events = POLLIN};
    poll(&entry, 1, 60'000);
    return agent::DecodeToRank(base::ReceivePacket(socket)->value().bytes).value();
  }

  const std::string path_ = absl::StrCat("@weft-door-test-", getpid());
  Pod pod_{{.default_job = "job"}};
  const std::unique_ptr<Door> door_ = *Door::Open({.path = path_, .on_change = [] {}}, pod_);
};

TEST_F(DoorTest, WelcomesAnEarlierAndALaterRelease) {
  const std::string later = agent::Encode(agent::Announce{.versions = {1, 9, 0b1}});
  // It had no newest version, features or count of ancestors.
  const std::string release_1 =
      later.substr(0, later.size() - sizeof(uint16_t) - sizeof(uint64_t) - sizeof(uint32_t));
  for (const std::string& announce : {later + "more", release_1})
    EXPECT_EQ(std::get<agent::Welcome>(Announce(announce)).versions, agent::kSocketVersions);
}

TEST_F(DoorTest, RefusesAProcessWithNoVersionInCommonByName) {
  EXPECT_THAT(
      std::get<agent::Refusal>(Announce(agent::Encode(agent::Announce{.versions = {8, 9}}))).reason,
      HasSubstr("the process speaks versions 8 to 9 on the socket and its sidecar version"));
}

TEST_F(DoorTest, AnAgentLearnsTheProtocolAndWhyItGetsNoReducers) {
  const auto agent = *agent::Agent::Start(path_, {});
  collnet::NewsBox box;
  const auto lease = agent->LeaseReducers(
      {.group_id = 1, .ranks = 4}, [&](collnet::ReducerNews news) { box.Put(std::move(news)); });
  EXPECT_THAT(box.Await(60 * kSecond).refusals.at(0).message, HasSubstr("no --coordinator"));
  EXPECT_EQ(agent->protocol(), Agree(agent::kSocketVersions, agent::kSocketVersions));
}

}  // namespace
}  // namespace weft::control
