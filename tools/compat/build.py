"""The two packages: release 1's from git, and that of the working tree."""

import os
import shutil
import subprocess
from pathlib import Path

RELEASE_1 = "33df30eb3bc4d0a2d4a290babfd2b6bc866ae649"


def today() -> Path:
    subprocess.run(["./dev", "package"], check=True)
    return Path("dist/weft").resolve()


def release(commit: str) -> Path:
    """Made by that commit's own `./dev package`, once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "weft")
    package, checkout = cache / f"package-{commit[:12]}", cache / f"checkout-{commit[:12]}"
    if not package.exists():
        print(f"building {commit[:12]} in {checkout}; later runs will reuse it", flush=True)
        files = subprocess.run(["git", "archive", commit], stdout=subprocess.PIPE, check=True)
        checkout.mkdir(parents=True, exist_ok=True)
        subprocess.run(["tar", "-x"], input=files.stdout, cwd=checkout, check=True)
        subprocess.run(["./dev", "package"], cwd=checkout, check=True)
        (checkout / "dist/weft").rename(package)
        # This also stops the checkout's Bazel server, which would hold its memory for hours.
        subprocess.run(["./dev", "bazel", "clean", "--expunge"], cwd=checkout, check=True)
        shutil.rmtree(checkout)
    return package
