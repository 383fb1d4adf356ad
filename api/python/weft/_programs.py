"""What pip puts on PATH. Each becomes the program, which has to stay beside its libraries."""

import os
import signal
import sys
from typing import NoReturn

from weft._library import NATIVE


def _become(name: str) -> NoReturn:
    # Python ignores these, and a program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    path = os.path.join(NATIVE, "bin", name)
    os.execv(path, [path, *sys.argv[1:]])


def weftctl() -> NoReturn:
    _become("weftctl")


def weftd() -> NoReturn:
    _become("weftd")


def weft_bench() -> NoReturn:
    _become("weft-bench")
