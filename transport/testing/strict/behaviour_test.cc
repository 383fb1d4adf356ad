// Shows that the strict provider takes each liberty that a real one may.
#include <rdma/fi_errno.h>

#include <algorithm>
#include <cstring>

#include "gtest/gtest.h"
#include "transport/testing/strict/fake_gpu.h"
#include "transport/testing/strict/profile.h"
#include "transport/testing/strict/rig.h"

namespace weft::strict {
namespace {

constexpr std::byte kOne{1};

TEST(BehaviourTest, EveryProfileServesACorrectProgramAndClosesCleanly) {
  for (const Profile& profile : kProfiles) {
    Rig rig({.profile = profile.name.data()});
    std::memcpy(rig.a.memory.data(), "written", 8);
    rig.Write(FI_DELIVERY_COMPLETE);
    rig.Settle();
    EXPECT_STREQ(reinterpret_cast<char*>(rig.b.memory.data()), "written");
    rig.local.iov_base = &rig.a.memory[8];
    rig.Read();
    rig.Settle();
    rig.Receive();
    rig.Send();
    ASSERT_TRUE(rig.Until([&] { return !rig.b.done.empty(); }));
    EXPECT_STREQ(reinterpret_cast<char*>(rig.b.memory.last(8).data()), "written");
    EXPECT_GE(rig.refusals, profile.connect_refusals);
    rig.Settle();
    for (const Node* node : {&rig.a, &rig.b}) {
      for (fid* object : {&node->mr->fid, &node->ep->fid, &node->eq->fid, &node->av->fid,
                          &node->cq->fid, &node->domain->fid}) {
        EXPECT_EQ(fi_close(object), 0);
      }
    }
    EXPECT_EQ(fi_close(&rig.fabric->fid), 0);
  }
}

TEST(BehaviourTest, DeclinesHintsThatOfferTooLittleOrAskTooMuch) {
  EXPECT_NE(AskStrict({}), nullptr);
  EXPECT_EQ(AskStrict({.mode = 0}), nullptr);
  EXPECT_EQ(AskStrict({.mr_mode = kVerbsModes}), nullptr);
  EXPECT_EQ(AskStrict({.caps = FI_MSG | FI_TAGGED}), nullptr);
}

TEST(BehaviourTest, CxiAdvertisesCompletionDataAndRefusesIt) {
  Rig rig({.profile = "cxi"});
  EXPECT_EQ(rig.info->domain_attr->cq_data_size, 8);
  EXPECT_EQ(rig.Write(FI_REMOTE_CQ_DATA), -FI_ENOSYS);
  rig.a.next_key = 0;
  EXPECT_EQ(rig.a.RegisterOnly(rig.a.memory), nullptr);  // The key is taken.
}

TEST(BehaviourTest, WritesAndCompletionsOvertakeEachOther) {
  Rig rig;
  for (rig.message.data = 0; rig.message.data < 64; ++rig.message.data)
    rig.Write(FI_REMOTE_CQ_DATA);
  ASSERT_TRUE(rig.Until([&] { return rig.b.done.size() == 64 && rig.a.done.size() == 64; }));
  EXPECT_FALSE(std::ranges::is_sorted(rig.b.done, {}, &fi_cq_data_entry::data));
  EXPECT_FALSE(std::ranges::equal(rig.a.done, rig.a.contexts, [](auto& entry, auto& lent) {
    return entry.op_context == &lent;
  }));
  EXPECT_EQ(rig.b.done[0].len, SIZE_MAX);
  EXPECT_NE(rig.b.done[0].op_context, nullptr);
}

TEST(BehaviourTest, NeitherACompletionNorALaterSendVouchesForAWrite) {
  Rig rig;
  int completed_early = 0;
  int overtaken = 0;
  for (size_t round = 1; round <= 100; ++round) {
    const auto landed = [&] { return rig.b.memory[0] == static_cast<std::byte>(round); };
    rig.Receive();
    rig.Write();
    rig.a.memory[0] = static_cast<std::byte>(round);  // The source is read after the post.
    rig.Send();
    bool early = false;
    bool late = false;
    ASSERT_TRUE(rig.Until([&] {
      early |= rig.a.done.size() == 2 * round && !landed();
      late |= rig.b.done.size() == round && !landed();
      return landed() && rig.a.done.size() == 2 * round && rig.b.done.size() == round;
    }));
    completed_early += static_cast<int>(early);
    overtaken += static_cast<int>(late);
  }
  EXPECT_GT(completed_early, 0);
  EXPECT_GT(overtaken, 0);
}

TEST(BehaviourTest, LastByteLandsFirst) {
  Rig rig;
  std::ranges::fill(rig.a.memory, kOne);
  rig.Write(FI_DELIVERY_COMPLETE);  // Connects.
  rig.Settle();
  rig.b.memory.front() = {};
  rig.local.iov_len = rig.a.memory.size();
  rig.Write();
  ASSERT_TRUE(rig.Until([&] { return rig.b.memory.back() == kOne; }));
  EXPECT_NE(rig.b.memory.front(), kOne);
  EXPECT_TRUE(rig.Until([&] { return rig.b.memory.front() == kOne; }));
}

TEST(BehaviourTest, CompletionDataTakesAReceiveIfThatWasOffered) {
  Rig rig({.mode = FI_CONTEXT2 | FI_RX_CQ_DATA});
  rig.Receive();
  rig.Write(FI_REMOTE_CQ_DATA);
  ASSERT_TRUE(rig.Until([&] { return !rig.b.done.empty(); }));
  EXPECT_EQ(rig.b.done[0].op_context, &rig.b.contexts.front());
}

TEST(BehaviourTest, BatchWaitsForAPostWithoutFiMore) {
  Rig rig;
  rig.Write(FI_MORE);
  for (int i = 0; i < 100; ++i) rig.a.Poll();
  EXPECT_TRUE(rig.a.done.empty());
  rig.Write();
  rig.Settle(2);
}

TEST(BehaviourTest, WorstOfAllRefusesLosesAndInventsErrors) {
  Rig rig({.profile = "worst-of-all"});
  fi_cq_attr attributes{.format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_FD};
  fid_cq* queue = nullptr;
  EXPECT_EQ(fi_cq_open(rig.a.domain, &attributes, &queue, nullptr), -FI_ENOSYS);
  const auto seen = [&](int error) {
    return std::ranges::count(rig.a.errors, error, &fi_cq_err_entry::err) > 0;
  };
  int longest_run = 0;
  EXPECT_TRUE(rig.Until([&] {
    const size_t lost = std::ranges::count(rig.a.errors, FI_ECONNABORTED, &fi_cq_err_entry::err);
    rig.refusals = 0;
    if (rig.a.contexts.size() - rig.a.done.size() - lost < 16) rig.Write();
    longest_run = std::max(longest_run, rig.refusals);
    return seen(FI_EIO) && lost > 0 && longest_run >= 100;
  }));
}

TEST(BehaviourTest, SilentPeerFailsOnlyWhatAwaitsItsReply) {
  Rig rig;
  rig.a.memory[0] = kOne;
  rig.Write();
  rig.Write(FI_DELIVERY_COMPLETE);
  while (rig.a.errors.empty()) rig.a.Poll();
  EXPECT_EQ(rig.a.errors[0].err, FI_EHOSTUNREACH);
  EXPECT_EQ(rig.a.done.size(), 1);
  // What has failed never lands.
  rig.Receive();
  rig.Send();
  ASSERT_TRUE(rig.Until([&] { return !rig.b.done.empty(); }));
  EXPECT_NE(rig.b.memory[0], kOne);
}

TEST(BehaviourTest, DeviceMemoryShowsAWriteOnlyAfterARead) {
  Rig rig;
  const FakeGpuBuffer buffer(4096);
  rig.remote.addr = reinterpret_cast<uintptr_t>(buffer.device().data());
  rig.remote.key = fi_mr_key(rig.b.Register(buffer.device(), kAnyAccess, FI_HMEM_CUDA));
  rig.a.memory[0] = kOne;
  rig.Write(FI_DELIVERY_COMPLETE);
  rig.Settle();
  EXPECT_NE(buffer.contents()[0], kOne);
  rig.Read();
  rig.Settle();
  EXPECT_EQ(buffer.contents()[0], kOne);
}

}  // namespace
}  // namespace weft::strict
