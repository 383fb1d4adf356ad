"""Plans for the operations that only move data. Lists have a tensor for each rank."""

import operator
from collections.abc import Sequence
from ctypes import c_int, c_size_t
from typing import Any

import torch
from torch import Tensor

from weft._errors import InvalidArgumentError
from weft._handle import Settles
from weft._library import natural
from weft.pytorch._plan import Plan, elements


def expect(what: str, tensor: Tensor, count: int, like: Tensor) -> None:
    if tensor.numel() != count or tensor.dtype != like.dtype:
        raise InvalidArgumentError(
            f"{what} has {tensor.numel()} elements of {tensor.dtype}; "
            f"expected {count} of {like.dtype}"
        )


def one_each(plan: Plan, tensors: Sequence[Tensor]) -> list[int]:
    """Their lengths."""
    if len(tensors) != plan.size:
        raise InvalidArgumentError(
            f"a list has {len(tensors)} tensors; expected one for each of {plan.size} ranks"
        )
    return [tensor.numel() for tensor in tensors]


def _alike(plan: Plan, tensors: Sequence[Tensor], like: Tensor) -> None:
    one_each(plan, tensors)
    for tensor in tensors:
        expect("a tensor of the list", tensor, like.numel(), like)


def _alltoallv(
    plan: Plan,
    target: Tensor,
    received: Sequence[int],
    source: Tensor,
    sent: Sequence[int],
    offsets: Any = None,
) -> None:
    expect("the input", source, sum(sent) if offsets is None else max(sent), source)
    expect("the output", target, sum(received), source)
    width, code = elements(source, 1)
    counts = [(c_size_t * plan.size)(*(n * width for n in side)) for side in (sent, received)]
    plan.call(
        "alltoallv", source.data_ptr(), counts[0], offsets, target.data_ptr(), counts[1], None, code
    )


def _collect(plan: Plan, name: str, target: Tensor, tensor: Tensor, *root: int) -> None:
    expect("the output", target, plan.size * tensor.numel(), tensor)
    source = plan.apart(plan.read(tensor), target, plan.rank * tensor.nbytes)
    plan.call(name, source.data_ptr(), target.data_ptr(), *elements(source, source.numel()), *root)


def barrier(plan: Plan, earlier: Sequence[Settles]) -> None:
    plan.earlier = earlier
    plan.call("barrier")


def broadcast(plan: Plan, tensor: Tensor, root: int) -> None:
    if natural("the root", root) == plan.rank:
        flat = plan.read(tensor)
        plan.results.append(tensor)
    else:
        flat = plan.write(tensor)
    plan.call("broadcast", flat.data_ptr(), flat.data_ptr(), *elements(flat, flat.numel()), root)


def all_gather_flat(plan: Plan, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
    for output, tensor in zip(outputs, inputs, strict=True):
        _collect(plan, "allgather", plan.write(output), tensor)


def all_gather(plan: Plan, lists: Sequence[Sequence[Tensor]], inputs: Sequence[Tensor]) -> None:
    for outputs, tensor in zip(lists, inputs, strict=True):
        lengths = one_each(plan, outputs)
        expect("the input", tensor, lengths[plan.rank], outputs[plan.rank])
        target = plan.write_all(outputs)
        if len(set(lengths)) == 1:
            _collect(plan, "allgather", target, tensor)
        else:
            sent, from_the_start = [tensor.numel()] * plan.size, (c_size_t * plan.size)()
            _alltoallv(plan, target, lengths, plan.read(tensor), sent, from_the_start)


def gather(plan: Plan, outputs: Tensor | Sequence[Tensor], tensor: Tensor, root: int) -> None:
    if natural("the root", root) != plan.rank:
        source = plan.read(tensor)
        plan.call("gather", source.data_ptr(), None, *elements(source, source.numel()), root)
    elif isinstance(outputs, Tensor):
        _collect(plan, "gather", plan.write(outputs), tensor, root)
    else:
        _alike(plan, outputs, tensor)
        _collect(plan, "gather", plan.write_all(outputs), tensor, root)


def scatter(plan: Plan, output: Tensor, inputs: Sequence[Tensor], root: int) -> None:
    source = None
    if natural("the root", root) == plan.rank:
        _alike(plan, inputs, output)
        source = plan.read_all(inputs).data_ptr()
    target = plan.write(output)
    plan.call("scatter", source, target.data_ptr(), *elements(target, target.numel()), root)


def _sizes(given: Any) -> list[int]:
    """From any sequence of integers, such as an array or a tensor."""
    try:
        sizes = given.tolist() if hasattr(given, "tolist") else given
        return [] if sizes is None else [operator.index(size) for size in sizes]
    except TypeError:
        raise InvalidArgumentError(f"the split sizes are {given!r}; expected integers") from None


def _split(plan: Plan, what: str, tensor: Tensor, rows: Sequence[int]) -> list[int]:
    """The elements for each rank."""
    total = tensor.shape[0] if tensor.dim() else 1
    rows = rows or [total // plan.size] * plan.size
    if len(rows) != plan.size or min(rows) < 0 or sum(rows) != total:
        raise InvalidArgumentError(
            f"the {what} has {total} rows, split as {list(rows)}; "
            f"expected {plan.size} sizes that add up to that"
        )
    return [count * (tensor.numel() // max(total, 1)) for count in rows]


def all_to_all_flat(
    plan: Plan, output: Tensor, tensor: Tensor, received: Sequence[int], sent: Sequence[int]
) -> None:
    received, sent = _sizes(received), _sizes(sent)
    lengths = _split(plan, "output", output, received), _split(plan, "input", tensor, sent)
    target = plan.write(output)
    source = plan.apart(plan.read(tensor), target)
    if received or sent:
        _alltoallv(plan, target, lengths[0], source, lengths[1])
    else:
        expect("the output", target, source.numel(), source)
        part = elements(source, source.numel() // plan.size)
        plan.call("alltoall", source.data_ptr(), target.data_ptr(), *part)


def all_to_all(plan: Plan, outputs: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
    received, sent = one_each(plan, outputs), one_each(plan, inputs)
    _alltoallv(plan, plan.write_all(outputs), received, plan.read_all(inputs), sent)


def send(plan: Plan, tensor: Tensor, peer: int, tag: int) -> None:
    flat, route = plan.read(tensor), (natural("the peer", peer), natural("the tag", tag))
    plan.call("send", flat.data_ptr(), *elements(flat, flat.numel()), *route)


def recv(plan: Plan, tensor: Tensor, peer: int | None, tag: int) -> None:
    flat = plan.write(tensor)
    plan.sender = c_int(-1 if peer is None else natural("the peer", peer))
    message = (flat.data_ptr(), *elements(flat, flat.numel()))
    plan.call(
        "recv_any" if peer is None else "recv", *message, plan.sender, natural("the tag", tag)
    )


def recv_through_host(plan: Plan, tensor: Tensor, tag: int) -> None:
    """A stream cannot receive from an unknown rank."""
    staged, stream = (
        torch.empty_like(tensor, device="cpu"),
        torch.cuda.current_stream(tensor.device),
    )
    recv(plan, staged, None, tag)
    plan.results[:] = [tensor]

    def upload() -> None:
        with torch.cuda.stream(stream):
            tensor.data.copy_(staged)

    plan.afterwards.append(upload)
