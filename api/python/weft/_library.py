"""The wheel's native files, and weft.h in the terms of ctypes, whose calls release the GIL."""

import ctypes
import os
import re
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from functools import cache
from typing import Any, Literal

from weft._errors import BY_STATUS, Error, InvalidArgumentError, UnsupportedError

NATIVE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "native")

Op = Literal["sum", "prod", "max", "min", "avg"]
Compress = Literal["off", "lossless", "int8"]

OPS = {"sum": 0, "prod": 1, "max": 2, "min": 3, "avg": 4}
COMPRESS = {"off": 0, "lossless": 1, "int8": 2}
DTYPES = {
    "int8": 0,
    "uint8": 1,
    "int32": 2,
    "uint32": 3,
    "int64": 4,
    "uint64": 5,
    "float16": 6,
    "float32": 7,
    "float64": 8,
    "bfloat16": 9,
    "float8_e4m3fn": 10,
    "float8_e5m2": 11,
}

EXCHANGE = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p, c_void_p, c_size_t)
CONFIG_VERSION = 3


class Config(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32),
        ("rank", c_int),
        ("size", c_int),
        ("coordinator", c_char_p),
        ("job", c_char_p),
        ("name", c_char_p),
        ("join_timeout_ms", c_int),
        ("compress", c_int),
        ("exchange", EXCHANGE),
        ("exchange_context", c_void_p),
    )


_BUFFERS = (c_void_p, c_void_p, c_size_t, c_int)  # in, out, count, type
_MESSAGE = (c_void_p, c_size_t, c_int)  # buffer, count, type
_PARTS = (c_void_p, POINTER(c_size_t), POINTER(c_size_t))  # buffer, counts, offsets
# What comes between the communicator and the request or stream.
_CALLS: dict[str, tuple[Any, ...]] = {
    "allreduce": (*_BUFFERS, c_int),
    "allgather": _BUFFERS,
    "reduce_scatter": (*_BUFFERS, c_int),
    "broadcast": (*_BUFFERS, c_int),
    "barrier": (),
    "reduce": (*_BUFFERS, c_int, c_int),
    "gather": (*_BUFFERS, c_int),
    "scatter": (*_BUFFERS, c_int),
    "alltoall": _BUFFERS,
    "alltoallv": (*_PARTS, *_PARTS, c_int),
    "send": (*_MESSAGE, c_int, c_int),
    "recv": (*_MESSAGE, c_int, c_int),
}


class Library:
    def __init__(self, path: str) -> None:
        library = ctypes.CDLL(path)

        def bind(name: str, *arguments: Any, result: Any = c_int) -> Any:
            return ctypes.CFUNCTYPE(result, *arguments)((f"weft_{name}", library))

        request = POINTER(c_void_p)
        self.version = bind("version", result=c_char_p)
        self.last_error = bind("last_error", result=c_char_p)
        self.create = bind("comm_create", POINTER(Config), POINTER(c_void_p))
        self.rank, self.size = bind("comm_rank", c_void_p), bind("comm_size", c_void_p)
        self.status = bind("comm_status", c_void_p)
        self.abort = bind("comm_abort_because", c_void_p, c_char_p)
        self.destroy, self.step = bind("comm_destroy", c_void_p), bind("step", c_void_p)
        self.test = bind("test", c_void_p, POINTER(c_int))
        self.wait_for = bind("wait_for", c_void_p, c_int, POINTER(c_int))
        self.start = {name: bind(f"i{name}", c_void_p, *_CALLS[name], request) for name in _CALLS}
        self.start["recv_any"] = bind(
            "irecv_any", c_void_p, *_MESSAGE, POINTER(c_int), c_int, request
        )
        self.enqueue = {
            name: bind(f"{name}_stream", c_void_p, *_CALLS[name], c_void_p) for name in _CALLS
        }

    def error(self, status: int) -> Error:
        """For the call that has just failed on this thread."""
        message = self.last_error().decode(errors="replace")
        # The C function's name means nothing to a caller in Python.
        return BY_STATUS.get(status, Error)(re.sub(r"^weft_\w+: ", "", message))


@cache
def load() -> Library:
    try:
        return Library(os.path.join(NATIVE, "lib/libweft.so"))
    except OSError as error:
        raise UnsupportedError(
            f"cannot load libweft ({error}); install the wheel that `./dev package` makes"
        ) from None


def choose(what: str, name: str, choices: dict[str, int]) -> int:
    if name not in choices:
        raise InvalidArgumentError(f"{what} is {name!r}; expected one of {', '.join(choices)}")
    return choices[name]


def natural(what: str, value: int) -> int:
    """Checks what ctypes would cut down to an int without a word."""
    if not hasattr(value, "__index__") or not 0 <= value < 2**31:
        raise InvalidArgumentError(f"{what} is {value!r}; expected an integer from 0 to 2**31 - 1")
    return int(value)


def version() -> str:
    """The library's release, such as "0.2.0"."""
    return str(load().version().decode())


def nccl_env() -> dict[str, str]:
    """The variables that make NCCL use this wheel's plugin. Set them before NCCL starts."""
    plugin = os.path.join(NATIVE, "lib/libnccl-net-weft.so")
    return {
        "NCCL_NET_PLUGIN": plugin,
        "NCCL_PROFILER_PLUGIN": plugin,  # Before 2.28, NCCL does not look for it in the net's.
        "NCCL_NET": "weft",
        "NCCL_COLLNET_ENABLE": "1",
    }
