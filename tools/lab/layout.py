"""Hosts with whatever interfaces a cluster may have, as data, and which paths work between them.

Each segment is a bridge of the switch, with a subnet in each family. The switch routes between
segments for hosts that name it as their gateway. wiring.py builds a layout.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from itertools import combinations, permutations, product

SMALL, JUMBO = 1500, 9000


@dataclass(frozen=True)
class Nic:
    name: str
    segment: int = 0
    families: str = "4"  # "4", "6" or "46".
    rate: str = "1G"  # Or "", for no shaper.
    mtu: int = JUMBO
    narrow: bool = False  # Its port on the switch has the small MTU.
    dead: bool = False  # It has a carrier, and nothing passes.
    mute: str = ""  # The families in which it reaches the switch, but no host on its segment.
    gateway: bool = False  # It has the default route.
    stray: bool = False  # Its first address is one that nobody has a route to.

    def __repr__(self) -> str:
        changed = (f.name for f in fields(self)[1:] if getattr(self, f.name) != f.default)
        words = [repr(self.name), *(f"{name}={getattr(self, name)!r}" for name in changed)]
        return f"Nic({', '.join(words)})"


@dataclass(frozen=True)
class Idle:
    """A bridge that is up, has an address and leads nowhere."""

    name: str = "virbr0"
    address: str = "192.168.122.1/24"


Interfaces = Sequence[Nic | Idle]


def subnet(segment: int, family: str) -> str:
    return f"10.{100 + segment}.0.0/16" if family == "4" else f"fd77:{1 + segment}::/64"


def router(segment: int, family: str) -> str:
    return f"10.{100 + segment}.0.1" if family == "4" else f"fd77:{1 + segment}::1"


@dataclass(frozen=True)
class Layout:
    ranks: Sequence[Interfaces]
    reducer: Interfaces = ()

    @property
    def hosts(self) -> list[Interfaces]:
        return [*self.ranks, *([self.reducer] if self.reducer else [])]

    def __str__(self) -> str:
        names = [*(f"rank {rank}" for rank in range(len(self.ranks))), "reducer"]
        return "\n".join(f"{names[host]}: {list(own)}" for host, own in enumerate(self.hosts))

    def nics(self, host: int) -> list[Nic]:
        return [nic for nic in self.hosts[host] if isinstance(nic, Nic)]

    def address(self, host: int, nic: Nic, family: str) -> str:
        place = 1 + self.hosts[host].index(nic)
        if family == "4":
            return f"10.{100 + nic.segment}.{place}.{10 + host}"
        return f"fd77:{1 + nic.segment}::{place}:{10 + host}"

    def stray_address(self, host: int, nic: Nic) -> str:
        return f"172.{20 + host}.{self.hosts[host].index(nic)}.1"

    def addresses(self, host: int) -> list[str]:
        """Of its NICs, but for the stray ones."""
        return [self.address(host, nic, f) for nic in self.nics(host) for f in nic.families]

    # The rest assumes that no host has two NICs on one segment.

    def _exit(self, host: int, target: Nic, family: str) -> Nic | None:
        """The NIC by which a host's packets leave for `target`, if they arrive."""
        able = [nic for nic in self.nics(host) if family in nic.families]
        near = [nic for nic in able if nic.segment == target.segment]
        way = next(iter(near or [nic for nic in able if nic.gateway]), None)
        if way is None or way.dead or target.dead or (near and family in way.mute + target.mute):
            return None
        return way

    def _connections(self, caller: int, callee: int) -> Iterator[bool]:
        """For each address that a plain socket can connect to, whether large packets pass too."""
        for target, family in product(self.nics(callee), "46"):
            out = self._exit(caller, target, family) if family in target.families else None
            back = self._exit(callee, out, family) if out else None
            if out and back:
                narrowest = min(SMALL if nic.narrow else nic.mtu for nic in (out, target, back))
                yield min(out.mtu, back.mtu) <= narrowest

    def _pairs(self) -> Iterator[tuple[int, int]]:
        return permutations(range(len(self.ranks)), 2)

    def is_sound(self) -> bool:
        """Whether each rank can call each other one on a path that carries packets of any size."""
        return all(any(self._connections(*pair)) for pair in self._pairs())

    def has_black_hole(self) -> bool:
        """Whether some path between ranks carries only small packets."""
        return not all(all(self._connections(*pair)) for pair in self._pairs())

    def cut_off(self) -> list[tuple[int, int]]:
        """The pairs of ranks of which one cannot call the other at all."""
        return [
            (a, b)
            for a, b in combinations(range(len(self.ranks)), 2)
            if not list(self._connections(a, b)) or not list(self._connections(b, a))
        ]
