#ifndef WEFT_COLLNET_COMMUNICATOR_H_
#define WEFT_COLLNET_COMMUNICATOR_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/clock.h"
#include "base/signature.h"
#include "base/versions.h"
#include "collnet/group_options.h"
#include "collnet/inlet.h"
#include "collnet/news_box.h"
#include "collnet/plan/budget.h"
#include "collnet/plan/forecast.h"
#include "collnet/request.h"
#include "transport/channel/shared_heap.h"
#include "transport/contact.h"
#include "transport/host.h"
#include "transport/loop/loop.h"
#include "transport/port/port_options.h"

namespace weft::collnet {

class Session;

struct CommunicatorOptions {
  // The number of ranks if it is known already: contact() then has keys. Otherwise 0.
  int size = 0;
  bool mapped_lanes = true;
  Nanos peer_timeout = 30 * kSecond;
  size_t device = transport::PortOptions::kEveryDevice;  // An index into Discovery::devices.
  base::Versions versions = transport::kWireVersions;
};

struct JoinOptions {
  // Starts leasing reducers for a group of that many senders and strands. Until the result is let
  // go, `handler` gets a first answer, from any thread, and then the reducers that come later.
  using Leaser = std::function<absl::StatusOr<std::shared_ptr<void>>(int senders, int strands,
                                                                     NewsHandler handler)>;

  int rank = 0;
  // Every member, this one included, in an order that all share. It need not be rank order.
  std::vector<transport::Contact> members;
  ReducerUse reducers = ReducerUse::kOff;
  Leaser lease;  // Called on rank 0 of a group that may gain, unless reducers are off.
  Nanos lease_timeout = INT64_MAX;             // Bounds the wait for that first answer.
  metrics::GroupObserver* observer = nullptr;  // May be null. Must outlive the communicator.
  Compression compression = Compression::kOff;
  bool full_service = false;  // As in GroupOptions.
};

// One rank's end of a group, on a progress loop: what libweft and the NCCL plugin call.
//
// Listen, give contact() to the other ranks, Join, then run collectives. Every method but the
// destructor may be called from any thread. None may be called in a forked child.
//
// Errors: kInvalidArgument is a bad call, and changes nothing. The rest stick: kFailedPrecondition
// (ranks disagree), kUnavailable (a rank is gone, or a required reducer), kDeadlineExceeded (one is
// silent), kAborted, kUnimplemented (versions differ), kResourceExhausted, kUnknown and kInternal.
class Communicator {
 public:
  // Does not block. `host` must stay until Join has returned.
  static absl::StatusOr<std::unique_ptr<Communicator>> Listen(transport::Host& host,
                                                              const CommunicatorOptions& options);
  ~Communicator();

  const transport::Contact& contact() const { return contact_; }

  // Once. Leases reducers, blocks until the ranks have agreed on a plan, and from then on takes up
  // reducers as they come. It fails if the peer timeout passes with no further rank connecting.
  // After a failure the communicator answers every collective with that error.
  absl::Status Join(JoinOptions options);

  // On rank 0, after Join, from one thread: gives the reducers back, and leases no more.
  void DismissReducers();

  // Runs a whole collective, driving the progress loop from this thread.
  absl::Status Run(const Signature& signature, const void* in, void* out);
  // Starts a whole collective, which a progress thread carries out. Any number may be outstanding;
  // they finish in order. If this returns an error, `request` is not used.
  absl::Status Start(const Signature& signature, const void* in, void* out, Request& request);
  // The same in parts: a signature, then ranges until they add up to it. Ranks may cut their ranges
  // differently, so a range may finish only once up to 256 KiB after it have been fed too, or a
  // stripe in a group of two levels.
  absl::Status Begin(const Signature& signature);
  absl::Status Feed(const Range& range, Request& request);
  // Starts sends and receives, which have no order with collectives. `request` is done when all
  // are, and is not used if this returns an error. `waits` promises that a wait follows at once.
  absl::Status Exchange(std::span<const Transfer> transfers, Request& request, bool waits = false);
  // From now on `observer`, which must outlive the communicator, gets each of those as a call.
  void ObservePairs(metrics::GroupObserver& observer);
  // Blocks until `request` is done or the deadline has passed.
  void WaitUntil(const Request& request, Nanos deadline);

  // Memory that peers on this host use in place. What is not freed goes with the communicator.
  absl::StatusOr<void*> Allocate(size_t bytes);
  absl::Status Free(void* pointer);
  // The memfd behind what Allocate returned, valid until that is freed. Null for any other pointer.
  const base::Fd* MemfdOf(const void* pointer) const;

  // Calls `visit` with the progress loop locked, to add a task that feeds the group from there, as
  // a proxy does. Remove it the same way before the communicator goes.
  void OnLoop(absl::FunctionRef<void(transport::Loop& loop, Inlet& inlet)> visit);

  // After Join, for people: the lanes to each peer, and why other candidates were left out.
  std::vector<std::string> Lanes() const;

  // After Join: whether every peer is on this host.
  bool OnOneHost() const;
  // After Join: how many strands carry large collectives.
  int strands() const;
  // After Join: the wire version and features that all ranks have.
  base::Protocol protocol() const;
  // After Join has succeeded: the hardware as it found it. Only rank 0 knows of reducers.
  const Cluster& cluster() const { return cluster_; }
  // On rank 0 of a group of one level: what its reducers grant it now, together.
  uint32_t GrantedMbps() const;
  // The first error.
  absl::Status status() const;

  // Fails the group on every rank. On return every request is done, and nothing touches a buffer
  // that did not come from Allocate. Does not wait for peers.
  void Abort(std::string_view reason);
  // Says goodbye once peers have what this rank sent, waiting under a second for that. Aborts if
  // requests are unfinished. The destructor calls it.
  void Close();

 private:
  Communicator(transport::Host& host, std::shared_ptr<transport::Worker> worker);

  std::vector<std::shared_ptr<StrandLoop>> StrandLoops(int size);
  Cluster Survey(int size, const std::vector<ReducerOffer>& offers) const;
  ReducerNews Lease(const JoinOptions& options, int senders, int strands);

  transport::Host& host_;
  const std::shared_ptr<transport::Worker> worker_;

  transport::Contact contact_;
  transport::SharedHeap heap_;
  std::unique_ptr<Session> session_;
  Cluster cluster_;
  NodeBudget::Claim claim_;
  NewsBox news_;
  std::shared_ptr<void> leasing_;
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_COMMUNICATOR_H_
