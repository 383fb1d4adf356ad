"""What the puppets that call the plugin's tables as NCCL would, with no GPU, have in common."""

import ctypes
import random
import signal
import sys
import time
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable
from functools import partial
from typing import Any

from tools.lab.confinement import Confinable
from tools.lab.puppet import Answer, WeftError

HANDLE_BYTES, HOST_POINTER = 128, 1
_WARNING = 2
_PERIOD = 251

# The tables that NCCL 2.28 takes, and each function's place in them.
_SHARED = {"init": 1, "listen": 4, "connect": 5, "regMr": 7, "deregMr": 9, "closeListen": 16}
_NET = {"accept": 6, "isend": 10, "irecv": 11, "test": 13, "closeSend": 14, "closeRecv": 15}
_COLLNET = {"iallreduce": 10, "test": 14, "closeColl": 15}
_TABLES = {
    "net": ("ncclNetPlugin_v11", {**_SHARED, **_NET, "finalize": 20}),
    "collnet": ("ncclCollNetPlugin_v11", {**_SHARED, **_COLLNET, "finalize": 18}),
    "profiler": ("ncclProfiler_v5", {"init": 1, "startEvent": 2, "stopEvent": 3, "finalize": 5}),
    "tuner": ("ncclTunerPlugin_v5", {"init": 1, "getCollInfo": 2, "finalize": 3}),
}

# NCCL's is variadic. The plugin passes one string after the format.
_Logger = ctypes.CFUNCTYPE(
    None, ctypes.c_int, ctypes.c_ulong, ctypes.c_char_p, ctypes.c_int, *[ctypes.c_char_p] * 2
)


def tile_of(rank: int) -> "array[float]":
    """Bell-shaped, like gradients."""
    generator = random.Random(rank)
    return array("f", (generator.gauss(0, 1e-3) for _ in range(_PERIOD)))


def sum_of(first: int, end: int) -> "array[float]":
    """Of those ranks' tiles, in the promised order."""
    if end - first == 1:
        return tile_of(first)
    middle = first + (1 << (end - first - 1).bit_length() - 1)
    return array("f", map(float.__add__, sum_of(first, middle), sum_of(middle, end)))


def tiled(tile: "array[float]", count: int, shift: int) -> "array[float]":
    start = shift % _PERIOD
    return (tile * (count // _PERIOD + 2))[start : start + count]


def pause() -> None:
    time.sleep(0.0002)


class Table:
    """One of the plugin's tables. A call that fails raises all that it has logged as warnings."""

    def __init__(
        self,
        plugin: ctypes.CDLL,
        name: str,
        warnings: list[str],
        undo: list[Callable[[], None]],
    ) -> None:
        symbol, slots = _TABLES[name]
        table = (ctypes.c_void_p * (max(slots.values()) + 1)).in_dll(plugin, symbol)
        self._functions: dict[str, Callable[..., int]] = {
            name: ctypes.CFUNCTYPE(ctypes.c_int)(table[slot] or 0) for name, slot in slots.items()
        }
        self._warnings, self._undo = warnings, undo

    def call(self, name: str, *arguments: object) -> None:
        if self._functions[name](*arguments) != 0:
            raise WeftError("\n".join(self._warnings))

    def on_leaving(self, name: str, *arguments: object) -> None:
        self._undo.append(partial(self.call, name, *arguments))

    def make(self, name: str, *arguments: object) -> ctypes.c_void_p:
        made = ctypes.c_void_p()
        self.call(name, *arguments, ctypes.byref(made))
        return made

    def init(self, *arguments: object, comm_id: int = 1) -> ctypes.c_void_p:
        context = ctypes.c_void_p()
        self.call("init", ctypes.byref(context), ctypes.c_uint64(comm_id), *arguments)
        self.on_leaving("finalize", context)
        return context

    def listen(self, context: ctypes.c_void_p) -> tuple[ctypes.c_void_p, str]:
        """A listener and its handle."""
        handle = ctypes.create_string_buffer(HANDLE_BYTES)
        listener = self.make("listen", context, 0, handle)
        self.on_leaving("closeListen", listener)
        return listener, handle.raw.hex()

    def register(self, comm: ctypes.c_void_p, buffer: "ctypes.Array[Any]") -> ctypes.c_void_p:
        size = ctypes.c_size_t(ctypes.sizeof(buffer))
        region = self.make("regMr", comm, buffer, size, HOST_POINTER)
        self.on_leaving("deregMr", comm, region)
        return region

    def test(self, request: ctypes.c_void_p) -> bool:
        done = ctypes.c_int()
        self.call("test", request, ctypes.byref(done), None)
        return bool(done.value)


class PluginPuppet(Confinable, ABC):
    def __init__(self, library: str) -> None:
        self._plugin = ctypes.CDLL(library)
        self._warnings: list[str] = []
        self._logger = _Logger(self._log)
        self._undo: list[Callable[[], None]] = []
        self._stopping = False
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "_stopping", True))

    def _log(self, level: int, *rest: Any) -> None:
        line = rest[-1].decode()
        sys.stderr.write(f"{line}\n")
        if level == _WARNING:
            self._warnings.append(line)

    def _table(self, name: str) -> Table:
        return Table(self._plugin, name, self._warnings, self._undo)

    @abstractmethod
    def _any(self, flag: bool) -> bool:
        """Whether some rank passed True."""

    @abstractmethod
    def sum(self, count: int = 1024, shift: int = 0) -> Answer:
        """Raises AssertionError if any value is wrong."""

    def train(self, count: int = 1024, sleep: float = 0, call: str = "sum") -> Answer:
        """Steps until some rank gets SIGUSR1."""
        steps = 0
        while not self._any(self._stopping):
            time.sleep(sleep)
            # The data moves along, so that a stale result would show.
            getattr(self, call)(count, steps)
            self._plugin.weft_nccl_step()
            steps += 1
        self._stopping = False
        return {"steps": steps}

    def leave(self) -> Answer:
        while self._undo:
            self._undo.pop()()
        return {}
