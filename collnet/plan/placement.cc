#include "collnet/plan/placement.h"

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>

#include "base/shape.h"
#include "collnet/codec/codec.h"

namespace weft::collnet {
namespace {

constexpr int kLeastInt8Partial = 4;
// A record's prefix, headers and padding, and what int8 adds to a few values.
constexpr uint32_t kBytesPerTerm = 256;

}  // namespace

Placement::Placement(std::span<const int> labels) {
  std::map<int, int> numbers;
  for (const int label : labels) {
    const int host = numbers.try_emplace(label, hosts()).first->second;
    hosts_.resize(numbers.size());
    hosts_[host].ranks.push_back(ranks());
    host_of_.push_back(host);
  }
  for (int first = 0, size = 0; first < ranks(); first += size) {
    int run = 1;
    while (first + run < ranks() && HostOf(first + run) == HostOf(first)) ++run;
    // The last subtree may be cut short by the end of the group.
    const auto span = static_cast<unsigned>(run);
    const unsigned most = first + run == ranks() ? std::bit_ceil(span) : std::bit_floor(span);
    size = std::min(run, 1 << std::countr_zero(most | static_cast<unsigned>(first)));
    Host& host = hosts_[HostOf(first)];
    host.terms.push_back({first, size});
    const int each = size < kLeastInt8Partial ? 1 : size;
    for (int rank = first; rank < first + size; rank += each)
      host.int8_terms.push_back({rank, each});
  }
  const auto weigh = [](Load& load, const std::vector<Subtree>& terms) {
    const auto singles = std::ranges::count(terms, 1, &Subtree::size);
    load.terms = std::max<uint32_t>(load.terms, terms.size());
    load.partials = std::max<uint32_t>(load.partials, terms.size() - singles);
  };
  for (const Host& host : hosts_) {
    weigh(load_, host.terms);
    weigh(int8_load_, host.int8_terms);
    const size_t first = hosts_[0].ranks.size();
    level_ &= host.terms.size() == 1 &&
              (&host == &hosts_.back() ? host.ranks.size() <= first : host.ranks.size() == first);
  }
}

int Placement::fewest() const {
  const auto size = [](const Host& host) { return static_cast<int>(host.ranks.size()); };
  return std::ranges::min(hosts_ | std::views::transform(size));
}

bool Placement::NamesTerms(const Signature& signature) const {
  return ShapeOf(signature.kind).reduces() &&
         (!level_ || signature.int8 || signature.op == ReduceOp::kAvg ||
          PartialType(signature.type, signature.op) != signature.type);
}

uint32_t Placement::LargestChunk(const Signature& signature, uint32_t room) const {
  const Load& load = signature.int8 ? int8_load_ : load_;
  const size_t widening = Widening({.size = 2}, signature.type, signature.op);
  // A ring has room for one record's headers on top of `room`.
  if (load.terms > 1 || signature.int8) room -= std::min(room, load.terms * kBytesPerTerm);
  return std::bit_floor(room / (load.terms + load.partials * (widening - 1)));
}

bool Placement::Fits(uint32_t room) const {
  return LargestChunk({.type = DataType::kFloat8E4M3}, room) >= kBlockBytes &&
         LargestChunk({.type = DataType::kFloat16, .int8 = true}, room) >= kBlockBytes;
}

}  // namespace weft::collnet
