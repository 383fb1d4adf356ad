#include "control/diagnosis/gain.h"

#include <array>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "collnet/agent/conventions.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::diagnosis {
namespace {

using ::testing::HasSubstr;

constexpr uint64_t kBuffer = 800 << 20;  // Over all calls.

// Four hosts of two ranks, which fill their links with allreduces.
class GainTest : public testing::Test {
 protected:
  GainTest() {
    for (int rank = 0; rank < 8; ++rank) {
      v1::Process& process = ranks_[rank];
      process.set_rank(rank);
      process.set_world_size(8);
      process.set_node(absl::StrCat("n", rank / 2));
      process.set_collectives(100);
      process.mutable_plain_bytes()->set_allreduce(kBuffer * 2 * 7 / 8);
      process.mutable_link()->add_own_addresses(process.node());
      process.mutable_link()->set_queued_share(0.9);
      v1::Group& group = *process.add_groups();
      group.set_id(1);
      group.set_rank(rank);
      group.set_size(8);
      *group.mutable_plain_bytes() = process.plain_bytes();
      group.add_seconds()->set_busy(0.9F);
      group.mutable_seconds(0)->set_calls(5);
    }
  }

  // Each host sends this part of the buffer.
  void Send(const char* path, double part) {
    for (v1::Process& process : ranks_) {
      (*process.mutable_sent_bytes())[path] = static_cast<uint64_t>(part * kBuffer / 2);
      (*process.mutable_network_bytes())[path] = process.sent_bytes().at(path);
    }
  }
  v1::Gain Get() const {
    Evidence evidence;
    for (const v1::Process& process : ranks_) evidence.processes.push_back(&process);
    return Assess(evidence, Diagnose(evidence));
  }

  std::array<v1::Process, 8> ranks_;
};

TEST_F(GainTest, ARingLeavesEachHostOnce) {
  Send("ranks", 1.5);
  const v1::Gain gain = Get();
  EXPECT_EQ(gain.wire_bytes(), 4 * kBuffer * 3 / 2);
  EXPECT_EQ(gain.ring_bytes(), 4 * kBuffer * 2 * 7 / 8);
  EXPECT_EQ(gain.limit(), "link");
  EXPECT_EQ(gain.change(), "add_reducers");
  EXPECT_THAT(gain.change_text(), HasSubstr("1.5x"));
}

TEST_F(GainTest, WithEnoughReducersOnlyRoundingIsLeft) {
  Send("reducers", 0.9);
  EXPECT_EQ(Get().limit(), "link");
  EXPECT_EQ(Get().change(), "int8");
  EXPECT_EQ(Get().unused(), "");
  Send("reducers", 0.4);
  Send("ranks", 0.9);
  EXPECT_EQ(Get().limit(), "reducers");
  EXPECT_EQ(Get().change(), "add_reducers");
}

TEST_F(GainTest, EmptyQueuesMeanThatTheCpusAreTheLimit) {
  Send("ranks", 1.5);
  for (v1::Process& process : ranks_) process.mutable_link()->set_queued_share(0.05);
  EXPECT_EQ(Get().limit(), "cpu");
  for (v1::Process& process : ranks_) process.clear_link();
  EXPECT_EQ(Get().limit(), "unknown");
}

TEST_F(GainTest, APluginThatIsNotUsedSaysWhy) {
  for (v1::Process& process : ranks_) process.mutable_groups(0)->set_role(v1::Group::DEVICE);
  EXPECT_EQ(Get().change(), "load_net");
  Send("net", 1.75);
  ranks_[0].set_nccl_abi("v11");
  ranks_[0].add_notes(absl::StrCat(agent::kNoCollNet, "WEFT_COLLNET is never"));
  EXPECT_THAT(Get().unused(), HasSubstr("WEFT_COLLNET is never"));
  EXPECT_EQ(Get().change(), "enable_collnet");
}

}  // namespace
}  // namespace weft::diagnosis
