"""Every torch.distributed collective, compared bit for bit with a result worked out on the CPU."""

import ctypes
from collections.abc import Iterator
from functools import cache

import torch
import torch.distributed as dist
from torch import Tensor

TYPES = (torch.float32, torch.bfloat16, torch.float16, torch.int64)
COUNTS = (1, 1000, 262147)


@cache
def _lacks_all_to_all() -> bool:
    """Whether NCCL is older than 2.28. PyTorch would name the version that it was built with."""
    code = ctypes.c_int()
    try:
        ctypes.CDLL("libnccl.so.2").ncclGetVersion(ctypes.byref(code))
    except OSError:  # It is linked into PyTorch, which then knows what it has.
        return False
    return code.value < 22800


def all_to_all_single(out: Tensor, data: Tensor) -> None:
    """Given the splits, PyTorch uses sends and receives, which every NCCL has."""
    size = dist.get_world_size()
    splits = [len(data) // size] * size if _lacks_all_to_all() else None
    dist.all_to_all_single(out, data, splits, splits)


def reductions(inputs: Tensor, mine: Tensor) -> Iterator[tuple[str, Tensor, Tensor]]:
    size = len(inputs)
    expected = {
        "SUM": inputs.sum(0),
        "PRODUCT": inputs.prod(0),
        "MAX": inputs.amax(0),
        "MIN": inputs.amin(0),
    }
    # NCCL multiplies by 1/size first, which only a power of two survives exactly.
    if inputs.is_floating_point() and size & (size - 1) == 0:
        expected["AVG"] = inputs.sum(0) / size
    for name, result in expected.items():
        data = mine.clone()
        dist.all_reduce(data, getattr(dist.ReduceOp, name))
        yield f"all_reduce {name}", data, result


def collectives(inputs: Tensor, gpu: torch.device) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Yields a name, a result and what it should be. inputs[a][b] is what rank a has for rank b."""
    rank, size = dist.get_rank(), dist.get_world_size()
    root, before, after = size - 1, (rank - 1) % size, (rank + 1) % size
    mine = inputs[rank].to(gpu)
    yield from reductions(inputs[:, 0], mine[0])

    def blank(*shape: int) -> Tensor:
        return torch.full((*shape, inputs.shape[2]), 99, dtype=inputs.dtype).to(gpu)

    dist.broadcast(out := mine[0].clone(), root)
    yield "broadcast", out, inputs[root, 0]
    dist.reduce(out := mine[0].clone(), root)
    if rank == root:
        yield "reduce", out, inputs[:, 0].sum(0)
    dist.all_gather_into_tensor((out := blank(size)).view(-1), mine[0])
    yield "all_gather_into_tensor", out, inputs[:, 0]
    dist.all_gather(list(out := blank(size)), mine[1])
    yield "all_gather", out, inputs[:, 1]
    dist.reduce_scatter_tensor(out := blank(), mine.view(-1))
    yield "reduce_scatter_tensor", out, inputs[:, rank].sum(0)
    dist.reduce_scatter(out := blank(), list(mine), dist.ReduceOp.MAX)
    yield "reduce_scatter", out, inputs[:, rank].amax(0)
    all_to_all_single(out := blank(size), mine)
    yield "all_to_all_single", out, inputs[:, rank]
    dist.all_to_all(list(out := blank(size)), list(mine))
    yield "all_to_all", out, inputs[:, rank]
    out = blank(size)
    dist.gather(mine[0], list(out) if rank == root else None, root)
    if rank == root:
        yield "gather", out, inputs[:, 0]
    dist.scatter(out := blank(), list(mine) if rank == root else None, root)
    yield "scatter", out, inputs[root, rank]

    out = blank()
    exchange = [dist.P2POp(dist.isend, mine[after], after), dist.P2POp(dist.irecv, out, before)]
    for work in dist.batch_isend_irecv(exchange):
        work.wait()
    yield "batch_isend_irecv", out, inputs[before, rank]
    if rank == 0:
        dist.send(mine[root], root)
    elif rank == root:
        dist.recv(out := blank(), 0)
        yield "send and recv", out, inputs[0, root]


def run_all(gpu: torch.device) -> Iterator[tuple[str, bool]]:
    """The values are small integers, so that every order of reduction gives the same result."""
    rank, size = dist.get_rank(), dist.get_world_size()
    generator = torch.Generator().manual_seed(1)
    most = 3 if size <= 5 else 2  # bfloat16 cannot hold a product of six threes.
    for dtype in TYPES:
        for count in COUNTS:
            shape = (size, size, count)
            inputs = torch.randint(-most, most + 1, shape, generator=generator).to(dtype)
            for name, actual, expected in collectives(inputs, gpu):
                yield f"{name} {dtype} {count}", torch.equal(actual.cpu(), expected)

    inputs = torch.randint(-1000, 1000, (size, 4 << 20), generator=generator).float()
    dist.all_reduce(data := inputs[rank].to(gpu))
    yield "all_reduce of 16 MiB", torch.equal(data.cpu(), inputs.sum(0))
    dist.barrier()
    names: list[object] = [None] * size
    dist.all_gather_object(names, f"rank {rank}")
    yield "all_gather_object", names == [f"rank {other}" for other in range(size)]


def run_graph(gpu: torch.device) -> Iterator[tuple[str, bool]]:
    """Replays a captured allreduce between plain ones. NCCL drives plugins from a callback then."""
    size = dist.get_world_size()
    data = torch.zeros(1 << 18, device=gpu)
    dist.all_reduce(data)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        dist.all_reduce(data)
    for turn in range(1, 4):
        data.fill_(turn)
        graph.replay()
        graph.replay()
        dist.all_reduce(data)
        yield f"graph replay {turn}", bool((data == turn * size**3).all())
    # NCCL does not destroy a communicator that a graph refers to.
    graph.reset()


def run_ordered_sums(gpu: torch.device) -> Iterator[tuple[str, bool]]:
    """Random floats must get Weft's bits: a pairwise tree in float32, rounded once."""
    generator = torch.Generator().manual_seed(2)
    for dtype in TYPES[:3]:
        inputs = torch.randn(dist.get_world_size(), 300001, generator=generator).to(dtype)
        level = list(inputs.float())
        while len(level) > 1:
            level = [sum(level[i + 1 : i + 2], level[i]) for i in range(0, len(level), 2)]
        dist.all_reduce(data := inputs[dist.get_rank()].to(gpu))
        yield f"ordered sum {dtype}", torch.equal(data.cpu(), level[0].to(dtype))
