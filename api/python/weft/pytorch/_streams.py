"""CUDA streams that nobody else uses.

PyTorch deals its streams from a small pool. A receive holds its stream, so sharing one with the
program's kernels, or with the send that the peer is waiting for, would be a deadlock.
"""

import ctypes
from collections import defaultdict
from collections.abc import Hashable
from functools import cache
from typing import Any

import torch
from torch.cuda import Stream

from weft._errors import SystemFailureError

_NON_BLOCKING, _HIGH_PRIORITY, _RELAXED_CAPTURE = 1, -1, 2
_ENOUGH = 32
# By GPU. None is ever destroyed, since PyTorch's allocator remembers them.
_spare: dict[int, list[Stream]] = defaultdict(list)


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(name: str, *arguments: Any) -> None:
    if code := getattr(_driver(), name)(*arguments):
        raise SystemFailureError(f"{name} failed with CUDA error {code}")


def ignore_captures() -> None:
    """Lets this thread query events while another captures a graph, which that would spoil."""
    _call("cuThreadExchangeStreamCaptureMode", ctypes.byref(ctypes.c_int(_RELAXED_CAPTURE)))


def _create(device: torch.device) -> Stream:
    """The caller has used the device on this thread, so its context is current."""
    handle = ctypes.c_void_p()
    _call("cuStreamCreateWithPriority", ctypes.byref(handle), _NON_BLOCKING, _HIGH_PRIORITY)
    return torch.cuda.ExternalStream(handle.value, device)


class Streams:
    """A stream for each route, so that calls on one never wait for those on another."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._spare = device, _spare[device.index]
        self._by_route: dict[Hashable, Stream] = {}

    def __del__(self) -> None:
        self._spare += self._by_route.values()

    def get(self, route: Hashable) -> Stream:
        """The collectives' route is None."""
        if (stream := self._by_route.get(route)) is None:
            stream = self._by_route[route] = self._take()
        return stream

    def _take(self) -> Stream:
        if len(self._by_route) >= _ENOUGH and not torch.cuda.is_current_stream_capturing():
            for route, stream in list(self._by_route.items()):
                if route is not None and stream.query():
                    return self._by_route.pop(route)
        return self._spare.pop() if self._spare else _create(self._device)
