#ifndef WEFT_TRANSPORT_PORT_RELAY_H_
#define WEFT_TRANSPORT_PORT_RELAY_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "transport/channel/lane.h"
#include "transport/fabric/endpoint.h"
#include "transport/loop/loop.h"
#include "transport/loop/mailbox.h"

namespace weft::transport {

// Lets one progress loop, the *owner*, use the lanes of an endpoint that a *helper* loop polls. On
// tcp the poller's core does the copying, and one core cannot fill a fast link. Only posts and
// completions cross over; the bytes stay where they are.
//
// Create it, destroy it and call Wrap with both loops' locks held.
class Relay final : private Task {
 public:
  // Both must outlive the relay.
  Relay(Loop& helper, Endpoint& endpoint, int peers);
  ~Relay() override;

  // The owner's face of one of the endpoint's lanes. It lives as long as the relay.
  Lane* Wrap(Lane& lane, int peer_index);

  // For the owner. Deliver returns whether there were any events.
  bool Deliver();
  void PrepareOwnerSleep(SleepPlan& plan) { events_.PrepareSleep(plan); }

 private:
  class Proxy;

  struct Small {
    std::array<std::byte, Lane::kMaxMessageBytes> bytes;
    size_t size = 0;
  };
  struct Post {
    Proxy* proxy = nullptr;
    Lane::WriteArgs write;  // Unless there is a message.
    Small message;
  };
  struct Event {
    enum class Kind : uint8_t { kMessage, kImmediate, kWriteDone } kind = Kind::kMessage;
    int peer_index = 0;
    uint64_t value = 0;
    Small message;
  };

  bool Poll() override;
  void Tick() override {}
  void PrepareSleep(SleepPlan& plan) override;

  Loop& helper_;
  Endpoint& endpoint_;
  Mailbox<Post> posts_;
  Mailbox<Event> events_;
  std::vector<std::unique_ptr<Proxy>> proxies_;
  std::vector<Proxy*> backed_up_;           // The helper's.
  std::vector<Lane::Listener*> listeners_;  // The owner's, by peer index.
};

}  // namespace weft::transport

#endif  // WEFT_TRANSPORT_PORT_RELAY_H_
