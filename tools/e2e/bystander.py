"""A rank whose NCCL has loaded the plugin's profiler and tuner, and uses a net of its own."""

import sys
from ctypes import byref, c_int, c_size_t
from types import SimpleNamespace
from typing import Any

from tools.lab.nccl_puppet import NcclPuppet
from tools.lab.puppet import Answer, obey


class Bystander(NcclPuppet):
    def collectives(self, rank: int, size: int, count: int) -> Answer:
        """Reports some allreduces, on nodes of one rank, and moves nothing."""
        own: Any = SimpleNamespace(rank=rank, collnet=None)
        own.profiler = self._profiler.init(byref(c_int()), b"all", size, size, rank, self._logger)
        own.tuner = self._tuner.init(c_size_t(size), c_size_t(size), self._logger, None, None)
        for _ in range(20):
            with self._kernel(own, "AllReduce", count):
                pass
        return {}


if __name__ == "__main__":
    obey(Bystander(sys.argv[1], "ring", ""))
