#ifndef WEFT_COLLNET_KERNELS_FLOAT_MODE_H_
#define WEFT_COLLNET_KERNELS_FLOAT_MODE_H_

#include <xmmintrin.h>

namespace weft::collnet {

// Round to nearest, keep subnormals, never trap. PyTorch and -ffast-math libraries change these.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    if (changed()) _mm_setcsr(_MM_MASK_MASK);
  }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;
  ~DefaultFloatMode() {
    if (changed()) _mm_setcsr(callers_);
  }

 private:
  bool changed() const { return (callers_ & ~_MM_EXCEPT_MASK) != _MM_MASK_MASK; }

  const unsigned callers_ = _mm_getcsr();
};

}  // namespace weft::collnet

#endif  // WEFT_COLLNET_KERNELS_FLOAT_MODE_H_
