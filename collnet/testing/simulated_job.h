#ifndef WEFT_COLLNET_TESTING_SIMULATED_JOB_H_
#define WEFT_COLLNET_TESTING_SIMULATED_JOB_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "collnet/plan/ring_sizes.h"
#include "collnet/reducer/shard.h"
#include "collnet/session/session.h"
#include "gtest/gtest.h"
#include "metrics/group_observer.h"
#include "transport/testing/simulation.h"

namespace weft::collnet {

// A group and its reducers in a simulation. Most seeds give rings so small that credit is always
// tight, and some give rings whose chunks are sent from the caller's buffer.
//
// Inputs are random, so a contribution that is lost, counted twice or added out of order changes
// the bits, which are compared with the scalar reference. Each rank feeds each collective in ranges
// of its own choosing, in place or not.
class SimulatedJob {
 public:
  struct Observed final : metrics::GroupObserver {
    void SetReducerTrouble(const metrics::ReducerTrouble& worst) override {
      troubled_reducer = worst.name;
    }
    void Finished(uint64_t /*sequence*/, metrics::Path path, bool /*ok*/,
                  int64_t /*now*/) override {
      ++paths[path];
    }
    void WaitedFor(int peer, int64_t nanoseconds) override { waited[peer] += nanoseconds; }
    void FellBack(metrics::FallbackReason reason) override { fallbacks.push_back(reason); }
    void EnteredEpoch(uint32_t number, int count) override {
      epoch = number;
      reducers = count;
    }
    void SetTraffic(metrics::LaneKind /*lane*/, bool with_reducers,
                    const metrics::Traffic& totals) override {
      sent[with_reducers] = std::max(sent[with_reducers], totals.sent_bytes);
    }
    void Failed(metrics::ErrorKind /*kind*/, int rank, std::string_view /*message*/) override {
      culprit = rank;
    }
    void AddCodecBytes(const metrics::CodecBytes& bytes) override { codec_bytes += bytes; }

    std::map<metrics::Path, int> paths;
    std::map<bool, uint64_t> sent;  // By whether it went to reducers.
    int culprit = -1;
    std::map<int, int64_t> waited;
    std::vector<metrics::FallbackReason> fallbacks;
    uint32_t epoch = 0;
    int reducers = 0;
    metrics::CodecBytes codec_bytes;
    std::string troubled_reducer;
  };

  // One rank's part in one collective.
  struct Call {
    std::vector<std::byte> in;
    std::vector<std::byte> out;
    std::vector<std::byte> expected;
    const std::byte* result = nullptr;
    DataType type = DataType::kUint8;
    std::deque<Request> requests;
    absl::Status refused;
  };

  struct Rank {
    transport::SimulatedNode* node = nullptr;
    transport::Contact contact;
    Observed observed;
    std::deque<Call> calls;
    int strands = 1;  // That it can run. Set these three before Connect.
    Compression compression = Compression::kOff;
    base::CpuPool cpu_pool;
    std::unique_ptr<Session> session;
  };

  struct Reducer {
    transport::SimulatedNode* node = nullptr;
    std::unique_ptr<Shard> shard;
    ReducerOffer offer;
  };

  // Without `ring_bytes`, the seed chooses.
  SimulatedJob(uint64_t seed, int ranks, transport::Simulation::Faults faults = {},
               uint32_t ring_bytes = 0);

  transport::Simulation& simulation() { return simulation_; }
  Rank& rank(int index) { return ranks_[index]; }
  RingSizes ring_sizes() const { return ring_sizes_; }
  // Enough to go round the rings a few times, in chunks of the largest size.
  uint64_t large_bytes() const { return 30000 + 3 * uint64_t{ring_sizes_.ring_bytes}; }
  int size() const { return static_cast<int>(ranks_.size()); }

  // Before the rest. By rank: those with equal labels share a host, and the group may have two
  // levels.
  void Place(const std::vector<int>& labels);

  // Offered by Connect, or at once if the group is connected.
  Reducer& AddReducer(uint32_t mbps = 1000, base::Versions versions = transport::kWireVersions);
  // The same for another shard of a reducer.
  Reducer& AddShard(transport::SimulatedNode& node, uint32_t mbps = 1000,
                    base::Versions versions = transport::kWireVersions);
  // On every rank, before Connect. Inputs of floats are then gradients, with a stretch of noise.
  void Compress(Compression compression);
  // Returns whether every rank connected.
  bool Connect(bool require_reducers = false);

  Signature RandomSignature(uint64_t max_bytes);
  // Rank `index` makes its next call. Inputs follow from the call's number, so ranks agree on them.
  void Start(int index, const Signature& signature);
  // The same as a blocking caller would, who tries the shortcut. Returns whether that finished it.
  bool Run(int index, const Signature& signature);
  void StartAll(const Signature& signature);

  // Runs until every request of every live rank is done.
  testing::AssertionResult Finish(Nanos limit = 60 * kSecond);
  // Finishes, and every call has succeeded with the right bits.
  testing::AssertionResult AllExact();
  // No call that reported success has wrong bits.
  testing::AssertionResult NoneWrong() const;
  // Of the rank's last call.
  absl::Status Outcome(int index) const;

 private:
  struct Truth {
    std::vector<std::vector<std::byte>> inputs;  // By rank.
    std::vector<std::byte> combined;
  };

  std::vector<std::byte> Input(DataType type, size_t count, uint64_t seed) const;
  std::vector<std::byte> Combine(const Signature& signature, const Truth& truth) const;
  const Truth& TruthOf(size_t number, const Signature& signature);
  // Adds a call to the rank, and returns its buffers.
  Range Prepare(int index, const Signature& signature);
  void Feed(Rank& rank, Call& call, const Signature& signature, Range whole);

  const uint64_t seed_;
  transport::Simulation simulation_;
  const RingSizes ring_sizes_;
  transport::SharedHeap heap_;
  std::map<std::pair<size_t, std::string>, Truth> truths_;
  std::deque<Reducer> reducers_;
  std::deque<Rank> ranks_;
  Compression compression_ = Compression::kOff;
  bool placed_ = false;
  int senders_;  // Those that a reducer serves.
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_TESTING_SIMULATED_JOB_H_
