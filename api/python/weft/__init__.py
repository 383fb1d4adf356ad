"""Exact, fast collectives between processes, and the PyTorch backend "weft".

Importing this loads no library and starts no thread.
"""

import sys

from weft import _registration
from weft._communicator import Communicator
from weft._errors import (
    AbortedError,
    Error,
    InvalidArgumentError,
    MismatchError,
    PeerError,
    ResourcesError,
    SystemFailureError,
    TimedOutError,
    UnsupportedError,
)
from weft._handle import Request
from weft._library import nccl_env, version

__all__ = [
    "AbortedError",
    "Communicator",
    "Error",
    "InvalidArgumentError",
    "MismatchError",
    "PeerError",
    "Request",
    "ResourcesError",
    "SystemFailureError",
    "TimedOutError",
    "UnsupportedError",
    "nccl_env",
    "version",
]

# PyTorch finds the backend by an entry point, unless TORCH_DEVICE_BACKEND_AUTOLOAD is 0.
if sys.modules.get("torch"):
    _registration.register()
