#ifndef WEFT_TRANSPORT_FABRIC_COMPLETION_QUEUE_H_
#define WEFT_TRANSPORT_FABRIC_COMPLETION_QUEUE_H_

#include <rdma/fi_eq.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "transport/fabric/domain.h"
#include "transport/fabric/tcp_sockets.h"
#include "transport/loop/task.h"

namespace weft::transport {

// A libfabric completion queue, and the way from its entries to their endpoints. Belongs to one
// progress loop.
//
// On tcp, reading any queue is a system call over all of the domain's sockets, and a packet wakes
// every queue. So there the endpoints of a domain share one, and a remote write's completion data
// has the endpoint's *tag* in its upper half. Elsewhere reading is cheap, and that data may have no
// upper half, so each endpoint has a queue of its own.
class CompletionQueue {
 public:
  class Reader {
   public:
    virtual ~Reader() = default;
    virtual void OnDone(void* context, bool ok) = 0;
    virtual void OnRemoteWrite(uint32_t data) = 0;

   private:
    friend class CompletionQueue;
    uint64_t polls_seen_ = 0;
  };

  // `entries` is the most that one endpoint can have waiting.
  static absl::StatusOr<std::shared_ptr<CompletionQueue>> For(Domain& domain, size_t entries);

  fid* get() const { return &queue_->fid; }

  // The reader's operations have their contexts in `contexts`. Returns its tag, or 0 if it needs
  // none.
  uint32_t Add(Reader& reader, std::span<const std::byte> contexts);
  // Just before the endpoint at `local` is closed. tcp would keep a caller that it has accepted and
  // not yet heard, and then follow that caller's pointer into the freed endpoint.
  void DropCallers(const base::Address& local);
  // Once its endpoint is closed. Drops what was left for it.
  void Remove(Reader& reader);

  // Reads only if nobody has since the caller last asked, so a pass over all the readers is one
  // read. Returns whether there was anything for any of them.
  bool Poll(Reader& caller);
  void PrepareSleep(SleepPlan& plan);

  // The provider may have opened a socket, which the next Tick sets up.
  void NoteNewSocket() { new_sockets_ = shared_; }
  void Tick();

 private:
  struct Entry {
    uint64_t flags = 0;
    void* context = nullptr;
    uint64_t data = 0;
    bool ok = true;
  };
  struct Contexts {
    size_t bytes = 0;
    Reader* reader = nullptr;
  };

  CompletionQueue(Domain& domain, bool shared) : domain_(domain), shared_(shared) {}

  bool Read();
  Reader* ReaderOf(const Entry& entry) const;

  Domain& domain_;
  const bool shared_;
  Fid<fid_cq> queue_;
  std::vector<int> wait_fds_;
  TcpSockets sockets_;  // None unless it is shared.
  std::map<uint32_t, Reader*> by_tag_;
  std::map<uintptr_t, Contexts, std::greater<>> by_context_;
  bool new_sockets_ = false;
  uint64_t polls_ = 0;
  std::vector<Entry> entries_;  // Read, and not delivered yet.
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_FABRIC_COMPLETION_QUEUE_H_
