#ifndef WEFT_TRANSPORT_TESTING_STRICT_COMPLETION_QUEUE_H_
#define WEFT_TRANSPORT_TESTING_STRICT_COMPLETION_QUEUE_H_

#include <rdma/fabric.h>
#include <rdma/fi_eq.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "transport/testing/strict/domain.h"

namespace weft::strict {

// Serves one endpoint, which moves only while this is read. Hands out completions late and out of
// order, and has no protection against overrun.
class CompletionQueue : public fid_cq {
 public:
  static int Open(fid_domain* object, fi_cq_attr* attributes, fid_cq** out, void* context);
  static int TryWait(fid_fabric* fabric, struct fid** queues, int count);

  // Null detaches, and drops what the endpoint had completed.
  void Attach(Endpoint* endpoint);
  // `claim` is given back to the endpoint when the application reads the entry.
  void Add(const fi_cq_err_entry& entry, uint64_t claim);
  // Ends a sleep on the descriptor, as the completion of a post would.
  void Wake();

 private:
  struct Completion {
    fi_cq_err_entry entry;
    uint64_t claim;
    int delay;
  };

  CompletionQueue(Domain& domain, const fi_cq_attr& attributes, void* context);
  ~CompletionQueue();

  ssize_t Read(fi_cq_data_entry* entries, size_t count);
  ssize_t ReadError(fi_cq_err_entry& entry);
  fi_cq_err_entry Take();
  void Watch(int fd) const;
  void SetAlarm(int64_t nanoseconds) const;

  Domain& domain_;
  const size_t size_;
  Endpoint* endpoint_ = nullptr;
  std::vector<Completion> late_;
  std::deque<Completion> ready_;
  int epoll_ = -1;
  int alarm_ = -1;
  bool asleep_ = false;
};

}  // namespace weft::strict

#endif  // WEFT_TRANSPORT_TESTING_STRICT_COMPLETION_QUEUE_H_
