"""One operation of PyTorch's, as calls of libweft on flat memory and what follows them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from weft._errors import InvalidArgumentError
from weft._handle import Settles
from weft._library import DTYPES

CODES = {getattr(torch, name): code for name, code in DTYPES.items()}
_PLAIN = (Tensor, torch.nn.Parameter)


def elements(tensor: Tensor, count: int) -> tuple[int, int]:
    """The count and weft_dtype for so many of its elements. Other types move as bytes."""
    if (code := CODES.get(tensor.dtype)) is not None:
        return count, code
    return count * tensor.element_size(), CODES[torch.uint8]


def await_inputs(arguments: Sequence[Any]) -> None:
    """Makes the current stream wait for those that are results of functional collectives."""
    for argument in arguments:
        if isinstance(argument, list | tuple):
            await_inputs(argument)
        elif hasattr(argument, "trigger_wait"):
            argument.trigger_wait()


def _is_flat(tensor: Tensor) -> bool:
    return bool(tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg())


class Plan:
    """Nothing is sent while a plan is made, so one that is refused leaves the group as it was."""

    __slots__ = (
        "afterwards",
        "calls",
        "device",
        "earlier",
        "held",
        "rank",
        "results",
        "sender",
        "size",
    )

    def __init__(self, rank: int, size: int, device: torch.device) -> None:
        self.rank, self.size, self.device = rank, size, device
        self.calls: list[tuple[str, tuple[Any, ...]]] = []
        self.afterwards: list[Callable[[], object]] = []
        self.earlier: Sequence[Settles] = ()  # What else must end before the operation does.
        self.held: list[Tensor] = []
        self.results: list[Tensor] = []
        self.sender: Any = None  # Of a receive, as a c_int.

    def call(self, name: str, *arguments: Any) -> None:
        self.calls.append((name, arguments))

    def admit(self, tensor: Tensor) -> Tensor:
        """Checks a tensor of the caller's, and returns the one that holds its memory."""
        if type(tensor) not in _PLAIN:
            if hasattr(tensor, "trigger_wait"):  # The result of a functional collective.
                tensor = tensor.trigger_wait()
            if type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__:
                raise InvalidArgumentError(
                    f"a {type(tensor).__name__} has no memory of its own; pass its local tensor"
                )
        if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
            raise InvalidArgumentError("it takes only dense tensors of plain numbers; convert this")
        if tensor.device != self.device:
            raise InvalidArgumentError(
                f"its tensors are on {self.device} and {tensor.device}; put them on one device"
            )
        self.held.append(tensor)
        return tensor

    def scratch(self, count: int, dtype: torch.dtype) -> Tensor:
        self.held.append(flat := torch.empty(count, dtype=dtype, device=self.device))
        return flat

    def read(self, tensor: Tensor) -> Tensor:
        """Its values, end to end."""
        tensor = self.admit(tensor)
        return tensor if _is_flat(tensor) else self.read_all([tensor])

    def write(self, tensor: Tensor) -> Tensor:
        """Where to put its new values, end to end."""
        tensor = self.admit(tensor)
        if not _is_flat(tensor):
            return self.write_all([tensor])
        self.results.append(tensor)
        return tensor

    def update(self, tensor: Tensor) -> Tensor:
        """Both of those."""
        tensor = self.admit(tensor)
        if not _is_flat(tensor):
            return self.write_all([tensor], self.read_all([tensor]))
        self.results.append(tensor)
        return tensor

    def read_all(self, tensors: Sequence[Tensor]) -> Tensor:
        """A copy of them, one after another."""
        flat = self._room_for(tensors)
        for own, part in self._parts(tensors, flat):
            part.copy_(own)
        return flat

    def write_all(self, tensors: Sequence[Tensor], flat: Tensor | None = None) -> Tensor:
        flat = self._room_for(tensors) if flat is None else flat
        parts = self._parts(tensors, flat)
        for own, _ in parts:
            if any(s == 0 and n > 1 for s, n in zip(own.stride(), own.shape, strict=True)):
                raise InvalidArgumentError("an output is an expanded view; clone it")
        self.afterwards.append(lambda: [own.copy_(part) for own, part in parts])
        self.results += tensors
        return flat

    def apart(self, source: Tensor, target: Tensor, in_place: int | None = None) -> Tensor:
        """`source`, or a copy if it overlaps `target` but for lying `in_place` bytes into it."""
        offset = source.data_ptr() - target.data_ptr()
        overlaps = -source.nbytes < offset < target.nbytes
        return self.read_all([source]) if overlaps and offset != in_place else source

    def finish(self) -> None:
        """Once the calls have ended. This may be on another thread, with other modes."""
        if self.afterwards:
            with torch.inference_mode():
                for step in self.afterwards:
                    step()
            self.afterwards.clear()

    def _room_for(self, tensors: Sequence[Tensor]) -> Tensor:
        if len(dtypes := {tensor.dtype for tensor in tensors}) != 1:
            raise InvalidArgumentError(f"a list holds {sorted(map(str, dtypes))}; give one dtype")
        return self.scratch(sum(tensor.numel() for tensor in tensors), dtypes.pop())

    def _parts(self, tensors: Sequence[Tensor], flat: Tensor) -> list[tuple[Tensor, Tensor]]:
        # As with other backends, autograd does not see these copies.
        owns = [self.admit(tensor).data for tensor in tensors]
        parts = flat.split([own.numel() for own in owns])
        return [(own, part.view(own.shape)) for own, part in zip(owns, parts, strict=True)]
