"""Delays frames between the hosts of a switch, which needs no netem in the kernel.

The bridge stops carrying frames from host to host, and this program does so instead. Frames keep
their offloads, so one can be 64 KiB, and they still pass both shapers.

Usage, on the switch: delay_line.py SECONDS PORT...
"""

import contextlib
import select
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence

from tools.lab.network import LabError, Network

_SOL_PACKET, _VNET_HEADER, _IGNORE_OUTGOING, _EVERY_PROTOCOL = 263, 15, 23, 3
_FORCED = {socket.SO_SNDBUF: 32, socket.SO_RCVBUF: 33}  # Root may exceed the system's limit.
_DESTINATION, _SOURCE = slice(10, 16), slice(16, 22)  # After the offloads' header.


def insert(network: Network, round_trip: float) -> None:
    """Adds these seconds between the first links of all hosts so far."""
    ports = [network.port(host) for host in network.hosts]
    command = [sys.executable, "-B", "-m", "tools.lab.delay_line", str(round_trip / 2), *ports]
    network.isolate(network.hosts)
    process = network.switch.start(command, stdout=subprocess.PIPE)
    if not (process.stdout and process.stdout.readline()):
        raise LabError("the delay line did not start: it needs packet sockets")


def _open(port: str) -> socket.socket:
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    for option in (_VNET_HEADER, _IGNORE_OUTGOING):
        tap.setsockopt(_SOL_PACKET, option, 1)
    for plain, forced in _FORCED.items():
        tap.setsockopt(socket.SOL_SOCKET, plain, 2**24)
        with contextlib.suppress(PermissionError):
            tap.setsockopt(socket.SOL_SOCKET, forced, 2**24)
    tap.bind((port, _EVERY_PROTOCOL))
    tap.setblocking(False)
    return tap


def _carry(delay: float, taps: Sequence[socket.socket]) -> None:
    homes: dict[bytes, socket.socket] = {}
    line: deque[tuple[float, socket.socket, bytes]] = deque()
    while True:
        wait = max(line[0][0] - time.monotonic(), 0) if line else None
        for tap in select.select(taps, [], [], wait)[0]:
            frame = tap.recv(66_000)
            homes[frame[_SOURCE]] = tap
            line.append((time.monotonic() + delay, tap, frame))
        while line and line[0][0] <= time.monotonic():
            _, origin, frame = line.popleft()
            to = frame[_DESTINATION]
            # A host is known from its first broadcast. Other frames are for the switch itself.
            for tap in taps if to[0] & 1 else [homes.get(to, origin)]:
                if tap is not origin:
                    with contextlib.suppress(OSError):  # A full queue drops, as in any switch.
                        tap.send(frame)


if __name__ == "__main__":
    opened = [_open(port) for port in sys.argv[2:]]
    print(flush=True)
    _carry(float(sys.argv[1]), opened)
