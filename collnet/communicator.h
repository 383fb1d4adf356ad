#ifndef WEFT_COLLNET_COMMUNICATOR_H_
#define WEFT_COLLNET_COMMUNICATOR_H_

#include <cstddef>
#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "collnet/group_options.h"
#include "collnet/inlet.h"
#include "collnet/request.h"
#include "metrics/signature.h"
#include "transport/contact.h"
#include "transport/host.h"
#include "transport/loop.h"
#include "transport/os/clock.h"
#include "transport/port_options.h"

namespace weft::collnet {

class Group;

struct CommunicatorOptions {
  // The number of ranks if it is known already: contact() then has keys. Otherwise 0.
  int size = 0;
  bool mapped_lanes = true;
  Nanos peer_timeout = 30 * kSecond;
  size_t device = transport::PortOptions::kEveryDevice;  // An index into Discovery::devices.
};

// One rank's end of a group, on a progress loop: what libweft and the NCCL plugin call.
//
// Listen, give contact() to the other ranks, Connect, then run collectives. Every method but the
// destructor may be called from any thread. None may be called in a forked child.
//
// Errors: kInvalidArgument is a bad call, and changes nothing. The rest stick: kFailedPrecondition
// (ranks disagree), kUnavailable (a rank is gone, or a required reducer), kDeadlineExceeded (one is
// silent), kAborted, kUnimplemented (versions differ), kResourceExhausted, kUnknown and kInternal.
class Communicator {
 public:
  // Does not block.
  static absl::StatusOr<std::unique_ptr<Communicator>> Listen(transport::Host& host,
                                                              const CommunicatorOptions& options);
  ~Communicator();

  const transport::Contact& contact() const { return contact_; }

  // Blocks until the ranks have agreed on a plan, or the timeout passes. After a failure the
  // communicator answers every collective with that error.
  absl::Status Connect(GroupOptions options);

  // Runs a whole collective, driving the progress loop from this thread.
  absl::Status Run(const Signature& signature, const void* in, void* out);
  // Starts a whole collective, which a progress thread carries out. Any number may be outstanding;
  // they finish in order. If this returns an error, `request` is not used.
  absl::Status Start(const Signature& signature, const void* in, void* out, Request& request);
  // The same in parts: a signature, then ranges until they add up to it. Ranks may cut their ranges
  // differently, so a range may finish only once up to 256 KiB after it have been fed too.
  absl::Status Begin(const Signature& signature);
  absl::Status Feed(const Range& range, Request& request);
  // Blocks until `request` is done, and returns its status.
  absl::Status Wait(const Request& request);

  // Memory that peers on this host use in place. What is not freed goes with the communicator.
  absl::StatusOr<void*> Allocate(size_t bytes);
  absl::Status Free(void* pointer);
  // The memfd behind what Allocate returned, valid until that is freed. Null for any other pointer.
  const os::Fd* MemfdOf(const void* pointer) const;

  // Calls `visit` with the progress loop locked, to add a task that feeds the group from there, as
  // a proxy does. Remove it the same way before the communicator goes.
  void OnLoop(absl::FunctionRef<void(transport::Loop& loop, Inlet& inlet)> visit);

  // On rank 0: reducers that were leased after Connect. The group takes them up by itself.
  void OfferReducers(ReducerNews news);
  // After Connect: whether this is rank 0 of a group that would take them.
  bool WantsReducers() const;

  // After Connect, for people: the lanes to each peer, and why other candidates were left out.
  std::vector<std::string> Lanes() const;

  // After Connect: whether every peer is on this host.
  bool OnOneHost() const;
  // The first error.
  absl::Status status() const;

  // Fails the group on every rank. On return every request is done, and nothing touches a buffer
  // that did not come from Allocate. Does not wait for peers.
  void Abort(std::string_view reason);
  // Says goodbye once peers have what this rank sent, waiting under a second for that. Aborts if
  // requests are unfinished. The destructor calls it.
  void Close();

 private:
  explicit Communicator(std::shared_ptr<transport::Worker> worker);

  const std::shared_ptr<transport::Worker> worker_;
  transport::Contact contact_;
  std::unique_ptr<Group> group_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_COMMUNICATOR_H_
