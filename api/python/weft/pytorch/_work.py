"""What a call returns to PyTorch, whether the caller is Python or C++."""

import sys
import weakref
from collections import deque
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, ClassVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

_SMALL = 256


def seconds(timeout: timedelta | None) -> float | None:
    """PyTorch says "none" with zero or less."""
    return value if timeout is not None and (value := timeout.total_seconds()) > 0 else None


class Work(dist.Work):
    """Subclasses give wait, get_future, is_completed and exception."""

    # C++ can hold a Work without its Python object, and would then wait for ever in the base class.
    # So works that Python drops are kept, without their large tensors. Even a used one is kept a
    # little longer: DDP's join asks for the result of one that it has just waited for.
    _dropped_unused: ClassVar[deque["Work"]] = deque(maxlen=16384)
    _dropped_used: ClassVar[deque["Work"]] = deque(maxlen=16)
    _exiting = staticmethod(sys.is_finalizing)  # By then this module's names may be gone.

    def __init__(self, results: Sequence[Tensor], sender: Any = None) -> None:
        super().__init__()
        self._results: Sequence[Any] = results  # Tensors, or weak references to them.
        self._sender = sender
        self._used = False

    def __del__(self) -> None:
        if self._exiting():
            return
        self._results = [
            weakref.ref(own) if own.is_sparse or own.untyped_storage().nbytes() > _SMALL else own
            for own in self._results
        ]
        (self._dropped_used if self._used else self._dropped_unused).append(self)

    def result(self) -> list[Tensor]:
        found = (own() if isinstance(own, weakref.ref) else own for own in self._results)
        return [tensor for tensor in found if tensor is not None]

    def is_success(self) -> bool:
        return self.exception() is None

    def synchronize(self) -> None:
        self.wait()

    def source_rank(self) -> int:
        if self._sender is None or self._sender.value < 0:
            raise RuntimeError("weft: only a finished receive has a source rank")
        return int(self._sender.value)

    _source_rank = source_rank

    def get_future_result(self) -> Future:
        raise NotImplementedError("weft has no Work.get_future_result; use get_future")

    def block_current_stream(self) -> None:
        self.wait()


class Batch(Work):
    """Several works as one. Calls that are put off to the batch's end return it too."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(())
        self._device = device
        self.parts: list[Work] = []

    def wait(self, timeout: timedelta | None = None) -> bool:
        self._used = True
        for part in self.parts:
            part.wait(timeout)
        return True

    def result(self) -> list[Tensor]:
        return [tensor for part in self.parts for tensor in part.result()]

    def __del__(self) -> None:
        """Only Python makes batches."""

    def is_completed(self) -> bool:
        return all(part.is_completed() for part in self.parts)

    def exception(self) -> Exception | None:
        return next(filter(None, (part.exception() for part in self.parts)), None)

    def get_future(self) -> Future:
        if self._device.type == "cuda":
            self.wait()
            future = Future(devices=[self._device])
            future.set_result(self.result())
            return future
        everything = torch.futures.collect_all([part.get_future() for part in self.parts])
        return everything.then(lambda _: self.wait() and self.result())
