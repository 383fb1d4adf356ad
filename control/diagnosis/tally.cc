#include "control/diagnosis/tally.h"

#include <algorithm>
#include <set>
#include <string_view>

namespace weft::diagnosis {
namespace {

double Get(const google::protobuf::Map<std::string, uint64_t>& counts, const char* key) {
  const auto found = counts.find(key);
  return found == counts.end() ? 0 : static_cast<double>(found->second);
}

double Total(const v1::PlainBytes& bytes) {
  return static_cast<double>(bytes.allreduce() + bytes.other_ring() + bytes.direct());
}

// Pods of one node may share no memory, and then each is a host.
std::pair<std::string_view, std::string_view> HostOf(const v1::Process& process) {
  return {process.node(), process.pod()};
}

// A ring is laid out so that it leaves each host once. If all ranks are on one host and the
// network is used all the same, each counts as a host.
void CountRing(const Scene& scene, bool rank_is_host, Tally& tally) {
  double listed = 0;
  for (const auto& [key, communicator] : scene.communicators()) {
    std::set<std::pair<std::string_view, std::string_view>> places;
    for (const auto& [member, participant] : communicator)
      places.insert(HostOf(*participant.process));
    const auto ranks = static_cast<double>(communicator.size());
    const double hosts = rank_is_host ? ranks : static_cast<double>(places.size());
    for (const auto& [member, participant] : communicator) {
      const v1::PlainBytes& bytes = participant.group->plain_bytes();
      listed += Total(bytes);
      if (hosts < 2) continue;
      const double allreduce = static_cast<double>(bytes.allreduce()) * hosts / ranks;
      tally.ring_allreduce_bytes += allreduce;
      const double size = std::max(2, participant.group->size());
      tally.allreduce_buffers += allreduce * size / (2 * (size - 1));
      tally.ring_bytes +=
          allreduce + static_cast<double>(bytes.other_ring()) * hosts / ranks +
          static_cast<double>(bytes.direct()) * (ranks - ranks / hosts) / (ranks - 1);
    }
  }
  // Communicators that are no longer listed are taken to have been like those that are.
  double all = 0;
  double calls = 0;
  for (const auto& [rank, process] : scene.processes()) {
    all += Total(process->plain_bytes());
    calls += static_cast<double>(process->collectives());
  }
  if (listed == 0 || calls == 0) return;
  tally.ring_bytes *= all / listed;
  tally.ring_allreduce_bytes *= all / listed;
  tally.allreduce_buffers *= all / listed;
  tally.bytes_per_call = all / calls;
}

}  // namespace

Tally::Tally(const Scene& scene) {
  std::set<std::pair<std::string_view, std::string_view>> places;
  for (const auto& [rank, process] : scene.processes()) {
    places.insert(HostOf(*process));
    plugin |= UsesPlugin(*process);
    weft_net |= !process->nccl_abi().empty();
    collnet |= std::ranges::count(process->groups(), "CollNet", &v1::Group::name) > 0;
    // A sidecar of release 1 does not tell the network from shared memory.
    const auto& network =
        process->network_bytes().empty() ? process->sent_bytes() : process->network_bytes();
    net += Get(network, "net");
    between_ranks += Get(network, "ranks");
    to_reducers += Get(network, "reducers");
    shared += std::max(0.0, Get(process->sent_bytes(), "ranks") - Get(network, "ranks"));
    codec_input += static_cast<double>(process->codec_input_bytes());
    codec_output += static_cast<double>(process->codec_output_bytes());
    int8_input += static_cast<double>(process->int8_input_bytes());
    raw +=
        static_cast<double>(Sum(process->raw_bytes())) - Get(process->raw_bytes(), "shared_memory");
    raw_off += Get(process->raw_bytes(), "off");
    for (const auto& [reason, count] : process->fallbacks()) fallbacks[reason] += count;
  }
  const bool rank_is_host = places.size() == 1 && wire_bytes() > shared && scene.Unseen().empty();
  hosts = static_cast<int>(rank_is_host ? scene.processes().size() : places.size());
  CountRing(scene, rank_is_host, *this);
}

}  // namespace weft::diagnosis
