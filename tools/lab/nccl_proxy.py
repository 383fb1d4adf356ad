"""What NCCL's proxy thread does with the plugin's net and CollNet: a few messages at a time."""

import ctypes
import time
from collections import deque
from collections.abc import Callable, Sequence
from ctypes import byref, c_int, c_size_t, c_void_p

from tools.lab.plugin_puppet import HANDLE_BYTES, Table
from tools.lab.puppet import DTYPES

_SLOTS, _SLOT_BYTES = 8, 256 << 10
_SUM = 0


def _poll(advance: Callable[[], bool], done: Callable[[], bool]) -> None:
    """Sleeps longer the longer nothing moves, since many ranks share the machine."""
    nap = 0.0
    while not done():
        if nap := 0.0 if advance() else min(max(2 * nap, 0.0002), 0.003):
            time.sleep(nap)


def pieces(data: bytes) -> list[bytes]:
    return [data[start : start + _SLOT_BYTES] for start in range(0, len(data), _SLOT_BYTES)]


class _Queue:
    """Requests that end in order, each with a slot of a registered buffer."""

    def __init__(self, table: Table, comm: c_void_p, halves: int = 1) -> None:
        self.comm, self._table = comm, table
        self._buffer = ctypes.create_string_buffer(halves * _SLOTS * _SLOT_BYTES)
        self.region = table.register(comm, self._buffer)
        self._flying: deque[c_void_p] = deque()
        self.posted = self.finished = 0

    def slot(self, number: int, half: int = 0) -> c_void_p:
        offset = (half * _SLOTS + number % _SLOTS) * _SLOT_BYTES
        return c_void_p(ctypes.addressof(self._buffer) + offset)

    def has_room(self) -> bool:
        return len(self._flying) < _SLOTS

    def post(self, name: str, *arguments: object) -> bool:
        """The plugin may put a request off."""
        if request := self._table.make(name, self.comm, *arguments):
            self._flying.append(request)
            self.posted += 1
        return bool(request)

    def finish(self) -> bool:
        """Whether the oldest request has just ended."""
        if not self._flying or not self._table.test(self._flying[0]):
            return False
        self._flying.popleft()
        self.finished += 1
        return True


class Ring:
    """A connection from the rank before, and one to the rank after."""

    def __init__(self, net: Table, context: c_void_p) -> None:
        self._net, self._context = net, context
        self._listener, self.handle = net.listen(context)

    def connect(self, next_handle: str) -> None:
        theirs = ctypes.create_string_buffer(bytes.fromhex(next_handle), HANDLE_BYTES)
        sender, receiver = c_void_p(), c_void_p()

        def advance() -> bool:
            if not sender:
                self._net.call("connect", self._context, 0, theirs, byref(sender), None)
            if not receiver:
                self._net.call("accept", self._listener, byref(receiver), None)
            return False

        _poll(advance, lambda: bool(sender and receiver))
        self._net.on_leaving("closeSend", sender)
        self._net.on_leaving("closeRecv", receiver)
        self._out, self._in = _Queue(self._net, sender), _Queue(self._net, receiver)

    def relay(self, own: Sequence[bytes], expected: Sequence[int], passed_on: int) -> list[bytes]:
        """Receives messages of the `expected` sizes, and returns them.

        Meanwhile it sends `own`, and then the first `passed_on` of those as they come.
        """
        out, incoming = self._out, self._in
        out.posted = out.finished = incoming.posted = incoming.finished = 0
        outgoing, received = list(own), list[bytes]()

        def advance() -> bool:
            moved = out.finish()
            if incoming.finish():
                number, moved = len(received), True
                received.append(ctypes.string_at(incoming.slot(number), expected[number]))
                if number < passed_on:
                    outgoing.append(received[-1])
            if incoming.posted < len(expected) and incoming.has_room():
                slot, size = incoming.slot(incoming.posted), c_size_t(expected[incoming.posted])
                lists = map(byref, [slot, size, c_int(), incoming.region])
                moved |= incoming.post("irecv", 1, *lists, None)
            if out.posted < len(outgoing) and out.has_room():
                slot, message = out.slot(out.posted), outgoing[out.posted]
                ctypes.memmove(slot, message, len(message))
                moved |= out.post("isend", slot, c_size_t(len(message)), 0, out.region, None)
            return moved

        _poll(advance, lambda: len(received) == len(expected) and out.finished == len(outgoing))
        return received


class CollNet:
    def __init__(self, table: Table, context: c_void_p) -> None:
        self._table = table
        self._listener, self.handle = table.listen(context)

    def connect(self, handles: Sequence[str], rank: int) -> None:
        pointers = (ctypes.c_char_p * len(handles))(*map(bytes.fromhex, handles))
        group = self._table.make("connect", pointers, len(handles), rank, self._listener)
        self._table.on_leaving("closeColl", group)
        self._calls = _Queue(self._table, group, halves=2)

    def allreduce(self, data: bytes) -> bytes:
        """The sum of float32."""
        calls, inputs, results = self._calls, pieces(data), list[bytes]()
        calls.posted = calls.finished = 0

        def advance() -> bool:
            if moved := calls.finish():
                number = len(results)
                results.append(ctypes.string_at(calls.slot(number, 1), len(inputs[number])))
            if calls.posted < len(inputs) and calls.has_room():
                piece = inputs[calls.posted]
                source, target = calls.slot(calls.posted), calls.slot(calls.posted, 1)
                ctypes.memmove(source, piece, len(piece))
                call = [source, target, c_size_t(len(piece) // 4), DTYPES["float32"][0], _SUM]
                moved |= calls.post("iallreduce", *call, calls.region, calls.region)
            return moved

        _poll(advance, lambda: len(results) == len(inputs))
        return b"".join(results)
