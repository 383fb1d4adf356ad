"""Turns a group's operations into works, on the device that their tensors are on."""

import time
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import torch

from weft import _handle
from weft._errors import Error, InvalidArgumentError
from weft.pytorch import _moves
from weft.pytorch._gpu import Gpu, Mark
from weft.pytorch._host import Host
from weft.pytorch._link import Link
from weft.pytorch._plan import Plan, await_inputs
from weft.pytorch._work import Batch, Work, seconds

CPU = torch.device("cpu")
# Fills the plan that it is given first.
Planner = Callable[..., None]


class Engine:
    def __init__(self, link: Link) -> None:
        self.link, self._host = link, Host(link)
        self._gpu: Gpu | None = None
        self._batch: Batch | None = None
        self._receives: list[Callable[[], Work]] = []  # Put off to the end of the batch.

    def run(
        self,
        operation: str,
        device: torch.device,
        opts: Any,
        planner: Planner,
        *arguments: Any,
        route: Hashable = None,
    ) -> Work:
        """Calls with different routes may pass each other. That of collectives is None."""
        handle = self.link.handle
        if device.type == "cuda" and not handle.forked:
            await_inputs(arguments)  # A plan is made on a side stream, which is too late.
        plan = Plan(handle.rank, handle.size, device)
        timeout = seconds(getattr(opts, "timeout", None))
        start = partial(self._start, operation, plan, partial(planner, plan, *arguments), timeout)
        if self._batch is not None and operation == "recv" and device.type == "cuda":
            # Streams may share a queue of the GPU's, where a receive would hold up later sends.
            self._receives.append(partial(start, route))
            return self._batch
        if torch.autograd._profiler_enabled():
            with torch.profiler.record_function(f"weft:{operation}"):
                return start(route)
        return start(route)

    def _start(
        self,
        operation: str,
        plan: Plan,
        make: Callable[[], None],
        timeout: float | None,
        route: Hashable,
    ) -> Work:
        work: Work
        try:
            self.link.handle.refuse_if_forked()
            if plan.device == CPU:
                make()
                work = self._host.start(operation, plan, timeout)
            else:
                work = self._gpu_for(plan.device).start(operation, plan, make, timeout, route)
        except Error as error:
            explained = self.link.explain(operation, error)
            raise type(explained)(*explained.args) from explained.__cause__
        if self._batch is not None:
            self._batch.parts.append(work)
        return work

    def _gpu_for(self, device: torch.device) -> Gpu:
        if device.type != "cuda":
            raise InvalidArgumentError(f"a tensor is on {device}; move it to the CPU or to CUDA")
        if self._gpu is None:
            self._gpu = Gpu(self.link, device)
        if device != self._gpu.device:
            raise InvalidArgumentError(
                f"a tensor is on {device}, but this group uses {self._gpu.device}; "
                "make a group for each GPU"
            )
        return self._gpu

    def begin_batch(self, device: torch.device) -> None:
        self._batch, self._receives = Batch(device), []

    def end_batch(self) -> Work:
        if (batch := self._batch) is None:
            raise InvalidArgumentError("weft end_coalescing: no batch was started")
        try:
            for start in self._receives:
                start()
        finally:
            self._batch, self._receives = None, []
        return batch

    def barrier(self, opts: Any) -> Work:
        """Its work ends after the collectives so far, and what the current stream holds."""
        earlier: list[_handle.Settles] = [
            work for work in self._host.collectives() if work.operation != "barrier"
        ]
        if self._gpu is not None and not self.link.handle.forked:
            earlier.append(mark := Mark(self.link, self._gpu.device))
            # If PyTorch says that the caller will block anyway, peers wait for this stream too.
            timeout = seconds(getattr(opts, "timeout", None)) or self.link.timeout
            if not getattr(opts, "asyncOp", True) and not mark._settle(timeout):
                self.link.expire("barrier", timeout)
        return self.run("barrier", CPU, opts, _moves.barrier, earlier)

    def close(self) -> None:
        """Collectives get their timeout to end. Sends and receives may have no match."""
        if self.link.handle.forked:
            return
        deadline = time.monotonic() + _handle.grace()
        if _handle.grace():
            for work in self._host.collectives():
                work.finish()
        if self._gpu is not None:
            self._gpu.drain(self.link.timeout if _handle.grace() else 0)
        self.link.handle.close(deadline - time.monotonic())
        self._host.unfinished.sweep()
