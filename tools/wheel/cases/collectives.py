"""Cases for the backend's operations. They never import weft: PyTorch has to find it."""

import gc
import weakref
from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch import Tensor
from torch.distributed import ReduceOp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor

from tools.wheel.cases.support import NEXT, PREVIOUS, RANK, SIZE, eventually, raises
from tools.wheel.cases.world import DEVICE, data, everyones, same, store

_INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64]
_FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
_ARITHMETIC = {
    ReduceOp.SUM: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MAX: torch.maximum,
    ReduceOp.MIN: torch.minimum,
}
_BITWISE = {
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}
Layout = Callable[[Tensor], Tensor]


def _strided(tensor: Tensor) -> Tensor:
    return torch.stack([tensor, torch.zeros_like(tensor)], -1)[..., 0]


def _transposed(tensor: Tensor) -> Tensor:
    return tensor.transpose(0, -1).contiguous().transpose(0, -1).clone()


def _reductions(op: Any, inputs: Tensor, expected: Tensor, layout: Layout = torch.clone) -> None:
    """Each input has a row for each rank."""
    mine = inputs[RANK]
    dist.all_reduce(found := layout(mine), op)
    same(found, expected)
    if not mine.is_complex():
        dist.reduce(found := layout(mine), 1, op)
        same(found, expected if RANK == 1 else mine)
    blank = torch.zeros_like(mine[:1])
    dist.reduce_scatter_tensor(found := layout(blank), layout(mine), op)
    same(found[0], expected[RANK])
    dist.reduce_scatter(found := layout(blank[0]), [layout(row) for row in mine], op)
    same(found, expected[RANK])


def _moves(inputs: Tensor, layout: Layout = torch.clone) -> None:
    mine = inputs[RANK]

    def blanks(like: Tensor) -> list[Tensor]:
        return [layout(torch.zeros_like(like)) for _ in range(SIZE)]

    dist.broadcast(found := layout(mine), SIZE - 1)
    same(found, inputs[-1])
    dist.all_gather(parts := blanks(mine), layout(mine))
    same(parts, list(inputs))
    dist.all_gather_into_tensor(found := layout(torch.zeros_like(inputs)), layout(mine))
    same(found, inputs)
    parts = blanks(mine)
    dist.gather(layout(mine), parts if RANK == 1 else None, 1)
    same(parts, list(inputs) if RANK == 1 else blanks(mine))
    dist.scatter(found := layout(torch.zeros_like(mine)), parts if RANK == 1 else None, 1)
    same(found, mine)
    dist.all_to_all(parts := blanks(mine[0]), [layout(row) for row in mine])
    same(parts, list(inputs[:, RANK]))
    dist.all_to_all_single(found := layout(torch.zeros_like(mine)), layout(mine))
    same(found, inputs[:, RANK])
    sent = dist.isend(layout(mine), NEXT)
    dist.recv(found := layout(torch.zeros_like(mine)), PREVIOUS)
    sent.wait()
    same(found, inputs[PREVIOUS])


def check_every_operator_on_every_dtype() -> None:
    cases = [
        *product([*_FLOATS, *_INTEGERS, torch.bool], _ARITHMETIC.items()),
        *product([*_INTEGERS, torch.bool], _BITWISE.items()),
        *product([torch.complex64, torch.complex128], [(ReduceOp.SUM, torch.add)]),
    ]
    for dtype, (op, fold) in cases:
        inputs = everyones(SIZE, 5, dtype=dtype)
        _reductions(op, inputs, reduce(fold, inputs))
    for dtype in _FLOATS:
        inputs = everyones(SIZE, 5, dtype=dtype)
        _reductions(ReduceOp.AVG, inputs, inputs.sum(0) / SIZE)
        _reductions(dist._make_nccl_premul_sum(0.5), inputs, inputs.sum(0) / 2)


def check_a_scaled_scalar_spares_its_neighbours() -> None:
    for dtype, factor in product(_FLOATS, [2.0, torch.tensor([2.0], device=DEVICE)]):
        row, op = torch.ones(8, dtype=dtype, device=DEVICE), dist._make_nccl_premul_sum(factor)
        dist.all_reduce(row[0], op)
        assert row.tolist() == [2 * SIZE] + 7 * [1], row


def check_split_sizes_may_be_arrays() -> None:
    inputs = everyones(SIZE, 2)
    for sizes in [np.ones(SIZE, int), list(np.ones(SIZE, int)), torch.ones(SIZE, dtype=torch.long)]:
        dist.all_to_all_single(found := 0 * inputs[0], inputs[RANK], sizes, sizes)
        same(found, inputs[:, RANK])
    with raises(ValueError, "all_to_all_single: the split sizes are .* expected integers"):
        dist.all_to_all_single(found, inputs[RANK], np.ones(SIZE), np.ones(SIZE))


def check_a_callback_may_wait_for_a_later_future() -> None:
    if RANK > 0:
        store().wait(["chained"])
    first, second = (dist.all_reduce(torch.ones(1), async_op=True).get_future() for _ in range(2))
    both = first.then(lambda own: own.value()[0] + second.wait()[0])
    store().set("chained", "")
    eventually(both.done)
    assert both.value() == 2 * SIZE


def check_a_barrier_starts_at_once_and_ends_after_earlier_calls() -> None:
    if RANK > 0:
        store().wait(["barrier started"])
    dist.all_gather(found := list(torch.zeros(SIZE, 1)), torch.ones(1), async_op=True)
    barrier = dist.barrier(async_op=True)
    store().set("barrier started", "")
    barrier.wait()
    same(torch.cat(found), torch.ones(SIZE))


def check_every_dtype_moves() -> None:
    for dtype in [*_FLOATS, *_INTEGERS, torch.bool, torch.complex64]:
        _moves(everyones(SIZE, 5, dtype=dtype))


def check_layouts_and_sizes() -> None:
    for layout, shape in product([torch.clone, _strided, _transposed], [(0,), (3, 2), (70_001,)]):
        inputs = everyones(SIZE, *shape)
        _reductions(ReduceOp.SUM, inputs, inputs.sum(0), layout)
        _moves(inputs, layout)
    dist.all_reduce(scalar := torch.tensor(1, device=DEVICE))
    assert scalar == SIZE
    dist.all_reduce(leaf := torch.nn.Parameter(data(RANK, 3, 2).t()))
    same(leaf.data, everyones(3, 2).sum(0).t())
    with torch.inference_mode():
        work = dist.all_reduce(frozen := data(RANK, 3, 2).t(), async_op=True)
    work.get_future().wait()
    same(frozen, leaf.data)


def check_uneven_parts() -> None:
    pieces = [data(rank, rank, 2) for rank in range(SIZE)]
    dist.all_gather(parts := [torch.zeros_like(piece) for piece in pieces], pieces[RANK])
    same(parts, pieces)
    dist.reduce_scatter(found := torch.zeros_like(pieces[RANK]), pieces)
    same(found, SIZE * pieces[RANK])
    expected = [pieces[RANK] + rank for rank in range(SIZE)]
    dist.all_to_all(parts := [0 * part for part in expected], [piece + RANK for piece in pieces])
    same(parts, expected)
    found = 0 * torch.cat(expected)
    dist.all_to_all_single(found, torch.cat(pieces) + RANK, [RANK] * SIZE, list(range(SIZE)))
    same(found, torch.cat(expected))


def check_outputs_may_overlap_inputs() -> None:
    inputs = everyones(SIZE, 3)
    for row in (RANK, NEXT):
        whole = torch.zeros_like(inputs)
        dist.all_gather_into_tensor(whole, whole[row].copy_(inputs[RANK]))
        same(whole, inputs)
        whole = inputs[RANK].clone()
        dist.reduce_scatter_tensor(whole[row], whole)
        same(whole[row], inputs.sum(0)[RANK])
    dist.all_to_all_single(whole := inputs[RANK].clone(), whole)
    same(whole, inputs[:, RANK])


def check_coalesced_forms() -> None:
    inputs = [everyones(SIZE, 2), everyones(SIZE, 3)]
    mine, sums = [own[RANK] for own in inputs], [own.sum(0) for own in inputs]
    dist.all_reduce_coalesced(found := [own.clone() for own in mine], async_op=True).wait()
    same(found, sums)
    dist.all_gather_coalesced(lists := [[0 * own for own in mine] for _ in range(SIZE)], mine)
    same(lists, [[own[rank] for own in inputs] for rank in range(SIZE)])
    for device in (None, DEVICE):
        with dist._coalescing_manager(device=device, async_ops=True) as batch:
            for own in (found := [mine[0].clone(), mine[1].long(), mine[1].clone()]):
                dist.all_reduce(own)
        batch.wait()
        same(found, [sums[0], sums[1].long(), sums[1]])
        with dist._coalescing_manager(device=device):
            for out, own in zip(found := [0 * own for own in inputs], mine, strict=True):
                dist.all_gather_into_tensor(out, own)
        same(found, inputs)
        with dist._coalescing_manager(device=device):
            for out, own in zip(found := [0 * own[0] for own in mine], mine, strict=True):
                dist.reduce_scatter_tensor(out, own)
        same(found, [own[RANK] for own in sums])


def check_sparse_sums() -> None:
    dense = [data(rank, SIZE, 3) for rank in range(SIZE)]
    for rank, own in enumerate(dense):
        own[rank:] = 0
    dist.all_reduce(found := dense[RANK].to_sparse(1))
    same(found.to_dense(), sum(dense))


def check_objects() -> None:
    objects = [{"rank": "x" * rank} for rank in range(SIZE)]
    dist.all_gather_object(found := [None] * SIZE, objects[RANK])
    assert found == objects
    gathered = [None] * SIZE if RANK == 0 else None
    dist.gather_object(objects[RANK], gathered)
    one: list[Any] = [None]
    dist.scatter_object_list(one, gathered)
    assert one == [objects[RANK]]
    dist.broadcast_object_list(one, 1)
    assert one == [objects[1]]
    if RANK == 0:
        dist.send_object_list(objects, SIZE - 1)
    elif RANK == SIZE - 1:
        assert dist.recv_object_list(found := [None] * SIZE, 0) == 0 and found == objects


def check_messages() -> None:
    inputs = everyones(2, 300_000)
    found = torch.zeros_like(inputs[0])
    steps = [dist.P2POp(dist.irecv, found[tag], PREVIOUS, tag=tag) for tag in (1, 0)]
    steps += [dist.P2POp(dist.isend, inputs[RANK, tag], NEXT, tag=tag) for tag in (0, 1)]
    for work in dist.batch_isend_irecv(steps):
        work.wait()
    same(found, inputs[PREVIOUS])
    if RANK > 0:
        dist.send(data(RANK, 3), 0, tag=7)
    else:
        senders = set()
        for _ in range(SIZE - 1):
            senders.add(sender := dist.recv(found[0, :3], tag=7))
            same(found[0, :3], data(sender, 3))
        assert senders == set(range(1, SIZE))
    dist.barrier()


def check_works_and_futures() -> None:
    total = everyones(3, 2).sum(0)
    works = [dist.all_reduce(_strided(data(RANK, 3, 2)) * n, async_op=True) for n in range(30)]
    for n, work in reversed(list(enumerate(works))):
        eventually(work.is_completed)
        assert work.wait() and work.exception() is None
        same(work.result(), [total * n])
        same(work.get_future().value(), [total * n])

    def again(future: Any) -> Tensor:
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    first = dist.all_reduce(data(RANK, 3, 2), async_op=True).get_future()
    same(first.then(again).wait(), SIZE * total)

    dist.all_reduce(unwaited := _strided(data(RANK, 3, 2)), async_op=True)
    dist.barrier()
    same(unwaited, total)
    dist.barrier(async_op=True).wait()


def check_works_keep_no_large_tensors() -> None:
    kept = []
    for step in range(60):
        kept.append(weakref.ref(tensor := data(RANK, 1000)))
        dist.all_reduce(tensor, async_op=step % 2 == 0)
    del tensor
    gc.collect()
    dist.barrier()
    eventually(lambda: not any(own() is not None for own in kept))


def check_functional_collectives() -> None:
    """These reach the backend through C++, which keeps their works for a later wait."""
    inputs, world = everyones(SIZE, 100), dist.group.WORLD
    found = [
        functional.all_reduce(inputs[RANK], "sum", world),
        functional.all_gather_tensor(inputs[RANK], 0, world),
        functional.reduce_scatter_tensor(inputs[RANK], "max", 0, world),
        functional.all_to_all_single(inputs[RANK], None, None, world),
        functional.broadcast(inputs[RANK], 1, world),
    ]
    for _ in range(40):
        dist.barrier()
    gc.collect()
    dist.all_reduce(found[-1])
    expected = [inputs.sum(0), inputs.flatten(0, 1), inputs.amax(0)[RANK, None], inputs[:, RANK]]
    same([own + 0 for own in found], [*expected, SIZE * inputs[1]])


def check_subgroups_and_meshes() -> None:
    half, _ = dist.new_subgroups(SIZE // 2)
    across = dist.new_group(list(range(RANK % 2, SIZE, 2)), use_local_synchronization=True)
    alone, _ = dist.new_subgroups(1)
    for group in [half, across, alone]:
        members = dist.get_process_group_ranks(group)
        dist.all_reduce(found := data(RANK, 4), group=group)
        same(found, everyones(4)[members].sum(0))
        assert dist.get_backend(group) == "weft"
        dist.destroy_process_group(group)
    mesh = init_device_mesh(DEVICE.type, (2, SIZE // 2), mesh_dim_names=("hosts", "ranks"))
    whole = data(0, 7, 6)
    spread = distribute_tensor(whole, mesh, [Shard(0), Shard(1)])
    same(spread.redistribute(mesh, [Shard(1), Replicate()]).full_tensor(), whole)
    same(type(spread).from_local(whole, mesh, [Partial(), Partial()]).full_tensor(), SIZE * whole)
    with raises(ValueError, "all_reduce: a DTensor has no memory of its own"):
        dist.all_reduce(spread)


def check_the_groups_short_forms() -> None:
    world = dist.group.WORLD
    world.allreduce(found := data(RANK, 4)).wait()
    same(found, everyones(4).sum(0))
    world.allreduce([found := data(RANK, 4)], ReduceOp.MAX).wait()
    same(found, everyones(4).amax(0))
    world.broadcast(found := data(RANK, 4), root=1).wait()
    same(found, data(1, 4))
    world.barrier().wait()


def check_refusals_name_the_operation_and_change_nothing() -> None:
    four = data(RANK, 4)
    for call, text in [
        (lambda: dist.all_reduce(four, ReduceOp.BAND), "all_reduce: there is no BAND of"),
        (lambda: dist.all_reduce(four.bool(), ReduceOp.AVG), "all_reduce: there is no AVG of"),
        (lambda: dist.all_reduce(four.to("meta")), "all_reduce: a tensor is on meta"),
        (lambda: dist.all_reduce(four.expand(2, 4)), "all_reduce: an output is an expanded view"),
        (lambda: dist.broadcast(four.to_sparse(), 0), "broadcast: it takes only dense"),
        (lambda: dist.all_gather([four], four), "all_gather: a list has 1 tensors"),
        (lambda: dist.all_gather_into_tensor(four, four), f"tensor: .* expected {4 * SIZE} of"),
        (lambda: dist.all_to_all_single(four, four, [5] * SIZE), "all_to_all_single: .* 4 rows"),
        (lambda: dist.send(four, NEXT, tag=-1), "send: the tag is -1"),
        (lambda: dist.group.WORLD.split_group([0]), "does not support split_group"),
    ]:
        raises(RuntimeError, text, call)
    dist.all_reduce(four)
    same(four, everyones(4).sum(0))


def check_pytorchs_defaults_stay() -> None:
    assert "weft" not in dist.Backend.default_device_backend_map.values()


def check_the_profiler_sees_calls() -> None:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        dist.all_reduce(data(RANK, 4))
    assert "weft:all_reduce" in [event.name for event in profile.events()]
