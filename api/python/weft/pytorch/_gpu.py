"""Operations on CUDA tensors, which run on side streams and block no thread."""

import atexit
import threading
import time
import weakref
from collections.abc import Callable, Hashable
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.cuda import Event, Stream
from torch.futures import Future

from weft import _handle
from weft._errors import AbortedError
from weft.pytorch import _streams
from weft.pytorch._link import Link
from weft.pytorch._plan import Plan
from weft.pytorch._work import Work, seconds
from weft.pytorch._worker import Worker, log

_TICK, _POLL = 0.05, 0.001
_gpus: "weakref.WeakSet[Gpu]" = weakref.WeakSet()


class _Flight:
    """An operation that the GPU may not have finished."""

    def __init__(self, operation: str, plan: Plan, stream: Stream, timeout: float) -> None:
        self.operation, self.stream, self.timeout = operation, stream, timeout
        # Keeps the tensors until a stream waits for it. Unlike record_stream, that lets the
        # allocator reuse them at a point that the program chooses, which FSDP counts on.
        self.plan: Plan | None = plan
        self.end: Event | None = None  # Once it is enqueued, which the first time can block.
        self.deadline: float | None = None  # Once nothing is before it on its stream.
        self.landed = False
        self.error: Exception | None = None


class Mark:
    """What the current stream holds now, as something that a thread can wait for."""

    def __init__(self, link: Link, device: torch.device) -> None:
        self._link, self._event = link, torch.cuda.current_stream(device).record_event()

    def _settle(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._event.query() and self._link.handle.error() is None:
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL)
        return True


class Gpu:
    def __init__(self, link: Link, device: torch.device) -> None:
        self.link, self.device = link, device
        self._streams = _streams.Streams(device)
        self._flights: list[_Flight] = []
        self._lock = threading.RLock()
        self._watchdog, self._watching = Worker("weft-watchdog"), False
        _gpus.add(self)

    def start(
        self,
        operation: str,
        plan: Plan,
        make: Callable[[], None],
        timeout: float | None,
        route: Hashable,
    ) -> "GpuWork":
        """`make` fills the plan. Its copies and scratch memory belong to the side stream."""
        with torch.cuda.device(self.device):
            ready = torch.cuda.current_stream().record_event()
            stream = self._streams.get(route)
            stream.wait_event(ready)
            flight = _Flight(operation, plan, stream, timeout or self.link.timeout)
            captured = torch.cuda.is_current_stream_capturing()
            try:
                if not captured:
                    self._watch(flight)
                with torch.cuda.stream(stream):
                    make()
                    self._enqueue(operation, plan, stream)
                    plan.finish()
            finally:
                flight.end = stream.record_event()
        return GpuWork(self, flight, plan)

    def _enqueue(self, operation: str, plan: Plan, stream: Stream) -> None:
        for index, (name, arguments) in enumerate(plan.calls):
            try:
                self.link.handle.enqueue(name, arguments, stream.cuda_stream)
            except BaseException:
                if index > 0:
                    self.link.give_up(AbortedError(f"{operation} was only partly started"))
                raise

    def _watch(self, flight: _Flight) -> None:
        with self._lock:
            self._flights.append(flight)
            if not self._watching:
                self._watchdog.submit(self._keep_watch)
                self._watching = True

    def _keep_watch(self) -> None:
        try:
            torch.cuda.set_device(self.device)
            _streams.ignore_captures()
            while True:
                time.sleep(_TICK)
                with self._lock:
                    if not self.inspect():
                        self._watching = False
                        return
        except RuntimeError as error:  # CUDA's errors stick, and peers must not wait for this GPU.
            self.link.give_up(AbortedError(f"its GPU failed: {error}"))
            raise

    def inspect(self) -> bool:
        """Retires what has ended, and aborts if something is overdue. False if nothing is left."""
        with self._lock:
            now, busy, ended = time.monotonic(), set(), []
            for flight in self._flights:
                if flight.stream in busy:
                    continue
                if flight.end is not None and flight.end.query():
                    ended.append(flight)
                    continue
                busy.add(flight.stream)
                flight.deadline = flight.deadline or now + flight.timeout
                if now > flight.deadline:
                    self.link.expire(flight.operation, flight.timeout)
            error = self.link.handle.error() if ended else None
            for flight in ended:
                flight.error = error and self.link.explain(flight.operation, error)
                flight.plan, flight.landed = None, True
            if error:
                log.error("%s; its results on the GPU are undefined", ended[0].error)
            self._flights = [flight for flight in self._flights if not flight.landed]
            return bool(self._flights)

    def drain(self, seconds: float) -> None:
        """Waits for every operation, and aborts if they take longer than this."""
        deadline = time.monotonic() + seconds
        try:
            while self.inspect() and time.monotonic() < deadline:
                time.sleep(_POLL)
        except RuntimeError:  # The GPU has failed.
            pass
        if self._flights:
            self.link.handle.abort(_handle.LEFT_EARLY)


class GpuWork(Work):
    def __init__(self, gpu: Gpu, flight: _Flight, plan: Plan) -> None:
        super().__init__(plan.results, plan.sender)
        # Weak, so that a finished work does not keep the group. The watchdog keeps a busy one.
        self._gpu, self._device, self._flight = weakref.ref(gpu), gpu.device, flight

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Makes the current stream wait. With a timeout, this thread waits too."""
        flight = self._flight
        if (limit := seconds(timeout)) is not None:
            deadline = time.monotonic() + limit
            while not self.is_completed():
                if time.monotonic() > deadline:
                    raise dist.DistBackendError(
                        f"weft {flight.operation}: the wait timed out after {limit:g} s; "
                        "the call goes on"
                    )
                time.sleep(_POLL)
        torch.cuda.current_stream(self._device).wait_event(flight.end)
        flight.plan, self._used = None, True
        if (error := self.exception()) is not None:
            raise type(error)(*error.args) from error.__cause__
        return True

    def is_completed(self) -> bool:
        return self._flight.landed or bool(self._flight.end and self._flight.end.query())

    def exception(self) -> Exception | None:
        if self._flight.landed or (gpu := self._gpu()) is None:
            return self._flight.error
        error = gpu.link.handle.error()
        return error and gpu.link.explain(self._flight.operation, error)

    def get_future(self) -> Future:
        """As NCCL's, it is complete at once, and makes its users' streams wait."""
        self._used = True
        future = Future(devices=[self._device])
        with torch.cuda.stream(self._flight.stream):
            future.set_result(self.result())
        return future


@atexit.register
def _drain_all() -> None:
    deadline = time.monotonic() + _handle.grace()
    for gpu in list(_gpus):
        if not gpu.link.handle.forked:
            gpu.drain(deadline - time.monotonic())
