"""One rank of a GPU check: plain PyTorch, started by job.py.

It takes orders on stdin and reports on stdout, in lines of JSON.
"""

import ctypes
import faulthandler
import itertools
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
import torch.distributed as dist

from tools.gpu import collectives, training

RANK = int(os.environ["RANK"])
SIZE = int(os.environ["WORLD_SIZE"])
LARGE_BYTES = int(os.environ.get("CHECK_BYTES", 64 << 20))
GPU = torch.device("cuda:0")
REPORTS = os.fdopen(os.dup(1), "w")


def report(**fields: object) -> None:
    print(json.dumps(fields), file=REPORTS, flush=True)


def join(name: str = "store") -> None:
    store = Path(os.environ["CHECK_DIRECTORY"]) / name
    dist.init_process_group("nccl", f"file://{store}", rank=RANK, world_size=SIZE, device_id=GPU)


def mark_step() -> None:
    if os.environ["NCCL_NET"] == "weft":
        ctypes.CDLL(os.environ["NCCL_NET_PLUGIN"]).weft_nccl_step()


def timed(action: Callable[[], object]) -> float:
    dist.barrier()
    torch.cuda.synchronize()
    start = time.perf_counter()
    action()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def exact() -> dict[str, object]:
    outcomes = dict(collectives.run_all(GPU)) | dict(collectives.run_graph(GPU))
    # Within a node, the order and the rounding are NCCL's.
    if os.environ.get("WEFT_COLLNET") == "always" and os.environ["CHECK_NODE_RANKS"] == "1":
        outcomes |= dict(collectives.run_ordered_sums(GPU))
    return {"cases": len(outcomes), "wrong": [name for name, ok in outcomes.items() if not ok]}


def train() -> dict[str, object]:
    return {kind: training.losses(kind, GPU, mark_step) for kind in ("ddp", "fsdp")}


def train_alone() -> dict[str, object]:
    return {"losses": training.losses_alone(SIZE, GPU) if RANK == 0 else []}


def footprint() -> dict[str, int]:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "threads": len(os.listdir("/proc/self/task")),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "resident_mib": pages * os.sysconf("SC_PAGESIZE") >> 20,
    }


def churn() -> dict[str, object]:
    """Each cycle ends the last communicator, so NCCL also unloads and reloads the plugin."""
    warm_up, cycles = 3, 50
    samples = []
    for cycle in range(warm_up + cycles):
        data = torch.ones(1 << 20, device=GPU)
        dist.all_reduce(data)
        dist.broadcast(data, 0)
        if not torch.equal(data.cpu(), torch.full((1 << 20,), float(SIZE))):
            raise RuntimeError(f"wrong sum in cycle {cycle}")
        dist.destroy_process_group()
        samples.append(footprint())
        join(f"store{cycle}")
    before, after = samples[warm_up - 1], samples[-1]
    return {name: after[name] - before[name] for name in before}


def bell(rank: int, call: int) -> torch.Tensor:
    """A period of bell-shaped values, on a grid on which eight ranks sum exactly in any order."""
    generator = torch.Generator().manual_seed(call * SIZE + rank)
    values = torch.randn(65521, generator=generator).clamp(-4, 4)
    return (values * 2**19).round() * 2**-29


def obey() -> dict[str, object]:
    """Runs each order, and reports the seconds that it took, or what a workload found."""
    small = torch.zeros(1024, device=GPU)
    large = torch.empty(LARGE_BYTES // 4, device=GPU)
    ddp = cache(lambda: training.large_ddp(GPU))
    calls = itertools.count()

    def allreduce() -> float:
        # Whole numbers that vary by place and by call, so that a misplaced or stale chunk shows.
        # They are narrow and made in place, because dozens of ranks may share the GPU's memory.
        places = torch.arange(len(large), dtype=torch.int32, device=GPU)
        pattern = places.add_(next(calls)).remainder_(8191).float()
        del places
        large.copy_(pattern * (RANK + 1))
        seconds = timed(lambda: dist.all_reduce(large))
        if not torch.equal(large, pattern * (SIZE * (SIZE + 1) // 2)):
            raise RuntimeError("wrong sum")
        return seconds

    def allreduce_bell() -> float:
        call = next(calls)
        periods = [bell(rank, call) for rank in range(SIZE)]
        repeats = len(large) // len(periods[0]) + 1
        large.copy_(periods[RANK].to(GPU).repeat(repeats)[: len(large)])
        seconds = timed(lambda: dist.all_reduce(large))
        if not torch.equal(
            large, torch.stack(periods).sum(0).to(GPU).repeat(repeats)[: len(large)]
        ):
            raise RuntimeError("wrong sum")
        return seconds

    def step() -> float:
        return timed(ddp()[1])

    def weights() -> float:
        """Not a time, but a sum to compare."""
        return float(sum(part.double().sum().item() for part in ddp()[0].parameters()))

    def enqueue() -> float:
        """The caller's time for one small allreduce, without waiting for the GPU."""
        times = []
        for _ in range(50):
            start = time.perf_counter()
            dist.all_reduce(small)
            times.append(time.perf_counter() - start)
        torch.cuda.synchronize()
        return sorted(times)[len(times) // 2]

    def enter() -> float:
        start = time.perf_counter()
        dist.all_reduce(large.zero_())
        torch.cuda.synchronize()
        return time.perf_counter() - start

    def shuffle() -> float:
        """After this, NCCL reports some kernels as finished too early."""
        return timed(lambda: collectives.all_to_all_single(torch.empty_like(large), large))

    orders = {
        order.__name__: order for order in (allreduce, step, weights, enqueue, enter, shuffle)
    }
    if os.environ.get("CHECK_DATA") == "bell":
        orders["allreduce"] = allreduce_bell
    workloads = {workload.__name__: workload for workload in (exact, train, train_alone)}
    for line in sys.stdin:
        order, _ = json.loads(line)
        report(**workloads[order]() if order in workloads else {"seconds": orders[order]()})
    return {}


def main() -> None:
    workloads = {workload.__name__: workload for workload in (exact, train, churn, obey)}
    os.dup2(2, 1)  # What libraries print goes to the log.
    faulthandler.register(signal.SIGUSR1)
    torch.set_num_threads(1)
    torch.cuda.set_device(GPU)
    join()
    result = workloads[sys.argv[1]]()
    dist.destroy_process_group()
    report(**result)
    # Stays until it is dismissed, so that its counters can be read.
    sys.stdin.read()


if __name__ == "__main__":
    main()
