"""As puppet.py, but it calls the plugin's CollNet table."""

import ctypes
import sys
from array import array
from pathlib import Path

from tools.lab.plugin_puppet import PluginPuppet, pause, sum_of, tile_of, tiled
from tools.lab.puppet import DTYPES, Answer, obey

_SUM = 0


class CollNetPuppet(PluginPuppet):
    def __init__(self, library: str) -> None:
        super().__init__(library)
        self._collnet = self._table("collnet")

    def listen(self) -> Answer:
        self._listener, handle = self._collnet.listen(self._collnet.init(self._logger))
        return {"handle": handle}

    def join(self, handles: list[str], rank: int, staging_bytes: int = 1 << 24) -> Answer:
        self._own, self._expected = tile_of(rank), sum_of(0, len(handles))
        pointers = (ctypes.c_char_p * len(handles))(*map(bytes.fromhex, handles))
        self._group = self._collnet.make("connect", pointers, len(handles), rank, self._listener)
        self._collnet.on_leaving("closeColl", self._group)
        # Like NCCL's staging buffer: a half for inputs, and a half for results.
        self._staging = (ctypes.c_char * staging_bytes)()
        self._region = self._collnet.register(self._group, self._staging)
        return {}

    def _post(self, offset: int, count: int, dtype: str = "float32") -> ctypes.c_void_p:
        """Starts a sum from this byte of the first half to the same byte of the second."""
        source = ctypes.byref(self._staging, offset)
        target = ctypes.byref(self._staging, len(self._staging) // 2 + offset)
        call = [source, target, ctypes.c_size_t(count), DTYPES[dtype][0], _SUM]
        return self._collnet.make("iallreduce", self._group, *call, self._region, self._region)

    def _write(self, offset: int, data: "array[float]") -> None:
        if offset + 4 * len(data) > len(self._staging) // 2:
            raise ValueError("staging_bytes is too small")
        ctypes.memmove(ctypes.byref(self._staging, offset), data.tobytes(), 4 * len(data))

    def _read(self, offset: int, count: int) -> "array[float]":
        target = ctypes.byref(self._staging, len(self._staging) // 2 + offset)
        return array("f", ctypes.string_at(target, 4 * count))

    def _allreduce(self, data: "array[float]") -> "array[float]":
        self._write(0, data)
        request = self._post(0, len(data))
        while not self._collnet.test(request):
            pause()
        return self._read(0, len(data))

    def _any(self, flag: bool) -> bool:
        return bool(self._allreduce(array("f", [flag]))[0])

    def apply(self, path: str, dtype: str = "float32") -> Answer:
        """Replaces a file of whole 4-byte words with the sum for what it held, unchecked."""
        words = array("f", Path(path).read_bytes())
        self._write(0, words)
        request = self._post(0, 4 * len(words) // DTYPES[dtype][1], dtype)
        while not self._collnet.test(request):
            pause()
        Path(path).write_bytes(self._read(0, len(words)).tobytes())
        return {}

    def send_area(self, size: int) -> Answer:
        return {"zero": ctypes.string_at(self._staging, size) == bytes(size)}

    def sum(self, count: int = 1024, shift: int = 0) -> Answer:
        result = self._allreduce(tiled(self._own, count, shift))
        if result.tobytes() != tiled(self._expected, count, shift).tobytes():
            raise AssertionError("a wrong sum")
        return {}


if __name__ == "__main__":
    obey(CollNetPuppet(sys.argv[1]))
