/* Everything else stays local, so that nothing in the trainer's process can bind to it. */
{
  global:
    ncclNetPlugin_v*;
    ncclCollNetPlugin_v*;
    ncclTunerPlugin_v*;
    ncclProfiler_v*;
    weft_nccl_step;
  local:
    *;
};
