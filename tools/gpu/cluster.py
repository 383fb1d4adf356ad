"""A PyTorch job whose ranks share one GPU, each posing as a node on a lab host of its own."""

import json
import re
import select
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools.lab.network import INTERFACE, Host, LabError, Network

JOB = "check"
_SCRAPE = (
    "import http.client as h, sys; c = h.HTTPConnection(sys.argv[1]);"
    "c.request('GET', '/metrics'); print(c.getresponse().read().decode())"
)

SOCKETS = {"NCCL_NET": "Socket", "NCCL_NET_PLUGIN": "none", "NCCL_COLLNET_ENABLE": "0"}
NET_ONLY = {"NCCL_COLLNET_ENABLE": "0"}


@dataclass(frozen=True)
class Setup:
    package: Path
    programs: Path  # Holds the tests and benchmarks of collnet/cuda.
    logs: Path
    patience: float  # Seconds to wait for a rank.


class Cluster(Network):
    """A coordinator, a sidecar, reducers and ranks. Use it in a `with` statement."""

    def __init__(self, setup: Setup, name: str) -> None:
        self.folder = setup.logs / re.sub(r"[^\w+]+", "-", name)
        self.folder.mkdir(parents=True)
        self.ranks: list[subprocess.Popen[str]] = []
        self.reducers: list[subprocess.Popen[str]] = []
        self._package = setup.package
        self._patience = setup.patience
        super().__init__()
        self._coordinator = f"{self.switch.address}:7400"
        self._metrics = f"{self.switch.address}:7401"
        self._socket = str(self.folder / "sidecar")

    def serve(self, reducers: int = 0, rate: str | None = None) -> None:
        self._serve(self.switch, "coordinator", "--listen", self._coordinator)
        meet = ("--coordinator", self._coordinator)
        self.sidecar = self._serve(
            self.switch, "sidecar", *meet, "--socket", self._socket, "--metrics", self._metrics
        )
        for index in range(reducers):
            self.reducers.append(
                self._serve(self.add_host(rate), "reducer", *meet, "--name", f"r{index}")
            )
        deadline = time.monotonic() + 30
        while reducers and len(self.ask("reducers").get("reducers", [])) < reducers:
            if time.monotonic() > deadline:
                raise LabError(f"the reducers did not register: see {self.folder}")
            time.sleep(0.2)

    def launch(
        self,
        workload: str,
        size: int,
        env: Mapping[str, str],
        reducers: int = 0,
        rate: str | None = None,
    ) -> None:
        """Starts everything. The ranks get the three variables that users set, then `env`."""
        self.serve(reducers, rate)
        for rank in range(size):
            variables = {
                "NCCL_NET_PLUGIN": str(self._package / "lib/libnccl-net-weft.so"),
                "NCCL_NET": "weft",
                "NCCL_COLLNET_ENABLE": "1",
                # NCCL refuses two ranks on one GPU only if it thinks that they share a host.
                "NCCL_HOSTID": f"node{rank}",
                "NCCL_MNNVL_ENABLE": "0",
                "NCCL_SOCKET_IFNAME": INTERFACE,
                "NCCL_DEBUG": "INFO",
                "NCCL_DEBUG_SUBSYS": "INIT,NET,TUNING",
                "NCCL_DEBUG_FILE": str(self.folder / f"nccl{rank}.log"),
                **env,
            }
            self._start_rank(self.add_host(rate), ["tools.gpu.rank", workload], size, variables)

    def launch_native(self, workload: str, size: int, env: Mapping[str, str]) -> None:
        """Starts ranks that call libweft, all on the sidecar's host."""
        self.serve()
        variables = {"CHECK_LIBRARY": str(self._package / "lib/libweft.so"), **env}
        for _ in range(size):
            self._start_rank(self.switch, ["tools.gpu.native_rank", workload], size, variables)

    def bench(self, hosts: Sequence[Host], memory: str) -> float:
        """The seconds that weft-bench takes for an allreduce of 64 MiB."""
        command = [f"{self._package}/bin/weft-bench", "--json", f"--memory={memory}", "--sizes=64M"]
        command += ["--placement=out-of-place", "-w0", "-n1", "--batches=3"]
        processes = [
            host.start(
                command,
                self._place(rank, len(hosts)),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            for rank, host in enumerate(hosts)
        ]
        outputs = [process.communicate(timeout=self._patience) for process in processes]
        if any(process.returncode for process in processes):
            raise LabError(str(outputs))
        return float(json.loads(outputs[0][0])["results"][0]["out_of_place"]["time_us"]) / 1e6

    def _place(self, rank: int, size: int) -> dict[str, str]:
        return {
            "WEFT_COORDINATOR": self._coordinator,
            "WEFT_JOB": JOB,
            "WEFT_SIDECAR": self._socket,
            "RANK": str(rank),
            "WORLD_SIZE": str(size),
            "CHECK_DIRECTORY": str(self.folder),
        }

    def _start_rank(self, host: Host, words: list[str], size: int, env: Mapping[str, str]) -> None:
        rank = len(self.ranks)
        with (self.folder / f"rank{rank}.log").open("w") as log:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
            self.ranks.append(
                host.start(
                    [sys.executable, "-m", *words], {**self._place(rank, size), **env}, **pipes
                )
            )

    def order(self, order: str, ranks: Iterable[int] | None = None) -> None:
        for rank in range(len(self.ranks)) if ranks is None else ranks:
            print(order, file=self.ranks[rank].stdin, flush=True)

    def reports(self) -> list[dict[str, Any]]:
        """Waits for one report from each rank."""
        waiting = {
            process.stdout: rank for rank, process in enumerate(self.ranks) if process.stdout
        }
        found = {}
        deadline = time.monotonic() + self._patience
        while waiting:
            ready, _, _ = select.select(waiting, [], [], max(0, deadline - time.monotonic()))
            if not ready:
                for rank in waiting.values():
                    self.ranks[rank].send_signal(signal.SIGUSR1)  # It logs where it stands.
                why = self.ask("why", JOB)
                raise LabError(f"no word from ranks {list(waiting.values())}; why says {why}")
            for pipe in ready:
                line = pipe.readline()
                if not line:
                    log = (self.folder / f"rank{waiting[pipe]}.log").read_text(errors="replace")
                    raise LabError(f"rank {waiting[pipe]} ended: {log[-1000:]}")
                found[waiting.pop(pipe)] = json.loads(line)
        return [found[rank] for rank in sorted(found)]

    def seconds(self, order: str) -> float:
        """Gives every rank an order, and returns the slowest one's time."""
        self.order(order)
        return max(float(report["seconds"]) for report in self.reports())

    def nccl_log(self) -> str:
        """Rank 0's, which alone names each collective's algorithm."""
        return (self.folder / "nccl0.log").read_text(errors="replace")

    def counter(self, name: str, label: str = "") -> float:
        """The sum of the sidecar's series of that name whose labels hold the given text."""
        text = self.switch.run([sys.executable, "-c", _SCRAPE, self._metrics])
        (self.folder / "metrics").write_text(text)
        series = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", text, re.MULTILINE)
        return sum(float(value) for labels, value in series if label in labels)

    def ask(self, *words: str) -> dict[str, Any]:
        """What weftctl says as JSON, or nothing. `why` brings bad news with a failing status."""
        command: Sequence[str | Path] = [
            self._package / "bin/weftctl",
            *("--coordinator", self._coordinator, *words, "--json"),
        ]
        process = self.switch.start(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        return dict(json.loads(process.communicate()[0] or "{}"))

    def _serve(self, host: Host, *words: str) -> subprocess.Popen[str]:
        with (self.folder / "weftd.log").open("a") as log:
            return host.start([self._package / "bin/weftd", *words], stdout=log, stderr=log)
