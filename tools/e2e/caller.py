"""A puppet that makes every call of weft.h, on buffers with guard bytes around them."""

import ctypes
import os
import random
import sys
import time
from collections.abc import Sequence
from ctypes import byref, c_int, c_size_t, c_void_p
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from tools.lab.puppet import DTYPES, Answer, Puppet, WeftError, _Config, _data, obey

_GUARD, _BLANK = 256, b"\xa5"
_FLOAT32, _SUM = DTYPES["float32"][0], 0
_IN_PLACE = ("allreduce", "reduce", "broadcast", "allgather", "gather", "reduce_scatter", "scatter")
_EXCHANGE = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_size_t)


class _Config3(ctypes.Structure):
    _fields_ = (*_Config._fields_, ("exchange", _EXCHANGE), ("exchange_context", c_void_p))


class _Buffer:
    def __init__(self, content: bytes | int, shift: int = 0) -> None:
        """`content` may be a number of blank bytes. A `shift` takes it off alignment."""
        content = _BLANK * content if isinstance(content, int) else content
        self._start, self._end = _GUARD + shift, _GUARD + shift + len(content)
        padded = _BLANK * self._start + content + _BLANK * _GUARD
        self._memory = ctypes.create_string_buffer(padded, len(padded))

    def at(self, offset: int = 0) -> c_void_p:
        return c_void_p(ctypes.addressof(self._memory) + self._start + offset)

    def read(self) -> bytes:
        return self._memory.raw[self._start : self._end]

    def is_guarded(self) -> bool:
        raw = self._memory.raw
        return not (raw[: self._start] + raw[self._end :]).strip(_BLANK)


@dataclass
class _Transfer:
    buffer: _Buffer
    request: c_void_p
    peer: c_int
    label: int | None  # Of what a receive should get.


def _message(sender: int, label: int, count: int) -> bytes:
    return random.Random(f"{sender} {label}").randbytes(4 * count)


def _array(values: Sequence[int]) -> Any:
    return (c_size_t * len(values))(*values)


def _expect(what: object, buffer: _Buffer, content: bytes) -> None:
    if not buffer.is_guarded():
        raise AssertionError(f"{what} wrote outside its buffer")
    if buffer.read() != content:
        raise AssertionError(f"{what} left wrong bytes")


class Caller(Puppet):
    """Wrong bytes end the process."""

    def __init__(self, library: str) -> None:
        super().__init__(library)
        self._rank, self._size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        self._transfers: dict[str, _Transfer] = {}
        self._kept: list[_Buffer] = []  # Of calls that may fail.

    def _run(self, name: str, blocking: bool, *arguments: object) -> None:
        if blocking:
            self._call(name, self._comms["all"], *arguments)
            return
        request = c_void_p()
        self._call(f"i{name}", self._comms["all"], *arguments, byref(request))
        self._call("wait", request)

    def _plan(self, name: str, count: int, root: int) -> tuple[bytes, bytes | None, list[int]]:
        """This rank's input, its output unless that is not written, and the last arguments."""
        size, part = self._size, 4 * count
        mine = slice(self._rank * part, (self._rank + 1) * part)
        if "reduce" in name:
            slices = size if name == "reduce_scatter" else 1
            own, total = (data[: slices * part] for data in _data(self._rank, size, slices * count))
            if name == "reduce":
                return own, total if self._rank == root else None, [_SUM, root]
            return own, total[mine] if name == "reduce_scatter" else total, [_SUM]
        slices = size if name in ("scatter", "alltoall") else 1
        inputs = [_message(rank, root, slices * count) for rank in range(size)]
        outcomes: dict[str, tuple[bytes | None, list[int]]] = {
            "broadcast": (inputs[root], [root]),
            "scatter": (inputs[root][mine], [root]),
            "allgather": (b"".join(inputs), []),
            "gather": (b"".join(inputs) if self._rank == root else None, [root]),
            "alltoall": (b"".join(data[mine] for data in inputs), []),
        }
        return inputs[self._rank], *outcomes[name]

    def _collective(
        self, name: str, count: int, blocking: bool, in_place: bool, shift: int, root: int
    ) -> None:
        what = (name, count, f"{blocking=} {in_place=} {shift=} {root=}")
        data, result, last = self._plan(name, count, root)
        room = 4 * count * (self._size if name.endswith(("gather", "alltoall")) else 1)
        own = 4 * count * self._rank if in_place else 0
        in_at, out_at = own if len(data) < room else 0, own if room < len(data) else 0
        before = bytearray(_BLANK * (max(room, len(data)) if in_place else room))
        if in_place:
            before[in_at : in_at + len(data)] = data
        out = _Buffer(bytes(before), shift)
        source = out if in_place else _Buffer(data, 2 * shift)
        self._run(
            name, blocking, source.at(in_at), out.at(out_at), c_size_t(count), _FLOAT32, *last
        )
        if result is not None:
            before[out_at : out_at + room] = result
        _expect(what, out, bytes(before))
        if not in_place:
            _expect(what, source, data)

    def _uneven(self, count: int, blocking: bool, scattered: bool, shift: int) -> None:
        """Some parts are empty. If `scattered`, they lie backwards with gaps between."""

        def part(source: int, target: int) -> bytes:
            return _message(source, target, count * ((source + 2 * target + 1) % 4) // 2)

        def lay_out(parts: list[bytes]) -> tuple[bytes, Any, Any]:
            whole, offsets = b"", [0] * len(parts)
            for rank in sorted(range(len(parts)), reverse=scattered):
                whole += _BLANK * (12 if scattered else 0)
                offsets[rank] = len(whole) // 4
                whole += parts[rank]
            return (
                whole,
                _array([len(p) // 4 for p in parts]),
                _array(offsets) if scattered else None,
            )

        data, *sent = lay_out([part(self._rank, rank) for rank in range(self._size)])
        result, *received = lay_out([part(rank, self._rank) for rank in range(self._size)])
        source, out = _Buffer(data, shift), _Buffer(len(result), 2 * shift)
        self._run("alltoallv", blocking, source.at(), *sent, out.at(), *received, _FLOAT32)
        _expect(("alltoallv", count, f"{blocking=} {scattered=} {shift=}"), out, result)

    def collectives(self, counts: Sequence[int]) -> Answer:
        """Every one, in each form and placement. Roots and alignments take turns."""
        both = [True, False]
        for turn, (count, blocking, other) in enumerate(product(counts, both, both)):
            shift, root = turn % 3, (turn + turn // 3) % self._size
            for name in _IN_PLACE:
                self._collective(name, count, blocking, other, shift, root)
            self._collective("alltoall", count, blocking, False, shift, root)
            self._uneven(count, blocking, other, shift)
            self._run("barrier", blocking)
        return {}

    def _post(self, name: str, call: str, transfer: _Transfer, *arguments: object) -> Answer:
        self._kept.append(transfer.buffer)
        self._transfers[name] = transfer
        words = [self._comms["all"], transfer.buffer.at(), *arguments]
        if name:
            self._call(f"i{call}", *words, byref(transfer.request))
            return {}
        self._call(call, *words)
        return self._finish(name)

    def _finish(self, name: str) -> Answer:
        transfer = self._transfers.pop(name)
        if transfer.label is not None:
            count = len(transfer.buffer.read()) // 4
            content = _message(transfer.peer.value, transfer.label, count)
            _expect(f"a receive of message {transfer.label}", transfer.buffer, content)
        self._kept.remove(transfer.buffer)
        return {"peer": transfer.peer.value}

    def send(
        self, peer: int, count: int, tag: int = 0, label: int = 0, name: str = "", shift: int = 0
    ) -> Answer:
        """`label` chooses the content. With a `name` it only starts, and `wait` ends it."""
        buffer = _Buffer(_message(self._rank, label, count), shift)
        transfer = _Transfer(buffer, c_void_p(), c_int(peer), None)
        return self._post(name, "send", transfer, c_size_t(count), _FLOAT32, peer, tag)

    def recv(
        self,
        peer: int | None,
        count: int,
        tag: int = 0,
        label: int = 0,
        name: str = "",
        shift: int = 0,
        dtype: str = "float32",
    ) -> Answer:
        """As `send`. With no peer, from any."""
        found = c_int(-1 if peer is None else peer)
        transfer = _Transfer(_Buffer(4 * count, shift), c_void_p(), found, label)
        call, source = ("recv_any", byref(found)) if peer is None else ("recv", peer)
        return self._post(name, call, transfer, c_size_t(count), DTYPES[dtype][0], source, tag)

    def start_sum(self, name: str) -> Answer:
        """Of many floats, unchecked."""
        buffer, count = _Buffer(1 << 20), c_size_t(1 << 18)
        transfer = _Transfer(buffer, c_void_p(), c_int(), None)
        return self._post(name, "allreduce", transfer, buffer.at(), count, _FLOAT32, _SUM)

    def wait(self, name: str) -> Answer:
        self._call("wait", self._transfers[name].request)
        return self._finish(name)

    def wait_for(self, name: str, ms: int) -> Answer:
        done, start = c_int(-1), time.monotonic()
        self._call("wait_for", self._transfers[name].request, ms, byref(done))
        seconds = time.monotonic() - start
        return {"done": done.value, "seconds": seconds, **(self._finish(name) if done else {})}

    def flood(self, peer: int, counts: Sequence[int]) -> Answer:
        """Starts a send of each count, all from one buffer. They are named by their numbers."""
        buffer = _Buffer(_message(self._rank, 0, max(counts)))
        for number, count in enumerate(counts):
            transfer = _Transfer(buffer, c_void_p(), c_int(peer), None)
            self._post(str(number), "send", transfer, c_size_t(count), _FLOAT32, peer, 0)
        return {}

    def drain(self, peer: int, counts: Sequence[int]) -> Answer:
        """Receives a flood."""
        content = _message(peer, 0, max(counts))
        for count in counts:
            out = _Buffer(4 * count)
            self._run("recv", True, out.at(), c_size_t(count), _FLOAT32, peer, 0)
            _expect("a late receive", out, content[: 4 * count])
        return {}

    def wait_for_all(self) -> Answer:
        for name in list(self._transfers):
            self.wait(name)
        return {}

    def alltoallv(self, sent: list[int], received: list[int], dtype: str = "float32") -> Answer:
        """Unchecked."""
        source, out = _Buffer(bytes(4 * sum(sent))), _Buffer(4 * sum(received))
        self._kept += [source, out]
        sides = [source.at(), _array(sent), None, out.at(), _array(received), None]
        self._run("alltoallv", True, *sides, DTYPES[dtype][0])
        return {}

    def guards(self) -> Answer:
        """Of the calls that have failed."""
        return {"intact": all(buffer.is_guarded() for buffer in self._kept)}

    def misuse(self) -> Answer:
        """The status and the message of each call that should be refused. Needs three ranks."""
        buffer, other = _Buffer(1024), _Buffer(1024)
        a, b, n, f, size = buffer.at(), other.at(), c_size_t(8), _FLOAT32, self._size
        peer, counts, zeros = (self._rank + 1) % size, _array([8] * size), _array([0] * size)
        huge, found = _array([2**63] * size), byref(c_int())
        calls: dict[str, tuple[str, list[object]]] = {
            "peer too high": ("send", [a, n, f, size, 0]),
            "peer negative": ("recv", [a, n, f, -1, 0]),
            "tag of a send": ("send", [a, n, f, peer, -1]),
            "tag of a receive": ("recv", [a, n, f, peer, -1]),
            "tag from any": ("recv_any", [a, n, f, found, -1]),
            "type of a send": ("send", [a, n, 99, peer, 0]),
            "no input": ("send", [None, n, f, peer, 0]),
            "no output": ("recv", [None, n, f, peer, 0]),
            "nowhere for the sender": ("recv_any", [a, n, f, None, 0]),
            "too many to send": ("send", [a, c_size_t(2**63), f, peer, 0]),
            "root of reduce": ("reduce", [a, b, n, f, _SUM, size]),
            "root of gather": ("gather", [a, b, n, f, -1]),
            "root of scatter": ("scatter", [a, b, n, f, size]),
            "op of reduce": ("reduce", [a, b, n, f, 99, 0]),
            "overlap in reduce": ("reduce", [a, buffer.at(4), n, f, _SUM, self._rank]),
            "overlap in gather": ("gather", [buffer.at(4), a, n, f, self._rank]),
            "overlap in scatter": ("scatter", [a, buffer.at(4), n, f, self._rank]),
            "overlap in alltoall": ("alltoall", [a, a, n, f]),
            "overlap of buffers": ("alltoallv", [a, counts, None, a, counts, None, f]),
            "overlap of outputs": ("alltoallv", [a, counts, None, b, counts, zeros, f]),
            "no input counts": ("alltoallv", [a, None, None, b, counts, None, f]),
            "no output counts": ("alltoallv", [a, counts, None, b, None, None, f]),
            "too many in all": ("alltoallv", [a, huge, None, b, huge, None, f]),
            "too far out": ("alltoallv", [a, counts, huge, b, counts, None, f]),
        }
        outcomes = {}
        for (title, (name, arguments)), blocking in product(calls.items(), [True, False]):
            key = title if blocking else f"{title}, as a request"
            try:
                self._run(name, blocking, *arguments)
                outcomes[key] = (0, "")
            except WeftError as error:
                outcomes[key] = (self._status, str(error))
        for untouched in (buffer, other):
            _expect("a refused call", untouched, _BLANK * 1024)
        return {"outcomes": outcomes}

    def join_through(self, folder: str, fail: bool = False) -> Answer:
        """Meets the others through files."""
        calls = []

        def exchange(context: int, mine: int, everyone: int, size: int) -> int:
            calls.append(context)
            if fail:
                return 1
            draft = Path(folder, f"{self._rank}.draft")
            draft.write_bytes(ctypes.string_at(mine, size))
            draft.rename(draft.with_suffix(".card"))
            cards = [Path(folder, f"{rank}.card") for rank in range(self._size)]
            while not all(card.exists() for card in cards):
                time.sleep(0.01)
            ctypes.memmove(everyone, b"".join(map(Path.read_bytes, cards)), size * self._size)
            return 0

        config = _Config3(3, -1, -1, None, None, None, -1, -1, _EXCHANGE(exchange), 42)
        self._comms["all"] = c_void_p()
        self._call("comm_create", byref(config), byref(self._comms["all"]))
        return {"contexts": calls}


if __name__ == "__main__":
    obey(Caller(sys.argv[1]))
