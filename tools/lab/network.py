"""Hosts on shaped links, all on one machine.

Each host is a network namespace whose interfaces join bridges in a namespace of their own.
A token bucket at each end of a link sets its rate. Nothing outside can be reached from inside.

    with Network() as network:
        a, b = network.add_host("500M"), network.add_host("1G")
        a.start(["server", "--listen", a.address])
        b.run(["client", a.address])

The namespaces have no names: they last as long as the processes in them, and those are killed when
the network is closed or this process dies. Without root they belong to a new user namespace.

This file needs only Python's standard library, iproute2 and util-linux, so it may be copied alone.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

INTERFACE = "lab0"
SUBNET = "10.77.0.0/16"
MTU = 9000

_BRIDGE_FILTER = "/proc/sys/net/bridge/bridge-nf-call-iptables"  # Each namespace has its own.
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9}
_Self = TypeVar("_Self")


class LabError(Exception):
    """A failure whose message is fit to show to the user."""


def parse_rate(rate: str | int) -> int:
    """Returns the bits per second in a rate such as "500M" or "2.5G"."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([KMG]?)", str(rate).upper())
    bits = int(float(match[1]) * _UNITS[match[2]]) if match else 0
    if bits < 10**6:
        raise LabError(f"{rate!r} is not a rate of at least 1M bit/s, such as 500M or 2.5G")
    return bits


def _tool(name: str, package: str) -> str:
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    if path is None:
        raise LabError(f"{name} is not on PATH: install {package}")
    return path


def token_bucket(interface: str, rate: int) -> str:
    """A command for `tc`."""
    # The bucket holds a millisecond of traffic, and at least two 64 KiB offloaded segments.
    burst = max(128 * 1024, rate // 8000)
    return f"qdisc replace dev {interface} root tbf rate {rate}bit burst {burst} latency 50ms"


class Host:
    """A network namespace. Network makes and ends it."""

    interface = INTERFACE  # Of its first link.

    def __init__(self, address: str, unshare: Sequence[str]) -> None:
        self.address = address
        self.links = 0
        self._processes: list[subprocess.Popen[str]] = []
        # The shell holds the namespace until its input closes.
        self._holder = subprocess.Popen(
            [*unshare, "sh", "-c", "echo; read -r _"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        assert self._holder.stdout is not None
        if not self._holder.stdout.readline():
            raise LabError(
                f"cannot make a network namespace ({self._holder.communicate()[1].strip()}): "
                "run as root, or allow unprivileged user namespaces"
            )
        self.pid = self._holder.pid

    def enter(self) -> list[str]:
        """The words that run the command after them on this host, in the same process."""
        user = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
        return [_tool("nsenter", "util-linux"), f"--target={self.pid}", "--net", *user]

    def start(
        self, command: Sequence[str | Path], env: Mapping[str, str] | None = None, **popen: Any
    ) -> subprocess.Popen[str]:
        """Starts a process, adding `env` to the environment. Other arguments go to Popen.

        It leads a process group, and is killed if the calling thread ends.
        """
        popen.setdefault("stdin", subprocess.DEVNULL)
        process = subprocess.Popen(
            [*self.enter(), _tool("setpriv", "util-linux"), "--pdeathsig=KILL", *command],
            env={**os.environ, **(env or {})},
            text=True,
            start_new_session=True,
            **popen,
        )
        self._processes.append(process)
        return process

    def run(
        self,
        command: Sequence[str | Path],
        env: Mapping[str, str] | None = None,
        *,
        stdin: str = "",
        timeout: float = 300,
    ) -> str:
        """Runs a command to its end and returns its output. Raises LabError if it fails."""
        pipe = subprocess.PIPE
        process = self.start(command, env, stdin=pipe, stdout=pipe, stderr=pipe)
        name = Path(command[0]).name
        try:
            output, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            stop(process)
            raise LabError(f"{name} did not end within {timeout:g} s") from None
        if process.returncode != 0:
            raise LabError(f"{name} failed with status {process.returncode}:\n{errors[-4000:]}")
        return output

    def configure(self, tool: str, *commands: str) -> None:
        """Runs commands of `ip` or `tc` on this host. Options may follow the tool's name."""
        name, *options = tool.split()
        words = [_tool(name, "iproute2"), *options, "-batch", "-"]
        self.run(words, stdin="\n".join([*commands, ""]))

    def firewall(self, script: str) -> str:
        """Runs commands of `nft` on this host, all at once, and returns what they print."""
        return self.run([_tool("nft", "nftables"), "-f", "-"], stdin=f"{script}\n")

    def read_proc(self, name: str, process: subprocess.Popen[str] | None = None) -> str:
        """A file in /proc of a process that `start` gave, or of any process on this host."""
        return Path(f"/proc/{process.pid if process else self.pid}/{name}").read_text()

    def link_bytes(self, link: int = 0) -> tuple[int, int]:
        """The bytes that this host has sent and received on a link."""
        counters = self._counters(link)
        return counters[8], counters[0]

    def packets_sent(self, link: int = 0) -> int:
        return self._counters(link)[9]

    def _counters(self, link: int) -> list[int]:
        interface = f"lab{link}" if link else self.interface
        for line in self.read_proc("net/dev").splitlines():
            name, _, counters = line.partition(":")
            if name.strip() == interface:
                return list(map(int, counters.split()))
        raise LabError(f"{self.address} has no link")

    def pids(self) -> list[int]:
        """The processes on this host, with those that its commands started."""
        namespace = os.readlink(f"/proc/{self.pid}/ns/net")
        found = []
        for entry in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if int(entry.name) != self.pid and os.readlink(entry / "ns/net") == namespace:
                    found.append(int(entry.name))
        return found

    def close(self) -> None:
        """Kills every process on this host, and with them the namespace."""
        if self._holder.poll() is None:
            for pid in self.pids():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        for process in [*self._processes, self._holder]:
            stop(process)


def stop(process: subprocess.Popen[str]) -> None:
    """Kills a process that Host.start gave, with its group, and waits for it."""
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(BrokenPipeError), process:
        pass


class Network:
    """A switch, and the hosts on it. Use it in a `with` statement."""

    def __init__(self) -> None:
        self.hosts: list[Host] = []
        user = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
        # The switch is a host too, on no shaped link: the place for coordinators and launchers.
        self.switch = Host("10.77.0.1", [_tool("unshare", "util-linux"), *user, "--net"])
        self._subnets: set[int] = set()
        self._bridges: dict[str, str] = {}  # By port.
        try:
            self._add_bridge(0)
            # Where the kernel shows bridged packets to its firewall, the hosts' cores pay for that.
            self.switch.run(["sh", "-c", f"[ ! -w {_BRIDGE_FILTER} ] || echo 0 >{_BRIDGE_FILTER}"])
        except BaseException:
            self.close()
            raise

    def add_host(self, rate: str | int | None = None) -> Host:
        """Adds a host whose link carries `rate` bit/s each way, or all it can if that is None."""
        host = self.add_bare_host()
        self.add_link(host, rate)
        return host

    def add_bare_host(self) -> Host:
        """Adds a host with no link."""
        index = len(self.hosts)
        host = Host(
            f"10.77.{1 + index // 250}.{1 + index % 250}",
            [*self.switch.enter(), _tool("unshare", "util-linux"), "--net"],
        )
        self.hosts.append(host)
        return host

    def add_link(
        self, host: Host, rate: str | int | None = None, subnet: int | None = None
    ) -> None:
        """Gives a host one more interface. Unless told otherwise, its Nth is on the Nth subnet."""
        link, subnet = host.links, host.links if subnet is None else subnet
        host.links += 1
        self._add_bridge(subnet)
        port = self.port(host, link)
        self._bridges[port] = f"lab{subnet}"
        self.switch.configure(
            "ip",
            f"link add {port} mtu {MTU} type veth peer name lab{link} mtu {MTU} netns {host.pid}",
            f"link set {port} master lab{subnet} up",
        )
        host.configure("ip", *self._bring_up(host, link, subnet))
        if rate is not None:
            self.set_rate(host, rate, link)

    def set_rate(self, host: Host, rate: str | int, link: int = 0) -> None:
        """Shapes a host's link in both directions, even while it carries traffic."""
        bits = parse_rate(rate)
        host.configure("tc", token_bucket(f"lab{link}", bits))
        self.switch.configure("tc", token_bucket(self.port(host, link), bits))

    def cut(self, host: Host, cut: bool = True, link: int = 0) -> None:
        """Makes the switch drop a link's traffic without a word, or carry it again."""
        port = self.port(host, link)
        master = "nomaster" if cut else f"master {self._bridges[port]}"
        self.switch.configure("ip", f"link set {port} {master}")

    def isolate(self, hosts: Sequence[Host], link: int = 0) -> None:
        """Makes these hosts' links reach the switch, but not each other."""
        ports = (self.port(host, link) for host in hosts)
        self.switch.configure("ip", *(f"link set {p} type bridge_slave isolated on" for p in ports))

    def close(self) -> None:
        for host in [self.switch, *self.hosts]:
            host.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def port(self, host: Host, link: int = 0) -> str:
        """The name of a link's end on the switch."""
        return f"port{self.hosts.index(host)}-{link}"

    def _add_bridge(self, subnet: int) -> None:
        if subnet not in self._subnets:
            self._subnets.add(subnet)
            bridge = f"link add lab{subnet} mtu {MTU} type bridge"
            self.switch.configure("ip", bridge, *self._bring_up(self.switch, subnet, subnet))

    @staticmethod
    def _bring_up(host: Host, link: int, subnet: int) -> list[str]:
        address = host.address.replace("10.77.", f"10.{77 + subnet}.")
        # A bridge would otherwise change its hardware address as ports are added.
        hardware = ":".join(f"{int(part):02x}" for part in address.split("."))
        return [
            "link set lo up",
            f"address add {address}/16 dev lab{link}",
            f"link set lab{link} address 02:00:{hardware} up",
        ]
