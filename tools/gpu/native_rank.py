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
_FLOAT32, _BFLOAT16, _SUM = 7, 9, 0
_IN_PLACE = ("allreduce", "reduce", "broadcast", "allgather", "gather", "reduce_scatter", "scatter")
_FORMS = ("blocking", "request", "stream", "graph")
_MARGIN = 256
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


class _Trial:
    """One call on bytes that hold both its buffers, with others around and between them."""

    def __init__(self, name: str, kind: int, count: int, turn: int) -> None:
        self.name, self._kind, self._count, self._root = name, kind, count, turn % SIZE
        width, shift = _TYPES[kind].itemsize, turn % 3
        self._parts = [[self._part(RANK, r) for r in range(SIZE)]]
        self._parts.append([self._part(r, RANK) for r in range(SIZE)])
        sliced = [name.endswith("scatter"), name.endswith("gather")]
        self._in, out = (
            width * (sum(parts) if is_sliced or name.startswith("alltoall") else count)
            for parts, is_sliced in zip(self._parts, sliced, strict=True)
        )
        self._in_at = _MARGIN + shift
        self._out_at = 2 * _MARGIN + self._in + 2 * shift
        if name in _IN_PLACE and turn % 2:
            self._out_at = self._in_at + (RANK * out if sliced[0] else 0)
            self._in_at += RANK * self._in if sliced[1] else 0
        self._length = 4 * _MARGIN + self._in + out

    def _part(self, source: int, target: int) -> int:
        uneven = self._count * ((source + 2 * target + 1) % 4) // 2
        return uneven if self.name == "alltoallv" else self._count

    def fresh(self) -> torch.Tensor:
        memory = torch.full((self._length,), 0xA5, dtype=torch.uint8)
        if self._in:
            count = self._in // _TYPES[self._kind].itemsize
            memory[self._in_at : self._in_at + self._in] = _bytes(self._kind, count)
        return memory

    def _calls(self, memory: torch.Tensor) -> list[tuple[str, list[object]]]:
        source, out = (ctypes.c_void_p(memory.data_ptr() + a) for a in (self._in_at, self._out_at))
        name, elements = self.name, [ctypes.c_size_t(self._count), self._kind]
        if name == "barrier":
            return [(name, [])]
        if name == "alltoallv":
            sent, received = ((ctypes.c_size_t * SIZE)(*parts) for parts in self._parts)
            return [(name, [source, sent, None, out, received, None, self._kind])]
        if name in ("ring", "swap"):
            pair = RANK ^ 1
            if name == "swap" and pair == SIZE:
                return []
            peers = [(RANK + 1) % SIZE, (RANK - 1) % SIZE] if name == "ring" else [pair, pair]
            tag = int(memory.is_cuda)
            return [  # Every rank sends first.
                ("send", [source, *elements, peers[0], tag]),
                ("recv", [out, *elements, peers[1], tag]),
            ]
        last = [_SUM] if "reduce" in name else []
        last += [self._root] if name in ("broadcast", "reduce", "gather", "scatter") else []
        return [(name, [source, out, *elements, *last])]

    def run(self, memory: torch.Tensor, form: str) -> None:
        requests = []
        for name, arguments in self._calls(memory):
            if form == "request":
                requests.append(ctypes.c_void_p())
                call(f"i{name}", *arguments, ctypes.byref(requests[-1]))
            else:
                call(name if form == "blocking" else f"{name}_stream", *arguments)
        for request in requests:
            if weft.weft_wait(request) != 0:
                raise RuntimeError(weft.weft_last_error().decode())


def _agrees(trial: _Trial, form: str, stream: torch.cuda.Stream) -> bool:
    """A graph is replayed on new data."""
    there, graph, agrees = trial.fresh().to(GPU), torch.cuda.CUDAGraph(), True
    if form == "graph":
        with torch.cuda.graph(graph):
            there.add_(0)  # With nothing to move, the graph would be empty.
            trial.run(there, "stream")
    for _ in range(2 if form == "graph" else 1):
        truth = trial.fresh()
        staged = truth.to(GPU)
        trial.run(truth, "request")
        torch.cuda.synchronize()
        # Only the stream's order puts the input in place before the call, and the result after it.
        with torch.cuda.stream(stream if form == "stream" else torch.cuda.default_stream()):
            there.copy_(staged)
            if form == "graph":
                graph.replay()
            else:
                trial.run(there, form)
            agrees &= torch.equal(there.cpu(), truth)
    return agrees


def every() -> dict[str, object]:
    """Each call in each form leaves the same bytes as on the CPU, in and around its buffers."""
    wrong, stream = [], torch.cuda.Stream()
    shapes = [(_FLOAT32, 0), (_BFLOAT16, 333), (_FLOAT32, 70_001), (_BFLOAT16, 1_500_001)]
    cases = [
        *product([*_IN_PLACE, "alltoall", "alltoallv", "ring"], shapes),
        ("barrier", shapes[0]),
        *(("swap", (_FLOAT32, count)) for count in (1, 8 << 20)),
    ]
    for number, (name, (kind, count)) in enumerate(cases):
        for turn, form in enumerate(_FORMS, number):
            title = f"{name} {form} {_TYPES[kind]} {count}"
            print(title, file=sys.stderr, flush=True)  # So that the log shows where a rank hung.
            if not _agrees(_Trial(name, kind, count, turn), form, stream):
                wrong.append(title)
            call("comm_status")
    return {"cases": len(cases) * len(_FORMS), "wrong": wrong}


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
    result = {"exact": exact, "every": every, "hang": hang}[sys.argv[1]]()
    call("comm_destroy")
    report(**result)
    sys.stdin.read()


if __name__ == "__main__":
    main()
