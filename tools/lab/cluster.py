"""Weft in the lab: a coordinator on the switch, and ranks and reducers on hosts of their own."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.compare import contenders, proc
from tools.compare.contenders import Contender
from tools.compare.job import Job, Work
from tools.dev import workspace
from tools.lab.network import Host, LabError, Network

_PORT = 7400


@dataclass(frozen=True)
class Cost:
    """Of one allreduce."""

    seconds: float
    cpu_seconds: float  # Of all ranks and reducers.
    # The most that one link carried in one direction.
    rank_bytes: float
    reducer_bytes: float


class Cluster(Network):
    """A network with a coordinator. No WEFT_ variable that tunes anything is set."""

    def __init__(self) -> None:
        self._weftd = workspace.build(contenders.WEFTD)
        self._weftctl = workspace.build(contenders.WEFTCTL)
        self.bench = workspace.build(contenders.WEFT_BENCH)
        self._services = Job("weftd")
        self._reducers: dict[int, Host] = {}  # By process id.
        super().__init__()
        self._coordinator = f"{self.switch.address}:{_PORT}"
        self._services.start(
            self.switch, [self._weftd, "coordinator", "--listen", self._coordinator]
        )

    def add_hosts(self, count: int, rate: int) -> list[Host]:
        return [self.add_host(rate) for _ in range(count)]

    def add_reducers(
        self, hosts: Sequence[Host], *flags: str, wrapper: Sequence[str] = ()
    ) -> list[subprocess.Popen[str]]:
        """Starts a reducer on each host, and waits until the coordinator knows them all."""
        started = []
        for host in hosts:
            command: list[str | Path] = [*wrapper, self._weftd, "reducer", *flags]
            command += ["--coordinator", self._coordinator, "--name", f"r{len(self._reducers)}"]
            started.append(self._services.start(host, command))
            self._reducers[started[-1].pid] = host
        if hosts:
            self._services.wait_until(
                "reducers", lambda: self._registered() == len(self._reducers), timeout=30
            )
        return started

    def _registered(self) -> int:
        command = [str(self._weftctl), "--coordinator", self._coordinator, "reducers", "--json"]
        try:
            return len(json.loads(self.switch.run(command)).get("reducers", []))
        except LabError:
            return 0  # The coordinator is not listening yet.

    def weft(self, env: Mapping[str, str] | None = None, wrapper: Sequence[str] = ()) -> Contender:
        def launch(job: Job, hosts: Sequence[Host], work: Work) -> None:
            common = {
                "WEFT_COORDINATOR": self._coordinator,
                "WEFT_JOB": job.folder.name,
                "WEFT_SIDECAR": f"{job.folder}/absent",  # Keep clear of the machine's own.
                "WORLD_SIZE": str(len(hosts)),
                **(env or {}),
            }
            command = [*wrapper, str(self.bench), *work.bench_flags("malloc")]
            for rank, host in enumerate(hosts):
                own = {**common, "RANK": str(rank)}
                if own.get("WEFT_PROGRESS") == "sidecar":
                    own["WEFT_SIDECAR"] = f"{job.folder}/sidecar{rank}"
                    self._services.start(host, [self._weftd, "sidecar"], own)
                job.start(host, command, own)

        return Contender("Weft", launch, is_peer=False)

    def measure(self, contender: Contender, ranks: Sequence[Host], work: Work) -> Cost:
        """Runs `work`, which has one size. Links and reducers are read before and after."""
        reducers = list(self._reducers.values())
        before = {host: host.link_bytes() for host in [*ranks, *reducers]}
        reducer_cpu = -sum(map(proc.cpu_seconds, self._reducers))
        (timing,) = contender.start(ranks, work).finish()
        reducer_cpu += sum(map(proc.cpu_seconds, self._reducers))

        def busiest(hosts: Sequence[Host]) -> float:
            pairs = (zip(before[host], host.link_bytes(), strict=True) for host in hosts)
            return max((new - old for pair in pairs for old, new in pair), default=0) / timing.runs

        cpu_seconds = timing.cpu_seconds + reducer_cpu / timing.runs
        return Cost(timing.seconds, cpu_seconds, busiest(ranks), busiest(reducers))

    def predict(self, ranks: int, link: int, reducers: int, reducer_link: int, size: int) -> float:
        """The seconds that `weftctl plan` expects an allreduce to take."""
        command = [str(self._weftctl), "plan", "--json", f"--bytes={size}"]
        command += [f"--nodes={ranks}", f"--node-link={link / 1e6:g}M"]
        command += [f"--reducers={reducers}", f"--reducer-link={reducer_link / 1e6:g}M"]
        return float(json.loads(self.switch.run(command))["seconds"])
