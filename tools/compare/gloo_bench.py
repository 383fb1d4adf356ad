"""One rank of weft-bench's float32 allreduce, over PyTorch's Gloo, which works only in place.

It follows tools/bench/measure.h, and prints the part of weft-bench's JSON that is compared.
"""

import argparse
import json
import math
import os
import socket
import statistics
import time

import torch
import torch.distributed as dist


class _Turns:
    """As tools/bench/turns.h."""

    def __init__(self, path: str | None) -> None:
        self._referee = None
        if path:
            self._referee = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            self._referee.connect(path)

    def begin(self) -> None:
        if self._referee and not self._referee.recv(64):
            raise SystemExit("the referee has gone")

    def end(self, seconds: float = 0) -> None:
        if self._referee:
            self._referee.send(str(seconds).encode())


def _over_ranks(value: float, op: dist.ReduceOp) -> float:
    tensor = torch.tensor([value], dtype=torch.float64)
    dist.all_reduce(tensor, op)
    return float(tensor)


def _batch(data: torch.Tensor, iterations: int) -> tuple[float, float]:
    """Returns the slowest rank's seconds and this rank's CPU seconds."""
    dist.barrier()
    cpu_start, start = time.process_time(), time.perf_counter()
    for _ in range(iterations):
        dist.all_reduce(data)
    elapsed, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    return _over_ranks(elapsed, dist.ReduceOp.MAX), cpu


def _measure(size: int, options: argparse.Namespace, turns: _Turns) -> dict[str, float]:
    turns.begin()
    ranks = dist.get_world_size()
    pattern = (torch.arange(size // 4, dtype=torch.int32) % 8191).float()
    data = pattern + dist.get_rank()
    dist.all_reduce(data)
    wrong = int((data != pattern * ranks + sum(range(ranks))).sum())

    _batch(data, options.w)
    runs, iterations, trial = 1 + options.w, options.n, 1
    while iterations is None:
        seconds, _ = _batch(data, trial)
        runs += trial
        if seconds >= options.batch_seconds / 8:
            iterations = math.ceil(trial * options.batch_seconds / seconds)
        trial *= 4
    turns.end()

    batches = []
    for _ in range(options.batches):
        turns.begin()
        batches.append(_batch(data, iterations))
        turns.end(batches[-1][0] / iterations)

    turns.begin()
    times, cpu = zip(*batches, strict=True)
    result = {
        "time_us": 1e6 * statistics.median(times) / iterations,
        "cpu_us": 1e6 * _over_ranks(statistics.mean(cpu), dist.ReduceOp.SUM) / iterations,
        "runs": runs + iterations * options.batches,
        "wrong": _over_ranks(wrong, dist.ReduceOp.SUM),
    }
    turns.end()
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", required=True, help="a new file through which the ranks meet")
    parser.add_argument("--sizes", required=True)
    parser.add_argument("-w", type=int, required=True)
    parser.add_argument("-n", type=int)
    parser.add_argument("--batch-seconds", type=float)
    parser.add_argument("--batches", type=int, required=True)
    parser.add_argument("--turns")
    options = parser.parse_args()

    torch.set_num_threads(1)
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    dist.init_process_group("gloo", f"file://{options.store}", rank=rank, world_size=ranks)
    sizes = map(int, options.sizes.split(","))
    turns = _Turns(options.turns)
    results = [{"size": size, "in_place": _measure(size, options, turns)} for size in sizes]
    if rank == 0:
        print(json.dumps({"results": results}))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
