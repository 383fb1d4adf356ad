#include "transport/fabric/completion_queue.h"

#include <poll.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"

namespace weft::transport {
namespace {

// tcp keeps what does not fit in a list.
constexpr size_t kSharedEntries = 4096;

// The descriptors of a new tcp queue, which never change, or none if that cannot be sure. The set
// takes in its additions only during a wait. It is whole once it has them all, and its own signal.
std::vector<int> PollSet(fid_cq& queue) {
  for (int attempt = 0; attempt < 4; ++attempt) {
    fi_cq_data_entry none{};
    fi_cq_sread(&queue, &none, 1, nullptr, /*timeout=*/1);
    std::array<pollfd, 8> entries{};
    fi_wait_pollfd set{.nfds = entries.size(), .fd = entries.data()};
    if (fi_control(&queue.fid, FI_GETWAIT, &set) != 0) break;
    if (set.nfds != set.change_index + 1) continue;
    std::vector<int> fds(set.nfds);
    std::ranges::transform(std::span(entries).first(set.nfds), fds.begin(), &pollfd::fd);
    return fds;
  }
  return {};
}

}  // namespace

absl::StatusOr<std::shared_ptr<CompletionQueue>> CompletionQueue::For(Domain& domain,
                                                                      size_t entries) {
  if (auto existing = domain.shared_queue().lock()) return existing;
  const fi_info& info = *domain.info();
  const bool shared = std::string_view(info.fabric_attr->prov_name) == "tcp" &&
                      info.domain_attr->cq_data_size >= sizeof(uint64_t);
  std::shared_ptr<CompletionQueue> self(new CompletionQueue(domain, shared));
  const auto open = [&](fi_wait_obj wait) {
    fi_cq_attr attributes{
        .size = shared ? kSharedEntries : entries, .format = FI_CQ_FORMAT_DATA, .wait_obj = wait};
    return OpenFid(self->queue_, "fi_cq_open", [&](fid_cq** out) {
      return fi_cq_open(domain.get(), &attributes, out, nullptr);
    });
  };
  // tcp makes a single descriptor by nesting epoll sets, which costs every packet a tenth more.
  if (shared && open(FI_WAIT_POLLFD).ok()) self->wait_fds_ = PollSet(*self->queue_);
  if (self->wait_fds_.empty()) {
    if (int fd = -1; open(FI_WAIT_FD).ok() && fi_control(self->get(), FI_GETWAIT, &fd) == 0) {
      self->wait_fds_.push_back(fd);
    } else {
      WEFT_RETURN_IF_ERROR(open(FI_WAIT_NONE));
    }
  }
  if (shared) {
    WEFT_ASSIGN_OR_RETURN(self->sockets_, TcpSockets::Open(self->wait_fds_));
    domain.shared_queue() = self;
  }
  return self;
}

uint32_t CompletionQueue::Add(Reader& reader, std::span<const std::byte> contexts) {
  uint32_t tag = 0;
  while (shared_ && (tag == 0 || by_tag_.contains(tag)))
    tag = static_cast<uint32_t>(base::RandomWord());
  by_tag_[tag] = &reader;
  by_context_[reinterpret_cast<uintptr_t>(contexts.data())] = {contexts.size(), &reader};
  return tag;
}

void CompletionQueue::DropCallers(const base::Address& local) {
  // One read serves at least this many of the sockets that are ready, and they take turns.
  constexpr size_t kSocketsPerRead = 64;
  const size_t sockets = sockets_.StopReceiving(local);
  for (size_t served = 0; served < sockets; served += kSocketsPerRead) Read();
}

void CompletionQueue::Remove(Reader& reader) {
  // Another endpoint may get the same contexts, so none of this one's may stay in the queue. Credit
  // bounds how much can come for the others meanwhile.
  while (by_tag_.size() > 1 && Read()) {
  }
  std::erase_if(entries_, [&](const Entry& entry) {
    const Reader* found = ReaderOf(entry);
    return found == nullptr || found == &reader;
  });
  std::erase_if(by_tag_, [&](const auto& item) { return item.second == &reader; });
  std::erase_if(by_context_, [&](const auto& item) { return item.second.reader == &reader; });
}

bool CompletionQueue::Poll(Reader& caller) {
  if (std::exchange(caller.polls_seen_, polls_) != polls_) return false;
  caller.polls_seen_ = ++polls_;
  if (!Read() && entries_.empty()) return false;
  for (const Entry& entry : entries_) {
    Reader* reader = ReaderOf(entry);
    if (reader == nullptr) continue;
    if ((entry.flags & FI_REMOTE_WRITE) == 0) {
      reader->OnDone(entry.context, entry.ok);
    } else if (entry.ok) {
      reader->OnRemoteWrite(static_cast<uint32_t>(entry.data));
    }
  }
  entries_.clear();
  return true;
}

bool CompletionQueue::Read() {
  std::array<fi_cq_data_entry, 32> batch;
  // tcp takes a caller that has hung up for one that is slow, if an earlier call left EAGAIN here.
  errno = 0;
  const ssize_t count = fi_cq_read(queue_.get(), batch.data(), batch.size());
  for (ssize_t i = 0; i < count; ++i)
    entries_.push_back({batch[i].flags, batch[i].op_context, batch[i].data});
  if (count != -FI_EAVAIL) return count > 0;

  fi_cq_err_entry error{};
  if (fi_cq_readerr(queue_.get(), &error, 0) != 1) return false;
  base::LogDebug(absl::StrCat("a fabric operation failed: ", fi_strerror(error.err)));
  entries_.push_back({error.flags, error.op_context, error.data, /*ok=*/false});
  return true;
}

// An error may be about no operation of ours, with any value as its context.
CompletionQueue::Reader* CompletionQueue::ReaderOf(const Entry& entry) const {
  if ((entry.flags & FI_REMOTE_WRITE) != 0) {
    const auto found = by_tag_.find(shared_ ? entry.data >> 32 : 0);
    return found == by_tag_.end() ? nullptr : found->second;
  }
  const auto context = reinterpret_cast<uintptr_t>(entry.context);
  const auto found = by_context_.lower_bound(context);
  const bool known = found != by_context_.end() && context - found->first < found->second.bytes;
  return known ? found->second.reader : nullptr;
}

void CompletionQueue::Tick() {
  if (std::exchange(new_sockets_, false)) sockets_.SetUp();
}

void CompletionQueue::PrepareSleep(SleepPlan& plan) {
  plan.cancel |= !entries_.empty();
  if (plan.cancel || std::ranges::find_first_of(plan.fds, wait_fds_) != plan.fds.end()) return;
  fid* queue = get();
  const int result = wait_fds_.empty() ? -FI_ENOSYS : fi_trywait(domain_.fabric(), &queue, 1);
  if (result == 0) {
    plan.fds.insert(plan.fds.end(), wait_fds_.begin(), wait_fds_.end());
  } else if (result == -FI_EAGAIN) {
    plan.cancel = true;
  } else {
    plan.briefly = true;
  }
}

}  // namespace weft::transport
