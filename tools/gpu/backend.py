"""Checks the wheel's PyTorch backend on CUDA tensors, with all ranks on one GPU.

Run `./dev package` first, then this from the repository's root, with a Python that has PyTorch.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.lab.deployment import Deployment
from tools.lab.network import LabError
from tools.lab.process import PATIENCE, tell
from tools.lab.python_job import CASES, NO_SERVICES, Installed, PythonJob, cases, find_wheel

_MODULES = ["training", "streams", "collectives", "faults"]
_DEATH = f"{CASES}.faults.lose"
_EXIT = f"{CASES}.faults.leave_work_behind"


def _lose_a_rank(job: PythonJob) -> str:
    tell(job.ranks, _DEATH, victim=2)
    messages = [rank.answer().get("raised", "") for rank in job.ranks if rank is not job.ranks[2]]
    if not all("rank 2" in message for message in messages):
        raise LabError(str(messages))
    return str(messages[0])


def _leave(job: PythonJob) -> str:
    job.run(_EXIT)
    for rank in job.ranks:
        assert rank.process.stdin is not None
        rank.process.stdin.close()
    for rank in job.ranks:
        if rank.process.wait(PATIENCE) != 0 or "Traceback" in rank.log():
            raise LabError(rank.log()[-2000:])
    return ""


def _outcomes(
    installed: Installed, names: list[str], options: argparse.Namespace
) -> Iterator[tuple[str, bool, str]]:
    with Deployment(True, installed.package) as site:
        assert site.network is not None
        hosts = [
            host
            for _ in range(options.hosts)
            for host in 4 // options.hosts * [site.network.add_host()]
        ]
        job = None
        for name in names:
            try:
                if job is None:
                    env = {**NO_SERVICES, "CHECK_DEVICE": options.device}
                    job = PythonJob(site, installed, hosts, env)
                    job.run(f"{CASES}.world.join")
                if name in (_DEATH, _EXIT):
                    yield name, True, (_lose_a_rank if name == _DEATH else _leave)(job)
                else:
                    yield name, True, job.run(name, options.patience)[0].get("note", "")
            except (LabError, AssertionError, subprocess.TimeoutExpired) as error:
                yield name, False, str(error)
                if job is not None:
                    job.close()
                job = None


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tools.gpu.backend", description=__doc__)
    parser.add_argument("words", nargs="*", metavar="TEXT", help="run cases with this in the name")
    parser.add_argument("--package", type=Path, default=Path("dist/weft"), help="beside the wheel")
    parser.add_argument("--device", default="cuda:0", help="default %(default)s")
    parser.add_argument("--hosts", type=int, choices=[1, 2, 4], default=2, help="for four ranks")
    parser.add_argument("--jobs", type=int, default=1, help="how many modules to run at once")
    parser.add_argument("--patience", type=float, default=120, help="seconds to wait for a case")
    options = parser.parse_args()
    lists, words = [cases(module) for module in _MODULES], options.words or [""]
    lists[0].append(_EXIT)
    lists[-1].append(_DEATH)
    lists = [[name for name in names if any(word in name for word in words)] for names in lists]
    start = time.monotonic()

    def run(names: list[str]) -> list[bool]:
        results = []
        for name, passed, text in _outcomes(installed, names, options):
            verdict, title = "ok" if passed else "FAILED", name.removeprefix(f"{CASES}.")
            print(f"{verdict:<6} {title} {text} [{time.monotonic() - start:.0f} s]", flush=True)
            results.append(passed)
        return results

    with tempfile.TemporaryDirectory(prefix="weft-") as folder:
        try:
            wheel = find_wheel(options.package.absolute())
            installed = Installed.install(wheel, Path(sys.executable), Path(folder))
        except LabError as error:
            parser.error(str(error))
        with ThreadPoolExecutor(max(1, options.jobs)) as pool:
            results = [passed for some in pool.map(run, filter(None, lists)) for passed in some]
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
