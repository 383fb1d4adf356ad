#include "control/client/exchange.h"

#include <array>
#include <cstdint>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/process.h"

namespace weft::control {
namespace {

// Every release must keep its size.
struct Card {
  std::array<char, transport::kMaxHandleBytes> handle{};
  uint64_t group_id = 0;  // Rank 0's counts.
  int32_t rank = -1;
  int32_t size = 0;
};

}  // namespace

absl::StatusOr<Membership> MeetByExchange(const RendezvousOptions& options) {
  Card own{.group_id = base::RandomWord() | 1, .rank = options.rank, .size = options.size};
  options.contact.handle.copy(own.handle.data(), own.handle.size());
  std::vector<Card> cards(options.size);
  if (const int code = options.exchange(&own, cards.data(), sizeof(own)); code != 0) {
    return absl::UnavailableError(absl::StrCat(
        "rank ", options.rank, " did not meet the others: weft_config.exchange returned ", code));
  }
  Membership membership{.group_id = cards[0].group_id};
  for (const Card& card : cards) {
    if (const auto place = std::ssize(membership.contacts);
        card.rank != place || card.size != options.size) {
      return absl::FailedPreconditionError(absl::StrCat(
          "weft_config.exchange gave rank ", card.rank, " of ", card.size, " in the place of rank ",
          place, " of ", options.size, "; give all ranks one size, and list them in order"));
    }
    membership.contacts.push_back({std::string(card.handle.data(), card.handle.size())});
  }
  return membership;
}

}  // namespace weft::control
