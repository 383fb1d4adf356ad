// What reduce.h promises, one element at a time. It shares no code with the kernels.
#ifndef WEFT_COLLNET_KERNELS_REFERENCE_H_
#define WEFT_COLLNET_KERNELS_REFERENCE_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/signature.h"

namespace weft::collnet::reference {

// The reduction of `count` elements of `inputs`. Needs the default floating-point mode.
std::vector<std::byte> Reduce(DataType type, ReduceOp op, std::span<const std::byte* const> inputs,
                              size_t count);

// The first of `count` elements whose bits differ. Any NaN equals any other.
std::optional<size_t> FirstDifference(DataType type, const std::byte* a, const std::byte* b,
                                      size_t count);

// One element. Floats are written rounded to nearest even; an integer must fit.
double Read(DataType type, const std::byte* element);
void Write(DataType type, double value, std::byte* element);

// Elements on which a wrong order or a second rounding shows: any integers, or floats of both signs
// between 1/4 and 4 with random fractions.
std::vector<std::byte> RandomElements(DataType type, size_t count, uint64_t seed);

}  // namespace weft::collnet::reference

#endif  // WEFT_COLLNET_KERNELS_REFERENCE_H_
