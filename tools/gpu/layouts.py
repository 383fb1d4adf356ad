"""What must hold under every release of NCCL, and on nodes of several ranks.

Starting PyTorch costs more than most checks. So a layout's jobs start together, once, and each
serves several checks in turn. What is timed comes first, and what kills a rank last.
"""

import re
import signal
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from tools.gpu.checks import QUICK_EXIT, await_verdict, compare_losses, expect
from tools.gpu.job import DEEP, TUNED_SOCKETS, Setup, TorchJob
from tools.gpu.speed import medians
from tools.lab.deployment import RAW
from tools.lab.network import LabError

Row = tuple[str, bool, str]

_BYTES = 64 * 2**20  # Of rank.py's allreduce.
_ROUNDS = 5
_LEAST_GAIN = 1.45  # Of 4 + 4. The links allow 1.5.
_LEAST_UNDER_AUTO = 0.97
_VERDICT_SECONDS = 5
_ALWAYS = {"WEFT_COLLNET": "always"}


def _row(title: str, job: TorchJob, check: Callable[[TorchJob], str]) -> Row:
    """A job that fails is ended, so that its waiting kernels do not slow the next check."""
    try:
        expect(job.ranks[0].process.poll() is None, "its job has ended")
        return title, True, check(job)
    except (LabError, AssertionError) as error:
        job.close()
        return title, False, str(error)


def _exact(collnet: bool, job: TorchJob) -> str:
    job.order("exact")
    reports = job.reports()
    wrong = sorted({case for report in reports for case in report["wrong"]})
    expect(not wrong, f"wrong results: {wrong}")
    algorithms = job.algorithms()
    ran = f"allreduce ran as {'+'.join(sorted(algorithms)) or 'nothing that NCCL logged'}"
    expect({name.startswith("COLLNET") for name in algorithms} == {collnet}, ran)
    expect(bool(job.ranks_that_logged("via NET/weft/")), "NCCL did not use Weft's net")
    kind = "collnet" if collnet else "net"
    table = re.search(rf"Loaded {kind} plugin weft \((v\d+)\)", job.nccl_log())
    cases = sum(report["cases"] for report in reports)
    return f"{cases} results exact, through table {table[1] if table else 'unknown'}; {ran}"


def _train(job: TorchJob) -> str:
    job.order("train")
    losses = job.reports()[0]
    job.order("train_alone")
    alone = job.reports()[0]["losses"]
    return f"{compare_losses(losses, dict.fromkeys(losses, alone))} of one process's"


def _named(job: TorchJob, verdict: str, rank: int) -> str:
    seconds = await_verdict(job, verdict, rank, 2 * _VERDICT_SECONDS)
    text = f"rank {rank} {verdict} after {seconds:.1f} s"
    expect(seconds < _VERDICT_SECONDS, text)
    return text


def _freeze(rank: int, job: TorchJob) -> str:
    job.ranks[rank].signal(signal.SIGSTOP)
    job.order("enter")
    text = _named(job, "frozen", rank)
    job.ranks[rank].signal(signal.SIGCONT)
    job.reports()
    return text


def _lose_a_follower(heads: set[int], job: TorchJob) -> str:
    """Freezes, and then kills, a rank that holds no CollNet connection."""
    followers = set(range(len(job.ranks))) - heads
    expect(bool(heads and followers), f"NCCL's logs name {sorted(heads)} as the heads")
    victim = max(followers)
    others = [rank for rank in range(len(job.ranks)) if rank != victim]
    frozen = _freeze(victim, job)
    job.order("enter", others)
    time.sleep(1)
    deadline = time.monotonic() + _VERDICT_SECONDS
    job.ranks[victim].signal(signal.SIGKILL)
    dead = _named(job, "dead", victim)
    # No bar: a rank with no connection of its own is not told while it waits in a kernel.
    while others and time.monotonic() < deadline:
        time.sleep(0.1)
        others = [rank for rank in others if job.ranks[rank].process.poll() is None]
    job.close()
    left = f"ranks {others} had not" if others else "all had"
    return f"heads {sorted(heads)}; {frozen}, {dead}; {left} exited in {_VERDICT_SECONDS} s"


class _Lineup(ExitStack):
    """Jobs of one layout: on NCCL's tuned sockets, and on Weft under each WEFT_COLLNET."""

    def __init__(self, setup: Setup, rate: str, nodes: int, node_ranks: int) -> None:
        super().__init__()
        self._setup, self._rate, self._nodes, self._node_ranks = setup, rate, nodes, node_ranks
        self._jobs: list[TorchJob] = []
        self.name = f"{nodes}x{node_ranks}"

    def add(self, name: str, env: Mapping[str, str], reducers: int = 0) -> TorchJob:
        job = self.enter_context(TorchJob(self._setup, f"{self.name} {name}"))
        size, variables = self._nodes * self._node_ranks, {**RAW, **QUICK_EXIT, **env}
        job.launch("obey", size, variables, reducers, self._rate, node_ranks=self._node_ranks)
        self._jobs.append(job)
        return job

    def warm_up(self) -> None:
        for job in self._jobs:
            job.order("allreduce")
        for job in self._jobs:
            job.reports()
            layout = f"nNodes {self._nodes} localRanks {self._node_ranks} "
            expect(layout in job.nccl_log(), f"NCCL's log lacks {layout!r}")

    def race(self, sockets: TorchJob, *jobs: TorchJob) -> Iterator[tuple[float, float, str]]:
        """Each job's speed-up, the share of its data that reached reducers, and its figures."""
        before = [job.bytes_to_reducers() for job in jobs]
        base, *times = medians([sockets, *jobs], "allreduce", 0, _ROUNDS)
        for job, seconds, earlier in zip(jobs, times, before, strict=True):
            share = (job.bytes_to_reducers() - earlier) / (_ROUNDS * self._nodes * _BYTES)
            yield (
                base / seconds,
                share,
                f"NCCL {job.nccl_version()}, 64 MiB at {self._rate}bit/s, compression off: "
                f"{seconds * 1e3:.0f} ms, tuned sockets {base * 1e3:.0f} ms, "
                f"{base / seconds:.2f}x; "
                f"{'+'.join(sorted(job.algorithms(_BYTES)))}, {share:.0%} through reducers",
            )


def versions(setup: Setup, rate: str) -> Iterator[Row]:
    """Four nodes of one rank, and four reducers. It uses each of the plugin's four tables."""
    with _Lineup(setup, rate, 4, 1) as lineup:
        sockets = lineup.add("sockets", TUNED_SOCKETS)
        auto = lineup.add("auto", {}, reducers=4)
        never = lineup.add("never", {"WEFT_COLLNET": "never"})
        always = lineup.add("always", _ALWAYS, reducers=4)
        lineup.warm_up()
        for gain, share, text in lineup.race(sockets, auto):
            yield "4 + 4 auto", gain >= _LEAST_GAIN and share > 0.5, text
        yield _row("4 + 4 exact net", never, partial(_exact, False))
        yield _row("4 + 4 exact CollNet", always, partial(_exact, True))
        yield _row("4 + 4 verdict", auto, partial(_freeze, 1))


def nodes(count: int, node_ranks: int, setup: Setup, rate: str) -> Iterator[Row]:
    """Needs NCCL 2.30, the first that lets the ranks of a node share a GPU."""
    with _Lineup(setup, rate, count, node_ranks) as lineup:
        sockets = lineup.add("sockets", {**DEEP, **TUNED_SOCKETS})
        auto = lineup.add("auto", DEEP, reducers=count)
        bare = lineup.add("bare", DEEP)
        never = lineup.add("never", {"WEFT_COLLNET": "never"})
        always = lineup.add("always", _ALWAYS, reducers=count)
        lineup.warm_up()
        name = lineup.name
        for reducers, (gain, _, text) in zip(
            (count, 0), lineup.race(sockets, auto, bare), strict=True
        ):
            yield f"{name} + {reducers} auto", gain >= _LEAST_UNDER_AUTO, text
        heads = always.ranks_that_logged("via COLLNET/") | auto.ranks_that_logged("via COLLNET/")
        yield _row(f"{name} exact net", never, partial(_exact, False))
        if setup.needs_all_heads:
            print(f"skip   {name} exact CollNet: ranks that share a GPU have one head", flush=True)
        else:
            yield _row(f"{name} exact CollNet", always, partial(_exact, True))
        yield _row(f"{name} train", auto, _train)
        yield _row(f"{name} faults auto", auto, partial(_lose_a_follower, heads))
        yield _row(f"{name} faults CollNet", always, partial(_lose_a_follower, heads))


def beside(library: Path, setup: Setup, name: str) -> str:
    """Runs the plugin in ranks that held `library` first."""
    preloads = [*filter(None, [setup.env.get("LD_PRELOAD")]), str(library)]
    with TorchJob(setup, name) as job:
        job.launch("obey", 2, {**_ALWAYS, "LD_PRELOAD": ":".join(preloads)})
        text = _exact(True, job)
        expect(job.has_loaded(library), f"the ranks did not load {library}")
        used = re.search(r"(libfabric [\d.]+), provider.*libfabric is (.*)", job.nccl_log())
    return f"{text}; on {', '.join(used.groups()) if used else 'a libfabric that was not logged'}"
