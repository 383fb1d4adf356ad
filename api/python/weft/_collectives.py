"""Each call on arrays. libweft sees only addresses, so lengths and types are checked here."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from ctypes import c_int, c_size_t
from typing import Any, Generic, TypeAlias, TypeVar

from weft._arrays import View, view
from weft._errors import InvalidArgumentError
from weft._handle import Handle, Request
from weft._library import DTYPES, OPS, Op, choose, natural

Array: TypeAlias = object  # With the buffer protocol or DLPack.
_Done = TypeVar("_Done")
_Received = TypeVar("_Received")
_COMPLEX_PARTS = {"complex64": "float32", "complex128": "float64"}


def _fit(what: str, array: Array, like: View, length: int, write: bool = False) -> View:
    found = view(what, array, write)
    if (found.length, found.dtype) != (length, like.dtype):
        raise InvalidArgumentError(
            f"{what} has {found.length} elements of {found.dtype}; "
            f"expected {length} of {like.dtype}"
        )
    return found


def _reduction(data: View, length: int, op: Op) -> tuple[int, int, int]:
    """The count, weft_dtype and weft_op."""
    code = choose("op", op, OPS)
    if data.dtype in DTYPES:
        return length, DTYPES[data.dtype], code
    if data.dtype in _COMPLEX_PARTS and op in ("sum", "avg"):
        return 2 * length, DTYPES[_COMPLEX_PARTS[data.dtype]], code
    raise InvalidArgumentError(
        f"cannot take the {op} of {data.dtype}; convert it to one of {', '.join(DTYPES)}"
    )


class Collectives(ABC, Generic[_Done, _Received]):
    """Every rank makes the same collective calls in the same order. Shapes do not matter."""

    _handle: Handle

    @abstractmethod
    def _done(self, request: Request) -> _Done: ...

    @abstractmethod
    def _received(self, request: Request) -> _Received: ...

    def _call(self, name: str, source: View | None, target: View | None, *rest: int) -> _Done:
        addresses = [side.address if side else None for side in (source, target)]
        return self._done(self._handle.start(name, (*addresses, *rest), (source, target)))

    def _ends(self, data: Array, out: Array | None) -> tuple[View, View]:
        source = view("data", data, write=out is None)
        return source, source if out is None else _fit("out", out, source, source.length, True)

    def _counts(self, what: str, counts: Sequence[int], array: View) -> Any:
        numbers = [operator.index(count) for count in counts]
        if len(numbers) != self._handle.size or min(numbers) < 0 or sum(numbers) > array.length:
            raise InvalidArgumentError(
                f"{what} is {numbers}; expected {self._handle.size} counts that fit in "
                f"{array.length} elements"
            )
        return (c_size_t * len(numbers))(*(array.elements(number)[0] for number in numbers))

    def allreduce(self, data: Array, out: Array | None = None, *, op: Op = "sum") -> _Done:
        """Reduces every rank's `data` into `out`, or else in place."""
        source, target = self._ends(data, out)
        return self._call("allreduce", source, target, *_reduction(source, source.length, op))

    def reduce(self, data: Array, out: Array | None = None, *, root: int, op: Op = "sum") -> _Done:
        """An allreduce whose result only `root` gets."""
        mine = natural("root", root) == self._handle.rank
        source, target = self._ends(data, out) if mine else (view("data", data), None)
        how = _reduction(source, source.length, op)
        return self._call("reduce", source, target, *how, int(root))

    def reduce_scatter(self, data: Array, out: Array, *, op: Op = "sum") -> _Done:
        """`data` has a part for each rank, and `out` gets the reduction of this rank's."""
        target = view("out", out, write=True)
        source = _fit("data", data, target, target.length * self._handle.size)
        return self._call("reduce_scatter", source, target, *_reduction(target, target.length, op))

    def broadcast(self, data: Array, *, root: int) -> _Done:
        """Every rank's `data` becomes the root's."""
        array = view("data", data, write=natural("root", root) != self._handle.rank)
        return self._call("broadcast", array, array, *array.elements(array.length), int(root))

    def allgather(self, data: Array, out: Array) -> _Done:
        """`out` gets every rank's `data`, in rank order."""
        source = view("data", data)
        target = _fit("out", out, source, source.length * self._handle.size, True)
        return self._call("allgather", source, target, *source.elements(source.length))

    def gather(self, data: Array, out: Array | None = None, *, root: int) -> _Done:
        """An allgather in which only `root` has an `out`."""
        source, target = view("data", data), None
        if natural("root", root) == self._handle.rank:
            target = _fit("out", out, source, source.length * self._handle.size, True)
        return self._call("gather", source, target, *source.elements(source.length), int(root))

    def scatter(self, data: Array | None, out: Array, *, root: int) -> _Done:
        """The root's `data` has a part for each rank, which goes to that rank's `out`."""
        source, target = None, view("out", out, write=True)
        if natural("root", root) == self._handle.rank:
            source = _fit("data", data, target, target.length * self._handle.size)
        return self._call("scatter", source, target, *target.elements(target.length), int(root))

    def alltoall(self, data: Array, out: Array) -> _Done:
        """`data` has an equal part for each rank, and `out` gets one from each."""
        source, size = view("data", data), self._handle.size
        if source.length % size:
            raise InvalidArgumentError(
                f"data has {source.length} elements, which {size} ranks cannot share; use alltoallv"
            )
        target = _fit("out", out, source, source.length, True)
        return self._call("alltoall", source, target, *source.elements(source.length // size))

    def alltoallv(
        self, data: Array, counts: Sequence[int], out: Array, out_counts: Sequence[int]
    ) -> _Done:
        """An alltoall whose parts, which lie end to end, have these numbers of elements."""
        source, target = view("data", data), view("out", out, write=True)
        if source.dtype != target.dtype:
            raise InvalidArgumentError(f"out holds {target.dtype}; expected {source.dtype}")
        sent = (source.address, self._counts("counts", counts, source), None)
        received = (target.address, self._counts("out_counts", out_counts, target), None)
        arguments = (*sent, *received, source.elements(0)[1])
        return self._done(self._handle.start("alltoallv", arguments, (source, target)))

    def barrier(self) -> _Done:
        return self._done(self._handle.start("barrier", (), None))

    def send(self, data: Array, peer: int, *, tag: int = 0) -> _Done:
        """Ends once `data` may change, which can be before it is received."""
        array = view("data", data)
        route = (natural("peer", peer), natural("tag", tag))
        arguments = (array.address, *array.elements(array.length), *route)
        return self._done(self._handle.start("send", arguments, array))

    def recv(self, out: Array, peer: int | None = None, *, tag: int = 0) -> _Received:
        """Takes the oldest send with this tag from `peer`, or else from any rank."""
        array = view("out", out, write=True)
        source = c_int(-1 if peer is None else natural("peer", peer))
        arguments = (array.address, *array.elements(array.length), source, natural("tag", tag))
        name = "recv_any" if peer is None else "recv"
        return self._received(self._handle.start(name, arguments, array, source))
