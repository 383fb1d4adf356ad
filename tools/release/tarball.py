"""The packaged Weft, unpacked away from the checkout, and the tools that check it."""

import atexit
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from functools import cache
from pathlib import Path
from typing import Any

from tools.dev import workspace


def output(*command: str | Path, **options: Any) -> str:
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=1800, check=False, **options
    )
    if done.returncode != 0:
        raise AssertionError(f"{command} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return str(done.stdout)


def tool(name: str) -> Path:
    return workspace.env_prefix("release") / "bin" / name


def scratch() -> Path:
    """A folder that any user may enter, and that goes when this process ends."""
    folder = Path(tempfile.mkdtemp(prefix="weft-"))
    atexit.register(shutil.rmtree, folder)
    folder.chmod(0o755)
    return folder


def unpack(folder: Path) -> Path:
    if not Path("dist/weft").exists():
        raise AssertionError("there is no package: run ./dev package")
    version = output("dist/weft/bin/weft-bench", "--version").split()[-1]
    folder.mkdir(parents=True, exist_ok=True)
    output("tar", "-xzf", f"dist/weft-{version}-linux-x86_64.tar.gz", "-C", folder)
    return folder / "weft"


@cache
def package() -> Path:
    return unpack(scratch())


def minimal_root() -> Path:
    """Debian's C library, `sh` and `cp`, copied from this machine, and nothing else."""
    if os.geteuid() != 0 or not shutil.which("dpkg"):
        raise unittest.SkipTest("needs root, on Debian or Ubuntu")
    root = scratch()
    files = [
        name for name in output("dpkg", "-L", "libc6").split() if re.search(r"\.so\.\d+$", name)
    ]
    for program in ["/bin/sh", "/bin/cp"]:
        files += [program, *re.findall(r"/\S+", output("ldd", program))]
    for name in files:
        (root / name[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(name, root / name[1:])
    for name in ["dev", "etc", "proc", "sys", "tmp"]:
        (root / name).mkdir()
    return root
