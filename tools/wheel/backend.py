"""The hooks of PEP 517, through which `pip install` builds a clone."""

import io
import shutil
import subprocess
import tarfile
from pathlib import Path

from tools.wheel.archive import ROOT, metadata, stem


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    built_before = (ROOT / "bazel-out").exists()
    try:
        subprocess.run(["./dev", "package"], cwd=ROOT, check=True)
    finally:
        # pip removes its clone, which would orphan Bazel's server and gigabytes of outputs.
        if not built_before and (ROOT / "bazel-out").exists():
            subprocess.run(["./dev", "bazel", "clean", "--expunge"], cwd=ROOT, check=False)
    (wheel,) = (ROOT / "dist").glob(f"{stem()}-*.whl")
    shutil.copy(wheel, wheel_directory)
    return wheel.name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    path = Path(sdist_directory, f"{stem()}.tar.gz")
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    with tarfile.open(path, "w:gz", format=tarfile.PAX_FORMAT) as archive:
        for name in filter(None, names):
            archive.add(ROOT / name, f"{stem()}/{name}")
        entry, text = tarfile.TarInfo(f"{stem()}/PKG-INFO"), metadata().encode()
        entry.size = len(text)
        archive.addfile(entry, io.BytesIO(text))
    return path.name
