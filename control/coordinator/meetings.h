#ifndef WEFT_CONTROL_COORDINATOR_MEETINGS_H_
#define WEFT_CONTROL_COORDINATOR_MEETINGS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/versions.h"
#include "transport/contact.h"

namespace weft::control {

inline constexpr size_t kMaxNameBytes = 256;
inline constexpr size_t kMaxKeysBytes = 4096;
inline constexpr size_t kMaxWaitingRanks = 65536;

struct MeetingKey {
  std::string job;
  std::string attempt;
  std::string communicator;

  auto operator<=>(const MeetingKey&) const = default;
};

// The communicators whose ranks are still arriving. Thread-safe.
//
// A rank's node may vanish while it waits, and its call then stays open. So before a rank is
// counted in, or another is refused for its sake, it is *called over*: answered kUnavailable, on
// which every release calls again at once.
class Meetings {
 public:
  // A meeting's outcome, encoded once and shared by all its ranks: the reply grows with the size.
  using Roster = std::shared_ptr<const std::string>;
  using Encoder = std::function<std::string(uint64_t group_id, std::vector<transport::Contact>)>;
  using Reply = std::function<void(const absl::StatusOr<Roster>&)>;

  struct Arrival {
    MeetingKey key;
    int rank = 0;
    int size = 0;
    transport::Contact contact;
    base::Versions wire_versions;
    uint64_t nonce = 0;
    Nanos deadline = 0;
    const void* call = nullptr;  // Tells Leave which call has ended.
    Reply reply;                 // Called exactly once, with no lock held.
    Nanos at = 0;                // Filled in by Join.
  };

  struct Incomplete {
    MeetingKey key;
    int size = 0;
    std::vector<int> missing;
    Nanos since = 0;
  };

  explicit Meetings(Encoder encode) : encode_(std::move(encode)) {}

  void Join(Arrival arrival, Nanos now);
  // Does nothing if the call has had its reply.
  void Leave(const MeetingKey& key, int rank, const void* call);
  // Answers the ranks whose deadline has passed.
  void Expire(Nanos now);

  std::vector<Incomplete> incomplete() const;

 private:
  struct Meeting {
    Nanos since = 0;
    std::map<int, Arrival> waiting;
    // Those that were called over, with no call, until they are back or given up. One of the two
    // maps has an entry.
    std::map<int, Arrival> expected;
    std::set<uint64_t> called;              // Their nonces, until they are back.
    std::map<uint64_t, Nanos> challengers;  // By nonce: when each first met a conflict.
    std::vector<bool> came;                 // By rank; stays set when a rank gives up.
  };
  struct Recent {
    Roster roster;
    Nanos until = 0;
  };
  using Replies = std::vector<std::pair<Reply, absl::StatusOr<Roster>>>;

  absl::Status Admit(Arrival& arrival, Nanos now, Replies& replies);
  absl::Status Challenge(const Arrival& arrival, Meeting& meeting, Nanos now, Replies& replies);
  void CallOver(Meeting& meeting, int rank, Nanos now, Replies& replies);
  void Conclude(Meeting& meeting, Nanos now, Replies& replies);
  static absl::Status TimedOut(const MeetingKey& key, const Meeting& meeting);

  const Encoder encode_;
  mutable std::mutex mutex_;
  std::map<MeetingKey, Meeting> meetings_;
  size_t waiting_ = 0;
  // By nonce, for a rank whose connection broke while its reply was on the way.
  std::map<uint64_t, Recent> recent_;
};

}  // namespace weft::control

#endif  // WEFT_CONTROL_COORDINATOR_MEETINGS_H_
