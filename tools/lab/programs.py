"""Where Weft's programs and libraries are: in a package, or among Bazel's outputs."""

import argparse
from pathlib import Path

from tools.dev import workspace

WEFTD, WEFTCTL = "//tools/weftd:weftd", "//tools/weftctl:weftctl"
LIBWEFT, WEFT_BENCH = "//api/c:libweft.so", "//tools/bench:weft-bench"
PLUGIN = "//api/nccl:libnccl-net-weft.so"
_ESSENTIAL = [WEFTD, WEFTCTL, LIBWEFT, WEFT_BENCH]


def locate(built: Path, label: str) -> Path:
    """`built` is a package, Bazel's outputs, or a test's runfiles."""
    name = label.partition(":")[2]
    packaged = built / ("lib" if name.endswith(".so") else "bin") / name
    return (packaged if packaged.exists() else built / label[2:].replace(":", "/")).absolute()


def build(*more: str) -> Path:
    """For scripts that Bazel does not run: builds the programs, and returns where they are."""
    for label in [*_ESSENTIAL, *more]:
        workspace.build(label)
    return workspace.bazel_bin()


def package(text: str) -> Path:
    """Parses an argument that names a package."""
    folder = Path(text).resolve()
    for label in _ESSENTIAL:
        if not locate(folder, label).is_file():
            raise argparse.ArgumentTypeError(
                f"{folder} has no {label.partition(':')[2]}: name a package, such as dist/weft"
            )
    return folder
