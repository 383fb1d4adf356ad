"""Writes the wheel: the module, with a private copy of a package inside it."""

import base64
import hashlib
import re
import shutil
import stat
import tempfile
import zipfile
from pathlib import Path

from tools.wheel.isolate import Toolchain, isolate

ROOT = Path(__file__).resolve().parents[2]
# The module calls libweft through ctypes, so it depends on no Python's ABI.
_TAG = "py3-none-manylinux_2_28_x86_64"
_ENTRY_POINTS = """\
[console_scripts]
weft-bench = weft._programs:weft_bench
weftctl = weft._programs:weftctl
weftd = weft._programs:weftd

[torch.backends]
weft = weft._registration:register

[torch.distributed.backends]
weft = weft._registration:register
"""
_WHEEL = f"Wheel-Version: 1.0\nGenerator: weft\nRoot-Is-Purelib: false\nTag: {_TAG}\n"


def version() -> str:
    return str(re.findall(r'kVersion\[\] = "(.*)"', (ROOT / "base/release.h").read_text())[0])


def stem() -> str:
    return f"weft_collectives-{version()}"


def metadata() -> str:
    return f"""\
Metadata-Version: 2.1
Name: weft-collectives
Version: {version()}
Summary: Exact, fast collectives for PyTorch, NCCL and NumPy on networks with no reducing switch
License: Apache-2.0
Classifier: Operating System :: POSIX :: Linux
Classifier: Typing :: Typed
Requires-Python: >=3.10
Description-Content-Type: text/markdown

{(ROOT / "docs/python.md").read_text(encoding="utf-8")}"""


def _stage(package: Path, tools: Toolchain, tree: Path) -> None:
    shutil.copytree(
        ROOT / "api/python/weft", tree / "weft", ignore=shutil.ignore_patterns("__pycache__")
    )
    native, info = tree / "weft/native", tree / f"{stem()}.dist-info"
    for folder in ["bin", "lib", "include"]:
        shutil.copytree(package / folder, native / folder)
    isolate(native, tools, "weft" + version().replace(".", "_"))
    shutil.copytree(package / "share/weft/licences", info / "licenses/bundled")
    shutil.copy(ROOT / "LICENSE", info / "licenses")
    (info / "METADATA").write_text(metadata(), encoding="utf-8")
    (info / "WHEEL").write_text(_WHEEL)
    (info / "entry_points.txt").write_text(_ENTRY_POINTS)


def _add(archive: zipfile.ZipFile, name: str, data: bytes, executable: bool = False) -> str:
    """Returns its line of RECORD. It has no date, so the same files give the same wheel."""
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
    archive.writestr(entry, data, zipfile.ZIP_DEFLATED)
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(data)}\n"


def write(package: Path, tools: Toolchain, folder: Path) -> Path:
    wheel, record = folder / f"{stem()}-{_TAG}.whl", f"{stem()}.dist-info/RECORD"
    with tempfile.TemporaryDirectory(prefix="weft-") as scratch:
        tree, unfinished = Path(scratch, "tree"), Path(scratch, wheel.name)
        _stage(package, tools, tree)
        with zipfile.ZipFile(unfinished, "w") as archive:
            lines = [
                _add(
                    archive,
                    str(file.relative_to(tree)),
                    file.read_bytes(),
                    executable=bool(file.stat().st_mode & stat.S_IXUSR),
                )
                for file in sorted(tree.rglob("*"))
                if file.is_file()
            ]
            _add(archive, record, "".join([*lines, f"{record},,\n"]).encode())
        folder.mkdir(parents=True, exist_ok=True)
        shutil.move(unfinished, wheel)
    return wheel
