"""weft_comm_create, in a way that Ctrl-C can end."""

import ctypes
import threading
from collections.abc import Callable, Sequence
from ctypes import c_void_p

from weft import _library
from weft._errors import InvalidArgumentError, MismatchError
from weft._handle import SLICE, Handle
from weft._library import Compress, Config, choose, natural

# Takes this rank's bytes, and returns every rank's in rank order.
Exchange = Callable[[bytes], Sequence[bytes]]


def _text(what: str, value: str | None) -> bytes | None:
    if value is not None and (not isinstance(value, str) or "\0" in value):
        raise InvalidArgumentError(f"{what} is {value!r}; expected a string with no NUL")
    return None if value is None else value.encode()


def _create(config: Config) -> Handle:
    library, pointer = _library.load(), c_void_p()
    if status := library.create(config, pointer):
        raise library.error(status)
    return Handle(library, pointer)


def _create_aside(config: Config) -> Handle:
    """Nothing interrupts the wait for a coordinator. If it is abandoned, its handle is dropped."""
    outcome: list[Handle | Exception] = []
    ended = threading.Event()

    def run() -> None:
        try:
            outcome.append(_create(config))
        except Exception as error:
            outcome.append(error)
        ended.set()

    threading.Thread(target=run, name="weft-join", daemon=True).start()
    while not ended.wait(SLICE):
        pass
    if isinstance(result := outcome.pop(), Exception):
        raise result
    return result


def _create_through(exchange: Exchange, config: Config) -> Handle:
    raised: list[BaseException] = []

    def call(_: int, mine: int, everyones: int, length: int) -> int:
        try:
            parts = list(exchange(ctypes.string_at(mine, length)))
            if len(parts) != config.size or any(len(part) != length for part in parts):
                raise MismatchError(
                    f"the exchange gave {len(parts)} parts of {sorted(set(map(len, parts)))} "
                    f"bytes, not {config.size} of {length}; give every rank the same size and "
                    "release of Weft"
                )
            ctypes.memmove(everyones, b"".join(parts), length * config.size)
        except BaseException as error:  # It cannot pass through C.
            raised.append(error)
            return 1
        return 0

    config.exchange = _library.EXCHANGE(call)
    try:
        return _create(config)
    except Exception:
        if raised:
            raise raised.pop() from None
        raise


def join(
    rank: int | None = None,
    size: int | None = None,
    *,
    coordinator: str | None = None,
    job: str | None = None,
    name: str | None = None,
    timeout: float | None = None,
    compress: Compress | None = None,
    exchange: Exchange | None = None,
) -> Handle:
    if timeout is not None and not timeout > 0:
        raise InvalidArgumentError(f"timeout is {timeout!r}; expected seconds above 0")
    config = Config(
        version=_library.CONFIG_VERSION,
        rank=-1 if rank is None else natural("rank", rank),
        size=-1 if size is None else natural("size", size),
        coordinator=_text("coordinator", coordinator),
        job=_text("job", job),
        name=_text("name", name),
        join_timeout_ms=-1 if timeout is None else int(min(timeout * 1000 + 1, 2**31 - 1)),
        compress=-1 if compress is None else choose("compress", compress, _library.COMPRESS),
    )
    if exchange is None:
        return _create_aside(config)
    if rank is None or size is None:
        raise InvalidArgumentError("with an exchange, give the rank and the size too")
    return _create_through(exchange, config)
