"""Tests the tarball that `./dev package` made, as its users would. Arguments narrow the tests."""

import sys

from tools.dev import run_unittest

_MODULES = ["package_test", "chart_test", "pods_test", "manual_test"]

if __name__ == "__main__":
    sys.exit(run_unittest.run([f"tools.release.{name}" for name in sys.argv[1:] or _MODULES]))
