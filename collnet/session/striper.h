#ifndef WEFT_COLLNET_SESSION_STRIPER_H_
#define WEFT_COLLNET_SESSION_STRIPER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "base/queue.h"
#include "collnet/plan/stripes.h"
#include "collnet/session/crew.h"
#include "collnet/session/stripe_cursor.h"
#include "collnet/strand/backlog.h"

namespace weft::collnet {

// In a group of one level: deals the backlog's striped collectives out to the bulk strands, and
// finishes those collectives, in order, as the strands report. Belongs to the session's loop.
class Striper {
 public:
  // All three must outlive it. `network` is the session's, and `crew` has been started.
  Striper(const transport::Network& network, Backlog& backlog, Crew& crew);

  // Returns whether anything happened.
  bool Poll();

 private:
  // A range that a strand has been given.
  struct Posted {
    uint64_t sequence = 0;
    Cursor after;
    int strand = 0;
    bool ends_stripe = false;
  };

  bool PostOne();
  bool Retire();

  const transport::Network& network_;
  Backlog& backlog_;
  Crew& crew_;
  Stripes stripes_;
  std::vector<int> open_stripes_;  // By strand.
  StripeCursor cursor_;
  std::optional<Stripes::Stripe> stripe_;  // The one at the cursor.
  uint32_t posted_of_stripe_ = 0;
  base::Queue<Posted> posted_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_STRIPER_H_
