"""Weft against NCCL's own sockets on shaped links. The jobs start together and take turns."""

import statistics
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field

from tools.gpu.job import NET_ONLY, SOCKETS, Setup, TorchJob
from tools.lab.deployment import RAW

_ROUNDS = 3


@dataclass(frozen=True)
class Contender:
    name: str
    size: int
    env: Mapping[str, str] = field(default_factory=dict)
    reducers: int = 0
    least: float = 0  # The speed-up that it has to show.


# Each size's first entry is its baseline.
_CONTENDERS = (
    Contender("4 NCCL sockets", 4, SOCKETS),
    Contender("4 net only", 4, NET_ONLY, least=0.97),
    Contender("4 + 0 CollNet", 4, least=0.97),
    Contender("4 + 4 CollNet", 4, reducers=4, least=1.35),
    Contender("8 NCCL sockets", 8, SOCKETS),
    Contender("8 + 8 CollNet", 8, reducers=8, least=1.5),
)


def medians(jobs: list[TorchJob], order: str, warm_ups: int, rounds: int) -> list[float]:
    samples = [[job.seconds(order) for job in jobs] for _ in range(warm_ups + rounds)]
    return [statistics.median(column) for column in zip(*samples[warm_ups:], strict=True)]


def speed(setup: Setup, rate: str) -> Iterator[tuple[str, bool, str]]:
    """Yields each contender's name, whether it was fast enough, and its figures."""
    with ExitStack() as stack:
        jobs = [stack.enter_context(TorchJob(setup, entry.name)) for entry in _CONTENDERS]
        for job, entry in zip(jobs, _CONTENDERS, strict=True):
            job.launch("obey", entry.size, {**RAW, **entry.env}, entry.reducers, rate)
        # Connects, and loads kernels. DDP also rebuilds its buckets in its second step.
        for order in ("allreduce", "step", "step"):
            for job in jobs:
                job.order(order)
            for job in jobs:
                job.reports()
        sums = medians(jobs, "allreduce", 0, _ROUNDS)
        steps = medians(jobs, "step", 0, _ROUNDS)
    for i, entry in enumerate(_CONTENDERS):
        base = next(j for j, other in enumerate(_CONTENDERS) if other.size == entry.size)
        gain = sums[base] / sums[i]
        yield (
            f"speed {entry.name}",
            gain >= entry.least,
            f"64 MiB of whole numbers at {rate}bit/s, compression off: "
            f"{sums[i] * 1e3:.0f} ms, {gain:.2f}x; "
            f"DDP step: {steps[i] * 1e3:.0f} ms, {steps[base] / steps[i]:.2f}x",
        )


def profiler_cost(setup: Setup) -> Iterator[tuple[str, bool, str]]:
    """What the profiler's events cost the thread that calls NCCL, and a whole training step."""
    with TorchJob(setup, "profiler on") as on, TorchJob(setup, "profiler off") as off:
        on.launch("obey", 2, {**RAW, **NET_ONLY})
        off.launch("obey", 2, {**RAW, **NET_ONLY, "NCCL_PROFILER_PLUGIN": "none"})
        calls = medians([on, off], "enqueue", 1, 7)
        steps = medians([on, off], "step", 2, 7)
    yield (
        "profiler",
        True,
        f"enqueueing an allreduce: {calls[0] * 1e6:.1f} us, {calls[1] * 1e6:.1f} us without; "
        f"DDP step: {steps[0] * 1e3:.1f} ms, {steps[1] * 1e3:.1f} ms without",
    )
