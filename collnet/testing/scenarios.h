// What the tests in the simulation share. A failure prints its seed; to run that one alone, or many
// more, add --test_env=FIRST_SEED=17 --test_env=SEEDS=1.
#ifndef WEFT_COLLNET_TESTING_SCENARIOS_H_
#define WEFT_COLLNET_TESTING_SCENARIOS_H_

#include <cstdint>
#include <cstdlib>
#include <functional>
#include <iterator>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/versions.h"
#include "collnet/testing/simulated_job.h"
#include "gtest/gtest.h"

namespace weft::collnet {

inline uint64_t FromEnvironment(const char* name, uint64_t fallback) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): one thread.
  uint64_t value = 0;
  return text != nullptr && absl::SimpleAtoi(text, &value) ? value : fallback;
}

inline void ForSeeds(uint64_t count, const std::function<void(uint64_t seed)>& body) {
  const uint64_t first = FromEnvironment("FIRST_SEED", 0);
  for (uint64_t seed = first;
       seed < first + FromEnvironment("SEEDS", count) && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(absl::StrCat("seed ", seed));
    body(seed);
  }
}

constexpr Signature Sum(uint64_t count) {
  return {.kind = Kind::kAllreduce, .type = DataType::kFloat32, .count = count};
}

// One reducer with that many shards.
inline std::vector<SimulatedJob::Reducer*> AddLease(
    SimulatedJob& job, int shards, base::Versions versions = transport::kWireVersions) {
  std::vector<SimulatedJob::Reducer*> lease = {&job.AddReducer(1000, versions)};
  while (std::ssize(lease) < shards)
    lease.push_back(&job.AddShard(*lease[0]->node, 1000, versions));
  return lease;
}

inline void StartRandom(SimulatedJob& job, int calls) {
  // Only the first few are large, or checking them would take too long.
  for (int i = 0; i < calls; ++i)
    job.StartAll(job.RandomSignature(i < 3 ? job.large_bytes() : 40000));
}

inline void Pass(SimulatedJob& job, Nanos time) {
  job.simulation().RunUntil([] { return false; }, time);
}

// Kills or freezes a reducer, or cuts it off from one rank.
inline void Harm(SimulatedJob& job, SimulatedJob::Reducer& reducer) {
  transport::Simulation& simulation = job.simulation();
  const uint64_t how = simulation.Random(3);
  if (how == 0) reducer.node->Kill();
  if (how == 1) reducer.node->Freeze();
  if (how == 2) {
    simulation.Cut(*job.rank(static_cast<int>(simulation.Random(job.size()))).node, *reducer.node);
  }
}

// Runs `event` at a random moment of the next few calls.
inline void Soon(SimulatedJob& job, std::function<void()> event, Nanos after = 0) {
  const auto delay = static_cast<Nanos>(job.simulation().Random(3 * kMillisecond));
  job.simulation().Schedule(after + delay, std::move(event));
}

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_TESTING_SCENARIOS_H_
