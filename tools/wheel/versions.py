"""Renames symbol versions in a 64-bit ELF file, which patchelf cannot.

A version such as GLIBCXX_3.4.30 reads as a demand on the system, to auditwheel and to people, even
if a private library meets it. In lower case it is the same length, and plainly another name.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import Path

_SYSTEMS = re.compile(rb"(GLIBCXX|CXXABI|GCC|LIBATOMIC|ZLIB)_[\w.]+")
_DEFINED, _NEEDED = 0x6FFFFFFD, 0x6FFFFFFE  # SHT_GNU_verdef, SHT_GNU_verneed


def _hash(name: bytes) -> int:
    """The System V ABI's."""
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ (value >> 24 & 0xF0)) & 0x0FFFFFFF
    return value


def _word(image: bytes, offset: int) -> int:
    return int.from_bytes(image[offset : offset + 4], "little")


def _chain(image: bytes, offset: int, link: int) -> Iterator[int]:
    """Entries that each hold, at `link`, the distance to the next."""
    yield offset
    while step := _word(image, offset + link):
        offset += step
        yield offset


def _versions(image: bytes) -> Iterator[tuple[int, int]]:
    """The offsets of each version's name and of its hash."""
    table, size, count = struct.unpack_from("<40xQ10xHH", image)
    sections = [struct.unpack_from("<4xI16xQ8xI", image, table + i * size) for i in range(count)]
    for kind, start, link in sections:
        if kind == _DEFINED:
            for entry in _chain(image, start, 16):
                yield sections[link][1] + _word(image, entry + _word(image, entry + 12)), entry + 8
        elif kind == _NEEDED:
            for library in _chain(image, start, 12):
                for entry in _chain(image, library + _word(image, library + 8), 12):
                    yield sections[link][1] + _word(image, entry + 8), entry


def make_private(file: Path) -> None:
    image = file.read_bytes()
    changed = bytearray(image)
    for name, digest in _versions(image):
        if found := _SYSTEMS.match(image, name):
            changed[name : found.end()] = found[0].lower()
            struct.pack_into("<I", changed, digest, _hash(found[0].lower()))
    file.write_bytes(changed)
