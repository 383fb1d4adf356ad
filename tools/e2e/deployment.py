"""Weft's real programs, wired together as in a cluster, for tests and benchmarks."""

import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from tools.dev import workspace
from tools.e2e.puppet import Answer
from tools.lab.network import Host, LabError, Network, stop

PATIENCE = 45
JOB = "job"
WEFTD, WEFTCTL = "//tools/weftd:weftd", "//tools/weftctl:weftctl"
LIBWEFT, WEFT_BENCH = "//control/client:libweft.so", "//tools/bench:weft-bench"
_GET = (
    "import http.client as h, sys; c = h.HTTPConnection(sys.argv[1], timeout=10);"
    "c.request('GET', sys.argv[2]); r = c.getresponse(); print(r.read().decode(), end='');"
    "sys.exit(r.status != 200)"
)
_Value = TypeVar("_Value")
_Self = TypeVar("_Self")


def eventually(probe: Callable[[], _Value], what: Callable[[], object] | str = "") -> _Value:
    """Polls until `probe` gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"never happened: {what() if callable(what) else what}")
        time.sleep(0.05)
    return value


class Program:
    """A process whose stderr is kept."""

    def __init__(self, process: subprocess.Popen[str], log: Path, host: Host | None) -> None:
        self.process, self._log, self.host = process, log, host

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def kill(self) -> None:
        stop(self.process)


class Service(Program):
    def address(self, what: str) -> str:
        return str(
            eventually(lambda: re.findall(f"^{what} on (.*)\n", self.log(), re.M), self.log)[0]
        )


class Rank(Program):
    """A puppet.py."""

    def tell(self, order: str, **arguments: object) -> None:
        print(json.dumps([order, arguments]), file=self.process.stdin, flush=True)

    def answer(self, timeout: float = PATIENCE) -> Answer:
        assert self.process.stdout is not None
        line = b""
        while not line.endswith(b"\n"):
            ready, _, _ = select.select([self.process.stdout], [], [], timeout)
            if not ready or not (byte := os.read(self.process.stdout.fileno(), 1)):
                raise AssertionError(f"no answer from a rank:\n{self.log()}")
            line += byte
        return dict(json.loads(line))


def tell(ranks: Iterable[Rank], order: str, **arguments: object) -> None:
    for rank in ranks:
        rank.tell(order, **arguments)


def succeed(ranks: Iterable[Rank], timeout: float = PATIENCE) -> list[Answer]:
    answers = [rank.answer(timeout) for rank in ranks]
    if any("error" in answer for answer in answers):
        raise AssertionError(answers)
    return answers


def do(ranks: Sequence[Rank], order: str, **arguments: object) -> list[Answer]:
    tell(ranks, order, **arguments)
    return succeed(ranks)


def stop_training(ranks: Sequence[Rank]) -> list[Answer]:
    ranks[0].signal(signal.SIGUSR1)
    return succeed(ranks)


class Deployment(ExitStack):
    """A coordinator, and whatever is added to it. Closing it kills them all.

    With `lab`, each rank and reducer has a host of its own, and the other services are on the
    switch; LabError means that hosts cannot be made here. Otherwise all use loopback.
    """

    def __init__(
        self,
        lab: bool = False,
        built: Path = Path(),
        env: Mapping[str, str] | None = None,
        flags: Sequence[str] = (),
        folder: Path | None = None,
    ) -> None:
        """`built` is Bazel's outputs, or a package. `env` is for all, `flags` for the coordinator.

        Logs go to `folder`, or to one that is removed at the end.
        """
        super().__init__()
        self.built = built
        self.network = self.enter_context(Network()) if lab else None
        self.folder = folder or Path(
            self.enter_context(tempfile.TemporaryDirectory(prefix="weft-", dir="/tmp"))
        )
        self._switch = self.network.switch if self.network else None
        self.ip = self._switch.address if self._switch else "127.0.0.1"
        self.socket = str(self.folder / "sidecar")
        self.env = {"WEFT_SIDECAR": self.socket, "WEFT_IFNAME": "" if lab else "lo", **(env or {})}
        self._flags = flags
        self._started = 0
        self.address = f"{self.ip}:0"
        self.coordinator = self.start_coordinator()
        self.env["WEFT_COORDINATOR"] = self.address

    def __enter__(self: _Self) -> _Self:
        return self

    def locate(self, label: str) -> Path:
        """Where one of Weft's programs or libraries is."""
        name = label.partition(":")[2]
        packaged = self.built / ("lib" if name.endswith(".so") else "bin") / name
        return (
            packaged if packaged.exists() else self.built / label[2:].replace(":", "/")
        ).absolute()

    def start(
        self,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        host: Host | None = None,
        **popen: Any,
    ) -> tuple[subprocess.Popen[str], Path, Host | None]:
        self._started += 1
        path = self.folder / f"{self._started}.log"
        host = host or self._switch
        variables = {**self.env, **(env or {})}
        with path.open("w") as log:
            popen = {"stdout": log, "stderr": log, **popen}
            if host:
                return host.start(command, variables, **popen), path, host
            process = subprocess.Popen(
                command, env={**os.environ, **variables}, text=True, start_new_session=True, **popen
            )
        self.callback(stop, process)
        return process, path, None

    def run(
        self,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        host: Host | None = None,
    ) -> subprocess.CompletedProcess[str]:
        process, _, _ = self.start(
            command, env, host, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        output, errors = process.communicate(timeout=2 * PATIENCE)
        return subprocess.CompletedProcess(command, process.returncode, output, errors)

    def weftd(
        self, *words: str, env: Mapping[str, str] | None = None, host: Host | None = None
    ) -> Service:
        return Service(*self.start([self.locate(WEFTD), *words], env, host))

    def new_host(self, rate: str | int | None = None) -> Host | None:
        return self.network.add_host(rate) if self.network else None

    def start_coordinator(self) -> Service:
        """On the address that it had before, if any."""
        self.coordinator = self.weftd(
            "coordinator", "--listen", self.address, "--metrics", f"{self.ip}:0", *self._flags
        )
        self.address = self.coordinator.address("coordinator listening")
        return self.coordinator

    def sidecar(
        self, *flags: str, env: Mapping[str, str] | None = None, host: Host | None = None
    ) -> Service:
        service = self.weftd("sidecar", *flags, env=env, host=host)
        service.address("metrics")
        return service

    def reducer(
        self, name: str, *flags: str, host: Host | None = None, env: Mapping[str, str] | None = None
    ) -> Service:
        words = ["reducer", "--name", name, "--threads", "1", *flags]
        service = self.weftd(*words, env=env, host=host or self.new_host())
        eventually(lambda: name in self.reducers(), service.log)
        return service

    def reducers(self) -> dict[str, Answer]:
        return {entry["name"]: entry for entry in self.ask("reducers").get("reducers", [])}

    def rank(
        self,
        rank: int,
        size: int,
        env: Mapping[str, str] | None = None,
        host: Host | None = None,
        wrapper: Sequence[str] = (),
    ) -> Rank:
        variables = {
            **{"WEFT_JOB": JOB, "RANK": str(rank), "WORLD_SIZE": str(size)},
            **{"WEFT_POD": f"pod-{rank}", "WEFT_NODE": f"node-{rank}", **(env or {})},
        }
        command = [
            *wrapper,
            sys.executable,
            "-B",
            str(Path(__file__).with_name("puppet.py")),
            str(self.locate(LIBWEFT)),
        ]
        pipe = subprocess.PIPE
        return Rank(
            *self.start(command, variables, host or self.new_host(), stdin=pipe, stdout=pipe)
        )

    def job(
        self, size: int, env: Mapping[str, str] | None = None, hosts: Sequence[Host | None] = ()
    ) -> list[Rank]:
        """Ranks that have joined and done one sum."""
        ranks = [self.rank(rank, size, env, hosts[rank] if hosts else None) for rank in range(size)]
        do(ranks, "join")
        do(ranks, "sum")
        return ranks

    def ctl(
        self, *words: str, env: Mapping[str, str] | None = None, host: Host | None = None
    ) -> subprocess.CompletedProcess[str]:
        return self.run([self.locate(WEFTCTL), *words], env, host)

    def ask(self, *words: str) -> Answer:
        """What weftctl says as JSON, or nothing."""
        return dict(json.loads(self.ctl(*words, "--json").stdout or "{}"))

    def verdict(self, verdict: str, ranks: Sequence[int], *words: str) -> Answer:
        """Waits until `weftctl why` says this."""
        last: Answer = {}

        def matches() -> bool:
            last.update(self.ask("why", *(words or [JOB])))
            return (last.get("verdict"), last.get("ranks")) == (verdict, list(ranks))

        eventually(matches, lambda: f"{verdict} {ranks}; why says {last}")
        return last

    def _request(
        self, address: str, path: str, host: Host | None = None
    ) -> subprocess.CompletedProcess[str]:
        return self.run([sys.executable, "-c", _GET, address, path], host=host)

    def get(self, address: str, path: str, host: Host | None = None) -> str:
        """The body of an HTTP answer, or nothing if its status is not 200."""
        done = self._request(address, path, host)
        return "" if done.returncode else done.stdout

    def answers(self, address: str, path: str) -> bool:
        return self._request(address, path).returncode == 0

    def metric(self, service: Service, name: str, label: str = "") -> float:
        """The sum of the series of that name whose labels hold the given text."""
        text = self.get(service.address("metrics"), "/metrics", service.host)
        series = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", text, re.MULTILINE)
        return sum(float(value) for labels, value in series if label in labels)

    def prometheus(self, targets: Sequence[str]) -> Callable[[str], object]:
        """Starts a Prometheus that scrapes these. Returns what waits until a query has a result."""
        config = self.folder / "prometheus.yml"
        job = {"job_name": "weft", "scrape_interval": "500ms"}
        config.write_text(
            json.dumps({"scrape_configs": [{**job, "static_configs": [{"targets": targets}]}]})
        )
        flags = [f"--config.file={config}", f"--storage.tsdb.path={self.folder}/data"]
        server = Service(*self.start(["prometheus", *flags, "--web.listen-address=127.0.0.1:0"]))
        (address,) = eventually(
            lambda: re.findall(r'"Listening on" address=(\S+)', server.log()), server.log
        )
        return lambda query: eventually(
            lambda: '"value"' in self.get(address, f"/api/v1/query?query={quote(query)}"), query
        )

    def advances(self, sidecar: Service, steps: int = 8) -> None:
        """Waits until the sidecar has counted more training steps."""
        goal = self.metric(sidecar, "weft_steps_total") + steps
        eventually(lambda: self.metric(sidecar, "weft_steps_total") >= goal, "more steps")


def build() -> Path:
    """For scripts that Bazel does not run: builds the programs, and returns where they are."""
    for label in [WEFTD, WEFTCTL, LIBWEFT, WEFT_BENCH]:
        workspace.build(label)
    return workspace.bazel_bin()


def skip_without_hosts() -> None:
    try:
        Network().close()
    except LabError as error:
        raise unittest.SkipTest(str(error)) from None


class DeploymentTest(unittest.TestCase):
    def deploy(self, **options: Any) -> Deployment:
        if options.get("lab"):
            skip_without_hosts()
        deployment = Deployment(**options)
        self.addCleanup(deployment.close)
        return deployment
