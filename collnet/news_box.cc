#include "collnet/news_box.h"

#include <chrono>
#include <utility>

namespace weft::collnet {

ReducerNews NewsBox::Await(Nanos timeout) {
  std::unique_lock lock(mutex_);
  if (!arrived_.wait_for(lock, std::chrono::nanoseconds(timeout),
                         [this] { return !unread_.empty(); })) {
    return {.refusals = {{metrics::FallbackReason::kUnreachable,
                          "the sidecar or the coordinator did not answer a request for reducers"}}};
  }
  ReducerNews news = std::move(unread_.front());
  unread_.pop_front();
  return news;
}

void NewsBox::Follow(NewsHandler handler) {
  const std::scoped_lock lock(mutex_);
  handler_ = std::move(handler);
  for (ReducerNews& news : std::exchange(unread_, {})) handler_(std::move(news));
}

void NewsBox::Put(ReducerNews news) {
  const std::scoped_lock lock(mutex_);
  if (handler_) return handler_(std::move(news));
  unread_.push_back(std::move(news));
  arrived_.notify_all();
}

}  // namespace weft::collnet
