#ifndef WEFT_COLLNET_KERNELS_TARGETS_H_
#define WEFT_COLLNET_KERNELS_TARGETS_H_

// The instruction sets that sums and codecs are compiled for. Include it before Highway, whose
// other targets would add compile time, and no instruction that these loops use.
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3))

#endif  // WEFT_COLLNET_KERNELS_TARGETS_H_
