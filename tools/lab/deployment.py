"""Weft's real programs, wired together as in a cluster, for tests and benchmarks."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from tools.lab import programs
from tools.lab.network import Host, LabError, Network, stop
from tools.lab.process import PATIENCE, Rank, Service, do, eventually
from tools.lab.programs import LIBWEFT, WEFT_BENCH, WEFTCTL, WEFTD
from tools.lab.puppet import Answer

JOB = "job"
# For whatever counts a link's bytes or relies on its time: test data shrinks unlike real data.
RAW = {"WEFT_COMPRESS": "off"}
_GET = (
    "import http.client as h, sys; c = h.HTTPConnection(sys.argv[1], timeout=10);"
    "c.request('GET', sys.argv[2]); r = c.getresponse(); print(r.read().decode(), end='');"
    "sys.exit(r.status != 200)"
)
_Self = TypeVar("_Self")


class Deployment(ExitStack):
    """A coordinator, and whatever is added to it. Closing it kills them all.

    With `lab`, each rank and reducer has a host of its own, and the other services are on the
    switch; LabError means that hosts cannot be made here. Otherwise all use loopback.
    If `lab` is a network, the hosts are taken from it, and it is closed with the rest.
    """

    def __init__(
        self,
        lab: bool | Network = False,
        built: Path = Path(),
        env: Mapping[str, str] | None = None,
        flags: Sequence[str] = (),
        folder: Path | None = None,
        services: Path | None = None,
        reducer_threads: int = 1,
        everywhere: bool = False,
    ) -> None:
        """`built` is Bazel's outputs, or a package. `env` is for all, `flags` for the coordinator.

        weftd and weftctl come from `services`, if that is given. Assigning to either attribute
        changes what is started from then on, as an upgrade does.
        Logs go to `folder`, or to one that is removed at the end.
        With `everywhere` and `lab`, the coordinator listens on every address of the switch.
        """
        super().__init__()
        self.built, self.services = built, services
        self.network = self.enter_context(Network() if lab is True else lab) if lab else None
        self.folder = folder or Path(
            self.enter_context(tempfile.TemporaryDirectory(prefix="weft-", dir="/tmp"))
        )
        self._switch = self.network.switch if self.network else None
        self.ip = self._switch.address if self._switch else "127.0.0.1"
        self.socket = str(self.folder / "sidecar")
        self.env = {"WEFT_SIDECAR": self.socket, "WEFT_IFNAME": "" if lab else "lo", **(env or {})}
        self.fleet: list[Service] = []  # Every reducer that was started.
        self._flags, self._reducer_threads = flags, reducer_threads
        self._started = 0
        self._everywhere = everywhere and self.network is not None
        self.address = f"{self.ip}:0"
        self.coordinator = self.start_coordinator()
        self.env["WEFT_COORDINATOR"] = self.address

    def __enter__(self: _Self) -> _Self:
        return self

    def locate(self, label: str) -> Path:
        """Where one of Weft's programs or libraries is."""
        is_service = label in (WEFTD, WEFTCTL)
        return programs.locate((is_service and self.services) or self.built, label)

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
        self,
        *words: str,
        env: Mapping[str, str] | None = None,
        host: Host | None = None,
        wrapper: Sequence[str] = (),
    ) -> Service:
        return Service(*self.start([*wrapper, self.locate(WEFTD), *words], env, host))

    def save_logs(self, folder: Path) -> None:
        """Those that are not empty, numbered in the order in which their programs started."""
        folder.mkdir(parents=True, exist_ok=True)
        for log in self.folder.glob("*.log"):
            if text := log.read_bytes():
                (folder / log.name).write_bytes(text)

    def new_host(self, rate: str | int | None = None) -> Host | None:
        return self.network.add_host(rate) if self.network else None

    def start_coordinator(self) -> Service:
        """On the address that it had before, if any."""
        listen = self.address.replace(self.ip, "[::]") if self._everywhere else self.address
        self.coordinator = self.weftd(
            "coordinator", "--listen", listen, "--metrics", f"{self.ip}:0", *self._flags
        )
        self.address = self.coordinator.address("coordinator listening").replace("[::]", self.ip)
        return self.coordinator

    def sidecar(
        self, *flags: str, env: Mapping[str, str] | None = None, host: Host | None = None
    ) -> Service:
        service = self.weftd("sidecar", *flags, env=env, host=host)
        service.address("metrics")
        return service

    def reducer(
        self,
        name: str = "",
        *flags: str,
        host: Host | None = None,
        env: Mapping[str, str] | None = None,
        wrapper: Sequence[str] = (),
    ) -> Service:
        """Returns once it has registered."""
        name = name or f"r{len(self.fleet)}"
        words = ["reducer", "--name", name, f"--threads={self._reducer_threads}", *flags]
        service = self.weftd(*words, env=env, host=host or self.new_host(), wrapper=wrapper)
        self.fleet.append(service)
        eventually(lambda: name in self.reducers(), service.log)
        return service

    def add_reducers(self, count: int, rate: str | int | None = None) -> list[Service]:
        return [self.reducer(host=self.new_host(rate)) for _ in range(count)]

    def bytes_to_reducers(self) -> int:
        """What their links have carried to them so far."""
        return sum(reducer.host.link_bytes()[1] for reducer in self.fleet if reducer.host)

    def reducers(self) -> dict[str, Answer]:
        return {entry["name"]: entry for entry in self.ask("reducers").get("reducers", [])}

    def place(self, rank: int, size: int, job: str = JOB) -> dict[str, str]:
        """The variables that make a process a rank of a job here."""
        return {**self.env, "WEFT_JOB": job, "RANK": str(rank), "WORLD_SIZE": str(size)}

    def rank(
        self,
        rank: int,
        size: int,
        env: Mapping[str, str] | None = None,
        host: Host | None = None,
        wrapper: Sequence[str] = (),
        command: Sequence[str | Path] = (),
    ) -> Rank:
        """Starts puppet.py, or a `command` that talks as it does."""
        variables = {
            **self.place(rank, size),
            **{"WEFT_POD": f"pod-{rank}", "WEFT_NODE": f"node-{rank}", **(env or {})},
        }
        puppet = [sys.executable, "-B", "-m", "tools.lab.puppet", str(self.locate(LIBWEFT))]
        words = [*wrapper, *(command or puppet)]
        pipe = subprocess.PIPE
        return Rank(*self.start(words, variables, host or self.new_host(), stdin=pipe, stdout=pipe))

    def job(
        self, size: int, env: Mapping[str, str] | None = None, hosts: Sequence[Host | None] = ()
    ) -> list[Rank]:
        """Ranks that have joined and done one sum."""
        ranks = [self.rank(rank, size, env, hosts[rank] if hosts else None) for rank in range(size)]
        do(ranks, "join")
        do(ranks, "sum")
        return ranks

    def bench(
        self, hosts: Sequence[Host | None], *flags: str, env: Mapping[str, str] | None = None
    ) -> float:
        """The seconds that weft-bench takes for one size, out of place, with a rank on each.

        `flags` must include --json.
        """
        command = [str(self.locate(WEFT_BENCH)), *flags]
        ranks = [
            self.rank(i, len(hosts), env, host, command=command) for i, host in enumerate(hosts)
        ]
        for rank in ranks:
            if rank.process.wait(2 * PATIENCE) != 0:  # As after a wrong value.
                raise LabError(f"weft-bench failed:\n{rank.log()}")
        return float(ranks[0].answer()["results"][0]["out_of_place"]["time_us"]) / 1e6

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
