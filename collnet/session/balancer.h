#ifndef WEFT_COLLNET_SESSION_BALANCER_H_
#define WEFT_COLLNET_SESSION_BALANCER_H_

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "collnet/plan/epoch.h"
#include "collnet/plan/sample.h"
#include "collnet/plan/shares.h"
#include "metrics/group_observer.h"

namespace weft::collnet {

// Decides the owners' shares and the chunks' size, on rank 0. It starts from the speeds that links
// and reducers report, and keeps to them while the group runs about as fast as they promise.
//
// When it does not, the answers' times suggest other *settings*. Which link is the limit cannot
// always be told, so each is tried for one sample, and the quickest stays. If none gains, the rate
// is taken as normal from then on. A reducer whose share was cut cannot show that it is well again,
// so now and then it is *probed* with a larger one.
//
// A state machine with no I/O and no clock.
class Balancer {
 public:
  explicit Balancer(int ranks) : ranks_(ranks) {}

  // What the slowest rank reports. Before the rest.
  void SetLink(uint32_t mbps) { link_mbps_ = mbps; }
  // A shard of the reducer of that name, with what it grants.
  void Add(uint32_t id, std::string name, uint32_t mbps);
  // These two do nothing for an unknown id. Remove says whether it was known.
  void Regrant(uint32_t id, uint32_t mbps);
  bool Remove(uint32_t id);
  size_t shards() const { return shards_.size(); }
  uint32_t granted_mbps() const {
    uint32_t mbps = 0;
    for (const auto& [id, shard] : shards_) mbps += shard.grant;
    return mbps;
  }

  // It was taken under Plan().
  void OnSample(const Sample& sample);
  // Only the weights and the link's speed are filled in.
  Epoch Plan() const;
  // The slowest reducer that has been cut to a fraction, and has since failed a probe. Its name is
  // valid until the next change.
  metrics::ReducerTrouble Slowest() const;
  // For the log: the changes that it has settled on since the last call.
  std::vector<std::string> TakeNews() { return std::exchange(news_, {}); }

 private:
  struct Shard {
    std::string name;
    uint32_t grant = 0;
    bool lagged = false;        // Its answers were the slow ones when a search began,
    bool failed_probe = false;  // and a larger share has done harm since.
  };
  struct Setting {
    std::map<uint32_t, double> factors;  // On shards' grants; 1 if missing.
    uint32_t chunk_mbps = 0;  // The speed that chunks are cut for, unless it is the link's.
  };
  struct Trial {
    Setting best;
    double best_mbps = 0;
    std::deque<Setting> untried;
    std::string probed;  // The reducer, if this is a probe.
    bool gained = false;
  };

  double Offered(const Setting& setting, uint32_t id) const;
  // What it would offer if its reducer's link were like a rank's.
  double Alike(uint32_t id) const;
  // The part that it is planned at, of what it should carry.
  double Part(const Setting& setting, uint32_t id) const;
  bool IsCut(uint32_t id) const;
  Shares SharesOf(const Setting& setting) const;
  double Promised(const Setting& setting) const;
  static bool StandsOut(const Sample& sample, uint32_t id);
  bool AnyStandsOut(const Sample& sample) const;
  // The reducer that is clearly slower than another, if any.
  std::string LastToAnswer(const Sample& sample) const;

  std::deque<Setting> Guesses(const Sample& sample, double surprise) const;
  void Search(const Sample& sample, double surprise);
  void Probe(double mbps);
  void Judge(const Sample& sample);
  void Settle();
  void Announce(const Setting& before, const Setting& after);

  const int ranks_;
  uint32_t link_mbps_ = 1;
  std::map<uint32_t, Shard> shards_;
  Setting setting_;
  std::optional<Trial> trial_;

  double normal_ = 1;  // The rate that is expected, as a part of what is promised.
  double last_mbps_ = 0;
  int surprises_ = 0;  // In a row.
  // These count samples.
  int since_trial_ = 0;
  int since_search_ = 0;  // Probes do not count.
  int search_rest_ = 0;
  int probe_rest_ = 0;
  std::string last_probed_;
  bool recovering_ = false;  // The last probe went well.
  std::vector<std::string> news_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_SESSION_BALANCER_H_
