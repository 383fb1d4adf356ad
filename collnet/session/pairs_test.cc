// Sends and receives, in the simulation.
#include <cstdint>
#include <deque>
#include <map>
#include <numeric>
#include <tuple>
#include <vector>

#include "collnet/codec/samples.h"
#include "collnet/testing/scenarios.h"
#include "collnet/testing/simulated_job.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// A connected job whose ranks send float32. The nth message of a pair with a tag has its own data.
class Exchanges {
 public:
  struct Call {
    std::vector<std::byte> data;
    std::vector<std::byte> expected;
    Request request;
    int sender = -1;
  };

  Exchanges(uint64_t seed, int ranks, double loss = 0)
      : job(seed, ranks, {.loss = loss}, 64 << 10) {
    std::vector<int> labels(ranks);
    std::iota(labels.begin(), labels.end(), 0);
    job.Place(labels);
    job.Compress(static_cast<Compression>(seed % 2));
    EXPECT_TRUE(job.Connect());
  }

  Call& Post(Kind kind, int rank, int peer, int tag, uint64_t count, bool from_any = false) {
    const bool sends = kind == Kind::kSend;
    const int from = sends ? rank : peer;
    const int to = sends ? peer : rank;
    Call& call = calls_.emplace_back();
    const uint64_t number = posted_[{kind, from, to, tag}]++;
    call.expected = Gradients(DataType::kFloat32, count, number << 16 | from << 12 | to << 8 | tag,
                              /*autocast=*/true);
    call.data = sends ? call.expected : std::vector<std::byte>(count * 4);
    const Transfer transfer{{.kind = kind,
                             .type = DataType::kFloat32,
                             .root = from_any ? kNoRoot : peer,
                             .count = count},
                            tag,
                            call.data.data(),
                            &call.sender};
    if (absl::Status status = job.rank(rank).session->Exchange({&transfer, 1}, call.request);
        !status.ok())
      call.request.Complete(status);
    job.rank(rank).node->Kick();
    return call;
  }

  absl::Status Await(const Call& call) {
    if (!job.simulation().RunUntil([&] { return call.request.done(); }, 10 * kSecond))
      return absl::UnknownError("it hangs");
    return call.data == call.expected || !call.request.status().ok()
               ? call.request.status()
               : absl::UnknownError("wrong data");
  }
  absl::Status AwaitAll() {
    absl::Status status;
    for (const Call& call : calls_) status.Update(Await(call));
    return status;
  }

 private:
  std::deque<Call> calls_;
  std::map<std::tuple<Kind, int, int, int>, uint64_t> posted_;

 public:
  SimulatedJob job;  // Last, since it ends the requests.
};

TEST(PairsTest, MessagesMatchInOrderWhicheverSideIsFirst) {
  ForSeeds(30, [](uint64_t seed) {
    Exchanges test(seed, 3, seed % 3 == 0 ? 0.005 : 0);
    transport::Simulation& simulation = test.job.simulation();
    std::deque<std::tuple<int, int, int, uint64_t>> messages;
    for (int i = 0; i < 40; ++i) {
      const uint64_t most = simulation.Chance(0.5) ? 3 : (simulation.Chance(0.7) ? 6000 : 100'000);
      messages.emplace_back(simulation.Random(3), simulation.Random(3), simulation.Random(3),
                            simulation.Random(most));
    }
    for (size_t sent = 0, received = 0; sent + received < 2 * messages.size();) {
      const bool sends = received == messages.size() ||
                         (sent < messages.size() && simulation.Chance(seed % 2 == 0 ? 0.7 : 0.4));
      const auto [from, to, tag, count] = messages[sends ? sent++ : received++];
      sends ? test.Post(Kind::kSend, from, to, tag, count)
            : test.Post(Kind::kReceive, to, from, tag, count);
      if (simulation.Chance(0.3)) Pass(test.job, 5 * simulation.Delay());
      if (simulation.Chance(0.03)) test.job.StartAll(test.job.RandomSignature(30'000));
    }
    EXPECT_EQ(test.AwaitAll(), absl::OkStatus());
    EXPECT_TRUE(test.job.AllExact());
  });
}

TEST(PairsTest, TwoRanksMayBothFinishASendBeforeTheyReceive) {
  Exchanges test(0, 2);
  for (int round = 0; round < 3; ++round) {
    const std::array sends = {&test.Post(Kind::kSend, 0, 1, 0, 200'000),
                              &test.Post(Kind::kSend, 1, 0, 0, 90'000)};
    ASSERT_EQ(test.Await(*sends[1]), absl::OkStatus());
    test.Post(Kind::kReceive, 1, 0, 0, 200'000);
    ASSERT_EQ(test.Await(*sends[0]), absl::OkStatus());
    test.Post(Kind::kReceive, 0, 1, 0, 90'000);
  }
  EXPECT_EQ(test.AwaitAll(), absl::OkStatus());
}

TEST(PairsTest, SoMayARingOfRanks) {
  Exchanges test(0, 4);
  std::map<int, const Exchanges::Call*> sending;
  for (int rank = 0; rank < 4; ++rank)
    sending[rank] = &test.Post(Kind::kSend, rank, (rank + 1) % 4, 0, 100'000);
  const auto sent = [](const auto& item) { return item.second->request.done(); };
  while (!sending.empty()) {
    ASSERT_TRUE(test.job.simulation().RunUntil([&] { return std::ranges::any_of(sending, sent); }));
    const int rank = sending.extract(std::ranges::find_if(sending, sent)).key();
    test.Post(Kind::kReceive, rank, (rank + 3) % 4, 0, 100'000);
  }
  EXPECT_EQ(test.AwaitAll(), absl::OkStatus());
}

TEST(PairsTest, ALateReceiverIsSentNoMoreThanItsBudget) {
  Exchanges test(0, 2);
  uint64_t crossed = 0;
  test.job.simulation().SetTap([&](auto& /*from*/, auto& /*to*/, auto bytes, size_t /*attached*/) {
    crossed += bytes.size();
    return false;
  });
  for (int i = 0; i < 200; ++i) test.Post(Kind::kSend, 0, 1, 0, 2000);
  Pass(test.job, 5 * kSecond);
  EXPECT_LT(crossed, 100'000);
  for (int i = 0; i < 200; ++i) test.Post(Kind::kReceive, 1, 0, 0, 2000);
  EXPECT_EQ(test.AwaitAll(), absl::OkStatus());
}

TEST(PairsTest, AReceiveFromAnyRankSaysWhichItWas) {
  Exchanges test(0, 3);
  const Exchanges::Call& early = test.Post(Kind::kReceive, 0, 2, 1, 50'000, /*from_any=*/true);
  test.Post(Kind::kSend, 1, 0, 2, 5);
  test.Post(Kind::kSend, 2, 0, 1, 50'000);
  ASSERT_EQ(test.Await(early), absl::OkStatus());
  const Exchanges::Call& late = test.Post(Kind::kReceive, 0, 1, 2, 5, /*from_any=*/true);
  ASSERT_EQ(test.Await(late), absl::OkStatus());
  EXPECT_EQ(early.sender, 2);
  EXPECT_EQ(late.sender, 1);
}

TEST(PairsTest, CountsThatDisagreeFailEveryRank) {
  Exchanges test(0, 3);
  test.Post(Kind::kSend, 2, 0, 0, 70'000);
  const Exchanges::Call& receive = test.Post(Kind::kReceive, 0, 2, 0, 7);
  const auto names_both =
      AllOf(HasSubstr("rank 2 sends 70000 float32"), HasSubstr("rank 0 expects 7 float32"));
  EXPECT_THAT(test.Await(receive).ToString(), names_both);
  Pass(test.job, kSecond);
  EXPECT_THAT(test.job.rank(1).session->status().ToString(), names_both);
}

TEST(PairsTest, WhatARankSentOutlivesItAndWhatItDidNotIsAnError) {
  Exchanges test(0, 2);
  ASSERT_EQ(test.Await(test.Post(Kind::kSend, 1, 0, 0, 100)), absl::OkStatus());
  Session& leaver = *test.job.rank(1).session;
  ASSERT_TRUE(test.job.simulation().RunUntil([&] { return leaver.Drain(); }));
  leaver.Close();
  Pass(test.job, 5 * kSecond);
  EXPECT_EQ(test.Await(test.Post(Kind::kReceive, 0, 1, 0, 100)), absl::OkStatus());
  EXPECT_THAT(test.Await(test.Post(Kind::kReceive, 0, 1, 0, 100)).ToString(),
              HasSubstr("rank 1 left without doing its side"));
}

}  // namespace
}  // namespace weft::collnet
