#include "collnet/session/bulk_strand.h"

#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "base/status.h"
#include "collnet/session/session.h"

namespace weft::collnet {

using Kind = BulkEvent::Kind;

absl::StatusOr<std::unique_ptr<BulkStrand>> BulkStrand::Listen(
    std::shared_ptr<StrandLoop> loop, const transport::PortOptions& options, Nanos peer_timeout,
    transport::Mailbox<BulkEvent>& events, int index) {
  std::unique_ptr<BulkStrand> self(new BulkStrand(std::move(loop), events, index));
  absl::Status status;
  self->loop_->Visit([&] {
    transport::Network& network = self->loop_->network();
    absl::StatusOr<std::unique_ptr<transport::Port>> port = network.OpenPort(options);
    status = port.status();
    if (!port.ok()) return;
    self->handle_ = (*port)->contact().handle;
    self->session_ =
        std::make_unique<Session>(network, *std::move(port), self->no_heap_, peer_timeout);
    self->loop_->Add(self.get());
  });
  WEFT_RETURN_IF_ERROR(status);
  return self;
}

BulkStrand::BulkStrand(std::shared_ptr<StrandLoop> loop, transport::Mailbox<BulkEvent>& events,
                       int index)
    : loop_(std::move(loop)), events_(events), index_(index) {}

BulkStrand::~BulkStrand() {
  loop_->Visit([&] {
    loop_->Remove(this);
    session_.reset();
  });
}

void BulkStrand::Connect(const GroupOptions& options, RingSizes ring_sizes) {
  loop_->Visit([&] { session_->Connect(options, ring_sizes); });
}

void BulkStrand::OfferReducers(const ReducerNews& news) {
  loop_->Visit([&] { session_->OfferReducers(news); });
}

void BulkStrand::DismissReducers() {
  loop_->Visit([&] { session_->DismissReducers(); });
}

uint32_t BulkStrand::GrantedMbps() {
  uint32_t mbps = 0;
  loop_->Visit([&] { mbps = session_->GrantedMbps(); });
  return mbps;
}

Failure BulkStrand::failure() {
  Failure failure;
  loop_->Visit([&] { failure = session_->failure().value_or(Failure()); });
  return failure;
}

void BulkStrand::Fail(const Failure& failure) {
  loop_->Visit([&] { session_->FailAs(failure); });
}

void BulkStrand::Close() {
  loop_->Visit([&] { session_->Close(); });
}

bool BulkStrand::Poll() {
  const std::vector<Order>& orders = orders_.Take();
  for (const Order& order : orders) Obey(order);
  const bool moved = session_->Poll();
  return Tell() || moved || !orders.empty();
}

void BulkStrand::Tick() { session_->Tick(); }

transport::Pace BulkStrand::pace() const { return session_->pace(); }

void BulkStrand::OnOutOfMemory() { session_->OnOutOfMemory(); }

void BulkStrand::Obey(const Order& order) {
  draining_ |= order.drain;
  if (order.drain || !session_->status().ok()) return;
  absl::Status status;
  if (order.begins.has_value()) status = session_->BeginStripe(*order.begins, order.digest);
  if (status.ok()) status = session_->Feed(order.range, requests_.emplace_back());
  if (!status.ok()) session_->Fail(status);
}

bool BulkStrand::Tell() {
  bool told = false;
  const auto tell = [&](Kind kind) {
    events_.Put({kind, index_});
    told = true;
  };
  if (session_->connected() && !std::exchange(told_connected_, true)) tell(Kind::kConnected);
  for (; !requests_.empty() && requests_.front().done() && requests_.front().status().ok();
       requests_.pop_front()) {
    tell(Kind::kRangeDone);
  }
  if (session_->failure().has_value() && !std::exchange(told_failed_, true)) tell(Kind::kFailed);
  if (draining_ && session_->Drain()) {
    draining_ = false;
    tell(Kind::kDrained);
  }
  return told;
}

}  // namespace weft::collnet
