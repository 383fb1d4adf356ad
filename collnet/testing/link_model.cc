#include "collnet/testing/link_model.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <vector>

#include "base/queue.h"
#include "collnet/plan/budget.h"
#include "collnet/plan/forecast.h"
#include "collnet/plan/plan.h"
#include "collnet/session/leader.h"
#include "collnet/strand/window.h"
#include "collnet/wire/piece.h"

namespace weft::collnet {
namespace {

// The first epoch that rank 0 would commit.
Epoch Agree(const Scenario& scenario) {
  Leader leader(scenario.ranks, MostShards(scenario.ranks, 1));
  leader.Offer(
      {.offers = std::vector<ReducerOffer>(scenario.reducers, {.mbps = scenario.link_mbps})});
  leader.Next();
  for (int rank = 0; rank < scenario.ranks; ++rank)
    leader.OnReached(rank, {.link_mbps = scenario.link_mbps});
  return std::get<Commit>(leader.Next().value_or(Commit())).epoch;
}

// Nodes are numbered as Chunk::owner numbers them: the ranks, then the reducers.
class Model {
 public:
  Model(const Scenario& scenario, RingSizes ring_sizes, const Epoch& epoch)
      : scenario_(scenario),
        ring_sizes_(ring_sizes),
        nodes_(scenario.ranks + epoch.reducers.size()),
        ranks_(scenario.ranks) {
    const Plan plan(scenario.ranks, ring_sizes, epoch);
    const Signature signature{.kind = Kind::kAllreduce, .count = scenario.call_bytes};
    for (int call = 0; call < scenario.calls; ++call) {
      for (Cursor cursor; !cursor.done;) {
        const Chunk chunk = plan.Next(signature, call * Plan::Turn(signature), cursor);
        chunks_.push_back({.chunk = chunk, .call = call, .missing = scenario.ranks});
      }
    }
    for (Rank& rank : ranks_) {
      rank.pieces.resize(chunks_.size());
      rank.owed.resize(nodes_.size());
    }
  }

  Nanos Run() {
    for (int rank = 0; rank < scenario_.ranks; ++rank) Advance(rank);
    while (!events_.empty()) {
      const auto [at, node, inbound] = events_.top();
      events_.pop();
      now_ = at;
      base::Queue<Piece>& queue = (inbound ? nodes_[node].in : nodes_[node].out).queue;
      const Piece piece = queue.front();
      queue.Pop();
      if (!queue.empty()) events_.push({queue.front().at, node, inbound});
      if (inbound) {
        Receive(piece);
      } else {
        Switch(piece);
      }
    }
    return now_;
  }

 private:
  struct Tracked {
    Chunk chunk;
    int call = 0;
    int missing = 0;  // Contributions that its owner lacks.
  };
  struct Piece {
    Nanos at = 0;  // When it leaves the queue that it is in.
    uint32_t chunk = 0;
    int32_t to = 0;
  };
  struct Direction {
    base::Queue<Piece> queue;
    Nanos free_at = 0;
  };
  struct Node {
    Direction out;
    Direction in;
  };
  struct Rank {
    Window window;
    uint32_t issued = 0;
    uint32_t retired = 0;
    std::vector<uint16_t> pieces;  // By chunk, those that have come.
    std::vector<uint32_t> owed;    // By owner, the bytes of its ring that are taken.
  };
  // The first piece in one of a node's queues is due.
  struct Event {
    Nanos at = 0;
    int node = 0;
    bool inbound = false;

    auto operator<=>(const Event&) const = default;
  };

  uint32_t Footprint(uint32_t chunk) const { return ResultFootprint(chunks_[chunk].chunk.bytes); }

  Nanos WireTime(uint32_t chunk) const {
    const double bits = 8.0 * Footprint(chunk) / kPayloadShare;
    return std::max(scenario_.gap, static_cast<Nanos>(1e3 * bits / scenario_.link_mbps));
  }

  // Retires what is finished, and issues what the calls, the window and credit then allow.
  void Advance(int self) {
    Rank& rank = ranks_[self];
    while (Retire(rank) || Issue(self, rank)) {
    }
  }

  bool Retire(Rank& rank) {
    if (rank.retired == rank.issued) return false;
    const Chunk& chunk = chunks_[rank.retired].chunk;
    if (rank.pieces[rank.retired] < (chunk.owner == kEveryone ? scenario_.ranks - 1 : 1))
      return false;
    rank.window.Close(chunk.bytes);
    ++rank.retired;
    return true;
  }

  bool Issue(int self, Rank& rank) {
    const uint32_t next = rank.issued;
    if (next == chunks_.size() ||
        chunks_[next].call >= chunks_[rank.retired].call + scenario_.depth) {
      rank.window.Starved();
      return false;
    }
    const Chunk& chunk = chunks_[next].chunk;
    if (!rank.window.HasRoom(chunk.round)) {
      rank.window.Full(now_);
      return false;
    }
    if (chunk.owner == kEveryone) {
      SendToRanks(self, next);
    } else if (chunk.owner == self) {
      Gather(self, next);
    } else {
      const size_t credit =
          chunk.owner < scenario_.ranks ? ring_sizes_.ring_bytes : ring_sizes_.reducer_window();
      if (rank.owed[chunk.owner] + Footprint(next) > credit) return false;
      rank.owed[chunk.owner] += Footprint(next);
      Send(self, chunk.owner, next);
    }
    rank.window.Open(chunk.bytes);
    ++rank.issued;
    return true;
  }

  void Gather(int owner, uint32_t chunk) {
    if (--chunks_[chunk].missing > 0) return;
    SendToRanks(owner, chunk);
    if (owner < scenario_.ranks) ++ranks_[owner].pieces[chunk];
  }

  void SendToRanks(int from, uint32_t chunk) {
    const int first = from < scenario_.ranks ? from + 1 : 0;
    for (int step = 0; step < scenario_.ranks; ++step) {
      if (const int to = (first + step) % scenario_.ranks; to != from) Send(from, to, chunk);
    }
  }

  // A piece reaches the switch as it starts to leave its sender.
  void Send(int from, int to, uint32_t chunk) {
    Direction& out = nodes_[from].out;
    const Nanos start = std::max(now_, out.free_at);
    out.free_at = start + WireTime(chunk);
    Enqueue(out, from, /*inbound=*/false, {start, chunk, to});
  }

  void Switch(const Piece& piece) {
    Direction& in = nodes_[piece.to].in;
    in.free_at = std::max(now_, in.free_at) + WireTime(piece.chunk);
    Enqueue(in, piece.to, /*inbound=*/true,
            {in.free_at + scenario_.latency, piece.chunk, piece.to});
  }

  void Receive(const Piece& piece) {
    const int owner = chunks_[piece.chunk].chunk.owner;
    if (owner == piece.to) {
      Gather(owner, piece.chunk);
    } else {
      ++ranks_[piece.to].pieces[piece.chunk];
      if (owner != kEveryone) ranks_[piece.to].owed[owner] -= Footprint(piece.chunk);
    }
    if (piece.to < scenario_.ranks) Advance(piece.to);
  }

  void Enqueue(Direction& direction, int node, bool inbound, const Piece& piece) {
    if (direction.queue.empty()) events_.push({piece.at, node, inbound});
    direction.queue.Push(piece);
  }

  const Scenario scenario_;
  const RingSizes ring_sizes_;
  std::vector<Tracked> chunks_;
  std::vector<Node> nodes_;
  std::vector<Rank> ranks_;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  Nanos now_ = 0;
};

}  // namespace

double Simulate(const Scenario& scenario) {
  const RingSizes ring_sizes = RingSizes::For(scenario.ranks);
  return static_cast<double>(Model(scenario, ring_sizes, Agree(scenario)).Run()) / kSecond;
}

}  // namespace weft::collnet
