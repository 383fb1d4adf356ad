"""Cases for the module, on NumPy arrays. Ranks meet through a coordinator."""

import array
import ctypes
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import weft
from tools.wheel.cases.support import (
    NEXT,
    PREVIOUS,
    RANK,
    SIZE,
    eventually,
    in_a_child,
    interrupted,
    raises,
)

_NUMBERS = ["int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"]
_TRIANGLE = SIZE * (SIZE + 1) // 2


class _OnlyDlpack:
    def __init__(self, source: Any) -> None:
        self.__dlpack__, self.__dlpack_device__ = source.__dlpack__, source.__dlpack_device__


def _data(rank: int, count: int, dtype: Any = "float32") -> Any:
    return np.random.default_rng(rank).integers(1, 4, count).astype(dtype)


def _everyones(count: int, dtype: Any = "float32") -> Any:
    return np.stack([_data(rank, count, dtype) for rank in range(SIZE)])


def _same(found: Any, expected: Any) -> None:
    np.testing.assert_array_equal(np.ravel(found), np.ravel(expected))


def check_reductions() -> None:
    folds: Any = {"sum": np.sum, "prod": np.prod, "max": np.max, "min": np.min, "avg": np.mean}
    with weft.Communicator() as comm:
        assert (comm.rank, comm.size) == (RANK, SIZE)
        for dtype in [*_NUMBERS, "complex64"]:
            for op in sorted(
                folds.keys() - ({"prod", "max", "min"} if dtype == "complex64" else set())
            ):
                data, out = _data(RANK, 3 * SIZE, dtype), np.zeros(3 * SIZE, dtype)
                expected = folds[op](_everyones(3 * SIZE, dtype), axis=0).astype(dtype)
                comm.allreduce(data, out, op=op)
                _same(out, expected)
                comm.reduce_scatter(data, out[:3], op=op)
                _same(out[:3], expected[3 * RANK :][:3])
                comm.reduce(data, root=1, op=op)
                _same(data, expected if RANK == 1 else _data(RANK, 3 * SIZE, dtype))
    assert "torch" not in sys.modules


def check_moves() -> None:
    with weft.Communicator() as comm:
        for dtype in ["float32", "int16", "bool", "complex128", "S3", ">i4"]:
            for count in [0, SIZE, 50_000 * SIZE if dtype == "float32" else 5 * SIZE]:
                everyones = _everyones(count, dtype)
                data, many = everyones[RANK].copy(), np.zeros_like(everyones)
                comm.allgather(data, many)
                _same(many, everyones)
                many = np.zeros_like(everyones)
                comm.gather(data, many if RANK == 1 else None, root=1)
                _same(many, everyones if RANK == 1 else np.zeros_like(everyones))
                out = np.zeros_like(data)
                comm.scatter(many if RANK == 1 else None, out, root=1)
                _same(out, data)
                comm.alltoall(data, out)
                _same(out, everyones.reshape(SIZE, SIZE, count // SIZE)[:, RANK])
                comm.broadcast(data, root=SIZE - 1)
                _same(data, everyones[-1])
        out = np.zeros((SIZE, RANK), "int16")
        comm.alltoallv(np.full(_TRIANGLE - SIZE, RANK, "int16"), range(SIZE), out, [RANK] * SIZE)
        _same(out, np.repeat(range(SIZE), RANK))
        comm.barrier()
        comm.step()


def check_messages() -> None:
    with weft.Communicator() as comm:
        comm.send(b"first", NEXT, tag=1)
        comm.send(b"other", NEXT, tag=2)
        text = bytearray(5)
        assert comm.recv(text, PREVIOUS, tag=2) == PREVIOUS and text == b"other"
        assert comm.recv(text, tag=1) == PREVIOUS and text == b"first"
        comm.barrier()


def check_buffers_and_dlpack() -> None:
    with weft.Communicator() as comm:
        numbers, raw = array.array("d", [RANK + 1]), (ctypes.c_int * 2)(RANK + 1, 1)
        backing = np.full((2, 3), RANK + 1, "float16")
        for data in (numbers, raw, _OnlyDlpack(backing[1:])):
            comm.allreduce(data)
        assert (numbers[0], list(raw)) == (_TRIANGLE, [_TRIANGLE, SIZE])
        _same(backing, [RANK + 1] * 3 + [_TRIANGLE] * 3)


def check_bad_arguments_change_nothing() -> None:
    four, frozen = np.ones(4, "float32"), np.frombuffer(bytes(16), "float32")
    bad: Any = "mean"
    with weft.Communicator() as comm:
        for call, text in [
            (lambda: comm.allreduce([1.0]), "buffer protocol or DLPack"),
            (lambda: comm.allreduce(four[::2]), "not contiguous"),
            (lambda: comm.allreduce(_OnlyDlpack(four[::2])), "not contiguous"),
            (lambda: comm.allreduce(frozen), "read-only"),
            (lambda: comm.allreduce(_OnlyDlpack(frozen)), "read-only|cannot be shared"),
            (lambda: comm.allreduce(four, op=bad), "'mean'; expected one of sum"),
            (lambda: comm.allreduce(four.astype(">f4")), "cannot take the sum of '>f'"),
            (lambda: comm.allreduce(four, np.ones(4)), "4 elements of float64; expected 4 of"),
            (lambda: comm.allreduce(four[:3], four[1:]), "overlap"),
            (lambda: comm.allgather(four, four.copy()), f"expected {4 * SIZE}"),
            (lambda: comm.broadcast(np.array([None]), root=0), "Python objects"),
            (lambda: comm.broadcast(four, root=SIZE), "root"),
            (lambda: comm.send(four, 2**32), "peer is 4294967296"),
            (lambda: comm.alltoallv(four, [5] * SIZE, four.copy(), [0] * SIZE), "fit in 4"),
            (lambda: weft.Communicator(compress=bad), "expected one of off"),
            (lambda: weft.Communicator(3, 2), "rank"),
            (lambda: weft.Communicator(0, 2, exchange=lambda _: int("x") * [b""]), "invalid lit"),
        ]:
            raises(ValueError, text, call)
        comm.allreduce(four)
        _same(four, [SIZE] * 4)
    with raises(weft.InvalidArgumentError, "closed"):
        comm.barrier()


def check_requests() -> None:
    with weft.Communicator() as comm:
        parts = [np.full(1000, index, "int64") for index in range(40)]
        requests = [comm.start.allreduce(part) for part in parts]
        with ThreadPoolExecutor(3) as pool:
            assert all(pool.map(weft.Request.wait, 2 * requests[::-1]))
        _same(parts, np.repeat(np.arange(40) * SIZE, 1000))

        inbox = np.zeros(1, "int64")
        request = comm.start.recv(inbox)
        assert not request.test() and not request.wait(0.01) and request.source is None
        comm.barrier()
        comm.send(np.array([RANK]), NEXT)
        eventually(request.test)
        assert inbox[0] == request.source == PREVIOUS
        comm.barrier()


def check_dropped_requests_keep_their_arrays_only_while_they_run() -> None:
    with weft.Communicator() as comm:
        inbox, arrays = np.zeros(1), []
        comm.start.recv(inbox, PREVIOUS)
        waiting = weakref.ref(inbox)
        del inbox
        for _ in range(100):
            data = np.ones(10)
            arrays.append(weakref.ref(data))
            comm.start.allreduce(data)
            comm.barrier()
        gc.collect()
        assert waiting() is not None and sum(own() is not None for own in arrays) < 20
        comm.barrier()
        comm.send(np.ones(1), NEXT)
        eventually(lambda: np.all(waiting()))
        comm.barrier()
    assert waiting() is None


def check_an_exchange_needs_no_coordinator() -> None:
    with weft.Communicator() as world:

        def exchange(mine: bytes) -> list[bytes]:
            everyones = np.zeros((SIZE, len(mine)), "uint8")
            world.allgather(mine, everyones)
            return [row.tobytes() for row in everyones]

        with weft.Communicator(RANK, SIZE, coordinator="", job="", exchange=exchange) as comm:
            comm.allreduce(data := np.ones(1))
            _same(data, [SIZE])


def check_errors_carry_the_message() -> None:
    with weft.Communicator() as comm:
        with raises(weft.MismatchError, "allreduce"):
            comm.allreduce(np.ones(2 if RANK == 1 else 1))
        with raises(weft.MismatchError, "rank"):
            comm.check()
    with raises(weft.TimedOutError, "1"):
        weft.Communicator(0, 2, name=f"alone {RANK}", timeout=0.3)


def check_ctrl_c_ends_waits() -> None:
    with weft.Communicator() as comm:
        request = comm.start.recv(np.zeros(1), PREVIOUS)
        with interrupted():
            request.wait()
        comm.barrier()
        comm.send(np.ones(1), NEXT)
        assert request.wait()
        with raises(weft.AbortedError, "rank 0"):
            comm.barrier()
            if RANK == 0:
                with interrupted():
                    comm.allreduce(np.ones(1))
            comm.recv(np.zeros(1), PREVIOUS)
    with interrupted():
        weft.Communicator(0, 2, name=f"interrupted {RANK}", timeout=20)


def check_close_ends_another_threads_call() -> None:
    comm = weft.Communicator()
    with raises(weft.Error, "abort|closed"):
        comm.barrier()
        threading.Timer(0.3, comm.close).start()
        comm.recv(np.zeros(1), PREVIOUS)
    comm.close()


def check_a_forked_child_is_refused_and_harmless() -> None:
    def child() -> None:
        with raises(weft.InvalidArgumentError, "forked"):
            comm.barrier()
        comm.close()

    with weft.Communicator() as comm:
        in_a_child(child)
        comm.barrier()
