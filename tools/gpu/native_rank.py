"""One rank of a check of libweft on GPU memory. PyTorch supplies buffers, streams and graphs."""

import ctypes
import os
import sys
import time
from collections.abc import Iterator
from itertools import product

import torch

from tools.gpu.rank import GPU, RANK, SIZE, report

# Indexed by weft_dtype.
_TYPES = (
    *(torch.int8, torch.uint8, torch.int32, torch.uint32, torch.int64, torch.uint64),
    *(torch.float16, torch.float32, torch.float64, torch.bfloat16),
    *(torch.float8_e4m3fn, torch.float8_e5m2),
)
_FLOAT32, _SUM = 7, 0
weft = ctypes.CDLL(os.environ["CHECK_LIBRARY"])
weft.weft_last_error.restype = ctypes.c_char_p
comm = ctypes.c_void_p()


def call(name: str, *arguments: object) -> None:
    words = [ctypes.c_void_p(a.data_ptr()) if isinstance(a, torch.Tensor) else a for a in arguments]
    if name.endswith("_stream"):
        words.append(ctypes.c_void_p(torch.cuda.current_stream().cuda_stream))
    if getattr(weft, f"weft_{name}")(comm, *words) != 0:
        raise RuntimeError(weft.weft_last_error().decode())


def _bytes(kind: int, count: int) -> torch.Tensor:
    if _TYPES[kind].is_floating_point:
        return torch.randn(count).to(_TYPES[kind]).view(torch.uint8)
    return torch.randint(256, (count * _TYPES[kind].itemsize,), dtype=torch.uint8)


def _cases() -> Iterator[tuple[str, int, int, list[int]]]:
    """Each is a collective, a type, a count and the arguments after the type."""
    for kind, op in product(range(len(_TYPES)), range(5)):
        yield "allreduce", kind, 1001 if op % 2 else 70_001, [op]
    for kind, count in product((1, 9), (0, 1, 333, 1_500_001)):
        yield "allreduce", kind, count, [_SUM]
        yield "reduce_scatter", kind, count, [_SUM]
        yield "allgather", kind, count, []
        yield "broadcast", kind, count, [SIZE - 1]
    yield "allreduce", _FLOAT32, 9_000_001, [_SUM]


def exact() -> dict[str, object]:
    """The same call on the CPU is the truth. Buffers are in place or not, and aligned or not."""
    wrong = []
    for number, (name, kind, count, rest) in enumerate(_cases()):
        size = count * _TYPES[kind].itemsize
        source = _bytes(kind, count * (SIZE if name == "reduce_scatter" else 1))
        truth = torch.zeros(size * (SIZE if name == "allgather" else 1), dtype=torch.uint8)
        arguments = [ctypes.c_size_t(count), kind, *rest]
        call(name, source, truth, *arguments)
        shift = number % 3
        there = torch.cat([torch.zeros(shift, dtype=torch.uint8), source]).to(GPU)[shift:]
        in_place = number % 2 == 1 and len(source) == len(truth)
        out = (
            there
            if in_place
            else torch.ones(len(truth) + shift, dtype=torch.uint8, device=GPU)[shift:]
        )
        call(name if number % 4 == 0 else f"{name}_stream", there, out, *arguments)
        if not torch.equal(out.cpu(), truth):
            wrong.append(f"{name} {_TYPES[kind]} {count} {rest}")

    data = [torch.zeros(count, device=GPU) for count in (8, 2_000_000)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for tensor in data:
            tensor += RANK
            call("allreduce_stream", tensor, tensor, ctypes.c_size_t(len(tensor)), _FLOAT32, _SUM)
        call("barrier_stream")
    expected = 0
    for replay in range(5):
        graph.replay()
        expected = SIZE * expected + sum(range(SIZE))
        if not all(bool((tensor == expected).all()) for tensor in data):
            wrong.append(f"graph replay {replay}")
    call("comm_status")
    return {"cases": number + 6, "wrong": wrong}


def hang() -> dict[str, object]:
    """Leaves kernels waiting for rank 0, which never calls, until something is killed."""
    data = torch.ones(4_000_000, device=GPU)
    arguments = (data, data, ctypes.c_size_t(len(data)), _FLOAT32, _SUM)
    call("allreduce", *arguments)
    for _ in range(3 if RANK > 0 else 0):
        call("allreduce_stream", *arguments)
    report(waiting=not torch.cuda.current_stream().query())
    if RANK == 0:
        time.sleep(60)
    torch.cuda.synchronize()
    weft.weft_comm_status(comm)
    return {"error": weft.weft_last_error().decode(), "at": time.monotonic()}


def main() -> None:
    os.dup2(2, 1)
    torch.set_num_threads(1)
    torch.manual_seed(RANK)
    torch.cuda.set_device(GPU)
    if weft.weft_comm_create(None, ctypes.byref(comm)) != 0:
        raise RuntimeError(weft.weft_last_error().decode())
    result = {"exact": exact, "hang": hang}[sys.argv[1]]()
    call("comm_destroy")
    report(**result)
    sys.stdin.read()


if __name__ == "__main__":
    main()
