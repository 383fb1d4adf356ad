// Phrases for people.
#ifndef WEFT_BASE_TEXT_H_
#define WEFT_BASE_TEXT_H_

#include <string>
#include <vector>

#include "base/clock.h"

namespace weft::base {

// "rank 3", or "ranks 0-2, 5". A very long list is cut short, and says so.
std::string RanksText(std::vector<int> ranks);

// "42 s", "1.5 s", "50 ms" or "12 us".
std::string DurationText(Nanos duration);
std::string SecondsText(double seconds);

// "512 B", "1.5 MiB" and so on.
std::string BytesText(double bytes);

// "500 Mbit/s" or "2.5 Gbit/s".
std::string SpeedText(double mbps);

}  // namespace weft::base

#endif  // WEFT_BASE_TEXT_H_
