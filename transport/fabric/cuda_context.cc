#include "transport/fabric/cuda_context.h"

#include <dlfcn.h>

namespace weft::transport {

std::function<void()> ShareCudaContext() {
  // The reference is kept, as the context's own is.
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return nullptr;
  const auto get = reinterpret_cast<int (*)(void**)>(dlsym(driver, "cuCtxGetCurrent"));
  const auto set = reinterpret_cast<int (*)(void*)>(dlsym(driver, "cuCtxSetCurrent"));
  void* context = nullptr;
  if (get == nullptr || set == nullptr || get(&context) != 0 || context == nullptr) return nullptr;
  return [set, context] { set(context); };
}

}  // namespace weft::transport
