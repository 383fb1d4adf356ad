"""A node that keeps the plugin's CollNet as busy as NCCL's proxy thread does, with no GPU."""

import os
import sys
import time
from collections import deque
from ctypes import c_void_p

from tools.lab.collnet_puppet import CollNetPuppet
from tools.lab.plugin_puppet import tiled
from tools.lab.puppet import obey

SLOTS = 8  # NCCL's steps: each call in flight has a send slot and a receive slot.


class Driver(CollNetPuppet):
    _shift = 0

    def _pump(self, counts: list[int], slot_bytes: int) -> None:
        """Posts whenever a slot is free, and tests only the oldest call."""
        flying: deque[c_void_p] = deque()
        posted = 0
        while flying or posted < len(counts):
            can_post = posted < len(counts) and len(flying) < SLOTS
            if can_post:
                flying.append(self._post(posted % SLOTS * slot_bytes, counts[posted]))
                posted += 1
            if self._collnet.test(flying[0]):
                flying.popleft()
            elif not can_post:
                os.sched_yield()

    def stream(self, size: int, call_bytes: int) -> dict[str, float]:
        """Sums `size` bytes, then checks what each receive slot holds."""
        counts = [min(call_bytes, size - start) // 4 for start in range(0, size, call_bytes)]
        # The data differs by slot and by round, so that a misplaced or stale result shows.
        self._shift += SLOTS
        for slot, count in enumerate(counts[:SLOTS]):
            self._write(slot * call_bytes, tiled(self._own, count, self._shift + slot))
        self._pump([1], call_bytes)  # A barrier.
        start = time.perf_counter()
        self._pump(counts, call_bytes)
        seconds = time.perf_counter() - start
        self._pump([1], call_bytes)  # So that no check takes a core from a node that is timed.
        for slot, count in enumerate(counts[:SLOTS]):
            expected = tiled(self._expected, count, self._shift + slot)
            if self._read(slot * call_bytes, count) != expected:
                raise AssertionError("a wrong sum")
        return {"seconds": seconds}


if __name__ == "__main__":
    obey(Driver(sys.argv[1]))
