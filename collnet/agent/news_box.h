#ifndef WEFT_COLLNET_AGENT_NEWS_BOX_H_
#define WEFT_COLLNET_AGENT_NEWS_BOX_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

#include "collnet/group_options.h"
#include "transport/os/clock.h"

namespace weft::agent {

// Where the answers to one group's request for reducers arrive. Call Await before Connect and
// Follow after it: what arrives between the two is kept. Thread-safe.
class NewsBox {
 public:
  using Handler = std::function<void(collnet::ReducerNews)>;

  // The first answer, or a refusal if there is none in time.
  collnet::ReducerNews Await(Nanos timeout);
  // `handler` gets all further news, mostly on the agent's thread. It must not call the agent.
  void Follow(Handler handler);

  void Put(collnet::ReducerNews news);

 private:
  std::mutex mutex_;
  std::condition_variable arrived_;
  std::deque<collnet::ReducerNews> unread_;
  Handler handler_;
};

}  // namespace weft::agent

#endif  // WEFT_COLLNET_AGENT_NEWS_BOX_H_
