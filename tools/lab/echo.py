"""The least that a reducer could do: receive on some TCP connections and send it all back.

Usage: echo.py serve|load CONNECTIONS. Both run until they are killed, or for a minute. Blocks are
so large that the interpreter's share of the time is about a hundredth.
"""

import select
import signal
import socket
import sys
import threading

_ADDRESS = ("127.0.0.1", 7500)
_BLOCK = 256 * 1024
_BLOCKS_IN_FLIGHT = 4


def serve(connections: int) -> None:
    listener = socket.create_server(_ADDRESS)
    peers = [listener.accept()[0] for _ in range(connections)]
    for peer in peers:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    block = memoryview(bytearray(_BLOCK))
    while True:
        for peer in select.select(peers, [], [])[0]:
            received = peer.recv_into(block)
            if received == 0:
                return
            peer.sendall(block[:received])


def _send(peer: socket.socket, room: threading.Semaphore) -> None:
    block = bytes(range(256)) * (_BLOCK // 256)
    while room.acquire():
        peer.sendall(block)


def _receive(peer: socket.socket, room: threading.Semaphore) -> None:
    block = bytearray(_BLOCK)
    while peer.recv_into(block, _BLOCK, socket.MSG_WAITALL):
        room.release()


def load(connections: int) -> None:
    for _ in range(connections):
        peer = socket.create_connection(_ADDRESS)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        room = threading.Semaphore(_BLOCKS_IN_FLIGHT)
        for body in [_send, _receive]:
            threading.Thread(target=body, args=(peer, room)).start()


if __name__ == "__main__":
    signal.alarm(60)
    {"serve": serve, "load": load}[sys.argv[1]](int(sys.argv[2]))
