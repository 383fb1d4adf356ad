#include "transport/port/relay.h"

#include <algorithm>

namespace weft::transport {

// A lane to the owner, and a listener to the helper.
class Relay::Proxy final : public Lane, public Lane::Listener {
 public:
  Proxy(Relay& relay, Lane& lane, int peer_index)
      : relay_(relay), lane_(lane), peer_index_(peer_index) {
    lane.SetListener(this);
  }

  void SetListener(Lane::Listener* listener) override { relay_.listeners_[peer_index_] = listener; }
  bool gathers() const override { return lane_.gathers(); }
  bool Send(std::span<const std::byte> message) override {
    relay_.posts_.Put({.proxy = this, .message = Copy(message)});
    return true;
  }
  bool Write(const WriteArgs& write) override {
    relay_.posts_.Put({.proxy = this, .write = write});
    return true;
  }

  void OnMessage(std::span<const std::byte> message) override {
    relay_.events_.Put({Event::Kind::kMessage, peer_index_, 0, Copy(message)});
  }
  void OnImmediate(uint32_t immediate) override {
    relay_.events_.Put({Event::Kind::kImmediate, peer_index_, immediate});
  }
  void OnWriteDone(uint64_t token) override {
    relay_.events_.Put({Event::Kind::kWriteDone, peer_index_, token});
  }

  void Queue(const Post& post) {
    // Writes are bounded by the channel. Queries to a lane that leads nowhere are not.
    constexpr size_t kMostWaiting = 128;
    if (post.message.size > 0 && waiting_.size() >= kMostWaiting) return;
    if (waiting_.empty()) relay_.backed_up_.push_back(this);
    waiting_.push_back(post);
  }
  // Returns whether all have gone.
  bool Forward() {
    for (; !waiting_.empty(); waiting_.pop_front()) {
      const Post& post = waiting_.front();
      const Small& message = post.message;
      if (!(message.size > 0 ? lane_.Send({message.bytes.data(), message.size})
                             : lane_.Write(post.write)))
        return false;
    }
    return true;
  }

 private:
  static Small Copy(std::span<const std::byte> message) {
    Small copy{.size = message.size()};
    std::ranges::copy(message, copy.bytes.begin());
    return copy;
  }

  Relay& relay_;
  Lane& lane_;
  const int peer_index_;
  std::deque<Post> waiting_;
};

Relay::Relay(Loop& helper, Endpoint& endpoint, int peers)
    : helper_(helper), endpoint_(endpoint), listeners_(peers) {
  helper_.Add(this);
  helper_.Kick();
}

Relay::~Relay() { helper_.Remove(this); }

Lane* Relay::Wrap(Lane& lane, int peer_index) {
  return proxies_.emplace_back(std::make_unique<Proxy>(*this, lane, peer_index)).get();
}

bool Relay::Deliver() {
  const std::vector<Event>& events = events_.Take();
  for (const Event& event : events) {
    Lane::Listener* listener = listeners_[event.peer_index];
    if (listener == nullptr) continue;
    switch (event.kind) {
      case Event::Kind::kMessage:
        listener->OnMessage({event.message.bytes.data(), event.message.size});
        break;
      case Event::Kind::kImmediate:
        listener->OnImmediate(static_cast<uint32_t>(event.value));
        break;
      case Event::Kind::kWriteDone:
        listener->OnWriteDone(event.value);
        break;
    }
  }
  return !events.empty();
}

bool Relay::Poll() {
  const std::vector<Post>& posts = posts_.Take();
  for (const Post& post : posts) post.proxy->Queue(post);
  std::erase_if(backed_up_, [](Proxy* proxy) { return proxy->Forward(); });
  return endpoint_.Poll() || !posts.empty();
}

void Relay::PrepareSleep(SleepPlan& plan) {
  posts_.PrepareSleep(plan);
  endpoint_.PrepareSleep(plan);
  plan.briefly |= !backed_up_.empty();
}

}  // namespace weft::transport
