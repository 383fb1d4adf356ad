#include "control/diagnosis/scene.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "collnet/agent/conventions.h"

namespace weft::diagnosis {
namespace {

constexpr int kMaxWorldSize = 1 << 20;
constexpr int kMaxPlaces = 64;

}  // namespace

bool Participant::live() const {
  return Current(*process) && !group->closed() && !group->has_failure();
}

const v1::Call* Participant::FindCall(uint64_t sequence) const {
  const auto call = std::ranges::find(group->calls(), sequence, &v1::Call::sequence);
  return call == group->calls().end() ? nullptr : &*call;
}

bool UsesPlugin(const v1::Process& process) {
  return !process.nccl_abi().empty() ||
         std::ranges::count(process.notes(), agent::kNoProfiler) > 0 ||
         std::ranges::count(process.groups(), v1::Group::DEVICE, &v1::Group::role) > 0;
}

uint64_t Sum(const google::protobuf::Map<std::string, uint64_t>& counts) {
  uint64_t sum = 0;
  for (const auto& [key, count] : counts) sum += count;
  return sum;
}

Scene::Scene(const Evidence& evidence) : evidence_(evidence) {
  for (const v1::Process* process : evidence.processes) {
    if (process->rank() < 0 || process->rank() >= kMaxWorldSize) continue;
    processes_[process->rank()] = process;
    world_size_ = std::max(
        {world_size_, process->rank() + 1, std::min(process->world_size(), kMaxWorldSize)});
    for (const v1::Group& group : process->groups()) {
      communicators_[{group.id(), group.role()}][group.rank()] = {process, &group};
    }
  }
}

const v1::Process* Scene::Find(int rank) const {
  const auto found = processes_.find(rank);
  return found == processes_.end() ? nullptr : found->second;
}

const Participant* Scene::FindParticipant(uint64_t id, v1::Group::Role role, int member) const {
  const auto communicator = communicators_.find({id, role});
  if (communicator == communicators_.end()) return nullptr;
  const auto participant = communicator->second.find(member);
  return participant == communicator->second.end() ? nullptr : &participant->second;
}

int Scene::RankOf(const Participant& participant, int member) const {
  const v1::Group& group = *participant.group;
  if (member < 0 || member >= group.size()) return -1;
  const Participant* other = FindParticipant(group.id(), group.role(), member);
  // A member that has never sent or received is known only by its collectives.
  for (const v1::Group::Role role : {v1::Group::DEVICE, v1::Group::HOST}) {
    if (other == nullptr && group.role() == v1::Group::POINT_TO_POINT)
      other = FindParticipant(group.id(), role, member);
  }
  if (other != nullptr) return other->rank();
  return group.size() == world_size_ && group.rank() == participant.rank() ? member : -1;
}

Ranks Scene::Unseen() const {
  Ranks unseen;
  for (int rank = 0; rank < world_size_; ++rank) {
    const v1::Process* process = Find(rank);
    if (process == nullptr || (Running(*process) && !Current(*process))) unseen.insert(rank);
  }
  return unseen;
}

std::string Scene::Who(const Ranks& ranks) const {
  std::vector<std::string> shared;
  const auto add = [&](const char* label, const std::string& (v1::Process::*field)() const) {
    std::set<std::string_view> values;
    for (const int rank : ranks) {
      const v1::Process* process = Find(rank);
      values.insert(process == nullptr ? std::string_view() : (process->*field)());
    }
    if (values.size() == 1 && !values.contains("")) {
      shared.push_back(absl::StrCat(label, *values.begin()));
    }
  };
  add("pod ", &v1::Process::pod);
  add("node ", &v1::Process::node);
  add("GPU ", &v1::Process::gpu);
  if (shared.empty()) return List(ranks);
  return absl::StrCat(List(ranks), " (", absl::StrJoin(shared, ", "), ")");
}

std::string Scene::CallName(const Participant& participant, uint64_t sequence) const {
  const v1::Call* call = participant.FindCall(sequence);
  std::string name = absl::StrCat(
      call == nullptr ? "call" : call->call().substr(0, call->call().find('(')), " ", sequence);
  const bool several = std::ranges::any_of(communicators_, [&](const auto& entry) {
    return entry.first.first != participant.group->id() && entry.first.second != v1::Group::PROXY;
  });
  if (!several) return name;
  if (!participant.group->name().empty())
    return absl::StrCat(name, " of '", participant.group->name(), "'");
  return absl::StrCat(name, " of communicator ", absl::Hex(participant.group->id()));
}

v1::Verdict Scene::Verdict(const char* kind, const Ranks& ranks, std::string summary) const {
  v1::Verdict verdict;
  verdict.set_verdict(kind);
  verdict.set_summary(std::move(summary));
  for (const int rank : ranks) {
    verdict.add_ranks(rank);
    const v1::Process* process = Find(rank);
    if (process == nullptr || verdict.places_size() == kMaxPlaces) continue;
    v1::Verdict::Place& place = *verdict.add_places();
    place.set_rank(rank);
    place.set_pod(process->pod());
    place.set_node(process->node());
    place.set_gpu(process->gpu());
  }
  return verdict;
}

std::string List(const Ranks& ranks) { return base::RanksText({ranks.begin(), ranks.end()}); }

}  // namespace weft::diagnosis
