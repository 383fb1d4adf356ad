"""A job on lab hosts that each have a sidecar, and the things that can be done to it."""

import signal
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from tools.lab.deployment import JOB, Deployment
from tools.lab.group import Group
from tools.lab.network import Host, parse_rate, token_bucket
from tools.lab.process import Rank, Service, do, stop_training, tell

RATE = "100M"
SMALL, LARGE = 16_384, 250_000  # Floats. Only the second fills a link.


@dataclass(frozen=True)
class Shape:
    hosts: int = 4
    ranks_per_host: int = 1
    reducers: int = 0
    count: int = SMALL
    sleep: float = 0.05  # Each step's computation.
    env: Mapping[str, str] = field(default_factory=dict)
    unwatched: Sequence[int] = ()  # Hosts with no sidecar.


def host_variables(site: Deployment, name: object) -> dict[str, str]:
    """What a host's sidecar and ranks have in common."""
    socket = str(site.folder / f"sidecar-{name}")
    return {"WEFT_SIDECAR": socket, "WEFT_POD": f"pod-{name}", "WEFT_NODE": f"node-{name}"}


class Stage:
    """Reducers are named r0, r1 and so on. Where no rank is given, all are meant."""

    def __init__(self, site: Deployment, kind: str, shape: Shape) -> None:
        assert site.network
        self.site, self._network, self._kind, self._shape = site, site.network, kind, shape
        self._hosts = [self._network.add_host(RATE) for _ in range(shape.hosts)]
        self._sidecars: dict[int, Service] = {}
        for host in range(shape.hosts):
            if host not in shape.unwatched:
                self.start_sidecar(host)
        site.add_reducers(shape.reducers, RATE)
        self._size = shape.hosts * shape.ranks_per_host

    def _ranks(self, indices: Iterable[int]) -> list[Rank]:
        return [self._group.ranks[index] for index in indices or range(self._size)]

    def _others(self, absent: Sequence[int]) -> list[int]:
        return [index for index in range(self._size) if index not in absent]

    # The job.

    def launch(self, env: Mapping[int, Mapping[str, str]] | None = None) -> None:
        """Starts processes, which do not call Weft yet. `env` is by rank."""
        places = [index // self._shape.ranks_per_host for index in range(self._size)]
        shared = {"WEFT_JOB": JOB, **self._shape.env}
        each = [
            {**shared, **host_variables(self.site, place), **(env or {}).get(index, {})}
            for index, place in enumerate(places)
        ]
        hosts = [self._hosts[place] for place in places]
        self._group = Group(self.site, self._kind, hosts, each, self._shape.count)

    def begin(self, absent: Sequence[int] = ()) -> None:
        """Ranks set out to meet, and nobody waits for that."""
        for index in self._others(absent):
            self._group.tell_to_begin(index)

    def await_answers(self, *ranks: int) -> None:
        """Errors or not."""
        for rank in self._ranks(ranks):
            rank.answer()

    def meet(self, stagger: float = 0) -> None:
        self._group.stagger = stagger
        self._group.work()

    def fail_to_start(self) -> None:
        if not self._group.attempt():
            raise AssertionError("the job ran")

    def open_another(self) -> None:
        if errors := self._group.try_join(comm="other"):
            raise AssertionError(errors)

    def train(self, slow: Sequence[int] = (), **changes: object) -> None:
        for index, rank in enumerate(self._group.ranks):
            sleep = self._shape.sleep + (0.2 if index in slow else 0)
            rank.tell("train", **{"count": self._shape.count, "sleep": sleep, **changes})

    def start(self) -> None:
        self.launch()
        self.meet()
        self.train()

    def pause(self) -> None:
        """Ends training after a step. An error in any step is an AssertionError."""
        stop_training(self._group.ranks)

    def sum(self, *ranks: int, comm: str = "all") -> None:
        """These enter one allreduce."""
        tell(self._ranks(ranks), "sum", comm=comm)

    def sum_wrongly(self, odd: int) -> None:
        unchecked = {} if self._kind == "libweft" else {"checked": False}
        for index, rank in enumerate(self._group.ranks):
            rank.tell("sum", count=2048 if index == odd else 1024, **unchecked)

    def enqueue(self, rank: int) -> None:
        do(self._ranks([rank]), "enqueue")

    def finish(self, *ranks: int) -> None:
        """They close their communicators and exit."""
        do(self._ranks(ranks), "leave")
        self.exit(*ranks)

    def exit(self, *ranks: int) -> None:
        for rank in self._ranks(ranks):
            rank.exit()

    def kill(self, *ranks: int) -> None:
        for rank in self._ranks(ranks):
            rank.signal(signal.SIGKILL)

    def freeze(self, *ranks: int) -> None:
        for rank in self._ranks(ranks):
            rank.signal(signal.SIGSTOP)

    def thaw(self, *ranks: int) -> None:
        for rank in self._ranks(ranks):
            rank.signal(signal.SIGCONT)

    def wait(self, seconds: float) -> None:
        time.sleep(seconds)

    def abort(self, reason: str) -> None:
        if (done := self.site.ctl("abort", JOB, "--reason", reason)).returncode:
            raise AssertionError(f"weftctl abort failed: {done.stdout}{done.stderr}")

    # The cluster.

    def _host(self, place: int | str) -> Host:
        host = self._hosts[place] if isinstance(place, int) else self._reducer(place).host
        assert host
        return host

    def _reducer(self, name: str) -> Service:
        return self.site.fleet[int(name.removeprefix("r"))]

    def cut(self, host: int | str) -> None:
        self._network.cut(self._host(host))

    def mend(self, host: int | str) -> None:
        self._network.cut(self._host(host), cut=False)
        self._network.set_rate(self._host(host), RATE)

    def throttle(self, *hosts: int | str, by: int = 10, ways: str = "in out") -> None:
        rate = parse_rate(RATE) // by
        for host in map(self._host, hosts):
            if "out" in ways:
                host.configure("tc", token_bucket(host.interface, rate))
            if "in" in ways:
                self._network.switch.configure("tc", token_bucket(self._network.port(host), rate))

    def start_sidecar(self, host: int) -> None:
        env = host_variables(self.site, host)
        self._sidecars[host] = self.site.sidecar(env=env, host=self._hosts[host])

    def kill_sidecar(self, host: int) -> None:
        self._sidecars.pop(host).kill()

    def signal_reducer(self, name: str, number: int) -> None:
        self._reducer(name).signal(number)

    def restart_coordinator(self) -> None:
        self.site.coordinator.kill()
        time.sleep(2)
        self.site.start_coordinator()
