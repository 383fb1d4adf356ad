"""The suite that runs the kernels' own benchmark."""

import json
import subprocess
from argparse import Namespace
from collections import defaultdict
from statistics import median

from tools.compare import console
from tools.compare.console import MIB
from tools.dev import workspace

_CASES = {"memcpy": "memcpy/1", "float32 sum": "float32_sum/2", "bfloat16 sum": "bfloat16_sum/2"}


def kernels(options: Namespace) -> None:
    """Kernels beside memcpy, on one core."""
    names = {f"{case}/{64 * MIB}": title for title, case in _CASES.items()}
    command = [
        str(workspace.build("//collnet/kernels:reduce_benchmark")),
        f"--benchmark_filter=^({'|'.join(names)})$",
        f"--benchmark_repetitions={options.rounds * options.batches}",
        f"--benchmark_min_time={options.batch_seconds}s",
        "--benchmark_enable_random_interleaving=true",
        "--benchmark_format=json",
    ]
    rates = defaultdict(list)
    for run in json.loads(subprocess.check_output(command))["benchmarks"]:
        if run["run_type"] == "iteration":
            rates[names[run["name"]]].append(run["bytes_per_second"])
    copy = median(rates["memcpy"])
    console.print_table(
        ["64 MiB buffers", "GB/s read and written", "of memcpy"],
        [
            [title, console.show_samples(rates[title], 1e-9), f"{median(rates[title]) / copy:.0%}"]
            for title in _CASES
        ],
    )
