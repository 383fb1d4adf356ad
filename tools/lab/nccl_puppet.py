"""As puppet.py, but it drives all of the plugin's tables as NCCL 2.28 does, with no GPU.

After the library come "ring" or "collnet", the algorithm of every allreduce, and a word that stands
for NCCL's unique id. The ring moves as many bytes as NCCL's, with the same waits, but adds nothing
up: each rank checks what it passes on. Neighbours on one host use the net too, and each rank is a
node of CollNet.
"""

import ctypes
import hashlib
import sys
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint8, c_uint64, c_void_p
from dataclasses import dataclass, field
from functools import cache

from tools.lab.nccl_proxy import CollNet, Ring, pieces
from tools.lab.plugin_puppet import PluginPuppet, sum_of, tile_of, tiled
from tools.lab.puppet import Answer, obey

_COLLECTIVE_EVENT, _KERNEL_CHANNEL_EVENT = 1 << 1, 1 << 6
_FUNCTIONS = {"Broadcast": 0, "AllReduce": 4}
_ALGORITHMS, _PROTOCOLS = 7, 3
_ROWS = {"RING": 1, "COLLNET_CHAIN": 3}  # Of the tuner's costs.
_tile_of, _sum_of = cache(tile_of), cache(sum_of)


class _Event(ctypes.Structure):
    """As Event in api/nccl/abi.h, with the fields of a collective."""

    _fields_ = (
        ("kind", c_uint64),
        ("parent", c_void_p),
        ("rank", c_int),
        ("sequence", c_uint64),
        ("function", c_char_p),
        ("source", c_void_p),
        ("target", c_void_p),
        ("count", c_size_t),
        ("root", c_int),
        ("type", c_char_p),
        ("channels", c_uint8),
        ("warps", c_uint8),
        ("algorithm", c_char_p),
        ("protocol", c_char_p),
    )


@dataclass
class _Communicator:
    name: str
    id: int
    rank: int
    size: int
    ring: Ring
    collnet: CollNet | None
    profiler: c_void_p = field(default_factory=c_void_p)
    tuner: c_void_p = field(default_factory=c_void_p)

    def behind(self, steps: int) -> int:
        return (self.rank - steps) % self.size


class NcclPuppet(PluginPuppet):
    def __init__(self, library: str, algorithm: str, unique_id: str) -> None:
        super().__init__(library)
        self._unique_id = unique_id
        self._net, self._profiler, self._tuner = map(self._table, ["net", "profiler", "tuner"])
        self._collnet = self._table("collnet") if algorithm == "collnet" else None
        self._comms: dict[str, _Communicator] = {}

    def listen(self, rank: int, size: int, comm: str = "all") -> Answer:
        """As far as NCCL gets before it has met the other ranks."""
        digest = hashlib.sha256(f"{self._unique_id}/{comm}".encode()).digest()
        comm_id = int.from_bytes(digest[:8], "little")
        ring = Ring(self._net, self._net.init(None, self._logger, None, comm_id=comm_id))
        collnet = None
        if self._collnet:
            collnet = CollNet(self._collnet, self._collnet.init(self._logger, comm_id=comm_id))
        self._newest = self._comms[comm] = _Communicator(comm, comm_id, rank, size, ring, collnet)
        return {"handle": {"ring": ring.handle, "collnet": collnet.handle if collnet else ""}}

    def join(self, handles: list[Answer], nodes: int) -> Answer:
        """Completes the communicator that listened last."""
        own = self._newest
        shape = [own.name.encode(), nodes, own.size, own.rank]
        own.profiler = self._profiler.init(byref(c_int()), *shape, self._logger, comm_id=own.id)
        if own.collnet:
            own.collnet.connect([handle["collnet"] for handle in handles], own.rank)
        sizes = map(c_size_t, [own.size, nodes])
        own.tuner = self._tuner.init(*sizes, self._logger, None, None, comm_id=own.id)
        own.ring.connect(handles[own.behind(-1)]["ring"])
        return {}

    def _start(self, own: _Communicator, event: _Event) -> c_void_p:
        handle, event.rank = c_void_p(), own.rank
        self._profiler.call("startEvent", own.profiler, byref(handle), byref(event))
        return handle

    def _enqueue(self, own: _Communicator, function: str, count: int) -> c_void_p:
        algorithm = "COLLNET_CHAIN" if own.collnet and function == "AllReduce" else "RING"
        # As under NCCL_ALGO, the tuner has one choice.
        costs = (ctypes.c_float * (_ALGORITHMS * _PROTOCOLS))(*[-1] * _ALGORITHMS * _PROTOCOLS)
        costs[(_ROWS[algorithm] + 1) * _PROTOCOLS - 1] = 1
        table = [costs, _ALGORITHMS, _PROTOCOLS, 0, byref(c_int())]
        call = [_FUNCTIONS[function], c_size_t(4 * count), 1]
        self._tuner.call("getCollInfo", own.tuner, *call, *table)
        event = _Event(_COLLECTIVE_EVENT, function=function.encode(), count=count, channels=1)
        event.type, event.algorithm, event.protocol = b"ncclFloat32", algorithm.encode(), b"SIMPLE"
        handle = self._start(own, event)
        self._profiler.call("stopEvent", handle)
        return handle

    @contextmanager
    def _kernel(self, own: _Communicator, function: str, count: int) -> Iterator[None]:
        """After an error it never ends, as on a GPU."""
        call = self._enqueue(own, function, count)
        channel = self._start(own, _Event(_KERNEL_CHANNEL_EVENT, call))
        yield
        self._profiler.call("stopEvent", channel)

    def _circulate(self, own: _Communicator, part: bytes) -> list[bytes]:
        """The parts of the ranks behind this one, nearest first, for 2(n-1) steps."""
        mine, steps = pieces(part), 2 * (own.size - 1)
        each = len(mine)
        got = own.ring.relay(mine, [len(piece) for piece in mine] * steps, each * (steps - 1))
        return [b"".join(got[step * each : (step + 1) * each]) for step in range(steps)]

    def _any(self, flag: bool) -> bool:
        own, word = self._comms["all"], array("f", [flag]).tobytes()
        with self._kernel(own, "AllReduce", 1):
            words = [own.collnet.allreduce(word)] if own.collnet else self._circulate(own, word)
        return flag or any(b"".join(words))

    def sum(
        self, count: int = 1024, shift: int = 0, comm: str = "all", checked: bool = True
    ) -> Answer:
        own = self._comms[comm]

        def data(tile: "array[float]") -> bytes:
            return tiled(tile, count if own.collnet else -(-count // own.size), shift).tobytes()

        mine = data(_tile_of(own.rank))
        with self._kernel(own, "AllReduce", count):
            got = [own.collnet.allreduce(mine)] if own.collnet else self._circulate(own, mine)
        for step, part in enumerate(got if checked else [], 1):
            if part != data(_sum_of(0, own.size) if own.collnet else _tile_of(own.behind(step))):
                raise AssertionError("a wrong sum")
        return {}

    def broadcast(self, count: int = 1024, shift: int = 0) -> Answer:
        """From rank 0 along the ring, checked."""
        own = self._comms["all"]
        parts = pieces(tiled(_tile_of(0), count, shift).tobytes())
        passed_on = len(parts) if own.rank < own.size - 1 else 0
        with self._kernel(own, "Broadcast", count):
            if own.rank == 0:
                own.ring.relay(parts, [], 0)
            elif own.ring.relay([], [len(part) for part in parts], passed_on) != parts:
                raise AssertionError("a wrong broadcast")
        return {}

    def enqueue(self, count: int = 1024) -> Answer:
        """Enters an allreduce that the GPU never starts."""
        self._enqueue(self._comms["all"], "AllReduce", count)
        return {}


if __name__ == "__main__":
    obey(NcclPuppet(*sys.argv[1:]))
