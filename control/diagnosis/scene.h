// The evidence, indexed, and the rules that read it.
#ifndef WEFT_CONTROL_DIAGNOSIS_SCENE_H_
#define WEFT_CONTROL_DIAGNOSIS_SCENE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "base/text.h"
#include "control/diagnosis/diagnose.h"

namespace weft::diagnosis {

using Ranks = std::set<int>;  // In the whole job.
using Finding = std::optional<v1::Verdict>;

// One member of a communicator.
struct Participant {
  const v1::Process* process = nullptr;
  const v1::Group* group = nullptr;

  int rank() const { return process->rank(); }
  // Whether it describes a working communicator as it is now.
  bool live() const;
  // Null if that call was not reported.
  const v1::Call* FindCall(uint64_t sequence) const;
};

// The members that reported, by their rank in the group. Never empty.
using Communicator = std::map<int, Participant>;

inline bool Running(const v1::Process& process) { return process.state() == v1::Process::RUNNING; }
inline bool Current(const v1::Process& process) {
  return Running(process) && process.report_age() < kStale;
}

inline double StartedAgo(const v1::Process& process) {
  return process.started_ago() + process.report_age();
}
// Of one that still runs, when that was last reported.
inline double EndedAgo(const v1::Process& process) {
  return process.ended_ago() + process.report_age();
}

// Whether it runs the NCCL plugin, and not only libweft.
bool UsesPlugin(const v1::Process& process);
uint64_t Sum(const google::protobuf::Map<std::string, uint64_t>& counts);

// Points into the evidence, which must outlive it.
class Scene {
 public:
  explicit Scene(const Evidence& evidence);

  const Evidence& evidence() const { return evidence_; }
  double patience() const { return evidence_.patience; }
  int world_size() const { return world_size_; }
  const std::map<int, const v1::Process*>& processes() const { return processes_; }
  const auto& communicators() const { return communicators_; }

  // Null if that rank never reported.
  const v1::Process* Find(int rank) const;
  // The participant of `member` in the communicator of that id and role, or null.
  const Participant* FindParticipant(uint64_t id, v1::Group::Role role, int member) const;
  // The job's rank for `member` of the communicator that `participant` is in, or -1.
  int RankOf(const Participant& participant, int member) const;
  // Ranks that never reported, or that have stopped reporting without having ended.
  Ranks Unseen() const;

  // "rank 5 (pod train-2, node n17, GPU 3)", or "ranks 0-7 (pod train-0, node n3)".
  std::string Who(const Ranks& ranks) const;
  // "allreduce 8812", with the communicator's name if there are several.
  std::string CallName(const Participant& participant, uint64_t sequence) const;
  v1::Verdict Verdict(const char* kind, const Ranks& ranks, std::string summary) const;

 private:
  const Evidence& evidence_;
  int world_size_ = 0;
  std::map<int, const v1::Process*> processes_;
  std::map<std::pair<uint64_t, v1::Group::Role>, Communicator> communicators_;
};

using base::SecondsText;
std::string List(const Ranks& ranks);
inline const char* Plural(const Ranks& ranks, const char* one, const char* many) {
  return ranks.size() == 1 ? one : many;
}

// The rules. Each may assume that those above it found nothing.
Finding FindMismatch(const Scene& scene);
Finding FindEnd(const Scene& scene);
Finding FindSilence(const Scene& scene);
Finding FindUnmet(const Scene& scene);
Finding FindSilentReducer(const Scene& scene);
Finding FindWait(const Scene& scene);
Finding FindSlowLink(const Scene& scene);
Finding FindStraggler(const Scene& scene);
Finding FindSlowReducer(const Scene& scene);

// For a job whose first error is `cause`'s, in joining.
v1::Verdict ExplainFailedJoin(const Scene& scene, const Participant& cause);

// The ranks to blame for the links on which `silence` seconds have passed with no answer, counting
// failed communicators too if `failed`: an end that most of them share, or else all their ends.
Ranks BlameLinks(const Scene& scene, double silence, bool failed);

}  // namespace weft::diagnosis

#endif  // WEFT_CONTROL_DIAGNOSIS_SCENE_H_
