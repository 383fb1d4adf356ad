#include "collnet/strand/issuer.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>

#include "base/bytes.h"

namespace weft::collnet {
namespace {

using transport::Channel;

bool HasRoom(Channel& channel, size_t bytes) {
  return channel.Reserve(kContributions, bytes) != nullptr;
}

}  // namespace

// A chunk that this rank owns or lends costs it nothing here, and a peer may be idle without it.
bool Issuer::Issue() {
  const uint64_t before = parts_.flights.issued();
  for (sent_in_turn_ = 0; sent_in_turn_ < parts_.schedule.bytes_per_turn() && IssueOne();)
    sent_in_turn_ += kLeastChunkCost;
  return parts_.flights.issued() != before;
}

bool Issuer::IssueOne() {
  Backlog& backlog = parts_.backlog;
  Window& window = parts_.window;
  issuing_ = backlog.FirstFrom(issuing_, /*striped=*/false);
  if (issuing_ == backlog.next() || !parts_.schedule.Allows(parts_.flights.issued())) {
    window.Starved();
    return false;
  }
  Backlog::Collective& collective = backlog[issuing_];
  const Signature& signature = collective.signature;
  Cursor after = cursor_;
  const bool named = parts_.terms.Named(signature);
  const Plan& plan = named ? parts_.schedule.PlanWithTerms(signature) : parts_.schedule.plan();
  const Chunk chunk = plan.Next(signature, collective.turned, after);
  if (!collective.fed_all && (chunk.offset + chunk.bytes > collective.fed || collective.fed == 0)) {
    window.Starved();
    return false;
  }
  if (!window.HasRoom(chunk.round)) {
    window.Full(parts_.network.Now());
    return false;
  }
  const bool sent = std::exchange(sent_ahead_, false);
  const bool has_term = named && chunk.bytes > 0;
  const size_t room =
      has_term ? parts_.terms.Room(signature, chunk.bytes) : MaxWireBytes(chunk.bytes);
  if (!sent && !HasCredit(chunk, room)) return false;
  PieceHeader header = NextHeader(signature, collective.digest);
  header.has_term = static_cast<uint8_t>(has_term);

  if (parts_.flights.chunks.empty()) parts_.choice.slack().ForgetPause();
  window.Open(Cost(chunk));
  Route(parts_.flights.chunks.Push(
            {.chunk = chunk,
             .header = header,
             .sequence = issuing_,
             .after = after,
             .range = backlog.FirstRange(collective, chunk),
             .stores = StoresFor(signature.bytes()),
             .issued_at = IsTimed(signature, chunk) ? parts_.network.Now() : 0}),
        sent);
  if (chunk.owner != kEveryone) {
    const metrics::Path path =
        parts_.remotes.IsReducer(chunk.owner) ? metrics::Path::kReducers : metrics::Path::kRanks;
    collective.path = std::max(collective.path, path);
  }
  last_chunk_bytes_ = chunk.bytes;
  unissued_bytes_ = signature.bytes() - after.offset;
  cursor_ = after.done ? Cursor() : after;
  if (after.done) ++issuing_;
  parts_.schedule.Reach(parts_.flights.issued());
  return true;
}

// Only rank 0 measures. A small call on its own takes a round trip, whatever the links carry.
bool Issuer::IsTimed(const Signature& signature, const Chunk& chunk) const {
  constexpr uint64_t kLeastBytes = 256 << 10;
  constexpr uint64_t kLeastQueued = 4;
  const bool on_wheel = chunk.owner != kEveryone && chunk.contributor == kEveryone &&
                        !chunk.scattered && chunk.recipient == kEveryone;
  return parts_.remotes.rank() == 0 && on_wheel && signature.bytes() >= kMinReducerBytes &&
         !parts_.schedule.plan().epoch().one_host &&
         (signature.bytes() >= kLeastBytes ||
          parts_.backlog.next() - parts_.backlog.oldest() >= kLeastQueued);
}

// Encoding delays the first byte and the last, which shows unless the link has enough to do.
bool Issuer::IsWorthEncoding(const Signature& signature) const {
  constexpr uint64_t kLeastBytesPerMbps = 25;  // 200 us of it.
  const Plan& plan = parts_.schedule.plan();
  if (plan.IsSmall(signature.bytes())) return false;
  const uint64_t queued = parts_.backlog.next() - parts_.backlog.oldest();
  return signature.bytes() * queued >= kLeastBytesPerMbps * plan.epoch().link_mbps;
}

bool Issuer::HasCredit(const Chunk& chunk, size_t room) {
  Remotes& remotes = parts_.remotes;
  if (chunk.owner == kEveryone) {
    return std::ranges::all_of(remotes.other_ranks(),
                               [&](int rank) { return HasRoom(*remotes[rank].channel, room); });
  }
  if (chunk.owner == remotes.rank() || !chunk.HasContributor(remotes.rank())) return true;
  const Remote& owner = remotes[chunk.owner];
  if (remotes.IsReducer(chunk.owner) &&
      owner.awaited_bytes + ResultFootprint(chunk.bytes) > parts_.ring_sizes.reducer_window()) {
    return false;
  }
  return owner.channel == nullptr || HasRoom(*owner.channel, room);
}

void Issuer::Route(Flight& flight, bool sent) {
  Remotes& remotes = parts_.remotes;
  const int rank = remotes.rank();
  const Chunk& chunk = flight.chunk;
  if (chunk.contributor == rank && (!chunk.scattered || chunk.owner == rank)) {
    sent_in_turn_ += chunk.bytes;
    parts_.backlog.ForEachSegment(flight.range, chunk, [](const Backlog::Segment& segment) {
      if (segment.out != segment.in) std::memcpy(segment.out, segment.in, segment.bytes);
    });
  }
  if (chunk.owner == kEveryone && !sent) {
    for (const int other : remotes.other_ranks()) Contribute(flight, remotes[other]);
  }
  if (chunk.owner == kEveryone || chunk.owner == rank) {
    parts_.flights.owned.Push(flight.header.chunk);
    ++flight.waits;
    return;
  }
  Remote& owner = remotes[chunk.owner];
  if (chunk.HasContributor(rank) && owner.channel != nullptr) Contribute(flight, owner);
  if (chunk.paced && chunk.HasContributor(rank) && !chunk.GoesTo(rank))
    parts_.lender.AwaitRelease(flight, *owner.channel, kContributions,
                               owner.channel->committed(kContributions));
  if (!chunk.GoesTo(rank)) return;
  if (owner.channel != nullptr) owner.channel->Expect(kResults);
  owner.awaited.Push(flight.header.chunk);
  owner.awaited_bytes += ResultFootprint(chunk.bytes);
  ++flight.waits;
}

std::optional<metrics::RawReason> Issuer::WhyRaw(bool int8, const PieceHeader& header, Remote& to) {
  const uint8_t duty = to.duty;
  // Only results renew it, and some collectives have none.
  if (to.duty < UINT8_MAX) ++to.duty;
  if (!int8) {
    if (const auto obstacle = parts_.choice.Obstacle(header.duty, *to.channel)) return obstacle;
  }
  if (!to.decodes) return metrics::RawReason::kOldPeer;
  if (!int8 && !parts_.choice.slack().Draw(duty)) return metrics::RawReason::kCpu;
  return std::nullopt;
}

void Issuer::ContributeTerms(const Flight& flight, Remote& to) {
  Channel& channel = *to.channel;
  CodecChoice& choice = parts_.choice;
  PieceHeader header = flight.header;
  header.taken = static_cast<uint32_t>(to.awaited.first_number());
  parts_.terms.ForEach(flight, [&](const Term& term, std::span<const std::byte> data) {
    const bool own = term.subtree.size == 1;
    const bool int8 = own && flight.int8();
    const DataType type = own ? header.type : PartialType(header.type, header.op);
    const size_t offset = DataOffset(header);
    std::byte* const record = channel.Reserve(
        kContributions, offset + (int8 ? Int8Bytes(type, data.size()) : data.size()));
    const std::optional<metrics::RawReason> why_raw = WhyRaw(int8, header, to);
    size_t payload = 0;
    if (!why_raw.has_value())
      payload = (int8 ? EncodeInt8 : EncodeLossless)(type, data, record + offset);
    header.codec = payload == 0 ? Codec::kRaw : (int8 ? Codec::kInt8 : Codec::kLossless);
    WriteHeader(record, header, term);
    channel.Commit(kContributions, offset + (payload == 0 ? data.size() : payload));
    choice.slack().AddBytes(data.size());
    sent_in_turn_ += data.size();
    if (payload != 0) return choice.bytes().AddCoded(int8, data.size(), payload);
    choice.bytes().AddRaw(why_raw.value_or(metrics::RawReason::kIncompressible), data.size());
    // A result is the answer after which the input may change.
    flight.chunk.GoesTo(parts_.remotes.rank())
        ? channel.Attach(kContributions, record + offset, data)
        : base::CopyBytes(record + offset, data);
  });
}

bool Issuer::ContributeCoded(const Flight& flight, Remote& to, PieceHeader header) {
  using metrics::RawReason;
  CodecChoice& choice = parts_.choice;
  Channel& channel = *to.channel;
  const size_t bytes = flight.chunk.bytes;
  const auto goes_raw = [&](RawReason reason) {
    choice.bytes().AddRaw(reason, bytes);
    return false;
  };
  if (const auto reason = WhyRaw(flight.int8(), header, to)) return goes_raw(*reason);

  header.codec = flight.int8() ? Codec::kInt8 : Codec::kLossless;
  std::byte* data = WriteHeader(channel.Reserve(kContributions, MaxWireBytes(bytes)), header);
  const size_t payload = parts_.coder.Encode(header.codec, flight, data);
  if (payload == 0) return goes_raw(RawReason::kIncompressible);
  channel.Commit(kContributions, DataOffset(header) + payload);
  choice.bytes().AddCoded(flight.int8(), bytes, payload);
  return true;
}

void Issuer::Contribute(Flight& flight, Remote& to) {
  if (flight.header.has_term != 0) return ContributeTerms(flight, to);
  const Chunk& chunk = flight.chunk;
  Channel& channel = *to.channel;
  const bool gets_result = chunk.GoesTo(parts_.remotes.rank());
  // Where everyone reduces, a lent buffer could be overwritten in place while another rank reads
  // it.
  Loans loans = chunk.owner == kEveryone || flight.int8()
                    ? Loans()
                    : parts_.lender.Lend(flight, channel, gets_result);
  PieceHeader header = flight.header;
  header.taken = static_cast<uint32_t>(to.awaited.first_number());
  parts_.choice.slack().AddBytes(chunk.bytes);
  if (ContributeCoded(flight, to, header)) {
    sent_in_turn_ += chunk.bytes;
    return;
  }
  header.codec = Codec::kRaw;
  if (!to.decodes) header.duty = 0;
  header.in_lent = static_cast<uint8_t>(loans.in.id != 0);
  std::byte* const slot =
      header.in_lent == 0 && chunk.bytes >= kMinLoanBytes && chunk.owner != kEveryone
          ? parts_.bulletin.FindSlot()
          : nullptr;
  if (slot != nullptr) loans.in = parts_.bulletin.Lend(channel, slot);
  if (slot != nullptr && loans.in.id != 0) header.in_lent = kInBulletin;
  header.out_lent = static_cast<uint8_t>(loans.out.id != 0);
  const size_t bytes = WireBytes(kContributions, header, chunk.bytes);
  std::byte* data = WriteHeader(channel.Reserve(kContributions, bytes), header, loans);
  const uint64_t end = channel.Commit(kContributions, bytes);
  if (header.in_lent != 0) channel.CountInPlace(chunk.bytes, 0);
  if (header.in_lent == kInBulletin) {
    parts_.bulletin.Hold(slot, channel, kContributions, end);
    data = slot;
  } else if (header.in_lent != 0) {
    if (!gets_result) parts_.lender.AwaitRelease(flight, channel, kContributions, end);
    return;
  }
  sent_in_turn_ += chunk.bytes;
  // A reducer that cannot decode must still sum the same values.
  if (flight.int8()) return base::CopyBytes(data, parts_.coder.Rounded(flight));
  parts_.backlog.ForEachSegment(flight.range, chunk, [&](const Backlog::Segment& segment) {
    // A result is the answer after which the input may change.
    if (gets_result && segment.bytes == chunk.bytes) {
      channel.Attach(kContributions, data, {segment.in, segment.bytes});
    } else {
      std::memcpy(data + segment.offset, segment.in, segment.bytes);
    }
  });
}

}  // namespace weft::collnet
