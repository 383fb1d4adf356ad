// The plugin's one function. NCCL's tables are in each folder's tables.cc.
#include "api/nccl/runtime/runtime.h"
#include "collnet/process_wide.h"

// Marks the end of a training step. Does nothing before NCCL has loaded the plugin.
extern "C" __attribute__((visibility("default"))) void weft_nccl_step() {
  if (!weft::collnet::InForkedChild()) weft::nccl::Runtime::MarkStep();
}
