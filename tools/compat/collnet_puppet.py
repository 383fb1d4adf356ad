"""As tools/lab/puppet.py, but it calls the plugin's CollNet table as NCCL would, with no GPU."""

import ctypes
import json
import random
import signal
import sys
import time
from array import array
from collections.abc import Callable
from typing import Any

# Places in NCCL's CollNet table, version 11.
_SLOTS = {"init": 1, "listen": 4, "connect": 5, "regMr": 7, "iallreduce": 10, "test": 14}
_HANDLE_BYTES, _HOST_POINTER, _FLOAT32, _SUM, _WARNING = 128, 1, 7, 0, 2
_PERIOD = 251

# NCCL's is variadic. The plugin passes one string after the format.
_Logger = ctypes.CFUNCTYPE(
    None, ctypes.c_int, ctypes.c_ulong, ctypes.c_char_p, ctypes.c_int, *[ctypes.c_char_p] * 2
)


class PluginError(Exception):
    pass


def _tile(rank: int) -> "array[float]":
    generator = random.Random(rank)
    return array("f", (generator.uniform(-1, 1) for _ in range(_PERIOD)))


def _sum(first: int, end: int) -> "array[float]":
    """Of those ranks' tiles, in the promised order."""
    if end - first == 1:
        return _tile(first)
    middle = first + (1 << (end - first - 1).bit_length() - 1)
    return array("f", map(float.__add__, _sum(first, middle), _sum(middle, end)))


def tiled(tile: "array[float]", count: int, shift: int) -> "array[float]":
    start = shift % _PERIOD
    return (tile * (count // _PERIOD + 2))[start : start + count]


class Puppet:
    def __init__(self, library: str) -> None:
        self._plugin = ctypes.CDLL(library)
        slots = ctypes.c_void_p * (max(_SLOTS.values()) + 1)
        table = slots.in_dll(self._plugin, "ncclCollNetPlugin_v11")
        self._functions: dict[str, Callable[..., int]] = {
            name: ctypes.CFUNCTYPE(ctypes.c_int)(table[slot] or 0) for name, slot in _SLOTS.items()
        }
        self._warnings: list[str] = []
        self._logger = _Logger(self._log)
        self._stopping = False
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "_stopping", True))

    def _log(self, level: int, *rest: Any) -> None:
        print(line := rest[-1].decode(), file=sys.stderr)
        if level == _WARNING:
            self._warnings.append(line)

    def _call(self, name: str, *arguments: object) -> None:
        if self._functions[name](*arguments) != 0:
            raise PluginError("\n".join(self._warnings))

    def _make(self, name: str, *arguments: object) -> ctypes.c_void_p:
        made = ctypes.c_void_p()
        self._call(name, *arguments, ctypes.byref(made))
        return made

    def listen(self) -> dict[str, str]:
        context, handle = ctypes.c_void_p(), ctypes.create_string_buffer(_HANDLE_BYTES)
        self._call("init", ctypes.byref(context), ctypes.c_uint64(1), self._logger)
        self._listener = self._make("listen", context, 0, handle)
        return {"handle": handle.raw.hex()}

    def join(self, handles: list[str], rank: int, staging_bytes: int = 1 << 24) -> dict[str, str]:
        self._own, self._expected = _tile(rank), _sum(0, len(handles))
        pointers = (ctypes.c_char_p * len(handles))(*map(bytes.fromhex, handles))
        self._group = self._make("connect", pointers, len(handles), rank, self._listener)
        # Like NCCL's staging buffer: a half for inputs, and a half for results.
        self._staging = (ctypes.c_char * staging_bytes)()
        size = ctypes.c_size_t(ctypes.sizeof(self._staging))
        self._region = self._make("regMr", self._group, self._staging, size, _HOST_POINTER)
        return {}

    def _post(self, offset: int, count: int) -> ctypes.c_void_p:
        """Starts a sum from this byte of the first half to the same byte of the second."""
        source = ctypes.byref(self._staging, offset)
        target = ctypes.byref(self._staging, len(self._staging) // 2 + offset)
        call = [source, target, ctypes.c_size_t(count), _FLOAT32, _SUM]
        return self._make("iallreduce", self._group, *call, self._region, self._region)

    def _test(self, request: ctypes.c_void_p) -> bool:
        done = ctypes.c_int()
        self._call("test", request, ctypes.byref(done), None)
        return bool(done.value)

    def _write(self, offset: int, data: "array[float]") -> None:
        ctypes.memmove(ctypes.byref(self._staging, offset), data.tobytes(), 4 * len(data))

    def _read(self, offset: int, count: int) -> "array[float]":
        target = ctypes.byref(self._staging, len(self._staging) // 2 + offset)
        return array("f", ctypes.string_at(target, 4 * count))

    def _allreduce(self, data: "array[float]") -> "array[float]":
        self._write(0, data)
        request = self._post(0, len(data))
        while not self._test(request):
            time.sleep(0.0002)
        return self._read(0, len(data))

    def sum(self, count: int = 1024, shift: int = 0) -> dict[str, str]:
        if self._allreduce(tiled(self._own, count, shift)) != tiled(self._expected, count, shift):
            raise AssertionError("a wrong sum")
        return {}

    def train(self, count: int = 1024, sleep: float = 0) -> dict[str, int]:
        """Steps until some rank gets SIGUSR1."""
        steps = 0
        while not self._allreduce(array("f", [self._stopping]))[0]:
            time.sleep(sleep)
            # The data moves along, so that a stale result would show.
            self.sum(count, steps)
            self._plugin.weft_nccl_step()
            steps += 1
        self._stopping = False
        return {"steps": steps}


def obey(puppet: Puppet) -> None:
    for line in iter(sys.stdin.readline, ""):
        order, arguments = json.loads(line)
        try:
            answer = getattr(puppet, order)(**arguments)
        except PluginError as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    obey(Puppet(sys.argv[1]))
