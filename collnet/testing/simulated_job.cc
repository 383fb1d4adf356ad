#include "collnet/testing/simulated_job.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <set>
#include <span>
#include <utility>

#include "base/log.h"
#include "base/shape.h"
#include "collnet/codec/codec.h"
#include "collnet/codec/samples.h"
#include "collnet/kernels/reference.h"

namespace weft::collnet {
namespace {

// Large groups get small rings, or checking their results would take too long.
uint32_t RandomRingBytes(transport::Simulation& simulation, int ranks) {
  constexpr std::array<uint32_t, 6> kBytes = {4096, 4096, 8192, 16 << 10, 64 << 10, 128 << 10};
  return kBytes[simulation.Random(ranks <= kMaxDirectRanks ? kBytes.size() : 3)];
}

// A rank's strands take turns on its node.
class NodeLoop final : public StrandLoop {
 public:
  explicit NodeLoop(transport::SimulatedNode& node) : node_(node) {}

  void Visit(absl::FunctionRef<void()> change) override {
    change();
    node_.Kick();
  }
  transport::Network& network() override { return node_; }
  void Add(transport::Task* task) override { node_.Add(task); }
  void Remove(transport::Task* task) override { node_.Remove(task); }

 private:
  transport::SimulatedNode& node_;
};

absl::Status StatusOf(const SimulatedJob::Call& call) {
  absl::Status status = call.refused;
  for (const Request& request : call.requests) {
    status.Update(request.done() ? request.status() : absl::UnknownError("unfinished"));
  }
  return status;
}

}  // namespace

SimulatedJob::SimulatedJob(uint64_t seed, int ranks, transport::Simulation::Faults faults,
                           uint32_t ring_bytes)
    : seed_(seed),
      simulation_(seed, faults),
      ring_sizes_{ring_bytes != 0 ? ring_bytes : RandomRingBytes(simulation_, ranks)},
      ranks_(ranks),
      senders_(ranks) {
  base::SetLogLevel(base::LogLevel::kError);
  for (Rank& rank : ranks_) {
    rank.node = &simulation_.AddNode();
    auto port = *rank.node->OpenPort({});
    rank.contact = port->contact();
    rank.session = std::make_unique<Session>(*rank.node, std::move(port), heap_, 30 * kSecond);
    rank.node->Add(rank.session.get());
  }
}

void SimulatedJob::Place(const std::vector<int>& labels) {
  placed_ = true;
  senders_ = static_cast<int>(std::set(labels.begin(), labels.end()).size());
  for (int index = 0; index < size(); ++index)
    ranks_[index].node->MoveTo(
        *ranks_[std::ranges::find(labels, labels[index]) - labels.begin()].node);
}

SimulatedJob::Reducer& SimulatedJob::AddReducer(uint32_t mbps, base::Versions versions) {
  return AddShard(simulation_.AddNode(), mbps, versions);
}

SimulatedJob::Reducer& SimulatedJob::AddShard(transport::SimulatedNode& node, uint32_t mbps,
                                              base::Versions versions) {
  Reducer& reducer = reducers_.emplace_back();
  reducer.node = &node;
  reducer.shard =
      *Shard::Open(*reducer.node, senders_, ring_sizes_.Among(senders_, size()), versions);
  reducer.node->Add(reducer.shard.get());
  reducer.offer = {"r" + std::to_string(reducers_.size() - 1), reducer.shard->contact(), mbps};
  if (ranks_[0].session->connected()) {
    ranks_[0].session->OfferReducers({.offers = {reducer.offer}});
    ranks_[0].node->Kick();
  }
  return reducer;
}

void SimulatedJob::Compress(Compression compression) {
  compression_ = compression;
  for (Rank& rank : ranks_) rank.compression = compression;
}

bool SimulatedJob::Connect(bool require_reducers) {
  GroupOptions options{.require_reducers = require_reducers, .full_service = placed_};
  for (const Reducer& reducer : reducers_) options.reducers.offers.push_back(reducer.offer);
  for (const Rank& rank : ranks_) {
    const auto place = static_cast<ptrdiff_t>(simulation_.Random(options.members.size() + 1));
    options.members.insert(options.members.begin() + place, rank.contact);
  }
  for (Rank& rank : ranks_) {
    options.observer = &rank.observed;
    options.strand_loops.assign(rank.strands, std::make_shared<NodeLoop>(*rank.node));
    options.cpu_pool = rank.cpu_pool;
    options.compression = rank.compression;
    rank.session->Connect(options, ring_sizes_);
    rank.node->Kick();
    ++options.rank;
  }
  simulation_.RunUntil([&] {
    return std::ranges::all_of(ranks_, [](const Rank& rank) {
      return rank.session->connected() || !rank.session->status().ok();
    });
  });
  return std::ranges::all_of(ranks_, [](const Rank& rank) { return rank.session->connected(); });
}

Signature SimulatedJob::RandomSignature(uint64_t max_bytes) {
  Signature signature;
  do {
    signature.kind =
        simulation_.Chance(0.4) ? Kind::kAllreduce : static_cast<Kind>(simulation_.Random(kKinds));
  } while (ShapeOf(signature.kind).paired());
  const Shape& shape = ShapeOf(signature.kind);
  if (!shape.has_data) return signature;
  signature.type = static_cast<DataType>(simulation_.Random(kDataTypes));
  if (shape.reduces()) signature.op = static_cast<ReduceOp>(simulation_.Random(kReduceOps));
  if (shape.rooted() || (shape.takes_one_slice() && simulation_.Chance(0.3)))
    signature.root = static_cast<int32_t>(simulation_.Random(size()));
  if (shape.sliced_in() || shape.sliced_out()) max_bytes /= size();
  if (simulation_.Chance(0.3)) max_bytes = 16;
  signature.count = simulation_.Random(max_bytes / SizeOf(signature.type) + 1);
  return signature;
}

std::vector<std::byte> SimulatedJob::Input(DataType type, size_t count, uint64_t seed) const {
  if (compression_ == Compression::kOff || !HasInt8(type))
    return reference::RandomElements(type, count, seed);
  std::vector<std::byte> input =
      Gradients(type, count, seed, /*autocast=*/type == DataType::kFloat32 && seed_ % 2 == 0);
  std::ranges::copy(reference::RandomElements(type, count / 8, seed),
                    input.data() + count / 2 * SizeOf(type));
  return input;
}

// As docs/compression.md promises.
std::vector<std::byte> SimulatedJob::Combine(const Signature& signature, const Truth& truth) const {
  const bool int8 = compression_ == Compression::kInt8 && size() > 1 &&
                    signature.kind != Kind::kReduce && HasInt8(signature.type) &&
                    (signature.op == ReduceOp::kSum || signature.op == ReduceOp::kAvg) &&
                    signature.bytes() >= 64 << 10;
  const auto round = [&](std::vector<std::byte>& data) {
    for (size_t slice = 0; int8 && slice < data.size(); slice += signature.bytes())
      RoundToInt8(signature.type, {&data[slice], signature.bytes()}, &data[slice]);
  };
  std::vector<std::vector<std::byte>> terms = truth.inputs;
  std::vector<const std::byte*> inputs;
  for (std::vector<std::byte>& term : terms) {
    round(term);
    inputs.push_back(term.data());
  }
  std::vector<std::byte> sum = reference::Reduce(signature.type, signature.op, inputs,
                                                 terms[0].size() / SizeOf(signature.type));
  if (signature.kind == Kind::kAllreduce) round(sum);
  return sum;
}

const SimulatedJob::Truth& SimulatedJob::TruthOf(size_t number, const Signature& signature) {
  const auto [found, fresh] = truths_.try_emplace({number, ToString(signature)});
  Truth& truth = found->second;
  if (!fresh) return truth;
  const bool all_slices = (signature.kind == Kind::kReduceScatter && signature.root == kNoRoot) ||
                          signature.kind == Kind::kAlltoall || signature.kind == Kind::kScatter;
  const size_t count = signature.count * (all_slices ? size() : 1);
  for (int index = 0; index < size(); ++index) {
    const auto& input = truth.inputs.emplace_back(
        Input(signature.type, count, (seed_ << 32) + (number << 12) + index));
    const bool passed_on =
        signature.root == kNoRoot || signature.root == index || signature.kind == Kind::kGather;
    if (passed_on) truth.combined.insert(truth.combined.end(), input.begin(), input.end());
  }
  if (signature.kind == Kind::kAllreduce || signature.kind == Kind::kReduceScatter ||
      signature.kind == Kind::kReduce) {
    truth.combined = Combine(signature, truth);
  }
  return truth;
}

Range SimulatedJob::Prepare(int index, const Signature& signature) {
  Rank& rank = ranks_[index];
  const Truth& truth = TruthOf(rank.calls.size(), signature);
  Call& call = rank.calls.emplace_back();
  call.type = signature.type;
  call.in = truth.inputs[index];
  call.expected = truth.combined;
  const uint64_t bytes = signature.bytes();
  const Kind kind = signature.kind;
  const bool one_slice =
      signature.root != kNoRoot && (kind == Kind::kAllgather || kind == Kind::kReduceScatter);
  const uint64_t own_slice = one_slice ? 0 : index * bytes;
  const bool is_root = signature.root == kNoRoot || signature.root == index;
  const auto slice_of = [&](const std::vector<std::byte>& all) {
    return std::span(all).subspan(own_slice, bytes);
  };
  if (kind == Kind::kReduceScatter || kind == Kind::kScatter)
    call.expected.assign(slice_of(truth.combined).begin(), slice_of(truth.combined).end());
  if (kind == Kind::kAlltoall) {
    call.expected.clear();
    for (const std::vector<std::byte>& input : truth.inputs)
      std::ranges::copy(slice_of(input), std::back_inserter(call.expected));
  }
  const bool only_root_gets =
      kind == Kind::kReduceScatter || kind == Kind::kReduce || kind == Kind::kGather;
  if (only_root_gets && !is_root) call.expected.clear();
  call.out.resize(call.expected.size(), std::byte{0xee});
  Range whole{call.in.data(), call.out.data(), bytes, bytes};
  if (is_root && kind != Kind::kAlltoall && simulation_.Chance(0.5)) {  // In place.
    if (kind == Kind::kAllgather || kind == Kind::kGather) {
      whole.in = std::ranges::copy(call.in, call.out.data() + own_slice).out - bytes;
    } else {
      whole.out =
          call.in.data() + (kind == Kind::kReduceScatter || kind == Kind::kScatter ? own_slice : 0);
    }
  }
  if (!is_root && !only_root_gets) whole.in = nullptr;
  call.result = whole.out;
  return whole;
}

void SimulatedJob::Start(int index, const Signature& signature) {
  const Range whole = Prepare(index, signature);
  Feed(ranks_[index], ranks_[index].calls.back(), signature, whole);
}

bool SimulatedJob::Run(int index, const Signature& signature) {
  const Range whole = Prepare(index, signature);
  Rank& rank = ranks_[index];
  Call& call = rank.calls.back();
  rank.node->Kick();
  if (rank.session->TryShortcut(signature, whole, Patience()).has_value()) return true;
  call.refused = rank.session->Run(signature, whole, call.requests.emplace_back());
  if (!call.refused.ok()) call.requests.pop_back();
  return false;
}

void SimulatedJob::Feed(Rank& rank, Call& call, const Signature& signature, Range whole) {
  call.refused = rank.session->Begin(signature);
  const size_t element = SizeOf(signature.type);
  for (uint64_t fed = 0; call.refused.ok() && (fed < whole.bytes || call.requests.empty());) {
    Range range = whole;
    range.bytes -= fed;
    if (range.bytes > 0 && simulation_.Chance(0.6))
      range.bytes = (1 + simulation_.Random(range.bytes / element)) * element;
    if (range.in != nullptr) range.in += fed;
    if (range.out != nullptr) range.out += fed;
    call.refused = rank.session->Feed(range, call.requests.emplace_back());
    if (!call.refused.ok()) call.requests.pop_back();
    fed += range.bytes;
    rank.node->Kick();
    if (simulation_.Chance(0.2)) simulation_.RunUntil([] { return false; }, simulation_.Delay());
  }
}

void SimulatedJob::StartAll(const Signature& signature) {
  for (int index = 0; index < size(); ++index) Start(index, signature);
}

testing::AssertionResult SimulatedJob::Finish(Nanos limit) {
  for (int index = 0; index < size(); ++index) {
    const Rank& rank = ranks_[index];
    for (const Call& call : rank.calls) {
      for (const Request& request : call.requests) {
        if (rank.node->dead() || rank.node->frozen() ||
            simulation_.RunUntil([&] { return request.done(); }, limit))
          continue;
        return testing::AssertionFailure() << "rank " << index << " hangs with seed " << seed_;
      }
    }
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult SimulatedJob::AllExact() {
  if (const testing::AssertionResult finished = Finish(); !finished) return finished;
  for (const Rank& rank : ranks_) {
    for (const Call& call : rank.calls) {
      if (!StatusOf(call).ok())
        return testing::AssertionFailure() << StatusOf(call) << " with seed " << seed_;
    }
  }
  return NoneWrong();
}

testing::AssertionResult SimulatedJob::NoneWrong() const {
  for (int index = 0; index < size(); ++index) {
    for (size_t number = 0; number < ranks_[index].calls.size(); ++number) {
      const Call& call = ranks_[index].calls[number];
      if (!StatusOf(call).ok()) continue;
      if (const auto wrong =
              reference::FirstDifference(call.type, call.result, call.expected.data(),
                                         call.expected.size() / SizeOf(call.type))) {
        return testing::AssertionFailure()
               << "element " << *wrong << " of call " << number << " is wrong on rank " << index
               << " with seed " << seed_;
      }
    }
  }
  return testing::AssertionSuccess();
}

absl::Status SimulatedJob::Outcome(int index) const { return StatusOf(ranks_[index].calls.back()); }

}  // namespace weft::collnet
