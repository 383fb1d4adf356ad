"""Orders with which a puppet makes itself short of something, once Python has started."""

import ctypes
import os
import resource
import signal
import socket
import struct
from pathlib import Path

_LIBC = ctypes.CDLL(None, use_errno=True)
_SET_DUMPABLE, _SET_SECCOMP, _SET_NO_NEW_PRIVS, _FILTER_MODE = 4, 22, 38, 2
_CAPABILITIES_V3, _MEMFD_CREATE = 0x20080522, 319
_UNUSED_USERS = 2_000_000_000


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _prctl(option: int, value: int, pointer: object = None) -> None:
    _check(_LIBC.prctl(option, ctypes.c_ulong(value), pointer, None, None))


def _limit(which: int, value: int) -> dict[str, str]:
    """The hard limit too, so that it cannot be raised again."""
    resource.setrlimit(which, (value, value))
    return {}


class Confinable:
    def ready(self) -> dict[str, str]:
        """Answers once the library is loaded."""
        return {}

    def limit_descriptors(self, value: int) -> dict[str, str]:
        return _limit(resource.RLIMIT_NOFILE, value)

    def limit_address_space(self, value: int) -> dict[str, str]:
        """To `value` MiB more than is mapped now."""
        pages = int(Path("/proc/self/statm").read_text().split()[0])
        return _limit(resource.RLIMIT_AS, pages * resource.getpagesize() + value * 2**20)

    def limit_threads(self, value: int) -> dict[str, str]:
        """Needs root, whom the limit does not bind: it takes a user of its own to be counted as."""
        os.setresuid(_UNUSED_USERS + os.getpid(), -1, -1)  # Files stay readable.
        _check(_LIBC.capset(struct.pack("Ii", _CAPABILITIES_V3, 0), bytes(24)))
        _prctl(_SET_DUMPABLE, 1)
        return _limit(resource.RLIMIT_NPROC, value)

    def limit_file_size(self, value: int) -> dict[str, str]:
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # Python ignores it, and C programs do not.
        return _limit(resource.RLIMIT_FSIZE, value)

    def refuse_memfd(self, value: int) -> dict[str, str]:
        """Makes memfd_create fail with this errno, as a container's seccomp profile may."""
        instructions = [
            (0x20, 0, 0, 0),  # Load the call's number.
            (0x15, 0, 1, _MEMFD_CREATE),  # If it is another, skip one.
            (0x06, 0, 0, 0x0005_0000 | value),  # Fail.
            (0x06, 0, 0, 0x7FFF_0000),  # Allow.
        ]
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *i) for i in instructions))
        _prctl(_SET_NO_NEW_PRIVS, 1)
        program = struct.pack("HP", len(instructions), ctypes.addressof(code))
        _prctl(_SET_SECCOMP, _FILTER_MODE, program)
        return {}

    def take_ports(self, value: list[int]) -> dict[str, str]:
        """Only for a rank on a host of its own: it listens on every address."""
        both = socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both else socket.AF_INET
        self._taken = [
            socket.create_server(("", port), family=family, dualstack_ipv6=both) for port in value
        ]
        return {}
