// One of NCCL's one-way connections. Messages match receives in the order posted.
//
// For each receive the receiver sends an *offer*: where the buffer is, and how large. A message
// then travels in one of two ways, and a header record tells the receiver which, with its true
// size.
//
//   staged   Copied through the channel's ring, piece by piece. A message of one piece is eager:
//            it does not wait for its offer. A receive that a GPU polls (LL, LL128) asks for
//            staging at any size, because only OrderedCopy may fill it. A large message that
//            shrinks goes this way too, with its pieces encoded, while both ends have cycles to
//            spare and that saves time.
//   direct   Written from the sender's buffer into the offered one, with no copy.
//
// If either end may have GPU buffers, which its CPU cannot copy, every message is direct, and a
// polled receive offers a bounce buffer instead.
#ifndef WEFT_API_NCCL_NET_NET_COMM_H_
#define WEFT_API_NCCL_NET_NET_COMM_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "api/nccl/net/bounce_buffers.h"
#include "api/nccl/net/net_messages.h"
#include "api/nccl/net/payoff.h"
#include "api/nccl/net/transfer.h"
#include "api/nccl/runtime/place.h"
#include "transport/loop/task.h"
#include "transport/network.h"

namespace weft::nccl {

// Belongs to the progress loop of its connection.
class NetComm {
 public:
  static constexpr size_t kDepth = 64;
  static constexpr size_t kPieceBytes = 64 << 10;
  // The sender's rings. Stream 0 carries messages one way and offers the other.
  static constexpr transport::Geometry kGeometry = {.send = {512 << 10, 4096},
                                                    .receive = {16 << 10, 4096}};

  NetComm(const NetComm&) = delete;
  virtual ~NetComm() = default;

  // `bounce_buffers`, `slack` and `payoff` must outlive the connection. Without `payoff` it does
  // not encode. `mbps` is this connection's part of the link.
  void Open(std::unique_ptr<transport::Connection> connection, const Hello& hello,
            BounceBuffers& bounce_buffers, transport::Slack& slack, Payoff* payoff, uint32_t mbps);
  // Once connected.
  const Hello& peer_hello() const { return peer_; }
  bool connected() const {
    return connection_ != nullptr && connection_->channel() != nullptr && greeted_;
  }
  std::string Pending() const;
  Place peer() const { return peer_.sender; }
  // Whom status() blames.
  Place culprit() const { return peer_failure_.ok() ? peer() : Place(); }
  std::vector<std::string> Lanes() const { return connection_->Lanes(); }
  // For how long a peer that has not left has not been heard from.
  int silent_ticks() const;

  // Fills in the next transfer, or gives null if kDepth are out. This alone needs no lock, from one
  // thread at a time. Only once connected.
  Transfer* Prepare(std::span<std::byte> buffer, const Registration* registration, bool polled);
  // Takes on the oldest transfer that was prepared.
  void Post();
  // Returns whether anything happened.
  bool Poll();
  transport::Pace pace() const;
  void ReadControl();
  void Tick(int timeout_ticks);

  // Not OK once the comm cannot do what it was asked. A peer's leaving is no error by itself.
  absl::Status status() const;
  bool Uses(const Registration& registration) const;
  bool idle() const { return finished_ == posted_; }
  // Whether closing now would lose nothing.
  bool Drained();
  // What has moved since the last call.
  metrics::Traffic TakeTraffic();
  metrics::CodecBytes TakeCodecBytes() { return std::exchange(codec_bytes_, {}); }

  // Both tell the peer and destroy the connection.
  void SayGoodbye();
  void Disconnect(const absl::Status& cause);
  // Fails what is unfinished. Call it once the provider has let go of the buffers.
  void FailTransfers();

 protected:
  NetComm() = default;

  // Carries on with transfer `started_`. Returns true once only its direct writes are left.
  virtual bool Start(transport::FabricChannel& channel, Transfer& transfer) = 0;
  // Sends offers, or drops those that are no longer needed.
  virtual void TendOffers(transport::FabricChannel& channel) = 0;
  virtual uint64_t WritesFinished(const transport::FabricChannel& channel) const = 0;
  virtual void OnFinished(size_t bytes) = 0;

  Transfer& Numbered(uint64_t number) { return transfers_[number % kDepth]; }
  bool PeerHasCodecs() const {
    return (connection_->common_versions().features & transport::kFeatureCodecs) != 0;
  }

  // Transfers are numbered from 0: finished_ <= started_ <= posted_.
  uint64_t posted_ = 0;
  uint64_t started_ = 0;
  uint64_t finished_ = 0;
  size_t staged_bytes_ = 0;  // Of transfer `started_`.
  uint64_t writes_ = 0;
  transport::Slack* slack_ = nullptr;
  metrics::CodecBytes codec_bytes_;
  Payoff* payoff_ = nullptr;
  uint32_t mbps_ = 0;
  bool direct_only_ = false;
  bool moved_ = false;
  absl::Status fault_;

 private:
  bool Waiting() const { return connection_ != nullptr && !(connected() && idle()); }
  std::string PeerName() const;

  std::array<Transfer, kDepth> transfers_;
  std::unique_ptr<transport::Connection> connection_;
  BounceBuffers* bounce_buffers_ = nullptr;
  uint64_t prepared_ = 0;
  size_t last_bytes_ = 0;  // Of the transfer that finished last.
  bool greeted_ = false;
  Hello peer_;
  std::optional<uint64_t> peer_finished_;  // From its goodbye.
  int ticks_after_goodbye_ = 0;
  absl::Status peer_failure_;
  absl::Status stall_;
  metrics::Traffic taken_;
};

class SendComm : public NetComm {
 private:
  bool Start(transport::FabricChannel& channel, Transfer& transfer) override;
  void TendOffers(transport::FabricChannel& channel) override;
  uint64_t WritesFinished(const transport::FabricChannel& channel) const override {
    return channel.direct().done();
  }
  void OnFinished(size_t bytes) override {
    if (payoff_ != nullptr && bytes > kPieceBytes) payoff_->AddSent(bytes, base::Now());
  }

  // Sets `form_` for the message that is starting, and `why_raw_` if that is not a payload's.
  void ChooseForm(const transport::FabricChannel& channel, std::span<const std::byte> message,
                  bool eager);
  // Whether it holds a round trip's worth. Direct messages have no such bound.
  bool RingCoversPath(const transport::FabricChannel& channel);
  bool Stage(transport::FabricChannel& channel, std::span<const std::byte> message);

  Nanos least_round_trip_ = 0;  // Until one is known.
  std::optional<Header::Form> form_;
  metrics::RawReason why_raw_ = metrics::RawReason::kOff;
  std::optional<Offer> offer_;  // The oldest one that may still be needed.
  decltype(Transfer::targets) targets_;
};

class RecvComm : public NetComm {
 private:
  bool Start(transport::FabricChannel& channel, Transfer& transfer) override;
  void TendOffers(transport::FabricChannel& channel) override;
  uint64_t WritesFinished(const transport::FabricChannel& channel) const override {
    return channel.direct().arrived();
  }
  void OnFinished(size_t bytes) override {
    if (payoff_ != nullptr && bytes > kPieceBytes) payoff_->AddReceived(bytes, base::Now());
  }

  uint64_t offered_ = 0;
};

}  // namespace weft::nccl

#endif  // WEFT_API_NCCL_NET_NET_COMM_H_
