"""A PyTorch job whose ranks share one GPU, and whose nodes are lab hosts."""

import re
import select
import signal
import sys
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tools.lab.deployment import JOB, Deployment
from tools.lab.network import Host, LabError, Network
from tools.lab.process import Rank, tell
from tools.lab.programs import LIBWEFT, PLUGIN

SOCKETS = {
    "NCCL_NET": "Socket",
    "NCCL_NET_PLUGIN": "none",
    "NCCL_PROFILER_PLUGIN": "none",
    "NCCL_COLLNET_ENABLE": "0",
}
TUNED_SOCKETS = {**SOCKETS, "NCCL_SOCKET_NTHREADS": "2", "NCCL_NSOCKS_PERTHREAD": "2"}
NET_ONLY = {"NCCL_COLLNET_ENABLE": "0"}
# Keeps enough in flight to cover the GPU's time slices.
DEEP = {"NCCL_MIN_NCHANNELS": "8", "NCCL_BUFFSIZE": str(32 << 20)}
_SHARED_GPU = {"NCCL_MULTI_RANK_GPU_ENABLE": "1", "NCCL_NVLS_ENABLE": "0"}


@dataclass(frozen=True)
class Setup:
    package: Path
    programs: Path  # Holds the tests and benchmarks of collnet/cuda.
    logs: Path
    patience: float  # Seconds to wait for a rank.
    nccl: Path | None = None  # A libnccl.so.2 to use in place of PyTorch's own.
    env: Mapping[str, str] = field(default_factory=dict)  # For every rank under NCCL.
    needs_all_heads: bool = False  # This NCCL runs CollNet only if every rank of a node is a head.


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
        self._patience, self._nccl, self._env = setup.patience, setup.nccl, setup.env

    def launch(
        self,
        workload: str,
        size: int,
        env: Mapping[str, str],
        reducers: int = 0,
        rate: str | int | None = None,
        module: str = "tools.gpu.rank",
        node_ranks: int = 1,
    ) -> None:
        """Starts reducers and ranks. Ranks get the three variables that users set, then `env`.

        A node of several ranks has a sidecar of its own, as a pod does.
        """
        # The ranks' come first: of real hosts, only the first has the sidecar.
        hosts = [self.network.add_host(rate) for _ in range(size // node_ranks)]
        self.add_reducers(reducers, rate)
        pods = [self._add_pod(*node) if node_ranks > 1 else {} for node in enumerate(hosts)]
        for rank in range(size):
            node = rank // node_ranks
            host = hosts[node]
            variables = {
                "NCCL_NET_PLUGIN": str(self.locate(PLUGIN)),
                "NCCL_NET": "weft",
                "NCCL_COLLNET_ENABLE": "1",
                # NCCL refuses two ranks on one GPU only if it thinks that they share a host.
                "NCCL_HOSTID": f"node{node}",
                "NCCL_MNNVL_ENABLE": "0",
                "NCCL_SOCKET_IFNAME": host.interface,
                "NCCL_DEBUG": "INFO",
                "NCCL_DEBUG_SUBSYS": "INIT,NET,TUNING",
                "NCCL_DEBUG_FILE": str(self.folder / f"nccl{rank}.log"),
                **({"LD_PRELOAD": str(self._nccl)} if self._nccl else {}),
                "GROUP_WORLD_SIZE": str(len(hosts)),  # As torchrun sets it.
                "CHECK_NODE_RANKS": str(node_ranks),
                **pods[node],
                **self._env,
                **env,
            }
            self._start_rank(host, [module, workload], size, variables)

    def _add_pod(self, node: int, host: Host) -> dict[str, str]:
        """Returns the variables of its ranks."""
        place = {
            "WEFT_SIDECAR": f"{self.socket}{node}",
            "WEFT_POD": f"pod-{node}",
            "WEFT_NODE": f"node-{node}",
        }
        self.sidecar(env=place, host=host)
        return {**place, **_SHARED_GPU}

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

    def nccl_log(self, rank: int = 0) -> str:
        """Only rank 0's names each collective's algorithm."""
        return (self.folder / f"nccl{rank}.log").read_text(errors="replace")

    def ranks_that_logged(self, text: str) -> set[int]:
        return {rank for rank in range(len(self.ranks)) if text in self.nccl_log(rank)}

    def algorithms(self, size: int | None = None) -> set[str]:
        """Those that NCCL says it ran for allreduces, of so many bytes if that is given."""
        sizes = size or r"\d+"
        return set(re.findall(rf"AllReduce: {sizes} Bytes -> Algo (\w+)", self.nccl_log()))

    def has_loaded(self, library: Path) -> bool:
        """The loader only warns of a library that it cannot preload."""
        first = self.ranks[0]
        assert first.host is not None
        return str(library) in first.host.read_proc("maps", first.process)

    def nccl_version(self) -> str:
        """As NCCL logs it. PyTorch would name the one that it was built with."""
        if self._nccl and not self.has_loaded(self._nccl):
            raise LabError(f"the ranks did not load {self._nccl}: {self.ranks[0].log()[:1000]}")
        found = re.search(r"NCCL version ([\d.]+)", self.nccl_log())
        return found[1] if found else "of an unknown version"
