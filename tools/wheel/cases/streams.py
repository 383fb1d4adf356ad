"""Cases that only CUDA tensors have."""

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional

from tools.wheel.cases.support import NEXT, PREVIOUS, RANK, SIZE, raises
from tools.wheel.cases.world import DEVICE, data, everyones, same, store

_CYCLES = 200_000_000


def check_calls_keep_the_order_of_their_streams() -> None:
    source, expected = data(RANK, 2**20), everyones(2**20).sum(0)
    producer, consumer, tensor = torch.cuda.Stream(), torch.cuda.Stream(), 0 * source
    torch.cuda.synchronize()
    with torch.cuda.stream(producer):
        torch.cuda._sleep(_CYCLES)
        work = dist.all_reduce(tensor.copy_(source), async_op=True)
    with torch.cuda.stream(consumer):
        work.wait()
        same(tensor, expected)


def check_a_wait_does_not_block_the_thread() -> None:
    """The others make their call only once rank 0 is past its wait."""
    tensor, expected = data(RANK, 4), everyones(4).sum(0)
    dist.all_reduce(tensor.clone())
    if RANK > 0:
        store().wait(["enqueued"])
    dist.all_reduce(tensor)
    store().set("enqueued", "")
    same(tensor, expected)


def check_dropped_inputs_are_not_reused_early() -> None:
    source, expected = data(RANK, 2**20), everyones(2**20)
    found = torch.zeros_like(expected)
    if RANK == 1:
        torch.cuda._sleep(_CYCLES)
    work = dist.all_gather_into_tensor(found, source.clone(), async_op=True)
    for _ in range(4):
        torch.zeros_like(source)
    work.wait()
    same(found, expected)


def check_a_functional_result_is_awaited_on_the_callers_stream() -> None:
    source, expected, other = data(RANK, 2**20), everyones(2**20).sum(0), dist.new_group()
    found = torch.zeros(SIZE, 2**20, device=DEVICE)
    for group in (None, other):
        dist.all_reduce(source.clone(), group=group)
    if RANK == 1:
        torch.cuda._sleep(_CYCLES)
    total = functional.all_reduce(source, "sum", dist.group.WORLD)
    work = dist.all_gather_into_tensor(found, total, other, async_op=True)
    same(total + 0, expected)
    work.wait()
    same(found, expected.expand_as(found))


def check_graphs() -> None:
    tensor, graph = data(RANK, 1000), torch.cuda.CUDAGraph()
    dist.all_reduce(tensor)
    with torch.cuda.graph(graph):
        dist.all_reduce(tensor)
    for _ in range(2):
        graph.replay()
    same(tensor, everyones(1000).sum(0) * SIZE**2)


def check_a_receive_does_not_hold_up_a_send() -> None:
    mine, expected = data(RANK, 2**20), data(PREVIOUS, 2**20)
    found = torch.zeros_like(mine)
    for work in [dist.irecv(found, PREVIOUS), dist.isend(mine, NEXT)]:
        work.wait()
    same(found, expected)


def check_cpu_and_gpu_calls_mix() -> None:
    tensors = [data(RANK, 1000).to(device) for device in [DEVICE, "cpu"] * 3]
    for work in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
        work.wait()
    same([tensor.to(DEVICE) for tensor in tensors], [everyones(1000).sum(0)] * 6)
    with raises(ValueError, "put them on one device"):
        dist.all_gather([tensors[1]] * SIZE, tensors[0])


def check_the_module_takes_gpu_arrays() -> None:
    import weft

    def exchange(mine: bytes) -> list[bytes]:
        dist.all_gather_object(parts := [b""] * SIZE, mine)
        return parts

    with weft.Communicator(RANK, SIZE, exchange=exchange) as comm:
        comm.allreduce(tensor := data(RANK, 1000, dtype=torch.bfloat16))
    same(tensor, everyones(1000, dtype=torch.bfloat16).sum(0))
