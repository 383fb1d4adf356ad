"""Runs clang-tidy on every core, with the flags that Bazel's compiler would get.

Most of a file's time would go to parsing the same library headers again, so files that include
the same libraries share a precompiled header. For the same reason a folder's sources are first
checked as one text. Only if that finds something, or their names clash, are they checked singly.
"""

import os
import re
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

_COMMON = [
    *("algorithm", "array", "atomic", "chrono", "deque", "functional", "map", "memory", "mutex"),
    *("optional", "span", "string", "thread", "variant", "vector"),
    *("absl/container/flat_hash_map.h", "absl/status/statusor.h", "absl/strings/str_cat.h"),
    "absl/strings/str_format.h",
]
# The heavy libraries: how to tell that a file uses one, and what to precompile for it.
_LIBRARIES = {
    "gmock/gmock.h": re.compile(r"g(test|mock)/"),
    "grpcpp/grpcpp.h": re.compile(r"grpcpp/|.*\.grpc\.pb\.h"),
    "google/protobuf/message.h": re.compile(r".*\.pb\.h"),
}
# Precompiling takes about as long as it saves on this many files.
_WORTH_PRECOMPILING = 3


@cache
def _includes(path: Path) -> frozenset[str]:
    return frozenset(re.findall(r'^#include ["<](.+?)[">]', path.read_text(), re.MULTILINE))


def reached(path: Path) -> set[str]:
    """Everything that `path` includes, directly or through headers of this project."""
    found: set[str] = set()
    pending = [path]
    while pending:
        new = _includes(pending.pop()) - found
        found |= new
        pending += [Path(name) for name in new if Path(name).is_file()]
    return found


def _libraries(path: Path) -> tuple[str, ...]:
    names = reached(path)
    return tuple(header for header, sign in _LIBRARIES.items() if any(map(sign.match, names)))


def _batches(files: list[Path]) -> list[list[Path]]:
    """Sources of one folder that use the same libraries. Whatever has a main stands alone."""
    batches: dict[object, list[Path]] = {}
    for path in files:
        alone = path.suffix != ".cc" or re.search(r"\bmain\(|LLVMFuzzer", path.read_text())
        batches.setdefault(path if alone else (path.parent, _libraries(path)), []).append(path)
    return list(batches.values())


def compiler_flags(toolchain: Path) -> list[str]:
    """What makes clang see the headers and libraries that Bazel's compiler does."""
    target = "x86_64-conda-linux-gnu"
    return [
        *(f"--target={target}", f"--gcc-toolchain={toolchain}"),
        *(f"--sysroot={toolchain}/{target}/sysroot", "--no-default-config"),
        *("-DNDEBUG", "-w", "-iquote", ".", "-iquote", "api/c"),
        f"-isystem{toolchain}/include",
    ]


def run(files: list[Path], clang: Path, toolchain: Path, include_folders: list[Path]) -> bool:
    """Prints each finding once, and returns whether there were none."""
    flags = [*compiler_flags(toolchain), *(f"-isystem{folder}" for folder in include_folders)]
    cxx_flags = [*flags, "-std=c++20"]
    libraries = {path: _libraries(path) for path in files if path.suffix != ".c"}
    groups = list(libraries.values())
    shared = [group for group in set(groups) if groups.count(group) >= _WORTH_PRECOMPILING]

    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool,
    ):

        def precompile(group: tuple[str, ...]) -> str:
            header = Path(folder, f"{shared.index(group)}.h")
            header.write_text("".join(f"#include <{name}>\n" for name in [*_COMMON, *group]))
            command = [f"{clang}/clang", "-xc++-header", "-fpch-instantiate-templates", *cxx_flags]
            subprocess.run([*command, header, "-o", f"{header}.pch"], check=True)
            return f"{header}.pch"

        precompiled = dict(zip(shared, pool.map(precompile, shared), strict=True))

        def tidy(path: Path, group: tuple[str, ...] | None, *extra: str) -> tuple[int, str]:
            options = [*flags, "-std=c99"] if path.suffix == ".c" else [*cxx_flags]
            if path.suffix == ".h":
                options.append("-xc++-header")
            if group in precompiled:
                options += ["-include-pch", precompiled[group]]
            command = [f"{clang}/clang-tidy", "--quiet", *extra, str(path), "--", *options]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            return done.returncode, done.stdout or done.stderr

        def clean_together(batch: list[Path]) -> bool:
            if len(batch) == 1:
                return False
            with tempfile.NamedTemporaryFile("w", suffix=".cc") as joined:
                joined.write("".join(path.read_text() for path in batch))
                joined.flush()
                extra = ["--config-file=.clang-tidy", "--checks=-readability-duplicate-include"]
                return tidy(Path(joined.name), libraries[batch[0]], *extra)[0] == 0

        batches = _batches(files)
        passed = pool.map(clean_together, batches)
        rest = [path for batch, ok in zip(batches, passed, strict=True) if not ok for path in batch]

        clean = True
        seen = set()
        for status, output in pool.map(lambda path: tidy(path, libraries.get(path)), rest):
            if status == 0:
                continue
            clean = False
            output = output.replace(f"{Path.cwd()}/./", "").replace(f"{Path.cwd()}/", "")
            for finding in re.split(r"^(?=\S+: error: )", output, flags=re.MULTILINE):
                if finding not in seen:
                    seen.add(finding)
                    print(finding, end="", flush=True)
        return clean
