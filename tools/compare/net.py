"""The suite for the NCCL plugin's point-to-point path."""

import json
import shutil
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from tools.compare import console
from tools.compare.job import Job
from tools.dev import workspace
from tools.lab.network import Host, LabError, Network
from tools.lab.programs import PLUGIN, locate

_SECONDS = "2"


def _plugin(package: Path | None, host: Host) -> float:
    plugin = locate(package, PLUGIN) if package else workspace.build(PLUGIN)
    return float(host.run([workspace.build("//api/nccl/net:net_benchmark"), plugin, _SECONDS]))


def _iperf3(host: Host, *flags: str) -> float:
    if shutil.which("iperf3") is None:
        raise LabError("iperf3 is not on PATH: install it, or pass --no-peers")
    server = Job("iperf3")
    server.start(host, ["iperf3", "--server", "--one-off", "--bind", "127.0.0.1"])
    server.wait_until("listener", lambda: bool(host.run(["ss", "-Hlt", "sport = 5201"])), 30)
    report = host.run(["iperf3", "--client", "127.0.0.1", "--json", "--time", _SECONDS, *flags])
    return float(json.loads(report)["end"]["sum_received"]["bits_per_second"]) / 8


def net(options: Namespace) -> None:
    """One of NCCL's connections over TCP loopback."""
    field: dict[str, Callable[[Host], float]] = {"the plugin": partial(_plugin, options.package)}
    if not options.no_peers:
        field["iperf3"] = _iperf3
        field["iperf3, 512 KiB writes"] = lambda host: _iperf3(host, "--length", "512K")
    rates: dict[str, list[float]] = {name: [] for name in field}
    with Network() as network:
        host = network.add_host()
        for name in list(field) * options.rounds:
            rates[name].append(field[name](host))
    own = median(rates["the plugin"])
    rows = [
        [name, console.show_samples(samples, 8e-9), f"{own / median(samples):.0%}"]
        for name, samples in rates.items()
    ]
    console.print_table(["", "Gbit/s", "the plugin, of that"], rows)
