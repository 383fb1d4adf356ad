"""What a group's works share: its communicator, its timeout and how its errors read."""

from collections.abc import Sequence

import torch.distributed as dist

from weft._errors import Error, InvalidArgumentError, TimedOutError
from weft._handle import Handle

_MOST_LISTED = 64


def describe(name: str, global_ranks: Sequence[int]) -> str:
    """libweft's messages count ranks within the group."""
    if list(global_ranks) == list(range(len(global_ranks))):
        return ""
    listed = ", ".join(map(str, global_ranks[:_MOST_LISTED]))
    more = ", ..." if len(global_ranks) > _MOST_LISTED else ""
    return f" (in group {name}, whose ranks 0, 1, ... are the global ranks {listed}{more})"


def translate(operation: str, error: Error, where: str) -> Exception:
    kind = (
        InvalidArgumentError if isinstance(error, InvalidArgumentError) else dist.DistBackendError
    )
    translated: Exception = kind(f"weft {operation}: {error}{where}")
    translated.__cause__ = None if kind is InvalidArgumentError else type(error)(*error.args)
    return translated


class Link:
    def __init__(self, handle: Handle, where: str, timeout: float) -> None:
        self.handle, self.timeout, self._where = handle, timeout, where
        self._cause: Error | None = None

    def give_up(self, cause: Error) -> None:
        """Aborts. Peers read "rank N aborted: CAUSE", and errors here have the cause's type."""
        if self.handle.error() is None:
            self._cause = type(cause)(f"this rank aborted: {cause}")
            self.handle.abort(str(cause))

    def expire(self, operation: str, seconds: float) -> None:
        self.give_up(
            TimedOutError(
                f"{operation} reached its timeout of {seconds:g} s; "
                "see that every rank makes the call, or raise the timeout"
            )
        )

    def explain(self, operation: str, error: Error) -> Exception:
        refused = isinstance(error, InvalidArgumentError)
        return translate(operation, error if refused else self._cause or error, self._where)
