"""Runs every target tagged "fuzz" under libFuzzer, AddressSanitizer and UBSan, all at once."""

import argparse
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.dev import tidy, workspace

_OUT = Path("dist/fuzz")


def _sources(target: str) -> list[Path]:
    actions = workspace.bazel("aquery", f"mnemonic(CppCompile, deps({target}))")
    return sorted(
        set(map(Path, re.findall(r"^action 'Compiling (\S+\.cc)'", actions, re.MULTILINE)))
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("--seconds", type=int, default=300, help="default %(default)s")
    seconds = parser.parse_args().seconds
    if seconds < 1:
        parser.error("--seconds must be at least 1")
    targets = {
        label.split(":")[1]: _sources(label)
        for label in workspace.bazel("query", "attr(tags, fuzz, //...)").split()
    }
    toolchain = workspace.env_prefix("build")
    clang = [
        str(workspace.env_prefix("fuzz") / "bin/clang"),
        "--driver-mode=g++",
        *tidy.compiler_flags(toolchain),
    ]
    clang += [
        "-std=c++20",
        "-O1",
        "-g1",
        "-fsanitize=fuzzer,address,undefined",
        "-fno-sanitize-recover=all",
    ]
    libraries = [
        *toolchain.glob("lib/libabsl_*.so"),
        "-lfabric",
        "-lhwloc",
        "-lhwy",
        f"-L{toolchain}/lib",
    ]
    libraries += [f"-Wl,-rpath,{toolchain}/lib", "-Wl,--allow-shlib-undefined"]

    def compile_one(source: Path) -> None:
        (_OUT / source).parent.mkdir(parents=True, exist_ok=True)
        # The kernels parse nothing, and would take many minutes to instrument.
        plain = ["-fno-sanitize=all", "-O0"] if source.parent.name == "kernels" else []
        subprocess.run([*clang, *plain, "-c", source, "-o", f"{_OUT / source}.o"], check=True)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(compile_one, {source for sources in targets.values() for source in sources}))

    def run(name: str) -> bool:
        objects = [f"{_OUT / source}.o" for source in targets[name]]
        subprocess.run(
            [*clang, *objects, "-Wl,--as-needed", *map(str, libraries), "-o", _OUT / name],
            check=True,
        )
        (_OUT / f"{name}.corpus").mkdir(exist_ok=True)
        command = [f"./{name}", f"{name}.corpus", f"-max_total_time={seconds}", "-max_len=2048"]
        done = subprocess.run(
            command, cwd=_OUT, capture_output=True, text=True, errors="replace", check=False
        )
        summary = re.findall("^Done .*", done.stderr, re.MULTILINE)
        print(
            f"{name}: {summary[0] if summary and not done.returncode else done.stderr[-3000:]}",
            flush=True,
        )
        return done.returncode == 0

    with ThreadPoolExecutor(len(targets)) as pool:
        return 0 if all(list(pool.map(run, targets))) else 1


if __name__ == "__main__":
    sys.exit(main())
