"""A rank that does what it is told: orders are JSON lines on stdin, and answers go to stdout.

Every `sum` is checked, on data where the order of addition matters.
"""

import ctypes
import json
import os
import random
import signal
import sys
import threading
import time
from array import array
from functools import cache
from itertools import count as naturals
from itertools import takewhile
from pathlib import Path
from typing import Any

from tools.lab.confinement import Confinable

_PERIOD = 251
_INT32, _FLOAT32, _SUM, _MAX = 2, 7, 0, 2
# Each type's number and width, in NCCL as in weft.h.
DTYPES = {"int32": (_INT32, 4), "float32": (_FLOAT32, 4), "bfloat16": (9, 2)}

Answer = dict[str, Any]


class WeftError(Exception):
    pass


class _Config(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32),
        *((name, ctypes.c_int) for name in ("rank", "size")),
        *((name, ctypes.c_char_p) for name in ("coordinator", "job", "name")),
        ("join_timeout_ms", ctypes.c_int),
        ("compress", ctypes.c_int),  # From version 2.
    )


def _tile(rank: int) -> "array[float]":
    generator = random.Random(rank)
    return array(
        "f", (generator.uniform(-1, 1) * 10 ** generator.randint(0, 8) for _ in range(_PERIOD))
    )


@cache
def _data(rank: int, size: int, count: int) -> tuple[bytes, bytes]:
    """This rank's input and everyone's sum, with a period to spare."""
    level = [_tile(member) for member in range(size)]
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        level = [array("f", map(float.__add__, *pair)) for pair in pairs] + level[len(level) & ~1 :]
    repeats = count // _PERIOD + 2
    return _tile(rank).tobytes() * repeats, level[0].tobytes() * repeats


class Puppet(Confinable):
    def __init__(self, library: str) -> None:
        self._weft = ctypes.CDLL(library)
        self._weft.weft_last_error.restype = ctypes.c_char_p
        self._comms: dict[str, ctypes.c_void_p] = {}
        self._stopping = False
        self._sums = 0
        self._status = 0
        signal.signal(signal.SIGUSR1, lambda *_: setattr(self, "_stopping", True))

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._weft, f"weft_{name}")(*arguments):
            self._status = status
            raise WeftError(self._weft.weft_last_error().decode())

    def _allreduce(self, comm: str, buffer: object, count: int, kind: int, op: int) -> None:
        self._call("allreduce", self._comms[comm], buffer, buffer, ctypes.c_size_t(count), kind, op)

    def join(
        self,
        comm: str = "all",
        rank: int = -1,
        size: int = -1,
        timeout_ms: int = -1,
        compress: int | None = None,
    ) -> Answer:
        version = 1 if compress is None else 2  # Release 1 reads only the first.
        config = _Config(version, rank, size, None, None, comm.encode(), timeout_ms, compress or 0)
        self._comms[comm] = ctypes.c_void_p()
        self._call("comm_create", ctypes.byref(config), ctypes.byref(self._comms[comm]))
        handle = self._comms[comm]
        return {
            "rank": self._weft.weft_comm_rank(handle),
            "size": self._weft.weft_comm_size(handle),
        }

    def mode(self, comm: str = "all") -> Answer:
        return {"compress": self._weft.weft_comm_compress(self._comms[comm])}

    def last_status(self) -> Answer:
        """Of the last call that failed."""
        return {"status": self._status}

    def leave(self, comm: str = "all") -> Answer:
        self._call("comm_destroy", self._comms.pop(comm))
        return {}

    def abort_later(self, seconds: float, comm: str = "all") -> Answer:
        threading.Timer(seconds, self._call, ["comm_abort", self._comms[comm]]).start()
        return {}

    def sum(self, comm: str = "all", count: int = 1024, shared: bool = False) -> Answer:
        """An allreduce in place. With `shared`, in a buffer from weft_alloc."""
        handle = self._comms[comm]
        rank, size = self._weft.weft_comm_rank(handle), self._weft.weft_comm_size(handle)
        own, expected = _data(rank, size, count)
        # The data moves along in a training loop, so that a stale result would show.
        window = slice(4 * (self._sums % _PERIOD), 4 * (self._sums % _PERIOD + count))
        plain = ctypes.create_string_buffer(4 * count)
        # ctypes.cast would make a cycle, and hundreds of buffers would wait for the collector.
        buffer = ctypes.c_void_p(ctypes.addressof(plain))
        if shared:
            self._call("alloc", handle, ctypes.c_size_t(4 * count), 0, ctypes.byref(buffer))
        ctypes.memmove(buffer, own[window], 4 * count)
        self._allreduce(comm, buffer, count, _FLOAT32, _SUM)
        if ctypes.string_at(buffer, 4 * count) != expected[window]:
            raise AssertionError("a wrong sum")
        if shared:
            self._call("free", handle, buffer)
        return {}

    def broadcast(self, count: int = 1024) -> Answer:
        """From rank 0, checked."""
        handle = self._comms["all"]
        expected = _data(0, 1, count)[0][4 * (self._sums % _PERIOD) :][: 4 * count]
        buffer = ctypes.create_string_buffer(4 * count)
        if self._weft.weft_comm_rank(handle) == 0:
            buffer.raw = expected
        self._call("broadcast", handle, buffer, buffer, ctypes.c_size_t(count), _FLOAT32, 0)
        if buffer.raw != expected:
            raise AssertionError("a wrong broadcast")
        return {}

    def apply(self, path: str, collective: str = "allreduce", dtype: str = "float32") -> Answer:
        """Replaces a file with the result for what it held, unchecked. Any root is rank 0."""
        data, handle, (kind, width) = Path(path).read_bytes(), self._comms["all"], DTYPES[dtype]
        size = self._weft.weft_comm_size(handle)
        count = len(data) // width // (size if collective == "reduce_scatter" else 1)
        out = ctypes.create_string_buffer(
            count * width * (size if collective == "allgather" else 1)
        )
        last = {"allgather": [], "broadcast": [0]}.get(collective, [_SUM])
        self._call(collective, handle, data, out, ctypes.c_size_t(count), kind, *last)
        Path(path).write_bytes(out.raw)
        return {}

    def train(self, count: int = 1024, sleep: float = 0, call: str = "sum") -> Answer:
        """Steps until some rank gets SIGUSR1. Says how many, and the longest one's seconds."""
        steps, longest, stop = 0, 0.0, ctypes.c_int32()
        while not stop.value:
            time.sleep(sleep)
            start = time.monotonic()
            self._sums = steps
            getattr(self, call)(count=count)
            stop.value = self._stopping
            self._allreduce("all", ctypes.byref(stop), 1, _INT32, _MAX)
            self._call("step", self._comms["all"])
            steps, longest = steps + 1, max(longest, time.monotonic() - start)
        self._stopping, self._sums = False, 0
        return {"steps": steps, "longest": longest}

    def pace(self, count: int, seconds: float) -> Answer:
        """Sums zeros, unchecked, until any rank has done so this long. Gives a sum's seconds."""
        buffer = (ctypes.c_float * count)()
        steps, start = 0, time.monotonic()
        while not buffer[0]:
            buffer[0] = time.monotonic() - start >= seconds
            self._allreduce("all", buffer, count, _FLOAT32, _SUM)
            steps += 1
        return {"seconds": (time.monotonic() - start) / steps}

    def environment(self, **changes: str) -> Answer:
        """Changes variables, and says whether the C library's are otherwise as Python left them."""
        os.environ.update(changes)
        entries = ctypes.POINTER(ctypes.c_char_p).in_dll(ctypes.CDLL(None), "environ")
        found = set(takewhile(bool, map(entries.__getitem__, naturals())))
        return {"untouched": found == {b"%s=%s" % item for item in os.environb.items()}}

    def churn(self, cycles: int) -> Answer:
        for _ in range(cycles):
            self.join("churn")
            self.sum("churn", count=8192)
            self.leave("churn")
        return footprint(os.getpid())


def footprint(pid: int) -> Answer:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return {
        "threads": len(os.listdir(f"/proc/{pid}/task")),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "mib": pages * os.sysconf("SC_PAGESIZE") / 2**20,
    }


def obey(puppet: object) -> None:
    for line in iter(sys.stdin.readline, ""):
        order, arguments = json.loads(line)
        try:
            answer = getattr(puppet, order)(**arguments)
        except WeftError as error:
            answer = {"error": str(error)}
        except MemoryError:
            answer = {"error": "the puppet's own buffers do not fit under ulimit -v"}
        print(json.dumps({**answer, "at": time.monotonic()}), flush=True)


if __name__ == "__main__":
    obey(Puppet(sys.argv[1]))
