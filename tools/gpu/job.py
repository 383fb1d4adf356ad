"""A PyTorch job whose ranks share one GPU, each posing as a node on a lab host of its own."""

import re
import select
import signal
import sys
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.lab.deployment import JOB, Deployment
from tools.lab.network import Host, LabError, Network
from tools.lab.process import Rank, tell
from tools.lab.programs import LIBWEFT, PLUGIN

SOCKETS = {"NCCL_NET": "Socket", "NCCL_NET_PLUGIN": "none", "NCCL_COLLNET_ENABLE": "0"}
TUNED_SOCKETS = {**SOCKETS, "NCCL_SOCKET_NTHREADS": "2", "NCCL_NSOCKS_PERTHREAD": "2"}
NET_ONLY = {"NCCL_COLLNET_ENABLE": "0"}
# Keeps enough in flight to cover the GPU's time slices.
DEEP = {"NCCL_MIN_NCHANNELS": "8", "NCCL_BUFFSIZE": str(32 << 20)}


@dataclass(frozen=True)
class Setup:
    package: Path
    programs: Path  # Holds the tests and benchmarks of collnet/cuda.
    logs: Path
    patience: float  # Seconds to wait for a rank.
    nccl: Path | None = None  # A libnccl.so.2 to use in place of PyTorch's own.


class TorchJob(Deployment):
    """The package's services, and ranks that use the GPU."""

    network: Network

    def __init__(
        self, setup: Setup, name: str, network: Network | None = None, reducer_threads: int = 1
    ) -> None:
        folder = setup.logs / re.sub(r"[^\w+]+", "-", name)
        folder.mkdir(parents=True)
        super().__init__(
            network or True, setup.package, folder=folder, reducer_threads=reducer_threads
        )
        self.pod = self.sidecar()
        self.ranks: list[Rank] = []
        self._patience, self._nccl = setup.patience, setup.nccl

    def launch(
        self,
        workload: str,
        size: int,
        env: Mapping[str, str],
        reducers: int = 0,
        rate: str | int | None = None,
        module: str = "tools.gpu.rank",
    ) -> None:
        """Starts reducers and ranks. Ranks get the three variables that users set, then `env`."""
        # The ranks' come first: of real hosts, only the first has the sidecar.
        hosts = [self.network.add_host(rate) for _ in range(size)]
        self.add_reducers(reducers, rate)
        for rank, host in enumerate(hosts):
            variables = {
                "NCCL_NET_PLUGIN": str(self.locate(PLUGIN)),
                "NCCL_NET": "weft",
                "NCCL_COLLNET_ENABLE": "1",
                # NCCL refuses two ranks on one GPU only if it thinks that they share a host.
                "NCCL_HOSTID": f"node{rank}",
                "NCCL_MNNVL_ENABLE": "0",
                "NCCL_SOCKET_IFNAME": host.interface,
                "NCCL_DEBUG": "INFO",
                "NCCL_DEBUG_SUBSYS": "INIT,NET,TUNING",
                "NCCL_DEBUG_FILE": str(self.folder / f"nccl{rank}.log"),
                **({"LD_PRELOAD": str(self._nccl)} if self._nccl else {}),
                **env,
            }
            self._start_rank(host, [module, workload], size, variables)

    def launch_native(self, workload: str, size: int, env: Mapping[str, str]) -> None:
        """Starts ranks that call libweft, all on the sidecar's host."""
        variables = {"CHECK_LIBRARY": str(self.locate(LIBWEFT)), **env}
        for _ in range(size):
            self._start_rank(
                self.network.switch, ["tools.gpu.native_rank", workload], size, variables
            )

    def _start_rank(self, host: Host, words: list[str], size: int, env: Mapping[str, str]) -> None:
        variables = {"CHECK_DIRECTORY": str(self.folder), **env}
        command = [sys.executable, "-m", *words]
        self.ranks.append(self.rank(len(self.ranks), size, variables, host, command=command))

    def order(self, order: str, ranks: Iterable[int] | None = None, **arguments: object) -> None:
        chosen = self.ranks if ranks is None else [self.ranks[rank] for rank in ranks]
        tell(chosen, order, **arguments)

    def reports(self, patience: float | None = None) -> list[dict[str, Any]]:
        """Waits for one report from each rank, or for the first rank to end without one."""
        waiting = {
            rank.process.stdout: number
            for number, rank in enumerate(self.ranks)
            if rank.process.stdout
        }
        found = {}
        deadline = time.monotonic() + min(patience or self._patience, self._patience)
        while waiting:
            ready, _, _ = select.select(waiting, [], [], max(0, deadline - time.monotonic()))
            if not ready:
                for number in waiting.values():
                    self.ranks[number].signal(signal.SIGUSR1)  # It logs where it stands.
                why = self.ask("why", JOB)
                raise LabError(f"no word from ranks {list(waiting.values())}; why says {why}")
            for number in map(waiting.pop, ready):
                found[number] = self.ranks[number].answer()
        return [found[number] for number in sorted(found)]

    def seconds(self, order: str) -> float:
        """Gives every rank an order, and returns the slowest one's time."""
        self.order(order)
        return max(float(report["seconds"]) for report in self.reports())

    def nccl_log(self) -> str:
        """Rank 0's, which alone names each collective's algorithm."""
        return (self.folder / "nccl0.log").read_text(errors="replace")

    def algorithms(self, size: int) -> set[str]:
        """Those that NCCL says it ran for allreduces of so many bytes."""
        return set(re.findall(rf"AllReduce: {size} Bytes -> Algo (\w+)", self.nccl_log()))

    def nccl_version(self) -> str:
        """As NCCL logs it. PyTorch would name the one that it was built with."""
        # The loader only warns of a library that it cannot preload.
        first = self.ranks[0]
        assert first.host is not None
        if self._nccl and str(self._nccl) not in first.host.read_proc("maps", first.process):
            raise LabError(f"the ranks did not load {self._nccl}: {first.log()[:1000]}")
        found = re.search(r"NCCL version ([\d.]+)", self.nccl_log())
        return found[1] if found else "of an unknown version"
