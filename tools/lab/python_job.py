"""Python ranks that use the wheel, for tests and benchmarks. They run tools/wheel/cases/rank.py."""

import itertools
import re
import select
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.lab.deployment import Deployment
from tools.lab.network import Host, LabError
from tools.lab.process import Rank, tell
from tools.lab.puppet import Answer

CASES = "tools.wheel.cases"
# A job with these has no coordinator and no name, as on the day that Weft is installed.
NO_SERVICES = {"WEFT_COORDINATOR": "", "WEFT_JOB": ""}
_ports = itertools.count(29500)


def find_wheel(package: Path) -> Path:
    """`./dev package` puts it beside the package."""
    wheels = sorted(package.parent.glob("weft*.whl"))
    if len(wheels) != 1:
        raise LabError(f"{package.parent} has {len(wheels)} wheels of Weft: run ./dev package")
    return wheels[0]


def cases(module: str) -> list[str]:
    """Reads them from its source, since the caller's Python may have no PyTorch."""
    source = Path(*CASES.split("."), f"{module}.py").read_text()
    return [f"{CASES}.{module}.{name}" for name in re.findall(r"^def (check_\w+)", source, re.M)]


@dataclass(frozen=True)
class Installed:
    """The wheel, in a folder that one Python is pointed at."""

    python: Path
    site: Path

    @classmethod
    def install(cls, wheel: Path, python: Path, site: Path) -> "Installed":
        flags = ["--quiet", "--no-deps", "--no-index", "--disable-pip-version-check"]
        command: list[str | Path] = [python, "-m", "pip", "install", *flags, "-t", site, wheel]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            raise LabError(f"pip could not install {wheel}:\n{done.stderr}")
        return cls(python, site)

    @property
    def package(self) -> Path:
        return self.site / "weft/native"

    @property
    def env(self) -> dict[str, str]:
        return {"PYTHONPATH": str(self.site), "OMP_NUM_THREADS": "1"}


class PythonJob:
    def __init__(
        self,
        site: Deployment,
        installed: Installed,
        hosts: Sequence[Host],
        env: Mapping[str, str] | None = None,
    ) -> None:
        """`hosts` has an entry for each rank."""
        variables = {
            **installed.env,
            "MASTER_ADDR": hosts[0].address,
            "MASTER_PORT": str(next(_ports)),
            "GLOO_SOCKET_IFNAME": hosts[0].interface,
            **(env or {}),
        }
        command: list[str | Path] = [installed.python, "-m", f"{CASES}.rank"]
        self.ranks = [
            site.rank(
                rank,
                len(hosts),
                {
                    "LOCAL_WORLD_SIZE": str(hosts.count(host)),
                    "WEFT_NODE": f"node-{hosts.index(host)}",
                    **variables,
                },
                host,
                command=command,
            )
            for rank, host in enumerate(hosts)
        ]

    def run(self, function: str, patience: float = 180, **arguments: object) -> list[Answer]:
        """Each rank's answer. After a LabError the ranks are out of step."""
        tell(self.ranks, function, **arguments)
        deadline, answers = time.monotonic() + patience, dict[Rank, Answer]()
        while waiting := [rank for rank in self.ranks if rank not in answers]:
            outputs = {rank.process.stdout: rank for rank in waiting if rank.process.stdout}
            ready, _, _ = select.select(outputs, [], [], max(0, deadline - time.monotonic()))
            if not ready:
                raise LabError(f"{function} did not end:\n{self._stacks(waiting)}")
            for rank in map(outputs.__getitem__, ready):
                answers[rank] = rank.answer()
                if error := answers[rank].get("error"):
                    raise LabError(f"rank {self.ranks.index(rank)}: {error}")
        return [answers[rank] for rank in self.ranks]

    def _stacks(self, ranks: Sequence[Rank]) -> str:
        for rank in ranks:
            rank.signal(signal.SIGUSR1)
        time.sleep(1)
        return "\n".join(f"rank {self.ranks.index(rank)}: {rank.log()[-2000:]}" for rank in ranks)

    def close(self) -> None:
        for rank in self.ranks:
            rank.kill()
