// What version 1 fixes between ranks, reducers, sidecars and GPUs.
#include "base/testing/golden.h"

#include <array>
#include <cstddef>
#include <string>

#include "base/encoding.h"
#include "base/unix_socket.h"
#include "collnet/agent/messages.h"
#include "collnet/fifo/cut.h"
#include "collnet/fifo/end.h"
#include "collnet/plan/plan.h"
#include "collnet/plan/ring_sizes.h"
#include "collnet/plan/stripes.h"
#include "collnet/wire/messages.h"
#include "collnet/wire/piece.h"
#include "gtest/gtest.h"

namespace weft::collnet {
namespace {

using golden::Checksum;
using golden::Hex;

// A message's encoding may grow at its end, and what an earlier release sent must still decode.
template <typename Variant>
std::string Pinned(const Variant& message, std::string_view hex) {
  std::string now = Hex(base::Encode(message));
  if (!now.starts_with(hex)) return now;
  const std::optional<Variant> old = base::Decode<Variant>(golden::Bytes(hex));
  return old.has_value() && Hex(base::Encode(*old)).starts_with(hex) ? "" : "it no longer decodes";
}

uint64_t ChunksOf(Kind kind, bool rooted) {
  Checksum sum;
  for (const int ranks : {1, 2, 3, 4, 8, 9, 33, 600}) {
    for (const Epoch& epoch : {
             Epoch{.one_host = true, .link_mbps = 10000},
             Epoch{.link_mbps = 100},
             Epoch{.rank_weight = 7, .reducers = {{0, 45}, {3, 15}}, .link_mbps = 1000},
             Epoch{.rank_weight = 0, .reducers = {{1, 9}, {2, 9}, {5, 1}}, .link_mbps = 100000},
         }) {
      const Plan plan(ranks, RingSizes::For(ranks), epoch);
      uint64_t turned = 0;
      for (uint64_t count : {0, 1, 292, 293, 2047, 2048, 2049, 32768, 32769, 250001, 9000001}) {
        if (kind == Kind::kBarrier) count = 0;
        if (kind == Kind::kAllgather || kind == Kind::kReduceScatter) count /= ranks;
        const Signature signature{.kind = kind,
                                  .type = DataType::kFloat32,
                                  .root = rooted ? ranks / 2 : kNoRoot,
                                  .count = count};
        for (Cursor cursor; !cursor.done;) {
          const Chunk chunk = plan.Next(signature, turned, cursor);
          sum.Add(chunk.offset, chunk.bytes, chunk.slice, chunk.owner, chunk.contributor,
                  chunk.scattered);
        }
        turned += Plan::Turn(signature);
      }
    }
  }
  return sum.value();
}

TEST(GoldenTest, Chunks) {
  EXPECT_EQ(ChunksOf(Kind::kAllreduce, false), 849393115336880282U);
  EXPECT_EQ(ChunksOf(Kind::kAllgather, false), 7171277415838500194U);
  EXPECT_EQ(ChunksOf(Kind::kAllgather, true), 11075988673023777790U);
  EXPECT_EQ(ChunksOf(Kind::kReduceScatter, false), 12403163171461750535U);
  EXPECT_EQ(ChunksOf(Kind::kReduceScatter, true), 49591088696836152U);
  EXPECT_EQ(ChunksOf(Kind::kBroadcast, true), 7959244582864929577U);
  EXPECT_EQ(ChunksOf(Kind::kBarrier, false), 12620527758386054203U);
}

TEST(GoldenTest, Stripes) {
  Checksum sum;
  sum.Add(kLeastStripedBytes);
  for (const int strands : {2, 3, 16}) {
    Stripes stripes(strands);
    const Plan plan(4, RingSizes::For(4), {.reducers = {{0, 3}}, .link_mbps = 2500, .strands = 2});
    uint64_t turned = 0;
    for (const uint64_t bytes : {16384, 65535, 65536, 262144, 600000, 1 << 20, 2 << 20, 50000001}) {
      for (uint64_t offset = 0; offset < bytes;) {
        const Stripes::Stripe stripe = stripes.Next(bytes, offset);
        const Signature signature{.kind = Kind::kAllreduce, .count = stripe.bytes};
        for (Cursor cursor; !cursor.done;) {
          const Chunk chunk = plan.Next(signature, turned, cursor);
          sum.Add(stripe.strand, chunk.bytes, chunk.owner);
        }
        turned += Plan::Turn(signature);
        offset += stripe.bytes;
      }
    }
  }
  EXPECT_EQ(sum.value(), 241776514998718778U);
}

TEST(GoldenTest, RingSizes) {
  EXPECT_EQ(RingSizes::For(4).ring_bytes, 1 << 20);
  EXPECT_EQ(RingSizes::For(128).ring_bytes, 32 << 10);
  EXPECT_EQ(RingSizes::For(2048).ring_bytes, 8 << 10);
  Checksum sum;
  for (int ranks = 1; ranks <= kMaxRanks; ++ranks) {
    const RingSizes sizes = RingSizes::For(ranks);
    sum.Add(sizes.max_chunk(), sizes.reducer_window());
    for (const transport::Geometry& link : {sizes.BetweenRanks(), sizes.ToReducer()})
      sum.Add(link.send[0], link.send[1], link.receive[0], link.receive[1]);
  }
  EXPECT_EQ(sum.value(), 16819832289544344337U);
}

TEST(GoldenTest, Digests) {
  EXPECT_EQ(Digest(0, {}), 12744700095389167682U);
  EXPECT_EQ(Digest(7, {Kind::kReduceScatter, DataType::kBfloat16, ReduceOp::kAvg, 3, 1000, true}),
            9431112873614745856U);
}

TEST(GoldenTest, Pieces) {
  std::array<std::byte, 96> record{};
  PieceHeader header{1, 2, 3, 4, 5, DataType::kFloat32, ReduceOp::kMax};
  EXPECT_EQ(WriteHeader(record.data(), header) - record.data(), 32);
  header.out_lent = 1;
  EXPECT_EQ(WriteHeader(record.data(), header, {{6, 7}, {8, 9}}) - record.data(), 96);
  EXPECT_EQ(Hex({reinterpret_cast<const char*>(record.data()), 64}),
            "01000000000000000200000000000000030000000400000005000702000100000600000000000000070000"
            "000000000008000000000000000900000000000000");
  EXPECT_EQ(kContributions, 0);
  EXPECT_EQ(kResults, 1);
}

TEST(GoldenTest, MessagesBetweenRanksAndReducers) {
  const ReducerRefusal refusal{metrics::FallbackReason::kUnreachable, "no"};
  const auto pinned = Pinned<Message>;
  EXPECT_EQ(pinned(Member{1, 2}, "000100000002000000"), "");
  EXPECT_EQ(pinned(Waiting{1, {Kind::kBroadcast, DataType::kInt32, ReduceOp::kProd, 5, 6, true}},
                   "01010000000000000003020105000000060000000000000001"),
            "");
  EXPECT_EQ(pinned(Failure{absl::StatusCode::kAborted, metrics::ErrorKind::kAborted, 2, "x"},
                   "020a00000004020000000100000078"),
            "");
  EXPECT_EQ(pinned(Goodbye{1, 2}, "0301000000000000000200000000000000"), "");
  EXPECT_EQ(pinned(Propose{{{1, {"r", {"h", "k"}, 2}}}},
                   "04010000000100000001000000720100000068010000006b02000000"),
            "");
  EXPECT_EQ(pinned(Reached{{{1, refusal}}, 2, true, false},
                   "05010000000100000003020000006e6f020000000100"),
            "");
  EXPECT_EQ(pinned(Pause{}, "06"), "");
  EXPECT_EQ(pinned(Paused{1}, "070100000000000000"), "");
  EXPECT_EQ(pinned(Commit{{1, 2, 3, {{4, 5}}, true, 6}, {refusal}},
                   "0801000000020000000000000003000000010000000400000005000000010600000001000000030"
                   "20000006e6f"),
            "");
  EXPECT_EQ(pinned(Grant{1}, "0901000000"), "");
  EXPECT_EQ(pinned(Left{{{1, 2, "x"}}}, "0a010000000100000002000000000000000100000078"), "");
  EXPECT_EQ(pinned(Salvaged{1, 2, true, "x"}, "0b010000000200000000000000010100000078"), "");
}

TEST(GoldenTest, MessagesOnTheSidecarsSocket) {
  const agent::Identity identity{"j", "a", 1, 2, "p", "n", "g", "t", "i", "v", {"x"}, {"y"}};
  const auto to_sidecar = Pinned<agent::ToSidecar>;
  EXPECT_EQ(
      to_sidecar(
          agent::Announce{.incarnation = 3, .pid = 4, .release = "r", .identity = identity},
          "0001000300000000000000040000000100000072010000006a01000000610100000002000000010000007001"
          "0000006e0100000067010000007401000000690100000076010000000100000078010000000100000079"),
      "");
  EXPECT_EQ(to_sidecar(agent::Reidentify{identity},
                       "01010000006a010000006101000000020000000100000070010000006e01000000670100000"
                       "07401000000690100000076010000000100000078010000000100000079"),
            "");
  EXPECT_EQ(to_sidecar(agent::FindAdmin{}, "02"), "");
  EXPECT_EQ(to_sidecar(agent::LeaseRequest{1, 2, 3}, "0301000000000000000200000003000000"), "");
  EXPECT_EQ(to_sidecar(agent::Release{1}, "040100000000000000"), "");
  EXPECT_EQ(to_sidecar(agent::tenancy::Join{{}, 2, "j", "a", "n", 3, 4, 5, 6, true, 2},
                       "0501000200000000000000010000006a0100000061010000006e03000000040000000500000"
                       "00000000006000000000000000102"),
            "");

  const auto to_rank = Pinned<agent::ToRank>;
  EXPECT_EQ(to_rank(agent::Refusal{"x"}, "000100000078"), "");
  EXPECT_EQ(to_rank(agent::Abort{"x"}, "010100000078"), "");
  EXPECT_EQ(to_rank(agent::NeighbourLost{1, 2, "x"}, "050100000000000000020000000100000078"), "");
  EXPECT_EQ(to_rank(agent::AdminAddress{"x"}, "020100000078"), "");
  EXPECT_EQ(
      to_rank(
          agent::LeaseNews{1, {{{"r", {"h", "k"}, 2}}, {{metrics::FallbackReason::kFull, "x"}}}},
          "0301000000000000000100000001000000720100000068010000006b0200000001000000010100000078"),
      "");

  const auto request = Pinned<agent::tenancy::Request>;
  EXPECT_EQ(request(agent::tenancy::Connect{1}, "000100000000000000"), "");
  EXPECT_EQ(request(agent::tenancy::OpenFifo{1}, "010100000000000000"), "");
  EXPECT_EQ(request(agent::tenancy::Allocate{1}, "020100000000000000"), "");
  EXPECT_EQ(request(agent::tenancy::Free{1}, "030100000000000000"), "");
  EXPECT_EQ(request(agent::tenancy::Abort{"x"}, "040100000078"), "");
  EXPECT_EQ(request(agent::tenancy::Leave{}, "05"), "");
  EXPECT_EQ(Pinned(agent::tenancy::Reply{1, "x", 2, {"y"}},
                   "0100000001000000780200000000000000010000000100000079"),
            "");
}

TEST(GoldenTest, TheFifo) {
  using fifo::Header;
  using fifo::Slot;
  Checksum sum;
  sum.Add(offsetof(Header, stopped), offsetof(Header, code), offsetof(Header, beat),
          offsetof(Header, calls), offsetof(Header, gave_up), offsetof(Header, proxy_asleep),
          offsetof(Header, producer_asleep), offsetof(Header, slots), offsetof(Header, message),
          sizeof(Slot), offsetof(Slot, send_tail), offsetof(Slot, receive_head),
          offsetof(Slot, send_head), offsetof(Slot, receive_tail), fifo::kLoanOffsetBits,
          fifo::Line(1, 2), fifo::SliceStride(17));
  const fifo::Layout layout{.slot_bytes = 8192, .flag_period = 64};
  for (uint64_t step = 0; step < 200; ++step) {
    sum.Add(layout.Flag(step), layout.Scrubs(step));
    for (const auto protocol : {fifo::Protocol::kSimple, fifo::Protocol::kLL})
      sum.Add(layout.SendOffset(protocol, step), layout.ReceiveOffset(protocol, step));
  }
  EXPECT_EQ(sum.value(), 8455940934455936780U);
  EXPECT_EQ(Hex(base::Encode(fifo::Step{Kind::kBroadcast, DataType::kInt32, ReduceOp::kMin,
                                        fifo::Protocol::kLL, 5, 1, 1, 6, 7, 8, 9})),
            "03020301050001010600000000000000070000000000000008000000000000000900000000000000");

  const auto ends = fifo::End::Create(layout);
  ASSERT_TRUE(ends.ok()) << ends.status();
  EXPECT_EQ(Hex(base::ReceivePacket(ends->second)->value().bytes),
            "01000000010000000020000040000000");
}

}  // namespace
}  // namespace weft::collnet
