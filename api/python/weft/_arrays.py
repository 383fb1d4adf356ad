"""Where an array's elements are, by the buffer protocol or DLPack. Nothing is copied."""

import ctypes
import math
from ctypes import POINTER, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

from weft._errors import InvalidArgumentError
from weft._library import DTYPES


class View(NamedTuple):
    address: int
    length: int  # In elements.
    dtype: str
    itemsize: int
    writable: bool
    owner: object  # The memory stays while this does.

    def elements(self, length: int) -> tuple[int, int]:
        """The count and weft_dtype for so many elements. Types that Weft lacks move as bytes."""
        if self.dtype in DTYPES:
            return length, DTYPES[self.dtype]
        return length * self.itemsize, DTYPES["uint8"]


class _PyBuffer(ctypes.Structure):
    _fields_ = (("buf", c_void_p), ("rest", c_void_p * 9))


class _DlTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class _DlVersioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("manager", c_void_p * 2),
        ("flags", c_uint64),
        ("tensor", _DlTensor),
    )


def _python(name: str, result: Any, *arguments: Any) -> Any:
    """A prototype of our own: those of ctypes.pythonapi are shared with other modules."""
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


_get_buffer = _python("PyObject_GetBuffer", c_int, ctypes.py_object, POINTER(_PyBuffer), c_int)
_release_buffer = _python("PyBuffer_Release", None, POINTER(_PyBuffer))
_capsule_name = _python("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
_capsule_pointer = _python("PyCapsule_GetPointer", c_void_p, ctypes.py_object, ctypes.c_char_p)

_BUFFER_KINDS = {
    **dict.fromkeys("bhilqn", "int"),
    **dict.fromkeys("BHILQNc", "uint"),
    **dict.fromkeys("efd", "float"),
    **dict.fromkeys(["Zf", "Zd"], "complex"),
    "?": "bool",
}
_DL_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_DL_FLOAT8 = {10: "float8_e4m3fn", 12: "float8_e5m2"}
_DL_CPU, _DL_CUDA, _DL_PINNED = 1, 2, 3
_DL_READ_ONLY_OR_COPIED = 0b11
_DEFAULT_STREAM = 1


def _scattered(what: str) -> InvalidArgumentError:
    return InvalidArgumentError(f"{what} is not contiguous in C order; pass a contiguous copy")


def _from_buffer(what: str, memory: memoryview) -> View:
    if not memory.c_contiguous:
        raise _scattered(what)
    if "O" in "".join(memory.format.split(":")[::2]):  # Fields' names are between colons.
        raise InvalidArgumentError(f"{what} holds Python objects; pickle them into bytes")
    kind = _BUFFER_KINDS.get(memory.format.lstrip("@=<"))
    dtype = f"{kind}{8 * memory.itemsize}" if kind else repr(memory.format)
    raw = _PyBuffer()
    _get_buffer(memory, raw, 0)
    address = raw.buf or 0
    _release_buffer(raw)
    length = math.prod(memory.shape or ())
    return View(address, length, dtype, memory.itemsize, not memory.readonly, memory)


def _export(what: str, array: Any) -> object:
    device = array.__dlpack_device__()[0]
    if device not in (_DL_CPU, _DL_CUDA, _DL_PINNED):
        raise InvalidArgumentError(f"{what} is on DLPack device {device}; use the host or CUDA")
    # libweft reads GPU memory in the order of the default stream, which this makes wait.
    order = {"stream": _DEFAULT_STREAM} if device == _DL_CUDA else {}
    try:
        try:
            return array.__dlpack__(max_version=(1, 0), **order)
        except TypeError:
            return array.__dlpack__(**order)
    except (BufferError, RuntimeError) as error:
        raise InvalidArgumentError(f"{what} cannot be shared: {error}") from None


def _from_dlpack(what: str, array: Any) -> View:
    # It is never marked as used, so it frees the tensor when it goes.
    capsule = _export(what, array)
    name = _capsule_name(capsule)
    address, writable = _capsule_pointer(capsule, name), True
    if name == b"dltensor_versioned":
        versioned = _DlVersioned.from_address(address)
        tensor, writable = versioned.tensor, not versioned.flags & _DL_READ_ONLY_OR_COPIED
    else:
        tensor = _DlTensor.from_address(address)
    shape = tensor.shape[: tensor.ndim]
    length = math.prod(shape)
    for axis in range(tensor.ndim if tensor.strides and length else 0):
        if shape[axis] > 1 and tensor.strides[axis] != math.prod(shape[axis + 1 :]):
            raise _scattered(what)
    if tensor.lanes != 1 or tensor.bits % 8:
        raise InvalidArgumentError(f"{what} has packed elements; view it as bytes")
    kind = _DL_KINDS.get(tensor.code, f"DLPack type {tensor.code}/")
    dtype = _DL_FLOAT8.get(tensor.code, f"{kind}{tensor.bits}")
    first = (tensor.data or 0) + tensor.byte_offset
    return View(first, length, dtype, tensor.bits // 8, writable, capsule)


def view(what: str, array: Any, write: bool = False) -> View:
    """`what` names the argument in errors."""
    try:
        memory = memoryview(array)
    except (TypeError, ValueError, BufferError) as error:
        if not hasattr(array, "__dlpack__"):
            raise InvalidArgumentError(
                f"{what} needs the buffer protocol or DLPack, as a NumPy array has ({error})"
            ) from None
        found = _from_dlpack(what, array)
    else:
        found = _from_buffer(what, memory)
    if write and not found.writable:
        raise InvalidArgumentError(f"{what} is read-only; give a writable array for the result")
    return found
