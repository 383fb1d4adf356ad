#ifndef WEFT_COLLNET_AGENT_AGENT_H_
#define WEFT_COLLNET_AGENT_AGENT_H_

#include <atomic>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/memory.h"
#include "collnet/agent/messages.h"
#include "metrics/page/writer.h"
#include "transport/fabric/load_meter.h"

namespace weft::agent {

// A process's counter page, and the thread that hands it to the sidecar: at once if one listens,
// and again whenever one starts. Nothing here ever waits for the sidecar.
//
// To the sidecar, an agent's end is its process's end, so keep it for as long as the process may
// open groups. It may be leaked, if its library cannot be unloaded. Thread-safe. In a forked child,
// neither use nor destroy it.
class Agent {
 public:
  using AbortHandler = std::function<void(std::string_view reason)>;
  using LossHandler = std::function<void(const NeighbourLost& loss)>;
  // Ends a registration when it goes, after waiting for a handler that is running.
  using Registration = std::shared_ptr<void>;

  // `socket` is the sidecar's path. Fails only for want of memory, descriptors or a thread.
  static absl::StatusOr<std::unique_ptr<Agent>> Start(std::string socket, Identity identity);
  // The page's recorders and the registrations must be gone.
  ~Agent();

  metrics::PageWriter& page() { return page_; }
  const base::Fd& page_memfd() const { return memfd_; }
  uint64_t incarnation() const { return announce_.incarnation; }

  // For what is learnt later, such as the rank, the GPU or a note.
  void Update(const std::function<void(Identity&)>& change);
  void SetLinkSpeed(uint32_t mbps) { link_mbps_ = mbps; }

  // `handler` runs on the agent's thread when an operator aborts the job. It must not block for
  // long, nor make or end a registration.
  [[nodiscard]] Registration OnAbort(AbortHandler handler);
  // Under the same rules. It may be told of one loss several times.
  [[nodiscard]] Registration OnNeighbourLost(LossHandler handler);

  // Asks the sidecar for reducers, and any sidecar that starts later too. `handler` gets the
  // answers, under the same rules as above. With no sidecar it gets a refusal at once.
  [[nodiscard]] Registration LeaseReducers(const LeaseRequest& request,
                                           collnet::NewsHandler handler);

  // What this process and its sidecar go by. Release 1's sidecar does not say, so until one has,
  // this is version 1 with no features.
  base::Protocol protocol();

 private:
  struct Asked {
    LeaseRequest request;
    bool sent = false;
  };

  Agent(std::string socket, Identity identity, base::Fd memfd, base::Mapping memory, base::Fd stop);

  template <typename Handler>
  Registration Register(std::list<Handler>& handlers, Handler handler);
  void Run();
  // Returns when to call it again.
  Nanos ReportLink();
  void Connect();
  void Receive();
  void Handle(const Refusal& refusal);
  void Handle(const Abort& abort);
  void Handle(const AdminAddress& /*not_for_ranks*/) {}
  void Handle(const LeaseNews& news);
  void Handle(const Welcome& welcome);
  void Handle(const NeighbourLost& loss);
  // Sends what the sidecar lacks. What cannot be sent is tried again at the next beat. These two
  // need mutex_.
  void Flush();
  bool Send(const ToSidecar& message, const base::Fd* fd = nullptr);

  const std::string path_;
  const base::Fd memfd_;  // Not valid if the page could not be shared.
  const base::Mapping memory_;
  metrics::PageWriter page_;
  const base::Fd stop_;

  std::mutex mutex_;
  Announce announce_;
  base::Fd socket_;  // Only the thread replaces it, so the thread reads it without the lock.
  bool announced_ = false;
  bool changed_ = false;
  std::map<uint64_t, Asked> leases_;  // By group, as is news_handlers_.
  base::Versions sidecar_versions_;
  std::string last_warning_;

  std::atomic<uint32_t> link_mbps_{0};
  // Only the thread uses these.
  bool welcomed_ = false;
  transport::LoadMeter meter_;
  Nanos next_link_report_ = 0;

  std::mutex handlers_mutex_;
  std::list<AbortHandler> abort_handlers_;
  std::list<LossHandler> loss_handlers_;
  std::map<uint64_t, collnet::NewsHandler> news_handlers_;

  std::thread thread_;
};

}  // namespace weft::agent

#endif  // WEFT_COLLNET_AGENT_AGENT_H_
