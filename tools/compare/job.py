"""A running benchmark: what it was asked to do, its processes and its results."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.lab.network import Host, LabError

_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Work:
    """A collective at these sizes. Give either `iterations` or `batch_seconds`."""

    sizes: Sequence[int]
    batches: int
    iterations: int = 0
    batch_seconds: float = 0
    warmups: int = 2
    turns: str = ""  # A referee's socket.
    collective: str = "allreduce"
    # More of weft-bench's flags, for the contenders that run it.
    placement: str = "out-of-place"
    dtype: str = "float32"
    data: str = ""  # By default its pattern, which is all that an earlier release has.
    hold_seconds: float = 0

    def timing_flags(self) -> list[str]:
        return [
            f"--collective={self.collective}",
            *("--sizes", ",".join(map(str, self.sizes))),
            *("-w", str(self.warmups), "--batches", str(self.batches)),
            f"-n{self.iterations}" if self.iterations else f"--batch-seconds={self.batch_seconds}",
            *([f"--turns={self.turns}"] if self.turns else []),
        ]

    def bench_flags(self, buffers: str) -> list[str]:
        return [
            *self.timing_flags(),
            *("--json", "--buffers", buffers, "--placement", self.placement, "-d", self.dtype),
            *("--hold", str(self.hold_seconds)),
            *([f"--data={self.data}"] if self.data else []),
        ]


@dataclass(frozen=True)
class Timing:
    """One size's result. Seconds are for one call; CPU seconds are summed over the ranks."""

    seconds: float
    cpu_seconds: float
    runs: int
    error: float = 0  # Under int8, over the sum's norm.


class Job:
    """Processes that succeed or fail together. Their hosts end them."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.processes: list[subprocess.Popen[str]] = []
        self._folder = tempfile.TemporaryDirectory(prefix="weft-", ignore_cleanup_errors=True)
        self.folder = Path(self._folder.name)

    def start(
        self, host: Host, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> subprocess.Popen[str]:
        with (self.folder / "out").open("a") as out, (self.folder / "log").open("a") as log:
            self.processes.append(host.start(command, env, stdout=out, stderr=log))
        return self.processes[-1]

    def log(self) -> str:
        """The end of what the processes wrote to standard error."""
        return (self.folder / "log").read_text(errors="replace")[-4000:]

    def check(self) -> None:
        """Raises LabError, with the job's log, if a process has failed."""
        if any(process.poll() for process in self.processes):
            raise LabError(f"{self.name} failed:\n{self.log()}")

    def wait_until(
        self, what: str, done: Callable[[], bool], timeout: float = _TIMEOUT_SECONDS
    ) -> None:
        """Raises LabError if a process fails first or time runs out."""
        deadline = time.monotonic() + timeout
        while True:
            ended = all(process.poll() is not None for process in self.processes)
            if done():
                return
            self.check()
            if ended:
                raise LabError(f"{self.name} ended with no {what}:\n{self.log()}")
            if time.monotonic() > deadline:
                raise LabError(f"{self.name}: no {what} after {timeout:g} s:\n{self.log()}")
            time.sleep(0.05)

    def report(self) -> list[Timing]:
        """Waits for the results, one for each size. The ranks may still be running."""
        self.wait_until("report", lambda: self._report_line() is not None)
        timings = []
        for row in json.loads(self._report_line() or "")["results"]:
            found = row.get("out_of_place") or row["in_place"]
            if found["wrong"] != 0:
                raise LabError(f"{self.name}: {found['wrong']} wrong values in {row['size']} bytes")
            seconds, cpu_seconds = found["time_us"] / 1e6, found["cpu_us"] / 1e6
            timings.append(Timing(seconds, cpu_seconds, found["runs"], found.get("error") or 0))
        return timings

    def finish(self) -> list[Timing]:
        """Waits for the results, and for every process to succeed."""
        timings = self.report()
        self.output()
        return timings

    def output(self) -> str:
        """Waits for every process to succeed, and returns what they all printed."""
        self.wait_until("exit", lambda: all(process.poll() == 0 for process in self.processes))
        return (self.folder / "out").read_text(errors="replace")

    def _report_line(self) -> str | None:
        lines = (self.folder / "out").read_text(errors="replace").split("\n")[:-1]
        return next((line for line in lines if line.startswith("{")), None)
