"""The communicator, whose calls block or return requests."""

import math
from typing import TypeVar, cast

from weft._collectives import Collectives
from weft._handle import Backlog, Handle, Request
from weft._join import Exchange, join
from weft._library import Compress

_Self = TypeVar("_Self")


class Starter(Collectives[Request, Request]):
    """A communicator's calls, in the forms that return at once."""

    def __init__(self, handle: Handle) -> None:
        self._handle, self._backlog = handle, Backlog()

    def _done(self, request: Request) -> Request:
        self._backlog.add(request)
        return request

    def _received(self, request: Request) -> Request:
        return self._done(request)


class Communicator(Collectives[None, int]):
    """Joins this process to the other ranks, and blocks until all have come.

    What is left as None comes from the environment, as for weft_config. `timeout` bounds the join,
    in seconds. With an `exchange`, such as mpi4py's `comm.allgather`, no coordinator is needed.

    Calls block, and `recv` returns the sender. Those of `start` return a Request instead.
    """

    def __init__(
        self,
        rank: int | None = None,
        size: int | None = None,
        *,
        coordinator: str | None = None,
        job: str | None = None,
        name: str | None = None,
        timeout: float | None = None,
        compress: Compress | None = None,
        exchange: Exchange | None = None,
    ) -> None:
        self._handle = join(
            rank,
            size,
            coordinator=coordinator,
            job=job,
            name=name,
            timeout=timeout,
            compress=compress,
            exchange=exchange,
        )
        self.start = Starter(self._handle)

    @property
    def rank(self) -> int:
        return self._handle.rank

    @property
    def size(self) -> int:
        return self._handle.size

    def check(self) -> None:
        """Raises the error that the communicator has failed with, if any."""
        if error := self._handle.error():
            raise error

    def step(self) -> None:
        """Marks the end of a training step, for the step counters."""
        self._handle.step()

    def abort(self) -> None:
        """Fails the communicator on every rank, and ends calls that other threads wait in."""
        self._handle.abort()

    def close(self) -> None:
        """Leaves. Aborts first if requests are unfinished."""
        self._handle.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<weft.Communicator: rank {self.rank} of {self.size}>"

    def _done(self, request: Request) -> None:
        try:
            request._settle(math.inf)
        except BaseException:
            # The caller gets its arrays back, and the other ranks cannot finish without them.
            self.abort()
            request._settle(math.inf)
            raise
        request.wait()

    def _received(self, request: Request) -> int:
        self._done(request)
        return cast(int, request.source)
