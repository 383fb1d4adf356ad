"""The checks of libweft's own CUDA path."""

import json
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from tools.gpu.checks import Check, expect
from tools.gpu.job import DEEP, SOCKETS, TUNED_SOCKETS, Setup, TorchJob
from tools.lab.deployment import JOB, RAW
from tools.lab.network import Host
from tools.lab.programs import LIBWEFT

_LANES = {"ipc": {}, "staged": {"WEFT_LANES": "fabric"}}
_BENCH = ["--json", "--sizes=64M", "--placement=out-of-place", "-w0", "-n1", "--batches=3"]


def _run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False, timeout=200)
    expect(done.returncode == 0, (done.stdout + done.stderr)[-1500:])
    return done.stdout


def _exact(size: int, lane: str, protocol: str, progress: str, setup: Setup, name: str) -> str:
    with TorchJob(setup, name) as job:
        job.launch_native(
            "exact", size, {**_LANES[lane], "WEFT_PROTOCOL": protocol, "WEFT_PROGRESS": progress}
        )
        reports = job.reports()
        wrong = sorted({case for report in reports for case in report["wrong"]})
        expect(not wrong, f"wrong results: {wrong}")
        lanes = json.dumps(job.ask("lanes", JOB))
        expect(("CUDA IPC, for" in lanes) == (lane == "ipc"), f"the lanes were {lanes}")
        steps = job.metric(job.pod, "weft_proxy_steps_total", 'state="done"')
    return f"{reports[0]['cases']} calls and replays equal the CPU's; {steps:.0f} FIFO steps"


def _every(placement: Sequence[int], env: Mapping[str, str], setup: Setup, name: str) -> str:
    """`placement` gives each rank's host."""
    with TorchJob(setup, name) as job:
        hosts = [job.network.add_host() for _ in set(placement)]
        variables = {"CHECK_LIBRARY": str(job.locate(LIBWEFT)), **env}
        command = [sys.executable, "-m", "tools.gpu.native_rank", "every"]
        for rank, host in enumerate(placement):
            job.ranks.append(job.rank(rank, len(placement), variables, hosts[host], (), command))
        reports = job.reports()
        wrong = sorted({case for report in reports for case in report["wrong"]})
        expect(not wrong, f"wrong results: {wrong}")
        lanes = json.dumps(job.ask("lanes", JOB))
    ipc = "CUDA IPC, for" in lanes
    expect(len(hosts) > 1 or ipc == ("WEFT_LANES" not in env), f"the lanes were {lanes}")
    return f"{reports[0]['cases']} cases equal the CPU's, {'with' if ipc else 'without'} CUDA IPC"


def _kill(lane: str, victim: str, setup: Setup, name: str) -> str:
    with TorchJob(setup, name) as job:
        progress = "sidecar" if victim == "sidecar" else "thread"
        job.launch_native("hang", 3, {**_LANES[lane], "WEFT_PROGRESS": progress})
        expect(all(report["waiting"] for report in job.reports()[1:]), "no kernel waited")
        first = job.ranks.pop(0)
        start = time.monotonic()
        (job.pod if victim == "sidecar" else first).kill()
        reports = job.reports()
    cause = "sidecar" if victim == "sidecar" else "rank 0"
    expect(all(cause in report["error"] for report in reports), str(reports))
    return f"kernels ended {max(report['at'] for report in reports) - start:.1f} s after the kill"


def _kernels(setup: Setup, _name: str) -> str:
    expect("SKIPPED" not in _run(setup.programs / "kernels_test"), "the test was skipped")
    return "every type and op on 2 to 16 inputs equals the reference"


def _sanitizer(setup: Setup, _name: str) -> str:
    tool = shutil.which("compute-sanitizer")
    expect(tool is not None, "compute-sanitizer is not on PATH")
    bench: list[str | Path] = [
        setup.package / "bin/weft-bench",
        "--memory=cuda",
        "--sizes=6,3002,1200002",
        "-dbfloat16",
    ]
    for kind, lanes in [
        ("memcheck", "auto"),
        ("memcheck", "fabric"),
        ("racecheck", "fabric"),
        ("synccheck", "fabric"),
    ]:
        # Asking the driver about a host pointer is an error by design, and no fault.
        wrapper = [
            "env",
            f"WEFT_LANES={lanes}",
            str(tool),
            f"--tool={kind}",
            "--error-exitcode=9",
            "--report-api-errors=no",
        ]
        _run(
            setup.package / "bin/weftctl",
            "run",
            "-n2",
            "--",
            *wrapper,
            *bench,
            "-n1",
            "-w0",
            "--batches=1",
        )
    return "memcheck on both lanes, racecheck and synccheck are clean"


CHECKS: dict[str, Check] = {
    **{
        f"cuda {' '.join(map(str, case))}": partial(_exact, *case)
        for case in [
            (2, "ipc", "auto", "thread"),
            (3, "ipc", "simple", "sidecar"),
            (4, "ipc", "ll", "thread"),
            (2, "staged", "ll", "sidecar"),
            (3, "staged", "ll", "thread"),
            (3, "staged", "simple", "sidecar"),
            (4, "staged", "simple", "thread"),
        ]
    },
    "cuda every ipc 2": partial(_every, [0, 0], {}),
    "cuda every ipc 3": partial(_every, [0, 0, 0], {}),
    "cuda every staged 2": partial(_every, [0, 0], _LANES["staged"]),
    "cuda every sidecar 2": partial(_every, [0, 0], {"WEFT_PROGRESS": "sidecar"}),
    "cuda every hosts 2x2": partial(_every, [0, 0, 1, 1], {}),
    "cuda kernels": _kernels,
    "cuda sanitizer": _sanitizer,
    **{
        f"cuda kill {lane} {victim}": partial(_kill, lane, victim)
        for lane, victim in [("ipc", "rank"), ("staged", "rank"), ("staged", "sidecar")]
    },
}


def speed(setup: Setup, rate: str) -> Iterator[tuple[str, bool, str]]:
    rates = {
        name: float(value)
        for name, value in re.findall(
            r"(\S+) (\S+) GB/s", _run(setup.programs / "reduce_benchmark")
        )
    }
    copy = rates.pop("copy")
    shares = ", ".join(f"{name} {value / copy:.0%}" for name, value in rates.items())
    yield "cuda reduce", min(rates.values()) >= 0.85 * copy, f"{shares} of a copy's {copy:.0f} GB/s"

    with TorchJob(setup, "cuda lab") as weft, TorchJob(setup, "cuda lab sockets") as sockets:
        sockets.launch("obey", 4, SOCKETS, rate=rate)
        hosts = [weft.network.add_host(rate) for _ in range(4)]
        sockets.seconds("allreduce")
        samples = [
            [
                *(
                    weft.bench(hosts, *_BENCH, f"--memory={kind}", env=RAW)
                    for kind in ["host", "cuda"]
                ),
                sockets.seconds("allreduce"),
            ]
            for _ in range(2)
        ]
    host, cuda, nccl = map(median, zip(*samples, strict=True))
    times = f"GPU buffers {cuda * 1e3:.0f} ms, host {host * 1e3:.0f} ms, NCCL {nccl * 1e3:.0f} ms"
    work = f"64 MiB of whole numbers at {rate}bit/s, compression off"
    yield "cuda lab", host / cuda >= 0.9, f"4 ranks, {work}: {times}"


class _PosingJob(TorchJob):
    """For an NCCL that refuses two ranks of a node on one GPU: it takes each for a node.

    Ranks of one host then meet through its own network stack, and still share its link.
    """

    def _start_rank(self, host: Host, words: list[str], size: int, env: Mapping[str, str]) -> None:
        super()._start_rank(host, words, size, {**env, "NCCL_HOSTID": f"rank{len(self.ranks)}"})


def two_hosts(posing: bool, setup: Setup, rate: str) -> Iterator[tuple[str, bool, str]]:
    """An allreduce of GPU buffers on two hosts of two ranks, beside NCCL's tuned sockets."""
    name = "pairs posing" if posing else "pairs sharing"
    with ExitStack() as stack:
        weft = stack.enter_context(TorchJob(setup, name))
        peers = []
        for title, env in [("tuned", TUNED_SOCKETS), ("deep", {**TUNED_SOCKETS, **DEEP})]:
            job = (_PosingJob if posing else TorchJob)(setup, f"{name} {title}")
            peers.append(stack.enter_context(job))
            job.launch("obey", 4, env, rate=rate, node_ranks=2)
        first, second = (weft.network.add_host(rate) for _ in range(2))
        hosts = [first, first, second, second]
        for peer in peers:
            peer.seconds("allreduce")  # Connects, and loads kernels.
        # weft-bench fails unless these sums have the bits of the promised order.
        flags = [*_BENCH, "--memory=cuda", "--data=bell"]
        samples = [
            [weft.bench(hosts, *flags, env=RAW), *(peer.seconds("allreduce") for peer in peers)]
            for _ in range(3)
        ]
        version = peers[0].nccl_version()
    own, *others = map(median, zip(*samples, strict=True))
    nccl = min(others)
    times = f"{own * 1e3:.0f} ms, NCCL {version} {nccl * 1e3:.0f} ms, {nccl / own:.2f}x"
    yield name, nccl / own >= 1.2, f"2 hosts of 2, 64 MiB at {rate}bit/s, compression off: {times}"
