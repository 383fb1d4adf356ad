/* Everything else stays local, so that nothing in the trainer's process can bind to it. */
{
  global:
    ncclNetPlugin_v11;
    ncclNetPlugin_v12;
    ncclCollNetPlugin_v11;
    ncclCollNetPlugin_v12;
    ncclTunerPlugin_v5;
    ncclTunerPlugin_v6;
    ncclProfiler_v5;
    weft_nccl_step;
  local:
    *;
};
