"""Operations on CPU tensors. Whoever waits for one finishes it: only futures need a thread."""

import math
import threading
import time
from datetime import timedelta

import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from weft._errors import AbortedError, Error
from weft._handle import Backlog, Request
from weft.pytorch._link import Link
from weft.pytorch._plan import Plan
from weft.pytorch._work import Work, seconds
from weft.pytorch._worker import Completer, Worker

_MESSAGES = ("send", "recv")


class Host:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.unfinished = Backlog()
        self.completer = Completer()

    def start(self, operation: str, plan: Plan, timeout: float | None) -> "HostWork":
        requests: list[Request] = []
        try:
            for name, arguments in plan.calls:
                requests.append(self.link.handle.start(name, arguments, plan, plan.sender))
        except BaseException:
            if requests:
                self.link.give_up(AbortedError(f"{operation} was only partly started"))
            raise
        work = HostWork(self, operation, plan, requests, timeout or self.link.timeout)
        self.unfinished.add(work)
        return work

    def collectives(self) -> list["HostWork"]:
        """Those that are unfinished."""
        works = list(self.unfinished.calls)
        return [w for w in works if isinstance(w, HostWork) and w.operation not in _MESSAGES]


class HostWork(Work):
    def __init__(
        self, host: Host, operation: str, plan: Plan, requests: list[Request], timeout: float
    ) -> None:
        super().__init__(plan.results, plan.sender)
        self.operation, self._timeout = operation, timeout
        # Dropped at the end, so that a finished work keeps neither the group nor any buffer.
        self._running: tuple[Host, Plan, list[Request]] | None = (host, plan, requests)
        self._error: Exception | None = None
        self._first_poll: float | None = None
        self._lock = threading.Lock()

    def _settle(self, seconds: float) -> bool:
        if (running := self._running) is None:
            return True
        host, plan, requests = running
        deadline = time.monotonic() + seconds
        for call in (*requests, *plan.earlier):
            if not call._settle(deadline - time.monotonic()):
                return False
        with self._lock:
            if self._running is not None:
                try:
                    for request in requests:
                        request.wait()
                    plan.finish()
                except Error as error:
                    self._error = host.link.explain(self.operation, error)
                except Exception as error:
                    self._error = RuntimeError(f"weft {self.operation}: {error}")
                self._running = None
        host.unfinished.calls.discard(self)
        return True

    def finish(self, waited: float = 0) -> None:
        if (running := self._running) is not None and not self._settle(self._timeout - waited):
            running[0].link.expire(self.operation, self._timeout)
            self._settle(math.inf)

    def _raise_error(self) -> None:
        if (error := self._error) is not None:
            # A new one, since a traceback that this work kept would keep the caller's frames.
            raise type(error)(*error.args) from error.__cause__

    def wait(self, timeout: timedelta | None = None) -> bool:
        if (limit := seconds(timeout)) is None:
            self.finish()
        elif not self._settle(limit):
            raise dist.DistBackendError(
                f"weft {self.operation}: the wait timed out after {limit:g} s; the call goes on"
            )
        self._used = True
        self._raise_error()
        return True

    def is_completed(self) -> bool:
        """Polling is a wait too, whose timeout runs from the first poll."""
        if self._first_poll is None:
            self._first_poll = time.monotonic()
        if (waited := time.monotonic() - self._first_poll) >= self._timeout:
            self.finish(waited)
        return self._settle(0)

    def exception(self) -> Exception | None:
        return self._error if self.is_completed() else None

    def get_future(self) -> Future:
        self._used = True
        results, ended = self.result(), Future()

        # Only an exception from a callback is an error to C++: set_exception stores it as a value.
        def outcome(_: Future) -> list[Tensor]:
            self._raise_error()
            return results

        def complete() -> None:
            self.finish()
            ended.set_result(None)

        future = ended.then(outcome)
        if (running := self._running) is None:
            complete()
        elif self.operation in _MESSAGES:  # These end in any order.
            Worker("weft-message").submit(complete)
        elif running[0].completer.is_current():  # A callback may wait for the calls that it makes.
            complete()
        else:
            running[0].completer.submit(self.finish, lambda: ended.set_result(None))
        return future
