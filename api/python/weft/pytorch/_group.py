"""The process group. It only translates: PyTorch's methods, under each release's names, to plans.

It subclasses ProcessGroup, not Backend, since only that can be done from Python before 2.14.
"""

import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NoReturn

import torch
import torch.distributed as dist
from torch import Tensor

from weft._errors import Error, InvalidArgumentError, TimedOutError
from weft._join import join
from weft._library import Compress
from weft._registration import DEVICES, NAME
from weft.pytorch import _moves, _reductions
from weft.pytorch._engine import CPU, Engine
from weft.pytorch._link import Link, describe, translate
from weft.pytorch._meeting import Meeting
from weft.pytorch._work import Work, seconds

Tensors = Sequence[Tensor]
_ROLL_CALL_TAG = 2**31 - 1


@dataclass(frozen=True)
class Options:
    """For the `pg_options` of init_process_group and new_group."""

    compress: Compress | None = None  # By default, WEFT_COMPRESS.


@dataclass(frozen=True)
class _Abilities:
    """What PyTorch asks of the backend behind a group."""

    supports_coalescing: bool
    supports_splitting = supports_shrinking = supports_tensor_alloc = False
    supports_time_estimate = False

    def name(self) -> str:
        return NAME


def refuse_mixture(backends: Mapping[str, str]) -> None:
    if others := sorted(set(backends.values()) - {NAME}):
        raise InvalidArgumentError(
            f'weft cannot share a group with {others[0]}; name only "weft", which serves CPU and '
            f'CUDA tensors, and make another group with new_group(backend="{others[0]}")'
        )


def _only(operation: str, tensors: Any) -> Any:
    """PyTorch's methods take a list with one entry, and most of them the entry alone too."""
    if isinstance(tensors, Tensor):
        return tensors
    if len(tensors) != 1:
        raise InvalidArgumentError(f"weft {operation}: got {len(tensors)} tensors; pass one")
    return tensors[0]


def _by_rank(operation: str, tensors: Any) -> Any:
    """A list with a tensor for each rank, which may come inside another."""
    return _only(operation, tensors) if tensors and isinstance(tensors[0], list) else tensors


def _op(opts: Any, op: Any = None) -> Any:
    """Short forms give the operator itself, or nothing."""
    chosen = getattr(opts, "reduceOp", opts) if op is None else op
    return dist.ReduceOp.SUM if chosen is None else chosen


def _root(opts: Any, root: int | None) -> int:
    return getattr(opts, "rootRank", opts or 0) if root is None else root


def _device(tensors: Tensors) -> torch.device:
    return tensors[0].device if tensors else CPU


def _job_error() -> Error | None:
    world = dist.group.WORLD
    return world._engine.link.handle.error() if isinstance(world, ProcessGroupWeft) else None


def _unsupported(operation: str, instead: str) -> Any:
    def method(*_: object, **__: object) -> NoReturn:
        raise NotImplementedError(f"weft does not support {operation}; {instead}")

    return method


class ProcessGroupWeft(dist.ProcessGroup):
    def __init__(self, place: Any, options: Options | None) -> None:
        rank, size, timeout = place.group_rank, place.group_size, place.timeout.total_seconds()
        super().__init__(rank, size)
        if not isinstance(options, Options | None):
            raise InvalidArgumentError(
                f"weft: pg_options is a {type(options).__name__}; pass a weft.pytorch.Options"
            )
        self._store, self._name, self._description = place.store, str(place.group_id), ""
        where = describe(self._name, place.global_ranks_in_group)
        try:
            handle = join(
                rank,
                size,
                name=self._name,
                timeout=timeout,
                compress=(options or Options()).compress,
                exchange=Meeting(place.store, rank, size, timeout, _job_error).exchange,
            )
        except Error as error:
            raise translate("could not make a group", error, where) from error
        self._engine = Engine(Link(handle, where, timeout))
        self._run = self._engine.run
        for device in DEVICES:
            self._register_backend(torch.device(device), self.BackendType.CUSTOM, None)

    # The base class would ask a Backend for these.

    def getBackendName(self) -> str:  # noqa: N802
        return NAME

    def getGroupName(self) -> str:  # noqa: N802
        return self._name

    def setGroupName(self, name: str) -> None:  # noqa: N802
        self._name = name

    def getGroupDesc(self) -> str:  # noqa: N802
        return self._description

    def setGroupDesc(self, description: str) -> None:  # noqa: N802
        self._description = description

    name = _get_backend_name = getBackendName
    group_name, group_desc = property(getGroupName), property(getGroupDesc)
    _set_group_name, _set_group_desc = setGroupName, setGroupDesc

    def _get_backend(self, device: torch.device) -> _Abilities:
        # PyTorch 2.6 shuts down only NCCL, and this is all that another group sees of its end.
        if sys._getframe(1).f_code.co_name == "_shutdown_backend":
            self.shutdown()
        return _Abilities(supports_coalescing=device.type == "cuda")

    def get_group_store(self) -> Any:
        return self._store

    def _has_hooks(self) -> bool:
        return False

    def set_timeout(self, timeout: timedelta) -> None:
        if (value := seconds(timeout)) is None:
            raise InvalidArgumentError(f"weft set_timeout: got {timeout}; give a time above 0")
        self._engine.link.timeout = value

    def abort(self) -> None:
        """Fails the group on every rank, and ends calls that other threads wait in."""
        self._engine.link.handle.abort()

    def shutdown(self) -> None:
        self._engine.close()

    def step(self) -> None:
        """Marks the end of a training step, for Weft's step counters."""
        self._engine.link.handle.step()

    def start_coalescing(self, device: torch.device) -> None:
        self._engine.begin_batch(device)

    def end_coalescing(self, device: torch.device) -> Work:
        return self._engine.end_batch()

    _start_coalescing, _end_coalescing = start_coalescing, end_coalescing

    split_group = splitGroup = _unsupported("split_group", "use new_group")  # noqa: N815
    merge_remote_group = _unsupported("merge_remote_group", "use new_group")
    _register_on_completion_hook = _unsupported("completion hooks", "use Work.get_future")

    # Reductions.

    def allreduce(self, tensors: Any, opts: Any = None, *, op: Any = None) -> Work:
        tensor, op = _only("all_reduce", tensors), _op(opts, op)
        if tensor.is_sparse:
            return self._allreduce_sparse(tensor, opts, op)
        return self._run("all_reduce", tensor.device, opts, _reductions.all_reduce, tensor, op)

    def _allreduce_sparse(self, tensor: Tensor, opts: Any, op: Any) -> Work:
        if getattr(op, "op", op) != dist.ReduceOp.SUM:
            raise InvalidArgumentError("weft all_reduce: sparse tensors can only be summed")
        mine = torch.tensor([tensor._nnz(), tensor.sparse_dim(), hash(tensor.shape)], device=CPU)
        everyones = mine.new_empty(self.size(), len(mine))
        self._run("all_reduce", CPU, opts, _moves.all_gather_flat, [everyones], [mine]).wait()
        if (everyones[:, 1:] != mine[1:]).any():
            raise InvalidArgumentError("weft all_reduce: the ranks' sparse tensors differ in shape")
        planner, counts = _reductions.all_reduce_sparse, everyones[:, 0].tolist()
        return self._run("all_reduce", tensor.device, opts, planner, tensor, counts)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        planner = _reductions.all_reduce_coalesced
        return self._run(
            "all_reduce_coalesced", _device(tensors), opts, planner, tensors, _op(opts)
        )

    def reduce(
        self, tensors: Any, opts: Any = None, op: Any = None, *, root: int | None = None
    ) -> Work:
        tensor, root = _only("reduce", tensors), _root(opts, root)
        op = _op(None if isinstance(opts, int) else opts, op)
        return self._run("reduce", tensor.device, opts, _reductions.reduce, tensor, op, root)

    def reduce_scatter(
        self, outputs: Any, inputs: Any, opts: Any = None, *, op: Any = None
    ) -> Work:
        name, planner = "reduce_scatter", _reductions.reduce_scatter
        output, inputs = _only(name, outputs), _by_rank(name, inputs)
        return self._run(name, output.device, opts, planner, output, inputs, _op(opts, op))

    def reduce_scatter_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([output], [tensor], opts)

    def reduce_scatter_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        name, planner = "reduce_scatter_tensor", _reductions.reduce_scatter_flat
        return self._run(name, _device(outputs), opts, planner, outputs, inputs, _op(opts))

    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced

    # Collectives that only move data.

    def broadcast(self, tensors: Any, opts: Any = None, *, root: int | None = None) -> Work:
        tensor, root = _only("broadcast", tensors), _root(opts, root)
        return self._run("broadcast", tensor.device, opts, _moves.broadcast, tensor, root)

    def allgather(self, outputs: Any, inputs: Any, opts: Any = None) -> Work:
        outputs, tensor = _by_rank("all_gather", outputs), _only("all_gather", inputs)
        return self._run("all_gather", tensor.device, opts, _moves.all_gather, [outputs], [tensor])

    def allgather_coalesced(
        self, outputs: Sequence[Tensors], inputs: Tensors, opts: Any = None
    ) -> Work:
        """`outputs` has a list for each rank."""
        name = "all_gather_coalesced"
        if any(len(own) != len(inputs) for own in outputs) or not outputs:
            raise InvalidArgumentError(f"weft {name}: give each rank {len(inputs)} outputs")
        lists = list(zip(*outputs, strict=True))
        return self._run(name, _device(inputs), opts, _moves.all_gather, lists, inputs)

    def all_gather_single(self, output: Tensor, tensor: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [tensor], opts)

    def all_gather_single_coalesced(
        self, outputs: Tensors, inputs: Tensors, opts: Any = None
    ) -> Work:
        name = "all_gather_into_tensor"
        return self._run(name, _device(inputs), opts, _moves.all_gather_flat, outputs, inputs)

    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced

    def gather(
        self, outputs: Any, inputs: Any, opts: Any = None, *, root: int | None = None
    ) -> Work:
        outputs = outputs if isinstance(outputs, Tensor) else _by_rank("gather", outputs)
        tensor, root = _only("gather", inputs), _root(opts, root)
        return self._run("gather", tensor.device, opts, _moves.gather, outputs, tensor, root)

    gather_single = gather_into_tensor = gather

    def scatter(
        self, outputs: Any, inputs: Any, opts: Any = None, *, root: int | None = None
    ) -> Work:
        output, inputs = _only("scatter", outputs), _by_rank("scatter", inputs)
        root = _root(opts, root)
        return self._run("scatter", output.device, opts, _moves.scatter, output, inputs, root)

    def alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any = None) -> Work:
        return self._run("all_to_all", _device(inputs), opts, _moves.all_to_all, outputs, inputs)

    def all_to_all_single(
        self,
        output: Tensor,
        tensor: Tensor,
        received: Sequence[int],
        sent: Sequence[int],
        opts: Any = None,
    ) -> Work:
        name, planner = "all_to_all_single", _moves.all_to_all_flat
        return self._run(name, tensor.device, opts, planner, output, tensor, received, sent)

    alltoall_base = all_to_all_single

    def barrier(self, opts: Any = None) -> Work:
        return self._engine.barrier(opts)

    def monitored_barrier(self, timeout: timedelta, wait_all_ranks: bool = False) -> None:
        """Rank 0 names all the ranks that did not come in time."""
        deadline, link = time.monotonic() + timeout.total_seconds(), self._engine.link
        if self.rank() > 0:
            self.send([torch.empty(0, device=CPU)], 0, _ROLL_CALL_TAG).wait()
        else:
            calls = {
                rank: self.recv([torch.empty(0, device=CPU)], rank, _ROLL_CALL_TAG)
                for rank in range(1, self.size())
            }
            if late := [r for r, w in calls.items() if not w._settle(deadline - time.monotonic())]:
                link.give_up(
                    TimedOutError(
                        f"ranks {late} did not reach monitored_barrier "
                        f"within {timeout.total_seconds():g} s"
                    )
                )
        self.barrier().wait()

    # Between two ranks.

    def send(self, tensors: Any, peer: int, tag: int = 0) -> Work:
        tensor, route = _only("send", tensors), ("to", peer, tag)
        return self._run("send", tensor.device, None, _moves.send, tensor, peer, tag, route=route)

    def recv(self, tensors: Any, peer: int | None, tag: int = 0) -> Work:
        tensor, route = _only("recv", tensors), ("from", peer, tag)
        if peer is None and tensor.is_cuda:
            return self._run("recv", CPU, None, _moves.recv_through_host, tensor, tag)
        return self._run("recv", tensor.device, None, _moves.recv, tensor, peer, tag, route=route)

    def recv_anysource(self, tensors: Any, tag: int = 0) -> Work:
        return self.recv(tensors, None, tag)

    recvAnysource = recv_anysource  # noqa: N815
