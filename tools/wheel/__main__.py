"""Makes the wheel from a package, and prints its path. `./dev package` runs this."""

import argparse
from pathlib import Path

from tools.dev import workspace
from tools.lab import programs
from tools.wheel import archive
from tools.wheel.isolate import Toolchain

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python3 -m tools.wheel", description=__doc__)
    parser.add_argument("package", type=programs.package, help="such as dist/weft")
    parser.add_argument("folder", type=Path, help="where to put the wheel")
    options = parser.parse_args()
    print(archive.write(options.package, Toolchain(workspace.env_prefix("build")), options.folder))
