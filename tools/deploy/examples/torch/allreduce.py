"""Times a checked allreduce under torchrun, over whatever network NCCL is set to use."""

import os
import time

import torch
import torch.distributed as dist

_ROUNDS = 10


def main() -> None:
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group("nccl")
    for mib in [1, 16, 256]:
        values = torch.ones(mib * 2**18, device="cuda")
        dist.all_reduce(values)
        if not bool((values == dist.get_world_size()).all()):
            raise SystemExit(f"a wrong sum at {mib} MiB")
        start = time.perf_counter()
        for _ in range(_ROUNDS):
            dist.all_reduce(values)
        torch.cuda.synchronize()
        milliseconds = (time.perf_counter() - start) / _ROUNDS * 1e3
        if dist.get_rank() == 0:
            print(f"{os.environ.get('NCCL_NET', 'stock NCCL')}: {mib} MiB in {milliseconds:.2f} ms")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
