"""Builds a Layout out of namespaces, and starts jobs on it."""

from collections.abc import Mapping
from pathlib import Path

from tools.lab.deployment import Deployment
from tools.lab.group import COUNT, Group
from tools.lab.layout import JUMBO, SMALL, Idle, Layout, Nic, router, subnet
from tools.lab.network import Host, LabError, Network, parse_rate, token_bucket
from tools.lab.process import eventually

_PREFIX = {"4": "/16", "6": "/64 nodad"}
_ETHER_TYPE = {"4": "ip", "6": "ip6"}
# Hosts accept replies on any interface, and addresses are usable at once.
_HOST_SETTINGS = {
    "ipv4/conf/all/rp_filter": 0,
    "ipv4/conf/default/rp_filter": 0,
    "ipv6/conf/all/accept_dad": 0,
    "ipv6/conf/default/accept_dad": 0,
}
_ROUTER_SETTINGS = {**_HOST_SETTINGS, "ipv4/ip_forward": 1, "ipv6/conf/all/forwarding": 1}


def _set(host: Host, settings: Mapping[str, int]) -> None:
    lines = (f"echo {value} >/proc/sys/net/{name}" for name, value in settings.items())
    host.run(["sh", "-ec", "\n".join(lines)])


def _add_segments(switch: Host, segments: set[int]) -> None:
    _set(switch, _ROUTER_SETTINGS)
    commands = []
    for segment in segments:
        # A bridge would otherwise change its hardware address and its MTU as ports are added.
        commands += [
            f"link add seg{segment} address 02:01:00:00:00:{segment:02x} type bridge",
            f"link set seg{segment} mtu {JUMBO} up",
        ]
        for family in "46":
            commands += [
                f"address add {router(segment, family)}{_PREFIX[family]} dev seg{segment}",
                f"route add {subnet(segment, family)} dev seg{segment} mtu {SMALL} table 9",
            ]
    # The services on the switch use small packets, so that no black hole hides them.
    switch.configure("ip", *commands, "rule add iif lo table 9")
    switch.configure("ip -6", "rule add iif lo table 9")


def check_support() -> None:
    """Raises LabError, with the reason, if layouts cannot be built here."""
    if not Path("/proc/sys/net/ipv6").exists():
        raise LabError("this kernel has no IPv6")
    with Network() as network:
        _add_segments(network.switch, {0})
        network.switch.firewall(
            "table bridge b { chain c { type filter hook forward priority 0; }; }"
        )


class Cluster(Deployment):
    """The hosts of a layout, with its reducer running."""

    network: Network

    def __init__(self, layout: Layout, built: Path, env: Mapping[str, str] | None = None) -> None:
        super().__init__(True, built, env, everywhere=True)
        self.layout = layout
        try:
            nics = [nic for host in range(len(layout.hosts)) for nic in layout.nics(host)]
            self._mixed = len({nic.mtu for nic in nics}) > 1 or any(nic.narrow for nic in nics)
            _add_segments(self.network.switch, {nic.segment for nic in nics})
            self.hosts = [self._add_host(index) for index in range(len(layout.hosts))]
            if layout.reducer:
                self.reducer(host=self.hosts[-1], env=self._way_in(len(layout.ranks)))
        except BaseException:
            self.close()
            raise

    def group(self, kind: str, env: Mapping[str, str] | None = None, count: int = COUNT) -> Group:
        if kind == "collnet" and self.fleet:
            self.sidecar()
        ranks = range(len(self.layout.ranks))
        each = [{**self._way_in(rank), **(env or {})} for rank in ranks]
        return Group(self, kind, self.hosts[: len(ranks)], each, count)

    def _way_in(self, index: int) -> dict[str, str]:
        """The coordinator, at an address that this host reaches."""
        nic = next(nic for nic in self.layout.nics(index) if not nic.dead)
        family = nic.families[0]
        ip = router(nic.segment, family)
        port = self.address.rpartition(":")[2]
        return {"WEFT_COORDINATOR": f"{ip}:{port}" if family == "4" else f"[{ip}]:{port}"}

    def _add_host(self, index: int) -> Host:
        host, switch = self.network.add_bare_host(), self.network.switch
        _set(host, _HOST_SETTINGS)
        own, shaped, drops = ["link set lo up"], [], []
        for place, nic in enumerate(self.layout.hosts[index]):
            if isinstance(nic, Idle):
                host.configure("ip", f"link add {nic.name} type bridge")
                own += [f"address add {nic.address} dev {nic.name}", f"link set {nic.name} up"]
                continue
            port = f"port{index}-{place}"
            switch.configure(
                "ip",
                f"link add {port} mtu {SMALL if nic.narrow else JUMBO} type veth"
                f" peer name {nic.name} mtu {nic.mtu} netns {host.pid}",
                f"link set {port} {'' if nic.dead else f'master seg{nic.segment}'} up",
            )
            own += self._bring_up(index, nic)
            # With no queue before it, a narrow port would tell the sender of what it drops.
            if rate := nic.rate or ("10G" if nic.narrow else ""):
                shaped.append((nic.name, port, parse_rate(rate)))
            for side in ("iifname", "oifname"):
                drops += [f"{side} {port} ether type {_ETHER_TYPE[f]} drop;" for f in nic.mute]
        host.configure("ip", *own)
        # The kernel marks a link as running up to a second after it has its carrier.
        names = [nic.name for nic in self.layout.nics(index)]
        eventually(lambda: all(" UP " in host.run(["ip", "-br", "link", "show", n]) for n in names))
        if shaped:
            host.configure("tc", *(token_bucket(name, rate) for name, _, rate in shaped))
            switch.configure("tc", *(token_bucket(port, rate) for _, port, rate in shaped))
        if drops:
            chain = f"chain c{index} {{ type filter hook forward priority 0; {' '.join(drops)} }}"
            switch.firewall(f"table bridge mute {{ {chain}; }}")
        return host

    def _bring_up(self, index: int, nic: Nic) -> list[str]:
        addresses = [self.layout.address(index, nic, f) + _PREFIX[f] for f in nic.families]
        if nic.stray:
            addresses.insert(0, f"{self.layout.stray_address(index, nic)}/24")
        commands = [f"address add {address} dev {nic.name}" for address in addresses]
        # No MTU is checked for a packet that is still to be cut into segments.
        commands.append(f"link set {nic.name} {'gso_max_segs 1' if self._mixed else ''} up")
        for family in nic.families if nic.gateway else "":
            everything = "0.0.0.0/0" if family == "4" else "::/0"
            commands.append(f"route add {everything} via {router(nic.segment, family)}")
        return commands
