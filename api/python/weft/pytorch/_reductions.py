"""Plans for the operations that reduce, with the types and operators that libweft lacks."""

from collections.abc import Callable, Sequence
from functools import reduce as fold
from typing import Any

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from weft._errors import InvalidArgumentError
from weft._library import OPS, natural
from weft.pytorch._moves import all_gather, expect, one_each
from weft.pytorch._plan import CODES, Plan, elements

_OPS = {
    ReduceOp.SUM: OPS["sum"],
    ReduceOp.PRODUCT: OPS["prod"],
    ReduceOp.MAX: OPS["max"],
    ReduceOp.MIN: OPS["min"],
    ReduceOp.AVG: OPS["avg"],
}
_LOGICAL = {
    **dict.fromkeys([ReduceOp.SUM, ReduceOp.MAX, ReduceOp.BOR], ReduceOp.MAX),
    **dict.fromkeys([ReduceOp.PRODUCT, ReduceOp.MIN, ReduceOp.BAND], ReduceOp.MIN),
}
_BITWISE = {
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}
_WIDENED = (torch.int16, torch.uint16)


def _first(plan: Plan, step: Callable[[], object]) -> None:
    """It comes before the steps that carry a result on to the caller's tensors."""
    plan.afterwards.insert(0, step)


def _bitwise(plan: Plan, name: str, source: Tensor, target: Tensor, op: Any, *root: int) -> None:
    """Ranks that need a result collect all its parts."""
    parts = plan.scratch(plan.size * target.numel(), source.dtype)
    move = {"allreduce": "allgather", "reduce": "gather", "reduce_scatter": "alltoall"}[name]
    plan.call(move, source.data_ptr(), parts.data_ptr(), *elements(source, target.numel()), *root)
    if root in ((), (plan.rank,)):
        rows = parts.view(plan.size, *target.shape)
        _first(plan, lambda: target.copy_(fold(_BITWISE[op], rows)))


def _scaled(source: Tensor, op: Any) -> Tensor:
    factor = torch.as_tensor(op.__getstate__()[1], dtype=torch.float64)
    if factor.numel() != 1:
        raise InvalidArgumentError(f"PREMUL_SUM has {factor.numel()} factors; give one")
    # A product keeps the dtype of an operand with dimensions over that of one without.
    return source.view(-1) * factor.detach().view(())


def _reduce(plan: Plan, name: str, source: Tensor, target: Tensor, op: Any, *root: int) -> None:
    """Both tensors are flat. `op` is a ReduceOp or one of its constants."""
    kind, dtype = getattr(op, "op", op), source.dtype
    parts = plan.size if name == "reduce_scatter" else 1
    expect("the input", source, parts * target.numel(), target)
    if kind in _OPS and dtype in CODES:
        how = (target.numel(), CODES[dtype], _OPS[kind])
        return plan.call(name, source.data_ptr(), target.data_ptr(), *how, *root)

    source, target = source.data, target.data
    is_integer = not (dtype.is_floating_point or dtype.is_complex)
    if dtype == torch.bool and kind in _LOGICAL:
        source, target, op = source.view(torch.uint8), target.view(torch.uint8), _LOGICAL[kind]
    elif is_integer and kind in _BITWISE:
        return _bitwise(plan, name, source, target, kind, *root)
    elif dtype.is_complex and kind in (ReduceOp.SUM, ReduceOp.AVG, ReduceOp.PREMUL_SUM):
        source, target = torch.view_as_real(source), torch.view_as_real(target)
    elif dtype.is_floating_point and kind == ReduceOp.PREMUL_SUM:
        source, op = _scaled(source, op), ReduceOp.SUM
    elif dtype in _WIDENED and kind in _OPS:
        narrow, wide = target, torch.empty_like(target, dtype=torch.int32)
        source, target = source.int(), wide
        if root in ((), (plan.rank,)):
            _first(plan, lambda: narrow.copy_(wide))
    else:
        raise InvalidArgumentError(f"there is no {kind.name} of {dtype}; convert the tensor")
    plan.held += (source, target)
    return _reduce(plan, name, source, target, op, *root)


def all_reduce(plan: Plan, tensor: Tensor, op: Any) -> None:
    flat = plan.update(tensor)
    _reduce(plan, "allreduce", flat, flat, op)


def all_reduce_coalesced(plan: Plan, tensors: Sequence[Tensor], op: Any) -> None:
    for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
        alike = [tensor for tensor in tensors if tensor.dtype == dtype]
        if len(alike) == 1:
            all_reduce(plan, alike[0], op)
        else:
            flat = plan.write_all(alike, plan.read_all(alike))
            _reduce(plan, "allreduce", flat, flat, op)
    plan.results[:] = tensors


def reduce(plan: Plan, tensor: Tensor, op: Any, root: int) -> None:
    flat = plan.update(tensor) if natural("the root", root) == plan.rank else plan.read(tensor)
    _reduce(plan, "reduce", flat, flat, op, root)
    plan.results[:] = [tensor]


def reduce_scatter_flat(
    plan: Plan, outputs: Sequence[Tensor], inputs: Sequence[Tensor], op: Any
) -> None:
    for output, tensor in zip(outputs, inputs, strict=True):
        expect("the input", tensor, plan.size * output.numel(), output)
        target = plan.write(output)
        source = plan.apart(plan.read(tensor), target, -plan.rank * target.nbytes)
        _reduce(plan, "reduce_scatter", source, target, op)


def reduce_scatter(plan: Plan, output: Tensor, inputs: Sequence[Tensor], op: Any) -> None:
    lengths = one_each(plan, inputs)
    expect("the output", output, lengths[plan.rank], inputs[plan.rank])
    source, target = plan.read_all(inputs), plan.write(output)
    if len(set(lengths)) == 1:
        return _reduce(plan, "reduce_scatter", source, target, op)
    for root, part in enumerate(source.split(lengths)):
        _reduce(plan, "reduce", part, target if root == plan.rank else part, op, root)
    return None


def all_reduce_sparse(plan: Plan, tensor: Tensor, counts: Sequence[int]) -> None:
    """Sums a COO tensor, of which each rank has so many entries."""
    indices, values = tensor._indices().t(), tensor._values()
    lists = [[own.new_empty(n, *own.shape[1:]) for n in counts] for own in (indices, values)]
    all_gather(plan, lists, [indices, values])
    plan.results[:] = [tensor]

    def add_up() -> None:
        with torch.inference_mode(tensor.is_inference()), torch.no_grad():
            entries = torch.cat(lists[0]).t(), torch.cat(lists[1])
            total = torch.sparse_coo_tensor(*entries, tensor.shape, check_invariants=True)
            tensor.copy_(total.coalesce())

    plan.afterwards.append(add_up)
