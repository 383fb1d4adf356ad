"""Seeded inputs for tests of the codecs, and what int8 promises to make of them."""

import math
import random
import struct
from array import array
from collections.abc import Sequence

BLOCK = 128
_PERIOD = 8191
# Zeros, denormals, the largest numbers, infinities, and NaNs with payloads, quiet and signalling.
_ODD_MAGNITUDES = [0, 1, 0x7FFFFF, 0x7F7FFFFF, 0x7F800000, 0x7FC00000, 0x7FD12345, 0x7F800001]


def bell(seed: int, count: int) -> bytes:
    """float32 like gradients."""
    generator = random.Random(seed)
    period = array("f", (generator.gauss(0, 1e-3) for _ in range(_PERIOD)))
    return (period * (count // _PERIOD + 1))[:count].tobytes()


def bfloat16(seed: int, count: int) -> bytes:
    return array("H", bell(seed, count))[1::2].tobytes()


def autocast(seed: int, count: int) -> bytes:
    """bfloat16 widened to float32."""
    halves = array("H", bytes(4 * count))
    halves[1::2] = array("H", bfloat16(seed, count))
    return halves.tobytes()


def odd(seed: int, count: int) -> bytes:
    """float32 that shrinks, with each odd pattern scattered through it, and in a run."""
    words, generator = array("I", autocast(seed, count)), random.Random(seed)
    for bits in (sign | magnitude for sign in (0, 1 << 31) for magnitude in _ODD_MAGNITUDES):
        start = generator.randrange(count - 3 * BLOCK)
        for index in [*range(start, start + 3 * BLOCK), *generator.sample(range(count), 8)]:
            words[index] = bits
    return words.tobytes()


def noise(seed: int, count: int) -> bytes:
    """int32 of random bits."""
    return random.Random(seed).randbytes(4 * count)


def _rounded(values: "array[float]") -> "array[float]":
    result = array("f")
    for start in range(0, len(values), BLOCK):
        block = values[start : start + BLOCK]
        (scale,) = struct.unpack("f", struct.pack("f", max(map(abs, block)) / 127))
        steps = array("f", [value / (scale or 1) for value in block])
        result.extend([round(step) * scale for step in steps])
    return result


def _tree(level: list["array[float]"]) -> "array[float]":
    while len(level) > 1:
        pairs = zip(level[::2], level[1::2], strict=False)
        level = [array("f", map(float.__add__, *pair)) for pair in pairs] + level[len(level) & ~1 :]
    return level[0]


def exact_sum(inputs: Sequence[bytes]) -> bytes:
    """Of float32, in the promised order."""
    return _tree([array("f", data) for data in inputs]).tobytes()


def int8_sum(inputs: Sequence[bytes]) -> bytes:
    """An allreduce of finite float32 under int8."""
    return _rounded(_tree([_rounded(array("f", data)) for data in inputs])).tobytes()


def error(result: bytes, exact: bytes) -> float:
    """Of float32, over the exact values' norm."""
    values = array("f", exact)
    return math.dist(array("f", result), values) / math.hypot(*values)
