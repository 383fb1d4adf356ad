"""Suites for the PyTorch backend, beside Gloo in the same processes. They use the wheel."""

import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tools.compare import console
from tools.dev import workspace
from tools.lab.python_job import CASES, NO_SERVICES, Installed, PythonJob, find_wheel
from tools.lab.testbed import Testbed

_LINK = 40 * 10**6
_BACKENDS = ("gloo", "weft")
_SMALL_TURNS = 9


@dataclass(frozen=True)
class Case:
    name: str
    hosts: int
    ranks_a_host: int = 1
    reducers: int = 0
    compress: str = ""  # Weft's default.
    autocast: bool = False


_CASES = [
    Case("2 hosts", 2),
    Case("2 hosts, under autocast", 2, autocast=True),
    Case("2 hosts, int8", 2, compress="int8"),
    Case("2 hosts of 4 ranks", 2, ranks_a_host=4),
    Case("4 hosts and 4 reducers", 4, reducers=4),
]


@contextmanager
def _installed(options: Namespace) -> Iterator[Installed]:
    wheel = find_wheel(options.package or Path("dist/weft"))
    python = workspace.env_prefix("torch-newest") / "bin/python"
    with tempfile.TemporaryDirectory(prefix="weft-") as folder:
        yield Installed.install(wheel, python, Path(folder))


def _step_row(options: Namespace, installed: Installed, case: Case) -> list[str]:
    console.progress(case.name)
    times: dict[str, list[float]] = {backend: [] for backend in _BACKENDS}
    losses = {}
    with Testbed(installed.package) as lab:
        hosts = [h for h in lab.add_hosts(case.hosts, _LINK) for _ in range(case.ranks_a_host)]
        lab.add_reducers(case.reducers, _LINK)
        env = {"WEFT_COMPRESS": case.compress, **({} if case.reducers else NO_SERVICES)}
        job = PythonJob(lab, installed, hosts, env)
        for backend in _BACKENDS * options.rounds:
            work = {"backend": backend, "steps": options.batches, "autocast": case.autocast}
            answers = job.run(f"{CASES}.timing.ddp_steps", 600, **work)
            times[backend] += map(max, *(answer["seconds"] for answer in answers))
            losses[backend] = answers[0]["loss"]
    return [
        case.name,
        *(console.show_samples(times[backend], 1e3) for backend in _BACKENDS),
        console.show_speed_up(times["gloo"], times["weft"]),
        f"{abs(losses['weft'] - losses['gloo']):.0e}",
    ]


def ddp(options: Namespace) -> None:
    """A DDP step of a small transformer, on links of 40 Mbit/s."""
    print("Gradients are real, and compression is the default unless a row names another.\n")
    head = ["layout", "Gloo, ms", "Weft, ms", "speed-up", "last losses differ by"]
    with _installed(options) as installed:
        rows = (_step_row(options, installed, case) for case in _CASES)
        console.stream_table(head, [24, 10, 10, 10, len(head[-1])], rows)


def _small_row(installed: Installed, name: str, hosts: int) -> list[str]:
    console.progress(name)
    times: dict[str, list[float]] = {backend: [] for backend in _BACKENDS}
    with Testbed(installed.package) as lab:
        places = lab.add_hosts(hosts, None) * (2 // hosts)
        job = PythonJob(lab, installed, places, {"WEFT_COMPRESS": "", **NO_SERVICES})
        job.run(f"{CASES}.world.join", backend="gloo")
        for backend in _BACKENDS * _SMALL_TURNS:
            answers = job.run(f"{CASES}.timing.small_sums", backend=backend)
            times[backend].append(max(answer["seconds"] for answer in answers))
    cells = (console.show_samples(times[backend], 1e6) for backend in _BACKENDS)
    return [name, *cells, console.show_speed_up(times["gloo"], times["weft"])]


def small_calls(options: Namespace) -> None:
    """An all_reduce of 8 bytes from Python, between two ranks."""
    with _installed(options) as installed:
        rows = [_small_row(installed, *place) for place in [("one host", 1), ("two hosts", 2)]]
    console.print_table(["on", "Gloo, us", "Weft, us", "speed-up"], rows)
