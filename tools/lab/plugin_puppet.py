"""What the puppets that call the plugin's tables as NCCL would, with no GPU, have in common."""

import ctypes
import random
import signal
import sys
import time
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Mapping
from typing import Any

from tools.lab.confinement import Confinable
from tools.lab.puppet import Answer, WeftError

HANDLE_BYTES, HOST_POINTER = 128, 1
_WARNING = 2
_PERIOD = 251

# NCCL's is variadic. The plugin passes one string after the format.
_Logger = ctypes.CFUNCTYPE(
    None, ctypes.c_int, ctypes.c_ulong, ctypes.c_char_p, ctypes.c_int, *[ctypes.c_char_p] * 2
)


def tile_of(rank: int) -> "array[float]":
    """Bell-shaped, like gradients."""
    generator = random.Random(rank)
    return array("f", (generator.gauss(0, 1e-3) for _ in range(_PERIOD)))


def tiled(tile: "array[float]", count: int, shift: int) -> "array[float]":
    start = shift % _PERIOD
    return (tile * (count // _PERIOD + 2))[start : start + count]


def pause() -> None:
    time.sleep(0.0002)


class PluginPuppet(Confinable, ABC):
    """A call that fails answers with all that the plugin has logged as warnings."""

    def __init__(self, library: str, symbol: str, slots: Mapping[str, int]) -> None:
        """`slots` has each function's place in the table."""
        self._plugin = ctypes.CDLL(library)
        table = (ctypes.c_void_p * (max(slots.values()) + 1)).in_dll(self._plugin, symbol)
        self._functions: dict[str, Callable[..., int]] = {
            name: ctypes.CFUNCTYPE(ctypes.c_int)(table[slot] or 0) for name, slot in slots.items()
        }
        self._warnings: list[str] = []
        self._logger = _Logger(self._log)
        self._undo: list[tuple[Any, ...]] = []  # Calls, each as its name and arguments.
        self._stopping = False
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "_stopping", True))

    def _log(self, level: int, *rest: Any) -> None:
        line = rest[-1].decode()
        sys.stderr.write(f"{line}\n")
        if level == _WARNING:
            self._warnings.append(line)

    def _call(self, name: str, *arguments: object) -> None:
        if self._functions[name](*arguments) != 0:
            raise WeftError("\n".join(self._warnings))

    def _make(self, name: str, *arguments: object) -> ctypes.c_void_p:
        made = ctypes.c_void_p()
        self._call(name, *arguments, ctypes.byref(made))
        return made

    def _init(self, *arguments: object) -> ctypes.c_void_p:
        context = ctypes.c_void_p()
        self._call("init", ctypes.byref(context), ctypes.c_uint64(1), *arguments)
        self._undo.append(("finalize", context))
        return context

    def _listen(self, context: ctypes.c_void_p) -> tuple[ctypes.c_void_p, str]:
        """A listener and its handle."""
        handle = ctypes.create_string_buffer(HANDLE_BYTES)
        listener = self._make("listen", context, 0, handle)
        self._undo.append(("closeListen", listener))
        return listener, handle.raw.hex()

    def _register(self, comm: ctypes.c_void_p, buffer: "ctypes.Array[Any]") -> ctypes.c_void_p:
        size = ctypes.c_size_t(ctypes.sizeof(buffer))
        region = self._make("regMr", comm, buffer, size, HOST_POINTER)
        self._undo.append(("deregMr", comm, region))
        return region

    def _test(self, request: ctypes.c_void_p) -> bool:
        done = ctypes.c_int()
        self._call("test", request, ctypes.byref(done), None)
        return bool(done.value)

    @abstractmethod
    def _any(self, flag: bool) -> bool:
        """Whether some rank passed True."""

    @abstractmethod
    def sum(self, count: int = 1024, shift: int = 0) -> Answer:
        """Raises AssertionError if any value is wrong."""

    def train(self, count: int = 1024, sleep: float = 0) -> Answer:
        """Steps until some rank gets SIGUSR1."""
        steps = 0
        while not self._any(self._stopping):
            time.sleep(sleep)
            # The data moves along, so that a stale result would show.
            self.sum(count, steps)
            self._plugin.weft_nccl_step()
            steps += 1
        self._stopping = False
        return {"steps": steps}

    def leave(self) -> Answer:
        while self._undo:
            self._call(*self._undo.pop())
        return {}
