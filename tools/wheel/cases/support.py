"""What cases share."""

import os
import signal
import threading
import time
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
NEXT, PREVIOUS = (RANK + 1) % SIZE, (RANK - 1) % SIZE
raises = unittest.TestCase().assertRaisesRegex


def eventually(probe: Callable[[], object]) -> None:
    deadline = time.monotonic() + 30
    while not probe():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


@contextmanager
def interrupted() -> Iterator[None]:
    """Ctrl-C must end the block. The signal comes from Python code, which needs the GIL."""
    timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
    with raises(KeyboardInterrupt, ""):
        timer.start()
        yield
    timer.join()


def in_a_child(body: Callable[[], object]) -> None:
    if (child := os.fork()) == 0:
        status = 1
        try:
            body()
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0, "the child failed"
