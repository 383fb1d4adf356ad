"""As puppet.py, but it calls the plugin's net table.

The net adds nothing up. For a sum, each rank sends its input to every other, which checks it.
"""

import ctypes
import sys
from collections.abc import Callable, Iterable
from ctypes import byref, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tools.lab.plugin_puppet import HANDLE_BYTES, PluginPuppet, pause, tile_of, tiled
from tools.lab.puppet import Answer, obey


@dataclass
class _Link:
    """One direction between this rank and a peer."""

    peer: int
    sends: bool
    buffer: "ctypes.Array[ctypes.c_char]"
    comm: c_void_p | None = None
    region: c_void_p | None = None
    request: c_void_p | None = None


def _poll(step: Callable[[_Link], bool], links: Iterable[_Link]) -> None:
    """No call of the net blocks, so all links advance by turns."""
    while links := [link for link in links if not step(link)]:
        pause()


class NetPuppet(PluginPuppet):
    def __init__(self, library: str) -> None:
        super().__init__(library)
        self._net = self._table("net")

    def listen(self, rank: int, size: int) -> Answer:
        """Its handle is a list, with an entry for each peer to dial."""
        self._context = self._net.init(None, self._logger, None)
        self._listeners, handles = {}, [""] * size
        for peer in range(size):
            if peer != rank:
                self._listeners[peer], handles[peer] = self._net.listen(self._context)
        return {"handle": handles}

    def join(self, handles: list[list[str]], rank: int, staging_bytes: int = 1 << 24) -> Answer:
        self._rank, self._tiles = rank, [tile_of(member) for member in range(len(handles))]
        self._links = [
            _Link(peer, sends, ctypes.create_string_buffer(staging_bytes // 2))
            for sends in (True, False)
            for peer in self._listeners
        ]
        theirs = [
            ctypes.create_string_buffer(bytes.fromhex(h[rank]), HANDLE_BYTES) for h in handles
        ]

        def connected(link: _Link) -> bool:
            comm = c_void_p()
            if link.sends:
                self._net.call("connect", self._context, 0, theirs[link.peer], byref(comm), None)
            else:
                self._net.call("accept", self._listeners[link.peer], byref(comm), None)
            if comm:
                self._net.on_leaving("closeSend" if link.sends else "closeRecv", comm)
                link.comm, link.region = comm, self._net.register(comm, link.buffer)
            return bool(comm)

        _poll(connected, self._links)
        return {}

    def _moved(self, size: int, link: _Link) -> bool:
        if not link.request and link.sends:
            call = [link.buffer, c_size_t(size), 0, link.region, None]
            link.request = self._net.make("isend", link.comm, *call)
        elif not link.request:
            assert link.region
            data = c_void_p(ctypes.addressof(link.buffer))
            lists = map(byref, [data, c_size_t(size), c_int(), link.region])
            link.request = self._net.make("irecv", link.comm, 1, *lists, None)
        if not link.request or not self._net.test(link.request):
            return False
        link.request = None
        return True

    def _exchange(self, data: bytes) -> dict[int, bytes]:
        """What each peer passed."""
        for link in self._links:
            link.buffer.raw = data if link.sends else bytes(len(data))
        _poll(partial(self._moved, len(data)), self._links)
        received = (link for link in self._links if not link.sends)
        return {link.peer: ctypes.string_at(link.buffer, len(data)) for link in received}

    def _any(self, flag: bool) -> bool:
        return b"\1" in self._exchange(bytes([flag])).values() or flag

    def apply(self, path: str) -> Answer:
        """Replaces a file with what all ranks' files held, in their order."""
        own = Path(path).read_bytes()
        parts = {**self._exchange(own), self._rank: own}
        Path(path).write_bytes(b"".join(parts[rank] for rank in sorted(parts)))
        return {}

    def sum(self, count: int = 1024, shift: int = 0) -> Answer:
        inputs = [tiled(tile, count, shift).tobytes() for tile in self._tiles]
        if any(data != inputs[peer] for peer, data in self._exchange(inputs[self._rank]).items()):
            raise AssertionError("a wrong sum")
        return {}


if __name__ == "__main__":
    obey(NetPuppet(sys.argv[1]))
