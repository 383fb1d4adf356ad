"""A user's own hosts, reached through ssh, in place of the lab's namespaces.

The checkout, the package, this Python and the scratch folder must be at the same paths on all of
them. Each needs bash and iproute2.
"""

import json
import os
import shlex
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tools.lab.network import Host, LabError, Network, stop

_FORWARDED = ("WEFT_", "NCCL_", "FI_", "OFI_", "LD_LIBRARY_PATH")
# Notes its pid in the file $0 and becomes the command. Input ends only when the connection does,
# and that kills the command's group.
_TETHER = (
    'echo $$ >"$0" && exec "$@" < <(exec 2>/dev/null; cat; kill -KILL -- -$$ || kill -KILL $$)'
)
_DESCRIBE = 'echo "$SSH_CONNECTION"; PATH=$PATH:/usr/sbin:/sbin ip -json -4 address show up'


class RemoteHost(Host):
    """Only starts and watches processes: its link is as the user made it."""

    def __init__(self, ssh: Sequence[str], name: str, scratch: Path) -> None:
        self._ssh, self._scratch, self.interface = [*ssh, name], scratch, ""
        self._pid_files: dict[subprocess.Popen[str], Path] = {}
        self._inputs: list[int] = []
        try:
            self.interface, self.address = self._find_link()
        except (LabError, OSError) as error:
            self.close()
            raise LabError(
                f"cannot use {name}, which must see {Path.cwd()} and {scratch}: {error}"
            ) from None

    def _find_link(self) -> tuple[str, str]:
        """Of the interfaces that WEFT_IFNAME allows, the one that ssh reached, or the first."""
        connection, _, listing = self.run(["sh", "-c", _DESCRIBE]).partition("\n")
        wanted = os.environ.get("WEFT_IFNAME", "")
        names = tuple(wanted.lstrip("^=").split(","))

        def allowed(name: str) -> bool:
            listed = name in names if "=" in wanted else name.startswith(names)
            return listed != wanted.startswith("^")

        links = [
            (link["ifname"], address["local"])
            for link in json.loads(listing)
            for address in link.get("addr_info", [])
            if address.get("scope") == "global" and allowed(link["ifname"])
        ]
        if not links:
            raise LabError("it has no IPv4 interface that WEFT_IFNAME allows")
        return next((link for link in links if link[1] in connection.split()), links[0])

    def start(
        self, command: Sequence[str | Path], env: Mapping[str, str] | None = None, **popen: Any
    ) -> subprocess.Popen[str]:
        """As a Host's, but the process never sees the end of its input."""
        variables = {key: text for key, text in os.environ.items() if key.startswith(_FORWARDED)}
        # Weft gets the one link that its peers have.
        variables |= {**(env or {}), "WEFT_IFNAME": f"={self.interface}"}
        pid_file = self._scratch / f"{uuid.uuid4().hex}.pid"
        words = ["bash", "-c", _TETHER, pid_file, "env", *map("=".join, variables.items())]
        line = shlex.join(map(str, [*words, *command]))
        process = subprocess.Popen(
            [*self._ssh, f"cd {shlex.quote(os.getcwd())} && exec {line}"],
            text=True,
            start_new_session=True,
            **{**popen, "stdin": subprocess.PIPE},
        )
        assert process.stdin is not None
        self._inputs.append(os.dup(process.stdin.fileno()))  # communicate() closes the original.
        self._pid_files[process] = pid_file
        return process

    def read_proc(self, name: str, process: subprocess.Popen[str] | None = None) -> str:
        if process is None:
            return self.run(["cat", f"/proc/self/{name}"])
        return self.run(["sh", "-c", f'cat "/proc/$(cat "$0")/{name}"', self._pid_files[process]])

    def cpu_seconds(self, process: subprocess.Popen[str]) -> float:
        user, system = self.read_proc("stat", process).rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def close(self) -> None:
        while self._inputs:
            os.close(self._inputs.pop())
        while self._pid_files:
            process, pid_file = self._pid_files.popitem()
            stop(process)
            pid_file.unlink(missing_ok=True)


class RemoteNetwork(Network):
    """Hands out the named hosts in order. The first also stands in for the switch."""

    def __init__(self, ssh: Sequence[str], names: Sequence[str], scratch: Path) -> None:
        self._ssh, self._names, self._scratch = ssh, names, scratch
        self.hosts = []
        self.switch = RemoteHost(ssh, names[0], scratch)

    def add_host(self, rate: str | int | None = None) -> Host:
        """Shapes nothing, whatever the rate."""
        if len(self.hosts) == len(self._names):
            raise LabError(f"this needs more than {len(self._names)} hosts")
        self.hosts.append(RemoteHost(self._ssh, self._names[len(self.hosts)], self._scratch))
        return self.hosts[-1]
