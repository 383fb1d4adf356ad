#include "control/admin/job_file.h"

#include <string>
#include <vector>

#include "gtest/gtest.h"

namespace weft::control {
namespace {

// Three ranks report, of which the first has lately spent this share of its time in calls.
std::string Judge(JobFile& file, Nanos now, float busy) {
  for (int rank = 0; rank < 3; ++rank) {
    v1::Process process;
    process.set_incarnation(rank + 1);
    process.set_rank(rank);
    process.set_world_size(3);
    v1::Group& group = *process.add_groups();
    group.set_id(1);
    group.set_rank(rank);
    group.set_size(3);
    for (int i = 0; i < 3; ++i) {
      group.add_tens()->set_busy(rank == 0 ? busy : 0.9F);
      group.mutable_tens(i)->set_calls(20);
    }
    file.Put(/*sidecar=*/1, process, /*records=*/false, now);
  }
  file.Judge(now, 2, [](const std::string&) { return std::vector<diagnosis::Joining>(); });
  return file.attempts().back().verdict.verdict();
}

TEST(JobFileTest, AStragglerIsNamedOnlyOnceItHasStayedOne) {
  JobFile file;
  EXPECT_EQ(Judge(file, 1 * kSecond, 0.76F), "healthy");
  EXPECT_EQ(Judge(file, 2 * kSecond, 0.85F), "healthy");
  EXPECT_EQ(Judge(file, 3 * kSecond, 0.76F), "healthy");
  EXPECT_EQ(Judge(file, 5 * kSecond, 0.76F), "healthy");
  EXPECT_EQ(Judge(file, 6 * kSecond, 0.76F), "slow");
}

}  // namespace
}  // namespace weft::control
