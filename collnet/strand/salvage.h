#ifndef WEFT_COLLNET_STRAND_SALVAGE_H_
#define WEFT_COLLNET_STRAND_SALVAGE_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collnet/wire/messages.h"

namespace weft::collnet {

// Finishes a reducer's chunks without it.
//
// A reducer's chunks have *indices*, from 0, and a rank takes their results in that order. It holds
// each result until every rank has taken it. So for any chunk, either some rank holds the result or
// none has overwritten its input.
//
// A rank *leaves* a reducer when it has lost it, no longer needs it, or is closing. It closes that
// endpoint, so that its count of results is final, and tells the other ranks the count. They leave
// too: at once if the reducer is lost, otherwise when they reach that count. When all have left,
//
//   - the rank with the highest count sends the others the results that they lack;
//   - every later chunk is reduced by a *stand-in*: rank (index mod ranks).
//
// Pieces travel on control links, where no newer chunk is in their way. That is slow, but it lasts
// only until the next epoch, and is right whenever that comes.
class Salvage {
 public:
  // `send` is never called for this rank itself.
  Salvage(int rank, int ranks, std::function<void(int rank, const Message&)> send);

  // Whether a peer's leaving obliges this rank, which has `taken` results, to leave now.
  bool MustLeave(uint32_t id, uint64_t taken) const;
  // Why some rank lost the reducer, or empty.
  std::string Loss(uint32_t id) const;
  // `held` are the last of the results that this rank has taken, as pieces.
  void Leave(const Departure& departure, std::vector<std::string> held);
  // Tells the peers of all departures since the last call.
  void Announce();

  void OnLeft(int rank, const Left& left);
  void OnPiece(int rank, Salvaged piece);
  // The rank has closed, and takes nothing more.
  void OnGoodbye(int rank);

  // Once known: the first index that needs contributions.
  std::optional<uint64_t> RedoFrom(uint32_t id) const;
  void Contribute(uint32_t id, uint64_t index, std::string piece);
  // Removes that result, if it has come.
  std::optional<std::string> Take(uint32_t id, uint64_t index);

  // Whether no rank can still need a result that this one holds.
  bool Settled() const;
  // For a rank that cannot wait for that: sends them to all who might.
  void HandOver();
  // Whether ranks sent a stand-in contributions to different calls.
  bool found_stray() const { return found_stray_; }

 private:
  struct Reducer {
    std::vector<std::optional<uint64_t>> counts;  // By rank. Emptied when all have left.
    std::optional<uint64_t> redo_from;
    std::string loss;
    uint64_t taken = 0;   // When this rank left.
    uint64_t wanted = 0;  // The first result that it still lacks.
    std::vector<std::string> held;
    std::map<uint64_t, std::string> results;
    std::map<uint64_t, std::map<int, std::string>> contributions;  // By index, then rank.
  };

  Reducer& Find(uint32_t id);
  void Settle(uint32_t id);
  void SendHeld(uint32_t id, const Reducer& reducer);
  void StandIn(uint32_t id, uint64_t index, const std::map<int, std::string>& contributions);
  void Deliver(int rank, Salvaged piece);

  const int rank_;
  const int ranks_;
  const std::function<void(int, const Message&)> send_;
  std::map<uint32_t, Reducer> reducers_;
  std::vector<bool> closed_;  // By rank.
  Left unannounced_;
  bool found_stray_ = false;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_STRAND_SALVAGE_H_
