#include "collnet/strand/salvage.h"

#include <algorithm>
#include <span>
#include <utility>

#include "collnet/strand/contributions.h"
#include "collnet/wire/piece.h"

namespace weft::collnet {

Salvage::Salvage(int rank, int ranks, std::function<void(int, const Message&)> send)
    : rank_(rank), ranks_(ranks), send_(std::move(send)), closed_(ranks) {}

Salvage::Reducer& Salvage::Find(uint32_t id) {
  const auto [found, fresh] = reducers_.try_emplace(id);
  if (fresh) found->second.counts.resize(ranks_);
  return found->second;
}

bool Salvage::MustLeave(uint32_t id, uint64_t taken) const {
  const auto found = reducers_.find(id);
  if (found == reducers_.end()) return false;
  return !found->second.loss.empty() ||
         std::ranges::any_of(found->second.counts,
                             [&](std::optional<uint64_t> count) { return count == taken; });
}

std::string Salvage::Loss(uint32_t id) const {
  const auto found = reducers_.find(id);
  return found == reducers_.end() ? "" : found->second.loss;
}

void Salvage::Leave(const Departure& departure, std::vector<std::string> held) {
  Reducer& reducer = Find(departure.id);
  reducer.taken = reducer.wanted = departure.taken;
  reducer.held = std::move(held);
  std::erase_if(reducer.results, [&](const auto& item) { return item.first < departure.taken; });
  unannounced_.departures.push_back(departure);
  OnLeft(rank_, {{departure}});
}

void Salvage::Announce() {
  if (unannounced_.departures.empty()) return;
  const Message message = std::exchange(unannounced_, {});
  for (int rank = 0; rank < ranks_; ++rank) {
    if (rank != rank_) send_(rank, message);
  }
}

void Salvage::OnLeft(int rank, const Left& left) {
  for (const Departure& departure : left.departures) {
    Reducer& reducer = Find(departure.id);
    if (reducer.counts.empty()) continue;
    reducer.counts[rank] = departure.taken;
    if (reducer.loss.empty()) reducer.loss = departure.loss;
    Settle(departure.id);
  }
}

void Salvage::OnGoodbye(int rank) {
  closed_[rank] = true;
  for (const auto& [id, reducer] : reducers_) Settle(id);
}

void Salvage::Settle(uint32_t id) {
  Reducer& reducer = Find(id);
  if (reducer.counts.empty()) return;
  for (int rank = 0; rank < ranks_; ++rank) {
    if (!reducer.counts[rank].has_value() && !closed_[rank]) return;
  }
  const auto furthest = std::ranges::max_element(reducer.counts);
  reducer.redo_from = *furthest;
  if (furthest - reducer.counts.begin() == rank_) SendHeld(id, reducer);
  reducer.counts = std::vector<std::optional<uint64_t>>();
  reducer.held = std::vector<std::string>();
}

void Salvage::SendHeld(uint32_t id, const Reducer& reducer) {
  const uint64_t first = reducer.taken - reducer.held.size();
  for (int rank = 0; rank < ranks_; ++rank) {
    for (uint64_t index = std::max(first, reducer.counts[rank].value_or(0)); index < reducer.taken;
         ++index) {
      Deliver(rank, {id, index, /*result=*/true, reducer.held[index - first]});
    }
  }
}

bool Salvage::Settled() const {
  return std::ranges::all_of(reducers_, [](const auto& item) { return item.second.held.empty(); });
}

void Salvage::HandOver() {
  for (auto& [id, reducer] : reducers_) {
    if (!reducer.held.empty()) SendHeld(id, reducer);
    reducer.held.clear();
  }
}

std::optional<uint64_t> Salvage::RedoFrom(uint32_t id) const {
  const auto found = reducers_.find(id);
  return found == reducers_.end() ? std::nullopt : found->second.redo_from;
}

void Salvage::Contribute(uint32_t id, uint64_t index, std::string piece) {
  Deliver(static_cast<int>(index % ranks_), {id, index, /*result=*/false, std::move(piece)});
}

void Salvage::Deliver(int rank, Salvaged piece) {
  if (rank == rank_) return OnPiece(rank_, std::move(piece));
  if (!closed_[rank]) send_(rank, std::move(piece));
}

void Salvage::OnPiece(int rank, Salvaged piece) {
  Reducer& reducer = Find(piece.id);
  if (piece.index < reducer.wanted) return;
  if (piece.result) {
    reducer.results.try_emplace(piece.index, std::move(piece.bytes));
    return;
  }
  std::map<int, std::string>& contributions = reducer.contributions[piece.index];
  contributions[rank] = std::move(piece.bytes);
  if (std::ssize(contributions) < ranks_) return;
  StandIn(piece.id, piece.index, contributions);
  reducer.contributions.erase(piece.index);
}

void Salvage::StandIn(uint32_t id, uint64_t index,
                      const std::map<int, std::string>& contributions) {
  Piece own;
  own.Read(std::as_bytes(std::span(contributions.at(rank_))));
  const size_t chunk_bytes = own.header.has_term != 0 ? own.term().chunk_bytes : own.chunk_bytes();
  Contributions sum(ranks_);
  sum.Begin(own.header, chunk_bytes);
  for (const auto& [rank, bytes] : contributions) {
    for (std::span<const std::byte> rest = std::as_bytes(std::span(bytes)); sum.next() == rank;) {
      Piece piece;
      const size_t length =
          piece.Read(rest) ? DataOffset(piece.header) + chunk_bytes * piece.widening(own.header)
                           : 0;
      if (length > rest.size() || !sum.Take(rest.first(length), nullptr)) {
        found_stray_ = true;
        return;
      }
      rest = rest.subspan(length);
    }
  }
  own.header.has_term = 0;
  std::string result(WireBytes(kResults, own.header, chunk_bytes), '\0');
  std::byte* const out = WriteHeader(reinterpret_cast<std::byte*>(result.data()), own.header);
  sum.Reduce(0, chunk_bytes, nullptr, {&out, 1});
  found_stray_ |= sum.corrupt() >= 0;
  if (found_stray_) return;
  for (int rank = 0; rank < ranks_; ++rank) Deliver(rank, {id, index, /*result=*/true, result});
}

std::optional<std::string> Salvage::Take(uint32_t id, uint64_t index) {
  Reducer& reducer = Find(id);
  auto node = reducer.results.extract(index);
  if (node.empty()) return std::nullopt;
  reducer.wanted = index + 1;
  return std::move(node.mapped());
}

}  // namespace weft::collnet
