"""Ranks swap their addresses through PyTorch's Store.

A store outlives an elastic restart or a destroyed group, so any key may hold what an earlier
process left, and nodes do not agree on a count of restarts. So rank 0 calls a meeting under a
random name, the others answer whichever call they see, and each believes only a table that holds
its own answer.
"""

import os
import time
from collections.abc import Callable, Iterator
from typing import Any

from weft._errors import Error, MismatchError, PeerError, TimedOutError

_CALL = "weft/call"
_NONCE = 16
_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.25
_MOST_NAMED = 16
# Once the job has lost a rank. Its survivors may still make a group of their own.
_LAST_CHANCE = 5.0


class Meeting:
    def __init__(
        self,
        store: Any,
        rank: int,
        size: int,
        seconds: float,
        job_error: Callable[[], Error | None] = lambda: None,
    ) -> None:
        self._store, self._rank, self._size, self._seconds = store, rank, size, seconds
        self._job_error = job_error

    def exchange(self, mine: bytes) -> list[bytes]:
        answer = os.urandom(_NONCE) + mine
        table = self._follow(answer) if self._rank else self._lead(answer)
        if len(table) != self._size * len(answer):
            raise MismatchError("ranks differ in world size or in their release of Weft")
        starts = range(0, len(table), len(answer))
        return [table[start + _NONCE : start + len(answer)] for start in starts]

    def _tries(self) -> Iterator[None]:
        """The store's own waits cannot be interrupted, and log an error when they expire."""
        deadline, pause = time.monotonic() + self._seconds, _FIRST_PAUSE
        yield
        while (now := time.monotonic()) < deadline:
            if isinstance(self._job_error(), PeerError):
                deadline = min(deadline, now + _LAST_CHANCE)
            time.sleep(pause)
            pause = min(1.2 * pause, _LONGEST_PAUSE)
            yield

    def _answers(self, call: str) -> list[str]:
        return [f"weft/{call}/{rank}" for rank in range(self._size)]

    def _lead(self, answer: bytes) -> bytes:
        call = os.urandom(_NONCE).hex()
        keys = self._answers(call)
        self._store.set(keys[0], answer)
        self._store.set(_CALL, call)
        for _ in self._tries():
            if self._store.check(keys):
                table = b"".join(self._store.multi_get(keys))
                self._store.set(f"weft/{call}/table", table)
                return table
        raise self._expired(call)

    def _follow(self, answer: bytes) -> bytes:
        call = stale = ""
        for _ in self._tries():
            if not call and not self._store.check([_CALL]):
                continue
            if (latest := self._store.get(_CALL).decode()) != call:
                call = latest
                self._store.set(f"weft/{call}/{self._rank}", answer)
            if call != stale and self._store.check([f"weft/{call}/table"]):
                if answer in (table := bytes(self._store.get(f"weft/{call}/table"))):
                    return table
                stale = call
        raise self._expired("" if call == stale else call)

    def _expired(self, call: str) -> Error:
        if isinstance(loss := self._job_error(), PeerError):
            return PeerError(f"in the default group, {loss}")
        keys = self._answers(call)
        try:
            missing = [rank for rank, key in enumerate(keys) if not self._store.check([key])]
        except RuntimeError:  # Its server gave up first.
            missing = []
        who = f"ranks {missing[:_MOST_NAMED]}" if missing else "some ranks"
        return TimedOutError(
            f"{who if call else 'rank 0'} did not join within {self._seconds:g} s; "
            "see their logs, or raise the timeout"
        )
