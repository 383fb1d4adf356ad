"""One release's services on loopback, and ranks of any release that use them."""

import select
import signal
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from tools.lab.deployment import Deployment
from tools.lab.process import PATIENCE, Rank, Service, do, eventually, tell
from tools.lab.programs import LIBWEFT, PLUGIN, locate

# The ways in which a rank can use Weft.
MODES = {
    "thread": {},
    "sidecar": {"WEFT_PROGRESS": "sidecar"},
    "collnet": {"NCCL_COLLNET_ENABLE": "1"},
    "mapped": {"WEFT_LANES": "auto"},
}
STEP_COUNT = 200_000


class Site(Deployment):
    """A coordinator, a sidecar and two reducers of one release."""

    def __init__(
        self, services: Path, env: Mapping[str, str] | None = None, flags: Sequence[str] = ()
    ) -> None:
        env = {"WEFT_LANES": "fabric", **(env or {})}
        # With two threads a lease can have several shards.
        super().__init__(built=services, env=env, flags=flags, reducer_threads=2)

    def populate(self) -> None:
        self.pod = self.sidecar()
        self.serving = [self.observed_reducer() for _ in range(2)]

    def observed_reducer(self) -> Service:
        return self.reducer("", "--metrics=127.0.0.1:0")

    def replace(self, role: str) -> None:
        """Stops one service of that role, and starts its successor from `services`."""
        if role == "coordinator":
            _retire(self.coordinator)
            self.start_coordinator()
        elif role == "sidecar":
            _retire(self.pod)
            self.pod = self.sidecar()
        else:
            _retire(self.serving.pop(0))
            self.serving.append(self.observed_reducer())

    def gather(
        self, packages: Sequence[Path], mode: str, env: Mapping[str, str] | None = None
    ) -> list[Rank]:
        """Starts a rank from each package, and tells them to join."""
        collnet = mode == "collnet"
        puppet = "tools.lab.collnet_puppet" if collnet else "tools.lab.puppet"
        ranks = []
        for index, package in enumerate(packages):
            library = locate(package, PLUGIN if collnet else LIBWEFT)
            command: list[str | Path] = [sys.executable, "-B", "-m", puppet, library]
            variables = {**MODES[mode], **(env or {})}
            ranks.append(self.rank(index, len(packages), variables, command=command))
        if collnet:
            handles = [answer["handle"] for answer in do(ranks, "listen")]
            for index, rank in enumerate(ranks):
                rank.tell("join", handles=handles, rank=index)
        else:
            tell(ranks, "join")
        return ranks

    def await_reducers(self, ranks: Sequence[Rank]) -> None:
        """Waits until each reducer, and the sidecar, has counted several more steps' bytes."""
        counters = [(reducer, "weft_reducer_bytes_total", "sent") for reducer in self.serving]
        for counter in [*counters, (self.pod, "weft_bytes_total", "reducers")]:
            self._await_growth(ranks, *counter)

    def _await_growth(self, ranks: Sequence[Rank], service: Service, name: str, label: str) -> None:
        # A sidecar's series appear with their history, which is not growth.
        eventually(lambda: self.metric(service, name, label) or _ended(ranks), service.log)
        goal = self.metric(service, name, label) + 10 * 4 * STEP_COUNT
        eventually(
            lambda: self.metric(service, name, label) > goal or _ended(ranks),
            lambda: f"growth of {name}\n{service.log()}{ranks[0].log()}",
        )


def _ended(ranks: Sequence[Rank]) -> bool:
    """Raises with the reason if a rank has stopped training."""
    for rank in ranks:
        assert rank.process.stdout is not None
        if select.select([rank.process.stdout], [], [], 0)[0]:
            raise AssertionError(rank.answer())
    return False


def _retire(service: Service) -> None:
    service.signal(signal.SIGTERM)
    if service.process.wait(PATIENCE) != 0 or "--drain-timeout" in service.log():
        raise AssertionError(f"a service did not end cleanly:\n{service.log()}")
