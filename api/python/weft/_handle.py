"""The lifetimes of a weft_comm and its requests, under threads, interrupts, fork and exit.

Every wait is a series of short ones, between which Python runs its signal handlers. An interrupt
may come after any line, so a request is on record before it starts, and libweft itself writes down
that it has ended.
"""

import atexit
import math
import os
import sys
import threading
import time
import weakref
from collections.abc import Sequence
from ctypes import c_int, c_void_p
from typing import Any, Protocol

from weft._errors import Error, InvalidArgumentError
from weft._library import Library

SLICE = 0.1
# How long a process that leaves in good order waits for calls that nobody has waited for.
_GRACE = 5.0
LEFT_EARLY = "it left with calls unfinished"

_handles: "weakref.WeakSet[Handle]" = weakref.WeakSet()
# libweft may use their buffers, whatever the program has dropped.
_unfinished: "set[Request]" = set()


class Request:
    """A call in progress. Leave its buffers alone until `wait` or `test` says that it has ended."""

    __slots__ = ("_done", "_error", "_handle", "_held", "_lock", "_pointer", "_source")

    def __init__(self, handle: "Handle", held: object, source: c_int | None) -> None:
        self._handle: Handle | None = handle  # Until the outcome is known.
        self._held, self._source = held, source
        self._pointer, self._done = c_void_p(), c_int()
        self._error: Error | None = None
        self._lock = threading.Lock()

    def wait(self, timeout: float | None = None) -> bool:
        """Raises the call's error. False means that it goes on, after `timeout` seconds."""
        if not self._settle(math.inf if timeout is None else timeout):
            return False
        if self._error is not None:
            raise type(self._error)(*self._error.args)
        return True

    def test(self) -> bool:
        """As `wait`, without blocking."""
        return self.wait(0)

    @property
    def source(self) -> int | None:
        """The rank that a finished receive came from."""
        arrived = self._handle is None and self._error is None
        return self._source.value if arrived and self._source is not None else None

    def _settle(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while (handle := self._handle) is not None:
            handle.refuse_if_forked()
            self._poll(handle, max(0, min(seconds, SLICE)))
            if self._handle is not None and (seconds := deadline - time.monotonic()) <= 0:
                return False
        return True

    def _poll(self, handle: "Handle", seconds: float) -> None:
        if seconds == 0 and self._lock.locked():
            return  # Another thread is waiting for it.
        with self._lock:
            if self._handle is None:
                return
            library = handle.library
            if self._done.value or not self._pointer:  # An interrupt took the status with it.
                self._error = handle.error()
            else:
                status = library.wait_for(self._pointer, math.ceil(seconds * 1000), self._done)
                if not self._done.value:
                    if status:
                        raise library.error(status)
                    return
                self._error = library.error(status) if status else None
            self._handle = self._held = None
            _unfinished.discard(self)


class Handle:
    """Owns a weft_comm. Any thread may call any method."""

    _exiting = staticmethod(sys.is_finalizing)  # By then this module's names may be gone.

    def __init__(self, library: Library, pointer: c_void_p) -> None:
        self.library, self._pointer = library, pointer
        self.forked = self._closed = False
        # Destroying takes both. Starting a call can block, and an abort must get past that.
        self._starting, self._alive = threading.RLock(), threading.RLock()
        self.rank: int = library.rank(pointer)
        self.size: int = library.size(pointer)
        _handles.add(self)
        _close_before_os_exit(self)

    def __del__(self) -> None:
        # Unfinished requests keep it alive. As Python ends, libweft closes it later by itself.
        if self._pointer and not self.forked and not self._exiting():
            self.library.destroy(self._pointer)

    def refuse_if_forked(self) -> None:
        if self.forked:
            raise InvalidArgumentError(
                "this process was forked from one that uses Weft; call Weft in the parent"
            )

    def _open(self) -> c_void_p:
        if self._closed:
            raise InvalidArgumentError("the communicator is closed")
        return self._pointer

    def start(
        self, name: str, arguments: Sequence[Any], held: object, source: c_int | None = None
    ) -> Request:
        """Calls weft_iNAME, and keeps `held` until it ends. `source` becomes the request's."""
        self.refuse_if_forked()
        request = Request(self, held, source)
        with self._starting:
            pointer = self._open()
            try:
                _unfinished.add(request)
                if status := self.library.start[name](pointer, *arguments, request._pointer):
                    raise self.library.error(status)
            finally:
                if not request._pointer:
                    _unfinished.discard(request)
        return request

    def enqueue(self, name: str, arguments: Sequence[Any], stream: int) -> None:
        """Calls weft_NAME_stream."""
        self.refuse_if_forked()
        with self._starting:
            if status := self.library.enqueue[name](self._open(), *arguments, stream):
                raise self.library.error(status)

    def error(self) -> Error | None:
        """What the communicator has failed with."""
        self.refuse_if_forked()
        with self._alive:
            status = self.library.status(self._pointer) if self._pointer else 0
            return self.library.error(status) if status else None

    def step(self) -> None:
        self.refuse_if_forked()
        with self._alive:
            self.library.step(self._open())

    def abort(self, reason: str = "its program asked for that") -> None:
        if not self.forked:
            with self._alive:
                if self._pointer:
                    self.library.abort(self._pointer, reason.encode(errors="replace"))

    def drain(self, seconds: float) -> None:
        """Ends every request, by an abort if they take longer than this."""
        deadline = time.monotonic() + seconds
        for request in list(_unfinished):
            if request._handle is not self or not request._pointer:
                continue
            if not request._settle(deadline - time.monotonic()):
                self.abort(LEFT_EARLY)
                request._settle(math.inf)

    def close(self, grace: float = 0) -> None:
        if self.forked:
            return
        self._closed = True
        if self._starting.acquire(timeout=max(grace, SLICE)):
            self._starting.release()
        else:
            self.abort(LEFT_EARLY)
        with self._starting:
            self.drain(grace)
            with self._alive:
                pointer, self._pointer = self._pointer, c_void_p()
                self.library.destroy(pointer)


class Settles(Protocol):
    def _settle(self, seconds: float) -> bool: ...


class Backlog:
    """Ends calls that nobody waits for, so that they do not pile up with their buffers."""

    _LEAST = 8

    def __init__(self) -> None:
        self.calls: set[Settles] = set()
        self._limit = self._LEAST

    def add(self, call: Settles) -> None:
        if len(self.calls) >= self._limit:
            self.sweep()
        self.calls.add(call)

    def sweep(self) -> None:
        self.calls.difference_update([call for call in list(self.calls) if call._settle(0)])
        self._limit = max(self._LEAST, 2 * len(self.calls))


def grace() -> float:
    """None for a process that leaves by an exception: its calls may never be matched."""
    unwinding = not isinstance(sys.exc_info()[1], SystemExit | None)
    crashed = hasattr(sys, "last_value") and not hasattr(sys, "ps1")
    return 0 if unwinding or crashed else _GRACE


@atexit.register
def drain_all() -> None:
    """Python is about to free the buffers. Communicators stay open, for later exit handlers."""
    deadline = time.monotonic() + grace()
    for handle in list(_handles):
        handle.drain(deadline - time.monotonic())


def _close_before_os_exit(handle: Handle) -> None:
    """A process of `multiprocessing` may run no exit handlers, and its peers would see it die."""
    if "multiprocessing" not in sys.modules:
        return
    import multiprocessing.util

    def close(reference: "weakref.ref[Handle]") -> None:
        if (alive := reference()) is not None:
            alive.close(grace())

    if multiprocessing.parent_process() is not None:
        multiprocessing.util.Finalize(handle, close, [weakref.ref(handle)], exitpriority=-100)


def _disown_all() -> None:
    for handle in list(_handles):
        handle.forked = True
    _handles.clear()


os.register_at_fork(after_in_child=_disown_all)
