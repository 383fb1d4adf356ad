"""One rank of weft-bench's float32 collectives, over PyTorch's Gloo.

It follows tools/bench/call.h and measure.h, and prints the part of weft-bench's JSON that is
compared. Allreduce, reduce and broadcast run in place, which is all that Gloo can do.
"""

import argparse
import json
import math
import os
import socket
import statistics
import time
from collections.abc import Callable
from functools import partial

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


def _pattern(rank: int, count: int, first: int = 0) -> torch.Tensor:
    return ((torch.arange(count, dtype=torch.int32) + first) % 8191 + rank).float()


def _part(count: int, source: int, target: int) -> int:
    """Of alltoallv, as Call::Part."""
    ranks = int(dist.get_world_size())
    hops = (target - source) % ranks
    if hops == 0:
        return count
    return count * hops**2 // (ranks - 1) - count * (hops - 1) ** 2 // (ranks - 1)


def _send_and_receive(data: torch.Tensor, out: torch.Tensor) -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    for work in [dist.irecv(out, (rank - 1) % ranks), dist.isend(data, (rank + 1) % ranks)]:
        work.wait()


def _workload(name: str, size: int) -> tuple[Callable[[], object], torch.Tensor, torch.Tensor]:
    """Returns the call, its output, and what that holds after one call. Any root is rank 0."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    everyone, is_root = range(ranks), rank == 0
    whole, count = size // 4, size // 4 // ranks

    def total(length: int, first: int = 0) -> torch.Tensor:
        return _pattern(0, length, first) * ranks + sum(everyone)

    if name in ("allreduce", "reduce", "broadcast", "sendrecv", "barrier"):
        data, out = _pattern(rank, whole), torch.zeros(whole)
        if name == "allreduce":
            return partial(dist.all_reduce, data), data, total(whole)
        if name == "reduce":  # It leaves partial sums on the other ranks.
            return partial(dist.reduce, data, 0), data, total(whole) if is_root else data
        if name == "broadcast":
            return partial(dist.broadcast, data, 0), data, _pattern(0, whole)
        if name == "sendrecv":
            return partial(_send_and_receive, data, out), out, _pattern((rank - 1) % ranks, whole)
        return dist.barrier, out, out

    if name in ("allgather", "gather"):
        data, out = _pattern(rank, count), torch.zeros(ranks * count)
        right = torch.cat([_pattern(source, count) for source in everyone])
        if name == "allgather":
            return partial(dist.all_gather_into_tensor, out, data), out, right
        parts = list(out.view(ranks, count)) if is_root else None
        return partial(dist.gather, data, parts, 0), out, right if is_root else out

    data, out = _pattern(rank, ranks * count), torch.zeros(count)
    if name == "reduce_scatter":
        return partial(dist.reduce_scatter_tensor, out, data), out, total(count, rank * count)
    if name == "scatter":
        parts = list(data.view(ranks, count)) if is_root else None
        return partial(dist.scatter, out, parts, 0), out, _pattern(0, count, rank * count)

    uneven = {"alltoall": False, "alltoallv": True}[name]
    table = [[_part(count, s, t) if uneven else count for t in everyone] for s in everyone]
    out = torch.zeros(ranks * count)
    right = torch.cat([_pattern(s, table[s][rank], sum(table[s][:rank])) for s in everyone])
    splits = [[row[rank] for row in table], table[rank]] if uneven else []
    return partial(dist.all_to_all_single, out, data, *splits), out, right


def _batch(call: Callable[[], object], iterations: int) -> tuple[float, float]:
    """Returns the slowest rank's seconds and this rank's CPU seconds."""
    dist.barrier()
    cpu_start, start = time.process_time(), time.perf_counter()
    for _ in range(iterations):
        call()
    elapsed, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    return _over_ranks(elapsed, dist.ReduceOp.MAX), cpu


def _measure(size: int, options: argparse.Namespace, turns: _Turns) -> dict[str, float]:
    turns.begin()
    call, out, right = _workload(options.collective, size)
    call()
    wrong = int((out != right).sum())

    _batch(call, options.w)
    runs, iterations, trial = 1 + options.w, options.n, 1
    while iterations is None:
        seconds, _ = _batch(call, trial)
        runs += trial
        if seconds >= options.batch_seconds / 8:
            iterations = math.ceil(trial * options.batch_seconds / seconds)
        trial *= 4
    turns.end()

    batches = []
    for _ in range(options.batches):
        turns.begin()
        batches.append(_batch(call, iterations))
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
    parser.add_argument("--collective", default="allreduce")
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
