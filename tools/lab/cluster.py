"""Weft in the lab: a coordinator on the switch, and ranks and reducers on hosts of their own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tools.compare import proc
from tools.compare.contenders import Contender
from tools.compare.job import Job, Work
from tools.e2e.deployment import WEFT_BENCH, WEFTD, Deployment, build, eventually
from tools.lab.network import Host, Network


@dataclass(frozen=True)
class Cost:
    """Of one allreduce."""

    seconds: float
    cpu_seconds: float  # Of all ranks and reducers.
    # The most that one link carried in one direction.
    rank_bytes: float
    reducer_bytes: float


class Cluster(Deployment):
    """No WEFT_ variable that tunes anything is set."""

    network: Network

    def __init__(self) -> None:
        super().__init__(lab=True, built=build())
        self._reducers: dict[int, Host] = {}  # By process id.

    def add_hosts(self, count: int, rate: int) -> list[Host]:
        return [self.network.add_host(rate) for _ in range(count)]

    def add_reducers(
        self, hosts: Sequence[Host], *flags: str, wrapper: Sequence[str] = ()
    ) -> list[int]:
        """Starts a reducer on each host, and returns their process ids once all have registered."""
        pids = []
        for host in hosts:
            command = [*wrapper, str(self.locate(WEFTD)), "reducer", *flags]
            process, _, _ = self.start([*command, "--name", f"r{len(self._reducers)}"], host=host)
            self._reducers[process.pid] = host
            pids.append(process.pid)
        eventually(lambda: len(self.reducers()) == len(self._reducers), "reducers registering")
        return pids

    def weft(self, env: Mapping[str, str] | None = None, wrapper: Sequence[str] = ()) -> Contender:
        def launch(job: Job, hosts: Sequence[Host], work: Work) -> None:
            common = {
                **self.env,
                "WEFT_JOB": job.folder.name,
                "WORLD_SIZE": str(len(hosts)),
                **(env or {}),
            }
            command = [*wrapper, str(self.locate(WEFT_BENCH)), *work.bench_flags("malloc")]
            for rank, host in enumerate(hosts):
                own = {**common, "RANK": str(rank)}
                if own.get("WEFT_PROGRESS") == "sidecar":
                    own["WEFT_SIDECAR"] = f"{job.folder}/sidecar{rank}"
                    self.weftd("sidecar", env=own, host=host)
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
        words = ["plan", f"--bytes={size}"]
        words += [f"--nodes={ranks}", f"--node-link={link / 1e6:g}M"]
        words += [f"--reducers={reducers}", f"--reducer-link={reducer_link / 1e6:g}M"]
        return float(self.ask(*words)["seconds"])
