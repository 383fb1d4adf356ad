"""A Deployment on shaped links, and what an allreduce costs there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.compare import proc
from tools.compare.contenders import Contender
from tools.compare.job import Job, Work
from tools.lab.deployment import Deployment
from tools.lab.network import Host, Network
from tools.lab.process import Program
from tools.lab.programs import WEFT_BENCH, build
from tools.lab.remote import RemoteHost


@dataclass(frozen=True)
class Cost:
    """Of one allreduce."""

    seconds: float
    cpu_seconds: float  # Of all ranks and reducers.
    # The most that one link carried in one direction.
    rank_bytes: float
    reducer_bytes: float


def _cpu_seconds(program: Program) -> float:
    if isinstance(program.host, RemoteHost):
        return program.host.cpu_seconds(program.process)
    return proc.cpu_seconds(program.process.pid)


class Testbed(Deployment):
    """It sets no WEFT_ variable that tunes anything."""

    network: Network

    def __init__(
        self,
        package: Path | None,
        reducer_threads: int = 0,
        network: Network | None = None,
        folder: Path | None = None,
    ) -> None:
        """With no package it builds this tree, and with no network it makes one."""
        built = package or build()
        super().__init__(network or True, built, folder=folder, reducer_threads=reducer_threads)

    def add_hosts(self, count: int, rate: int | None) -> list[Host]:
        return [self.network.add_host(rate) for _ in range(count)]

    def weft(self, env: Mapping[str, str] | None = None, wrapper: Sequence[str] = ()) -> Contender:
        def launch(job: Job, hosts: Sequence[Host], work: Work) -> None:
            command = [*wrapper, str(self.locate(WEFT_BENCH)), *work.bench_flags("malloc")]
            for rank, host in enumerate(hosts):
                own = {**self.place(rank, len(hosts), job.folder.name), **(env or {})}
                if own.get("WEFT_PROGRESS") == "sidecar":
                    own["WEFT_SIDECAR"] = f"{job.folder}/sidecar{rank}"
                    self.sidecar(env=own, host=host)
                job.start(host, command, own)

        return Contender("Weft", launch, is_peer=False)

    def measure(self, contender: Contender, ranks: Sequence[Host], work: Work) -> Cost:
        """Runs `work`, which has one size. Links and reducers are read before and after."""
        reducers = [reducer.host for reducer in self.fleet if reducer.host]
        before = {host: host.link_bytes() for host in [*ranks, *reducers]}
        reducer_cpu = -sum(map(_cpu_seconds, self.fleet))
        (timing,) = contender.start(ranks, work).finish()
        reducer_cpu += sum(map(_cpu_seconds, self.fleet))

        def busiest(hosts: Sequence[Host]) -> float:
            pairs = (zip(before[host], host.link_bytes(), strict=True) for host in hosts)
            return max((new - old for pair in pairs for old, new in pair), default=0) / timing.runs

        cpu_seconds = timing.cpu_seconds + reducer_cpu / timing.runs
        return Cost(timing.seconds, cpu_seconds, busiest(ranks), busiest(reducers))

    def predict(self, ranks: int, link: int, reducers: int, reducer_link: int, size: int) -> float:
        """The seconds that `weftctl plan` expects an allreduce to take."""
        words = ["plan", f"--bytes={size}"]
        words += [f"--nodes={ranks}", f"--node-link={link / 1e6:g}M"]
        words += [f"--reducers={reducers}", f"--reducer-link={reducer_link / 1e6:g}M"]
        return float(self.ask(*words)["seconds"])
