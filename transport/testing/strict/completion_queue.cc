#include "transport/testing/strict/completion_queue.h"

#include <rdma/fi_errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <utility>

#include "transport/testing/strict/endpoint.h"
#include "transport/testing/strict/report.h"

namespace weft::strict {
namespace {

constexpr size_t kDefaultSize = 16;
constexpr int64_t kRetryNanoseconds = 500'000;

}  // namespace

int CompletionQueue::Open(fid_domain* object, fi_cq_attr* attributes, fid_cq** out, void* context) {
  auto& domain = As<Domain>(object);
  const Domain::Call call(domain);
  const bool waits = attributes->wait_obj == FI_WAIT_FD && domain.profile->wait_fd;
  if (attributes->format != FI_CQ_FORMAT_DATA || (!waits && attributes->wait_obj != FI_WAIT_NONE)) {
    return -FI_ENOSYS;
  }
  *out = new CompletionQueue(domain, *attributes, context);
  return 0;
}

CompletionQueue::CompletionQueue(Domain& domain, const fi_cq_attr& attributes, void* context)
    : fid_cq{}, domain_(domain), size_(attributes.size != 0 ? attributes.size : kDefaultSize) {
  fid = {FI_CLASS_CQ, context};
  fid.ops = Calls<fi_ops>([](fi_ops& calls) {
    calls.close = [](struct fid* object) {
      const Domain::Call call(As<CompletionQueue>(object).domain_);
      delete &As<CompletionQueue>(object);
      return 0;
    };
    calls.control = [](struct fid* object, int command, void* argument) {
      const int fd = As<CompletionQueue>(object).epoll_;
      if (command != FI_GETWAIT || fd < 0) return -FI_ENOSYS;
      *static_cast<int*>(argument) = fd;
      return 0;
    };
  });
  ops = Calls<fi_ops_cq>([](fi_ops_cq& calls) {
    calls.read = [](fid_cq* object, void* entries, size_t count) {
      return As<CompletionQueue>(object).Read(static_cast<fi_cq_data_entry*>(entries), count);
    };
    calls.readerr = [](fid_cq* object, fi_cq_err_entry* entry, uint64_t /*flags*/) {
      return As<CompletionQueue>(object).ReadError(*entry);
    };
  });
  ++domain_.queues_and_vectors;
  if (attributes.wait_obj != FI_WAIT_FD) return;
  epoll_ = epoll_create1(EPOLL_CLOEXEC);
  alarm_ = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
  Watch(alarm_);
}

CompletionQueue::~CompletionQueue() {
  Require(endpoint_ == nullptr, "a completion queue was closed before its endpoint");
  --domain_.queues_and_vectors;
  if (epoll_ < 0) return;
  close(epoll_);
  close(alarm_);
}

void CompletionQueue::Watch(int fd) const {
  epoll_event event{.events = EPOLLIN};
  if (epoll_ >= 0) MustWork(epoll_ctl(epoll_, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

void CompletionQueue::SetAlarm(int64_t nanoseconds) const {
  const itimerspec when{.it_value = {.tv_nsec = nanoseconds}};
  timerfd_settime(alarm_, 0, &when, nullptr);
}

void CompletionQueue::Attach(Endpoint* endpoint) {
  Require(endpoint == nullptr || endpoint_ == nullptr, "a shared completion queue is not modelled");
  endpoint_ = endpoint;
  late_.clear();
  ready_.clear();
  if (endpoint != nullptr) Watch(endpoint->wire().fd());
}

void CompletionQueue::Add(const fi_cq_err_entry& entry, uint64_t claim) {
  Require(late_.size() + ready_.size() < size_, "a completion queue overran");
  late_.push_back({entry, claim, domain_.Delay(4)});
}

void CompletionQueue::Wake() {
  if (std::exchange(asleep_, false)) SetAlarm(1);
}

int CompletionQueue::TryWait(fid_fabric* /*fabric*/, struct fid** queues, int count) {
  for (struct fid* object : std::span(queues, count)) {
    auto& queue = As<CompletionQueue>(object);
    const Domain::Call call(queue.domain_);
    Require(queue.epoll_ >= 0, "fi_trywait on a queue that has no wait object");
    if (queue.endpoint_ == nullptr) continue;
    if (!queue.late_.empty() || !queue.ready_.empty() || queue.endpoint_->delaying()) {
      return -FI_EAGAIN;
    }
    struct fid* below = queue.endpoint_->wire().queue();
    if (const int result = fi_trywait(queue.domain_.fabric->tcp, &below, 1)) return result;
    queue.SetAlarm(queue.endpoint_->wire().backlog() ? kRetryNanoseconds : 0);
    queue.asleep_ = true;
  }
  return 0;
}

ssize_t CompletionQueue::Read(fi_cq_data_entry* entries, size_t count) {
  const Domain::Call call(domain_);
  domain_.CallCuda();
  if (endpoint_ != nullptr) endpoint_->Progress();
  std::erase_if(late_, [&](Completion& completion) {
    if (completion.delay-- > 0) return false;
    ready_.push_back(completion);
    return true;
  });
  size_t read = 0;
  for (; read < count && !ready_.empty() && ready_.front().entry.err == 0; ++read) {
    const fi_cq_err_entry entry = Take();
    entries[read] = {entry.op_context, entry.flags, entry.len, entry.buf, entry.data};
  }
  if (read > 0 && ready_.empty() && domain_.profile->faults && domain_.OneIn(128)) {
    ready_.push_back({{.err = FI_EIO}, 0, 0});  // About no operation.
  }
  if (read > 0) return static_cast<ssize_t>(read);
  return ready_.empty() || ready_.front().entry.err == 0 ? -FI_EAGAIN : -FI_EAVAIL;
}

ssize_t CompletionQueue::ReadError(fi_cq_err_entry& entry) {
  const Domain::Call call(domain_);
  Require(entry.err_data_size == 0 || entry.err_data != nullptr,
          "fi_cq_readerr was given an entry that was not zeroed");
  if (ready_.empty() || ready_.front().entry.err == 0) return -FI_EAGAIN;
  entry = Take();
  return 1;
}

fi_cq_err_entry CompletionQueue::Take() {
  const Completion completion = ready_.front();
  ready_.pop_front();
  endpoint_->Release(completion.claim);
  return completion.entry;
}

}  // namespace weft::strict
