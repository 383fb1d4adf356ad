#ifndef WEFT_METRICS_VERSION_H_
#define WEFT_METRICS_VERSION_H_

namespace weft {

// The release. Formats are versioned on their own, beside their definitions.
inline constexpr char kVersion[] = "0.1.0";

}  // namespace weft

#endif  // WEFT_METRICS_VERSION_H_
