#ifndef WEFT_COLLNET_SESSION_SURVEY_H_
#define WEFT_COLLNET_SESSION_SURVEY_H_

#include <memory>
#include <optional>
#include <vector>

#include "collnet/plan/placement.h"
#include "collnet/plan/ring_sizes.h"
#include "collnet/session/mesh.h"
#include "collnet/wire/messages.h"

namespace weft::collnet {

// Finds out whether a group has two levels. Each rank tells all the others whom it has really
// reached through shared memory, so they all come to the same answer. Belongs to one session.
class Survey {
 public:
  struct Levels {
    std::shared_ptr<const Placement> placement;
    int strands = 0;
    RingSizes ring_sizes;  // Of each strand.
  };

  explicit Survey(int ranks) : answers_(ranks) {}

  // Once `mesh` has channels: this rank's answer, but for its handle and its settings.
  static Placed Look(const Mesh& mesh);
  void Add(int rank, Placed answer);
  bool complete() const { return answered_ == answers_.size(); }

  // The rest need that. `ring_sizes` are the mesh's.
  std::optional<Levels> Conclude(const Mesh& mesh, RingSizes ring_sizes) const;
  const Placed& AnswerOf(int rank) const { return *answers_[rank]; }
  bool requires_reducers() const;

 private:
  std::vector<std::optional<Placed>> answers_;
  size_t answered_ = 0;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_SURVEY_H_
