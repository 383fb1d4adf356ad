"""Checks the NCCL plugin under real PyTorch, and libweft on GPU memory, on one NVIDIA GPU.

Run `./dev package` and `./dev bazel build //collnet/cuda/...` first, then this from the
repository's root, with a Python that has PyTorch, and compute-sanitizer on PATH.
Every rank runs in a network namespace of its own, so it needs iproute2 and util-linux.
"""

import argparse
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from tools.gpu import checks, codecs, native, speed, tuner
from tools.gpu.job import Setup
from tools.lab.network import LabError

CHECKS = checks.CHECKS | native.CHECKS
TRAININGS = {"curve": codecs.curve, "seeds": codecs.seeds}
Rows = Callable[[], Iterable[tuple[str, bool, str]]]


def _run(name: str, rows: Rows) -> list[bool]:
    start = time.monotonic()
    found: list[tuple[str, bool, str]] = []
    try:
        found.extend(rows())
    except (LabError, AssertionError, OSError, subprocess.SubprocessError) as error:
        found.append((name, False, str(error)))
    for title, passed, text in found:
        verdict = "ok" if passed else "FAILED"
        print(f"{verdict:<6} {title:<22} {text} [{time.monotonic() - start:.0f} s]", flush=True)
    return [passed for _, passed, _ in found]


def main() -> int:
    names = [*CHECKS, "speed", "tuner", "profiler", "rates", "codecs", *TRAININGS]
    parser = argparse.ArgumentParser(
        prog="python3 -m tools.gpu", description=__doc__, epilog=f"checks: {', '.join(names)}"
    )
    parser.add_argument("words", nargs="*", metavar="TEXT", help="run checks with this in the name")
    parser.add_argument("--package", type=Path, default=Path("dist/weft"), help="Weft's prefix")
    parser.add_argument(
        "--programs", type=Path, default=Path("bazel-bin/collnet/cuda"), help="built GPU tests"
    )
    parser.add_argument("--nccl", type=Path, help="a libnccl.so.2 to use in place of PyTorch's")
    parser.add_argument("--logs", type=Path, help="a new folder with a short path")
    parser.add_argument("--rate", default="1G", help="bit/s of each link, for speed, tuner, rates")
    parser.add_argument("--jobs", type=int, default=6, help="how many checks to run at once")
    parser.add_argument("--patience", type=float, default=240, help="seconds to wait for a rank")
    options = parser.parse_args()
    for word in options.words:
        if not any(word in name for name in names):
            parser.error(f"no check has {word!r} in its name")
    if not (options.package / "lib/libnccl-net-weft.so").exists():
        parser.error(f"{options.package} holds no plugin: run ./dev package, or give --package")
    if options.nccl and not options.nccl.is_file():
        parser.error(f"--nccl: {options.nccl} is not a file")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    chosen = [name for name in names if any(word in name for word in options.words or [""])]
    logs = options.logs or Path(tempfile.mkdtemp(prefix="weft-gpu-"))
    setup = Setup(
        options.package.resolve(),
        options.programs.resolve(),
        logs.resolve(),
        options.patience,
        options.nccl and options.nccl.resolve(),
    )
    print(f"Logs are in {setup.logs}", flush=True)
    # PyTorch aborts on an error, and a core file of it is gigabytes.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Everything that was started dies with this process, so an interrupt need not wait for threads.
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def check(name: str) -> list[bool]:
        def rows() -> Iterator[tuple[str, bool, str]]:
            yield name, True, CHECKS[name](setup, name)

        return _run(name, rows)

    # Waiting kernels spin through their share of the GPU, so whatever is timed runs by itself.
    together = [name for name in chosen if name.startswith(("exact", "train", "cuda"))]
    with ThreadPoolExecutor(options.jobs) as pool:
        results = [passed for found in pool.map(check, together) for passed in found]
    with ThreadPoolExecutor(options.jobs) as pool:
        rest = [name for name in chosen if name in CHECKS and name not in together]
        results += [passed for found in pool.map(check, rest) for passed in found]
    if "speed" in chosen:
        results += _run("speed", partial(speed.speed, setup, options.rate))
    if "tuner" in chosen:
        results += _run("tuner", partial(tuner.tuner, setup, options.rate))
    if "profiler" in chosen:
        results += _run("profiler", partial(speed.profiler_cost, setup))
    if "rates" in chosen:
        results += _run("rates", partial(native.speed, setup, options.rate))
    if "codecs" in chosen:
        results += _run("codecs", partial(codecs.speed, setup))
    with ThreadPoolExecutor(options.jobs) as pool:
        trainings = [name for name in chosen if name in TRAININGS]
        outcomes = pool.map(lambda name: _run(name, partial(TRAININGS[name], setup)), trainings)
        results += [passed for found in outcomes for passed in found]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
