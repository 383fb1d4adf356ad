"""Checks the NCCL plugin under real PyTorch, and libweft on GPU memory, on one NVIDIA GPU.

Run `./dev package` and `./dev bazel build //collnet/cuda/...` first, then this from the
repository's root, with a Python that has PyTorch, and compute-sanitizer on PATH.
Every node is a network namespace of its own, so it needs iproute2 and util-linux.
"""

import argparse
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tools.gpu import checks, codecs, layouts, native, releases, speed, tuner
from tools.gpu.job import Setup
from tools.lab.network import LabError

CHECKS = checks.CHECKS | native.CHECKS
TRAININGS = {"curve": codecs.curve, "seeds": codecs.seeds}
NODES = {
    "nodes 3x2": partial(layouts.nodes, 3, 2),
    "nodes 2x4": partial(layouts.nodes, 2, 4),
    "pairs sharing": partial(native.two_hosts, False),
}
# Waiting kernels spin through their share of the GPU, so whatever is timed runs by itself.
TIMED: dict[str, Callable[[Setup, str], Iterable[layouts.Row]]] = {
    "versions": layouts.versions,
    **NODES,
    "pairs posing": partial(native.two_hosts, True),
    "speed": speed.speed,
    "tuner": tuner.tuner,
    "profiler": lambda setup, _: speed.profiler_cost(setup),
    "rates": native.speed,
    "codecs": lambda setup, _: codecs.speed(setup),
}
NAMES = [*CHECKS, "beside", *TIMED, *TRAININGS]
_PLUGIN = "lib/libnccl-net-weft.so"


def _run(name: str, rows: Callable[[], Iterable[layouts.Row]]) -> list[bool]:
    start = time.monotonic()
    results = []

    def show(title: str, passed: bool, text: str) -> None:
        verdict = "ok" if passed else "FAILED"
        print(f"{verdict:<6} {title:<22} {text} [{time.monotonic() - start:.0f} s]", flush=True)
        results.append(passed)

    try:
        for row in rows():
            show(*row)
    except (LabError, AssertionError, OSError, subprocess.SubprocessError) as error:
        show(name, False, str(error))
    return results


def _run_all(setup: Setup, chosen: list[str], options: argparse.Namespace) -> list[bool]:
    besides: dict[str, checks.Check] = {
        f"beside {number} {library.name}": partial(layouts.beside, library)
        for number, library in enumerate(options.beside if "beside" in chosen else [], 1)
    }

    def check(name: str) -> list[bool]:
        return _run(name, lambda: [(name, True, (CHECKS | besides)[name](setup, name))])

    def train(name: str) -> list[bool]:
        return _run(name, partial(TRAININGS[name], setup))

    def at_once(run: Callable[[str], list[bool]], names: Iterable[str]) -> list[bool]:
        with ThreadPoolExecutor(options.jobs) as pool:
            return [passed for found in pool.map(run, names) for passed in found]

    untimed = [name for name in chosen if name.startswith(("exact", "train", "cuda"))]
    results = at_once(check, [*untimed, *besides])
    results += at_once(check, [name for name in chosen if name in CHECKS and name not in untimed])
    for name in chosen:
        if name in TIMED:
            results += _run(name, partial(TIMED[name], setup, options.rate))
    return results + at_once(train, [name for name in chosen if name in TRAININGS])


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m tools.gpu", description=__doc__, epilog=f"checks: {', '.join(NAMES)}"
    )
    parser.add_argument("words", nargs="*", metavar="TEXT", help="run checks with this in the name")
    parser.add_argument("--package", type=Path, default=Path("dist/weft"), help="Weft's prefix")
    parser.add_argument(
        "--programs", type=Path, default=Path("bazel-bin/collnet/cuda"), help="built GPU tests"
    )
    parser.add_argument(
        "--nccl",
        default=releases.OWN,
        metavar="LIST",
        help="run under each of these, with commas between: a version to fetch from conda-forge, "
        f"the path of a libnccl.so.2, or {releases.OWN} for PyTorch's",
    )
    parser.add_argument(
        "--beside",
        type=lambda text: Path(text).resolve(),
        action="append",
        default=[],
        metavar="LIBRARY",
        help="a libibverbs or libfabric for the ranks of `beside` to hold; may be repeated",
    )
    parser.add_argument("--logs", type=Path, help="a new folder with a short path")
    parser.add_argument("--rate", default="1G", help="bit/s of each link, for what is timed")
    parser.add_argument("--jobs", type=int, default=6, help="how many checks to run at once")
    parser.add_argument("--patience", type=float, default=240, help="seconds to wait for a rank")
    options = parser.parse_args()
    for word in options.words:
        if not any(word in name for name in NAMES):
            parser.error(f"no check has {word!r} in its name")
    if not (options.package / _PLUGIN).exists():
        parser.error(f"{options.package} holds no plugin: run ./dev package, or give --package")
    for library in options.beside:
        if not library.is_file():
            parser.error(f"--beside: {library} is not a file")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    try:
        options.releases = [releases.find(text) for text in options.nccl.split(",")]
    except LabError as error:
        parser.error(f"--nccl: {error}")
    if len(set(map(str, options.releases))) < len(options.releases):
        parser.error("--nccl names one version twice")
    return options


def main() -> int:
    options = _parse()
    chosen = [name for name in NAMES if any(word in name for word in options.words or [""])]
    logs = (options.logs or Path(tempfile.mkdtemp(prefix="weft-gpu-"))).resolve()
    package = options.package.resolve()
    print(f"Logs are in {logs}", flush=True)
    # PyTorch aborts on an error, and a core file of it is gigabytes.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Everything that was started dies with this process, so an interrupt need not wait for threads.
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    results = []
    for release in options.releases:
        print(f"NCCL {release}", flush=True)
        needs = {} if options.beside else {"beside": "--beside"}
        needs |= dict.fromkeys(NODES if release.before(2, 30) else [], "NCCL 2.30 or later")
        for name in chosen:
            if name in needs:
                print(f"{'skip':<6} {name:<22} needs {needs[name]}", flush=True)
        setup = Setup(
            package,
            options.programs.resolve(),
            logs / str(release),
            options.patience,
            release.library,
            release.variables(package / _PLUGIN),
            not release.before(2, 31),
        )
        results += _run_all(setup, [name for name in chosen if name not in needs], options)
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
