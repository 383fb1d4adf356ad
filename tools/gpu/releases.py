"""The releases of NCCL to check under, and how to make PyTorch use each in place of its own."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tools.lab.network import LabError

OWN = "own"
_LIBRARY = "lib/libnccl.so.2"
_ASK_VERSION = (
    "import ctypes, sys; code = ctypes.c_int();"
    "ctypes.CDLL(sys.argv[1]).ncclGetVersion(ctypes.byref(code)); print(code.value)"
)
Version = tuple[int, int, int]


@dataclass(frozen=True)
class Release:
    library: Path | None  # None for PyTorch's own.
    version: Version | None  # None if PyTorch's own cannot be found, as when it is linked in.

    def __str__(self) -> str:
        return ".".join(map(str, self.version)) if self.version else OWN

    def before(self, major: int, minor: int) -> bool:
        return self.version is not None and self.version[:2] < (major, minor)

    def variables(self, plugin: Path) -> dict[str, str]:
        """For every rank."""
        found = {"NCCL_PROFILER_PLUGIN": str(plugin)} if self.before(2, 28) else {}
        if self.version == (2, 27, 3):  # It takes a plugin's file name, but not its path.
            folders = filter(None, [str(plugin.parent), os.environ.get("LD_LIBRARY_PATH")])
            found = dict.fromkeys(["NCCL_NET_PLUGIN", "NCCL_PROFILER_PLUGIN"], plugin.name)
            found["LD_LIBRARY_PATH"] = ":".join(folders)
        if self.library:
            # PyTorch does not load unless every function that it was built against is there.
            # Its own NCCL, behind an older one, supplies those, and the checks call none of them.
            own = _own_library()
            behind = [own] if own and self.version and self.version < _version(own) else []
            found["LD_PRELOAD"] = ":".join(map(str, [self.library, *behind]))
        return found


def _own_library() -> Path | None:
    """In NVIDIA's wheel, or in a conda environment."""
    wheel = importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.nccl")
    folders = [*((wheel and wheel.submodule_search_locations) or []), sys.prefix]
    return next((path for folder in folders if (path := Path(folder, _LIBRARY)).is_file()), None)


def _version(library: Path) -> Version:
    command = [sys.executable, "-c", _ASK_VERSION, str(library)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        why = done.stderr.strip().rpartition("\n")[2]
        raise LabError(f"{library} does not load as NCCL: {why}")
    code = int(done.stdout)
    return code // 10000, code // 100 % 100, code % 100


def _install(version: str) -> Path:
    """From conda-forge, beside the environments of `./dev`."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    prefix = cache / f"weft/nccl-{version}"
    if not (prefix / ".complete").exists():
        tool = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
        if tool is None:
            raise LabError(f"to fetch NCCL {version}, put micromamba, mamba or conda on PATH")
        print(f"Installing NCCL {version} in {prefix}", flush=True)
        shutil.rmtree(prefix, ignore_errors=True)
        source = ["--override-channels", "-c", "conda-forge", f"nccl={version}"]
        command = [tool, "create", "--yes", "--quiet", "--prefix", str(prefix), *source]
        if subprocess.run(command, check=False).returncode != 0:
            raise LabError(f"could not install NCCL {version} from conda-forge")
        (prefix / ".complete").touch()
    return prefix / _LIBRARY


def find(text: str) -> Release:
    """Takes "own", a version such as 2.30 or 2.26.5, or a library's path."""
    if text == OWN:
        own = _own_library()
        return Release(None, _version(own) if own else None)
    library = _install(text) if re.fullmatch(r"\d+(\.\d+){1,3}", text) else Path(text)
    if not library.is_file():
        raise LabError(f"{text!r} is not {OWN!r}, a version or a file")
    return Release(library.resolve(), _version(library.resolve()))
