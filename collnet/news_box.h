#ifndef WEFT_COLLNET_NEWS_BOX_H_
#define WEFT_COLLNET_NEWS_BOX_H_

#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/clock.h"
#include "collnet/group_options.h"

namespace weft::collnet {

// Where the answers to one group's request for reducers arrive. Call Await before Connect and
// Follow after it: what arrives between the two is kept. Thread-safe.
class NewsBox {
 public:
  // The first answer, or a refusal if there is none in time.
  ReducerNews Await(Nanos timeout);
  // `handler` gets all further news, mostly on the thread that calls Put.
  void Follow(NewsHandler handler);

  void Put(ReducerNews news);

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<ReducerNews> unread_;
  NewsHandler handler_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_NEWS_BOX_H_
