"""Checks the given files and folders, or the whole tree."""

import argparse
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tools.dev import tidy, workspace

_KINDS = {
    "c": r".*\.(c|cc|h|cu|cuh)",
    "bazel": r"(.*/)?(BUILD|WORKSPACE)|.*\.(bzl|BUILD)",
    "shell": r"dev|\.ci/run|.*\.sh",
    "python": r".*\.py",
}
_BIN = Path(sys.executable).parent


def _find_files(roots: list[Path]) -> dict[str, list[Path]]:
    command = ["git", "ls-files", "-z", "-co", "--exclude-standard", "--", *map(str, roots)]
    listing = subprocess.check_output(command, text=True)
    names = sorted({name for name in listing.split("\0") if Path(name).is_file()})
    return {
        kind: [Path(name) for name in names if re.fullmatch(pattern, name)]
        for kind, pattern in _KINDS.items()
    }


def _clang_tidy(files: list[Path]) -> Callable[[list[Path]], bool]:
    """Generates the headers that these files need, and returns what checks them."""
    # nvcc checks the kernels: clang cannot parse this Toolkit's device headers.
    sources = [path for path in files if path.suffix in (".c", ".cc")]
    included = {name for path in sources for name in tidy.reached(path)}
    # A header is checked with the sources that include it, and alone only if none does.
    units = sources + [path for path in files if path.suffix == ".h" and str(path) not in included]
    folders = [
        workspace.env_prefix("mpich") / "include",
        workspace.env_prefix("build") / "targets/x86_64-linux/include",
    ]
    if any(name.endswith(".pb.h") for path in units for name in tidy.reached(path)):
        generated = workspace.bazel("query", r'filter("\.h$", kind(generated, //...:*))')
        workspace.bazel("build", "--show_result=0", *generated.split())
        folders.append(workspace.bazel_bin())
    return lambda _: tidy.run(units, _BIN, workspace.env_prefix("build"), folders)


def _tool(name: str, *flags: str) -> Callable[[list[Path]], bool]:
    return lambda files: subprocess.call([_BIN / name, *flags, *files]) == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="relative to the repository's root")
    parser.add_argument("--fix", action="store_true", help="reformat files instead of complaining")
    arguments = parser.parse_args()
    for path in arguments.paths:
        if not path.exists() or not path.resolve().is_relative_to(Path.cwd()):
            parser.error(f"{str(path)!r} is not in the repository")

    files = _find_files(arguments.paths)
    typed = [path for path in files["python"] if not path.stem.endswith("_test")]
    fix = arguments.fix
    linters: list[tuple[str, list[Path], Callable[[list[Path]], bool]]] = [
        ("clang-format", files["c"], _tool("clang-format", "--Werror", "-i" if fix else "-n")),
        (
            "buildifier",
            files["bazel"],
            # The rules that those warnings would have us load need downloads.
            _tool(
                "buildifier",
                "--mode=fix" if fix else "--mode=check",
                "--lint=warn",
                "--warnings=-native-cc-binary,-native-cc-library,-native-cc-test,-native-cc-import,"
                "-native-cc-info,-native-cc-common,-native-sh-binary,-native-sh-library,"
                "-native-sh-test",
            ),
        ),
        ("shellcheck", files["shell"], _tool("shellcheck", "--external-sources")),
        (
            "ruff format",
            files["python"],
            _tool("ruff", "format", "-q", *([] if fix else ["--diff"])),
        ),
        ("ruff", files["python"], _tool("ruff", "check", "-q", "--fix" if fix else "--no-fix")),
        ("mypy", typed, _tool("mypy", "--no-error-summary")),
        ("clang-tidy", files["c"], _clang_tidy(files["c"])),
    ]
    clean = True
    for name, paths, check in linters:
        if paths:
            start = time.monotonic()
            passed = check(paths)
            verdict = "clean" if passed else "FAILED"
            print(f"{name}: {verdict} ({len(paths)} files, {time.monotonic() - start:.0f} s)")
            sys.stdout.flush()
            clean &= passed
    return 0 if clean else 1


if __name__ == "__main__":
    sys.exit(main())
