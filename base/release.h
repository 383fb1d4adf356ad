#ifndef WEFT_BASE_RELEASE_H_
#define WEFT_BASE_RELEASE_H_

namespace weft {

// The release. Formats are versioned on their own, beside their definitions.
inline constexpr char kVersion[] = "0.2.0";

}  // namespace weft

#endif  // WEFT_BASE_RELEASE_H_
