"""Tests the tarball and the wheel that `./dev package` made. Arguments narrow the tests."""

import sys

from tools.dev import run_unittest

_MODULES = [
    "package_test",
    "chart_test",
    "units_test",
    "manual_test",
    "wheel_test",
    "pytorch_test",
    "compat.surface_test",
    "image_test",
    # Last, since the cluster that they share runs until the end.
    "webhook_test",
    "operators_test",
    "accounts_test",
    "pods_test",
]

if __name__ == "__main__":
    names = sys.argv[1:] or _MODULES
    folders = ["tools" if name.startswith("compat.") else "tools.release" for name in names]
    sys.exit(run_unittest.run([".".join(pair) for pair in zip(folders, names, strict=True)]))
