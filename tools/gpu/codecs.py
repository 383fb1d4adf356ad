"""What the codecs gain in real training, and what they do to its loss."""

import math
import re
import subprocess
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from statistics import mean, median, stdev
from typing import Any

from tools.gpu.job import DEEP, SOCKETS, Setup, TorchJob
from tools.lab.network import LabError

Rows = Iterator[tuple[str, bool, str]]

# Ranks share the GPU in time slices, which add about 0.1 s to a step. On these links NCCL's
# sockets take well over a second for the large model's 13 million parameters.
_RATE = "200M"
_LARGE = {"seeds": 1, "width": 512, "layers": 4, "batch": 8}
_SMALL = {"seeds": 1, "width": 128, "layers": 2, "batch": 32}
# Under FSDP, its messages are large enough for the net to encode.
_MEDIUM = {"seeds": 1, "width": 384, "layers": 2, "batch": 8}
_ROUNDS = 3
_CURVE_STEPS = 20
_SEEDS, _SEED_STEPS, _SEED_STRIDE, _SEED_SECONDS = 5, 400, 20, 25
# The first orders also wait for imports, connections and kernels.
_FIRST_PATIENCE, _PATIENCE = 180, 30
_SOCKETS = "sockets"
_COLLNET = {"WEFT_COLLNET": "always"}


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    size: int
    reducers: int
    bars: Mapping[str, float]  # The speed-up to show, by WEFT_COMPRESS.


_CASES = (
    Case("DDP 2+0", "ddp", 2, 0, {"lossless": 1.7, "int8": 3}),
    Case("DDP 4+4", "ddp", 4, 4, {"lossless": 2.4, "int8": 4.5}),
    Case("FSDP 4+0", "fsdp", 4, 0, {"lossless": 1.25}),
)


@dataclass(eq=False)
class Run:
    """A job. Once it has failed it is ended and takes no orders, and the others go on."""

    mode: str  # A value of WEFT_COMPRESS, or _SOCKETS.
    job: TorchJob = field(init=False)
    failure: str = ""
    reports: list[dict[str, Any]] = field(default_factory=list)  # On the last order, by rank.
    seconds: list[float] = field(default_factory=list)

    @contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except (LabError, AssertionError, OSError, subprocess.SubprocessError) as error:
            self.failure = f"{self.mode}: {error}"
            # Their kernels would spin, and take the GPU from the others.
            for rank in self.job.ranks if hasattr(self, "job") else []:
                rank.kill()

    def coded_bytes(self, side: str = "input") -> float:
        name = f"weft_codec_{side}_bytes_total"
        return self.job.metric(self.job.pod, name, f'codec="{self.mode}"')

    def shrunk(self) -> str:
        before, after = self.coded_bytes(), self.coded_bytes("output")
        text = f"{before / 2**20:.0f} MiB shrunk {before / after:.2f}x" if after else "all raw"
        for reason in ("off", "small", "cpu", "incompressible", "long_path"):
            raw = self.job.metric(self.job.pod, "weft_raw_bytes_total", f'reason="{reason}"')
            text += f", {raw / 2**20:.0f} MiB raw ({reason})" if raw >= 2**20 else ""
        return text


class Field(ExitStack):
    """Runs that end together."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._setup = setup

    def start(
        self,
        name: str,
        mode: str,
        size: int,
        reducers: int = 0,
        rate: str | None = _RATE,
        env: Mapping[str, str] | None = None,
    ) -> Run:
        run = Run(mode)
        # On links this slow, more sockets only overflow the queue, and lose a third of the speed.
        own = SOCKETS if mode == _SOCKETS else {"WEFT_COMPRESS": mode}
        variables = {**DEEP, **own, **(env or {})}
        with run.guard():
            run.job = self.enter_context(TorchJob(self._setup, f"{name} {mode}"))
            run.job.launch("cuda", size, variables, reducers, rate, "tools.gpu.codec_rank")
        return run


def _tell(runs: Iterable[Run], order: str, **arguments: object) -> None:
    for run in runs:
        if not run.failure:
            with run.guard():
                run.job.order(order, None, **arguments)


def _hear(runs: Iterable[Run], patience: float = _PATIENCE) -> None:
    deadline = time.monotonic() + patience
    for run in runs:
        if not run.failure:
            with run.guard():
                # A job that hangs may have slowed the others, so they get a little longer.
                run.reports = run.job.reports(max(deadline - time.monotonic(), 5))


def _do(runs: list[Run], order: str, patience: float = _PATIENCE, **arguments: object) -> None:
    _tell(runs, order, **arguments)
    _hear(runs, patience)


def _failures(runs: Iterable[Run]) -> str:
    return "; ".join(run.failure for run in runs if run.failure)


def _agree(run: Run) -> bool:
    """After the order "weights"."""
    return len({report["digest"] for report in run.reports}) == 1


def _judge(case: Case, run: Run, sockets: Run) -> tuple[bool, str]:
    if run.failure:
        return False, run.failure
    algorithms = set(re.findall(r": \d{7,} Bytes -> Algo (\w+)", run.job.nccl_log()))
    step = median(run.seconds)
    text = f"{step * 1e3:.0f} ms a step at {_RATE}bit/s, {'+'.join(sorted(algorithms))}"
    text += f", {run.shrunk()}"
    if case.reducers:
        text += f", {run.job.bytes_to_reducers() / 2**20:.0f} MiB to reducers"
    if sockets.failure:
        return False, f"{text}; {sockets.failure}"
    base, bar = median(sockets.seconds), case.bars[run.mode]
    text = f"{base / step:.2f}x (needs {bar:g}x) over sockets' {base * 1e3:.0f} ms: {text}"
    if case.kind == "ddp" and not _agree(run):
        return False, f"{text}, but the ranks' weights differ"
    return base / step >= bar, text


def speed(setup: Setup) -> Rows:
    """Steps against NCCL's sockets. The jobs warm up together, then take turns."""
    with Field(setup) as jobs:
        table = [
            [
                jobs.start(f"codecs {case.name}", _SOCKETS, case.size),
                *(
                    jobs.start(f"codecs {case.name}", m, case.size, case.reducers)
                    for m in case.bars
                ),
            ]
            for case in _CASES
        ]
        runs = [run for row in table for run in row]
        for case, row in zip(_CASES, table, strict=True):
            _tell(row, "build", kind=case.kind, **_LARGE)
        _hear(runs, _FIRST_PATIENCE)
        # DDP rebuilds its buckets in its second step.
        _do(runs, "train", _FIRST_PATIENCE, steps=2)
        for run in runs * _ROUNDS:
            _do([run], "train", steps=1)
            if not run.failure:
                run.seconds.append(max(report["seconds"] for report in run.reports))
        _do(runs, "weights")
        for case, (sockets, *own) in zip(_CASES, table, strict=True):
            for run in own:
                yield f"codecs {case.name} {run.mode}", *_judge(case, run, sockets)


def curve(setup: Setup) -> Rows:
    """Lossless must change no bit. DDP goes through CollNet and reducers, FSDP through the net."""
    with Field(setup) as jobs:
        off, on = runs = [jobs.start("curve", m, 4, 2, "1G", _COLLNET) for m in ("off", "lossless")]
        coded = 0.0
        for kind in ("ddp", "fsdp"):
            _do(runs, "build", _FIRST_PATIENCE, deterministic=True, kind=kind, **_MEDIUM)
            _do(runs, "train", _FIRST_PATIENCE, steps=_CURVE_STEPS)
            curves = [[report.get("losses") for report in run.reports] for run in runs]
            _do(runs, "weights")
            if failures := _failures(runs):
                yield f"curve {kind}", False, failures
                continue
            same = curves[0] == curves[1] and off.reports == on.reports
            before, coded = coded, on.coded_bytes()
            (first,), *_, (last,) = curves[1][0] or []
            yield (
                f"curve {kind}",
                same and coded > before + 2**20 and last < first and on.job.bytes_to_reducers() > 0,
                f"loss {first:.4f} to {last:.4f} in {_CURVE_STEPS} steps; losses and weights "
                f"{'equal those' if same else 'DIFFER from those'} under off; "
                f"{(coded - before) / 2**20:.0f} MiB went through the codec",
            )


def seeds(setup: Setup) -> Rows:
    """The same seeds with int8 and without, for as many steps as there is time for."""
    with Field(setup) as jobs:
        runs = [jobs.start("seeds", mode, 2, rate=None, env=_COLLNET) for mode in ("off", "int8")]
        _do(runs, "build", _FIRST_PATIENCE, kind="ddp", **{**_SMALL, "seeds": _SEEDS})
        _do(runs, "train", _FIRST_PATIENCE, steps=_SEED_STRIDE)
        steps, deadline = _SEED_STRIDE, time.monotonic() + _SEED_SECONDS
        while steps < _SEED_STEPS and time.monotonic() < deadline and not _failures(runs):
            _do(runs, "train", steps=_SEED_STRIDE)
            steps += _SEED_STRIDE
        _do(runs, "evaluate")
        losses = {run: run.reports[0]["losses"] for run in runs if not run.failure}
        _do(runs, "weights")
        for run in runs:
            if run.failure or not all(map(math.isfinite, losses[run])):
                yield f"seeds {run.mode}", False, run.failure or f"losses of {losses[run]}"
                losses.pop(run, None)
                continue
            own = losses[run]
            text = f"held-out loss after {steps} steps: {', '.join(f'{x:.4f}' for x in own)}; "
            text += f"mean {mean(own):.4f}, standard deviation {stdev(own):.4f}, "
            text += f"range {max(own) - min(own):.4f}; {run.shrunk()}"
            text += "" if _agree(run) else "; the ranks' weights differ"
            yield (
                f"seeds {run.mode}",
                _agree(run) and (run.mode == "off" or run.coded_bytes() > 0),
                text,
            )
        if len(losses) < len(runs):
            return
        gaps = [b - a for a, b in zip(*losses.values(), strict=True)]
        text = f"int8 less off, seed by seed: mean {mean(gaps):+.4f}"
        yield "seeds", True, f"{text}, standard deviation {stdev(gaps):.4f}"
