// What version 1 fixes of the counter page.
#include "base/testing/golden.h"

#include <cstddef>
#include <memory>
#include <span>

#include "gtest/gtest.h"
#include "metrics/page/layout.h"
#include "metrics/page/writer.h"

namespace weft::metrics {
namespace {

TEST(GoldenTest, ThePage) {
  const auto page = std::make_unique<Page>();
  PageWriter writer(page.get());
  const auto group = writer.OpenGroup({.id = 7, .name = "g", .rank = 1, .size = 4});
  for (uint64_t call = 0; call < 40; ++call) {
    const Signature signature{static_cast<Kind>(call % 5), static_cast<DataType>(call % 12),
                              static_cast<ReduceOp>(call % 4), 2, call * call * call * 100};
    group->Entered(call, signature, 1000);
    group->Finished(call, static_cast<Path>(call % 3), true, 2000 + 50'000 * call);
  }
  group->Beat(3);
  group->Progress(4);
  group->SetTraffic(LaneKind::kFabric, true, {5, 6, 7, 8});
  group->SetTraffic(LaneKind::kMapped, false, {9, 10, 11, 12});
  group->SetSilence(2, 13);
  group->WaitedFor(3, 14);
  group->FellBack(FallbackReason::kFull);
  group->EnteredEpoch(15, 16);
  group->Failed(ErrorKind::kPeerTimeout, 2, "why");
  writer.Step(1000);
  writer.Step(5'000'000);
  writer.MarkExited();
  GroupState& state = page->slots[0].state;
  uint64_t time = 20;
  for (Word* clock : {&page->created_at, &page->beat, &state.opened_at, &state.closed_at,
                      &state.advanced_at, &state.failed_at}) {
    clock->Set(++time);
  }

  // From after the versions to the end of the first slot.
  golden::Checksum sum;
  for (const Word& word : std::span(&page->created_at, &page->slots[1].stamp)) sum.Add(word.Get());
  EXPECT_EQ(sum.value(), 12185150965562846531U);
  EXPECT_EQ(page->magic.Get(), 0x6567617074666577U);
  EXPECT_EQ(page->oldest_version.Get(), 1);
  EXPECT_EQ(offsetof(Page, slots) + sizeof(page->slots), 31267264);
}

}  // namespace
}  // namespace weft::metrics
