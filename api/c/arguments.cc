#include "api/c/arguments.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"

namespace weft::api {
namespace {

using collnet::Transfer;

// Appends a transfer for each rank. Each rank starts with the next, so that they do not all send to
// the same one first.
absl::Status AddParts(Kind kind, const Parts& parts, DataType type, int rank, int size,
                      std::vector<Transfer>& transfers) {
  const std::string name = kind == Kind::kSend ? "in" : "out";
  if (parts.counts == nullptr) return NullArgument((name + "_counts").c_str());
  auto* const data = static_cast<std::byte*>(const_cast<void*>(parts.data));
  size_t offset = 0;
  for (int peer = 0; peer < size; ++peer) {
    const size_t count = parts.counts[peer];
    if (parts.offsets != nullptr) offset = parts.offsets[peer];
    if (count > kMaxCount || (count > 0 && offset > kMaxCount)) {
      return absl::InvalidArgumentError(
          absl::StrCat("rank ", peer, "'s part of ", name, " has ", count, " elements at ", offset,
                       ", more than memory can hold; is one negative?"));
    }
    if (count > 0 && data == nullptr) return NullArgument(name.c_str());
    transfers.push_back({{.kind = kind, .type = type, .root = peer, .count = count},
                         Transfer::kAlltoallvTag,
                         count > 0 ? data + offset * SizeOf(type) : nullptr});
    offset += count;
  }
  std::rotate(transfers.end() - size, transfers.end() - size + rank + 1, transfers.end());
  return absl::OkStatus();
}

absl::Status CheckDisjoint(std::vector<Transfer> transfers) {
  const auto start = [](const Transfer& transfer) {
    return reinterpret_cast<uintptr_t>(transfer.data);
  };
  const auto end = [&](const Transfer& transfer) {
    return start(transfer) + transfer.signature.bytes();
  };
  const auto name = [](const Transfer& transfer) {
    return absl::StrCat("rank ", transfer.signature.root, "'s part of ",
                        transfer.sends() ? "in" : "out");
  };
  std::ranges::sort(transfers, {}, start);
  // Of the parts so far, the one that reaches furthest, and the last one that is written.
  const Transfer* furthest = nullptr;
  const Transfer* written = nullptr;
  for (const Transfer& transfer : transfers) {
    if (transfer.signature.count == 0) continue;
    if (const Transfer* other = transfer.sends() ? written : furthest;
        other != nullptr && end(*other) > start(transfer))
      return absl::InvalidArgumentError(
          absl::StrCat(name(*other), " and ", name(transfer), " overlap; they must be disjoint"));
    if (furthest == nullptr || end(transfer) > end(*furthest)) furthest = &transfer;
    if (!transfer.sends()) written = &transfer;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status NullArgument(const char* name) {
  return absl::InvalidArgumentError(absl::StrCat(name, " is NULL"));
}

absl::Status BadOverlap(const Shape& shape) {
  if (shape.sliced_in() && shape.sliced_out())
    return absl::InvalidArgumentError("in and out overlap; they must be disjoint");
  const char* in_place = "in == out";
  if (shape.sliced_out()) in_place = "in at this rank's part of out";
  if (shape.sliced_in()) in_place = "out at this rank's part of in";
  return absl::InvalidArgumentError(
      absl::StrCat("in and out overlap; they must be disjoint, or in place with ", in_place));
}

absl::StatusOr<Transfer> ToTransfer(Call call, int tag, int* sender, int rank, int size) {
  if (sender != nullptr) call.root = rank;
  WEFT_RETURN_IF_ERROR(CheckCall(call, rank, size));
  if (tag < 0)
    return absl::InvalidArgumentError(absl::StrCat("tag is ", tag, "; expected 0 or more"));
  if (sender != nullptr) call.root = kNoRoot;
  void* const data = call.kind == Kind::kSend ? const_cast<void*>(call.in) : call.out;
  return Transfer{call.signature(), tag, static_cast<std::byte*>(data), sender};
}

absl::StatusOr<std::vector<Transfer>> ToTransfers(const Parts& in, const Parts& out, int type,
                                                  int rank, int size) {
  WEFT_RETURN_IF_ERROR(CheckTypeAndOp(type, 0));
  std::vector<Transfer> transfers;
  transfers.reserve(size_t{2} * size);
  WEFT_RETURN_IF_ERROR(
      AddParts(Kind::kReceive, out, static_cast<DataType>(type), rank, size, transfers));
  WEFT_RETURN_IF_ERROR(
      AddParts(Kind::kSend, in, static_cast<DataType>(type), rank, size, transfers));
  WEFT_RETURN_IF_ERROR(CheckDisjoint(transfers));
  return transfers;
}

}  // namespace weft::api
