"""The processes of a Deployment: reading their logs, and giving orders to ranks."""

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from ipaddress import ip_address
from pathlib import Path
from textwrap import wrap
from typing import TypeVar

from tools.lab.network import Host, stop
from tools.lab.puppet import Answer

PATIENCE = 45
_Value = TypeVar("_Value")


def eventually(
    probe: Callable[[], _Value], what: Callable[[], object] | str = "", patience: float = PATIENCE
) -> _Value:
    """Polls until `probe` gives something true, and returns that."""
    deadline = time.monotonic() + patience
    while not (value := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"never happened: {what() if callable(what) else what}")
        time.sleep(0.05)
    return value


class Program:
    """A process whose stderr is kept."""

    def __init__(self, process: subprocess.Popen[str], log: Path, host: Host | None) -> None:
        self.process, self._log, self.host = process, log, host

    def log(self) -> str:
        return self._log.read_text(errors="replace")

    def signal(self, number: int) -> None:
        self.process.send_signal(number)

    def kill(self) -> None:
        stop(self.process)

    def descriptors(self) -> dict[int, str]:
        """What each refers to."""
        found = {}
        for path in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                found[int(path.name)] = os.readlink(path)
        return found

    def listeners(self) -> list[tuple[str, int]]:
        """Where it listens for TCP, with loopback in place of a wildcard."""
        own, found = set(self.descriptors().values()), []
        for table in Path(f"/proc/{self.process.pid}/net").glob("tcp*"):
            for row in map(str.split, table.read_text().splitlines()[1:]):
                if row[3] == "0A" and f"socket:[{row[9]}]" in own:
                    words, port = row[1].split(":")
                    ip = ip_address(b"".join(bytes.fromhex(w)[::-1] for w in wrap(words, 8)))
                    loopback = "127.0.0.1" if ip.version == 4 else "::1"
                    found.append((loopback if ip.is_unspecified else str(ip), int(port, 16)))
        return found


class Service(Program):
    def address(self, what: str) -> str:
        return str(
            eventually(lambda: re.findall(f"^{what} on (.*)\n", self.log(), re.M), self.log)[0]
        )


class Rank(Program):
    """Takes orders and answers them in lines of JSON, as puppet.py does."""

    def tell(self, order: str, **arguments: object) -> None:
        try:
            print(json.dumps([order, arguments]), file=self.process.stdin, flush=True)
        except BrokenPipeError:
            raise AssertionError(f"a rank has ended:\n{self.log()[-4000:]}") from None

    def exit(self) -> None:
        """Ends its orders, and waits until it has exited of its own accord."""
        assert self.process.stdin is not None
        self.process.stdin.close()
        eventually(lambda: self.process.poll() is not None, lambda: f"an exit:\n{self.log()}")

    def answer(self, timeout: float = PATIENCE) -> Answer:
        assert self.process.stdout is not None
        line = b""
        while not line.endswith(b"\n"):
            ready, _, _ = select.select([self.process.stdout], [], [], timeout)
            if not ready or not (byte := os.read(self.process.stdout.fileno(), 1)):
                fate = f"ended with status {self.process.wait(timeout)}" if ready else "still runs"
                raise AssertionError(f"no answer from a rank, which {fate}:\n{self.log()[-4000:]}")
            line += byte
        return dict(json.loads(line))


def tell(ranks: Iterable[Rank], order: str, **arguments: object) -> None:
    for rank in ranks:
        rank.tell(order, **arguments)


def succeed(ranks: Iterable[Rank], timeout: float = PATIENCE) -> list[Answer]:
    answers = [rank.answer(timeout) for rank in ranks]
    if any("error" in answer for answer in answers):
        raise AssertionError(answers)
    return answers


def do(ranks: Sequence[Rank], order: str, **arguments: object) -> list[Answer]:
    tell(ranks, order, **arguments)
    return succeed(ranks)


def apply(ranks: Sequence[Rank], inputs: Sequence[bytes], **call: object) -> list[bytes]:
    """Each puppet's result for its input."""
    with tempfile.TemporaryDirectory(prefix="weft-") as folder:
        paths = [Path(folder, str(index)) for index in range(len(ranks))]
        for rank, path, data in zip(ranks, paths, inputs, strict=True):
            path.write_bytes(data)
            rank.tell("apply", path=str(path), **call)
        succeed(ranks)
        return [path.read_bytes() for path in paths]


def stop_training(ranks: Sequence[Rank]) -> list[Answer]:
    ranks[0].signal(signal.SIGUSR1)
    return succeed(ranks)
