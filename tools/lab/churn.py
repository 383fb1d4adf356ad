"""The suite in which many short jobs, some of them killed, pass through the same services."""

import random
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping

from tools.compare import console
from tools.lab import programs
from tools.lab.deployment import Deployment
from tools.lab.group import Group
from tools.lab.network import LabError
from tools.lab.process import Service, do
from tools.lab.puppet import footprint

# gRPC's pool of threads follows the load, and the allocator keeps some of what is freed.
_SLACK = {"descriptors": 2, "threads": 4, "mib": 8, "leases": 0}
_KINDS = ["libweft", "collnet", "libweft", "net"]
_SETTLING_SECONDS = 45

_Reading = dict[tuple[str, str], float]  # By service and quantity.


def _run_job(site: Deployment, number: int, draw: random.Random) -> None:
    group = Group(site, _KINDS[number % len(_KINDS)], [None] * 3, count=20_000)
    if number % 3:
        do(group.work().ranks, "leave")
    else:
        if errors := group.begin_joining():
            raise AssertionError(errors)
        group.train(sleep=0)
        # As often within the first milliseconds, while they join, as later.
        time.sleep(0.001 * 300 ** draw.random())
        draw.choice(group.ranks).kill()
        time.sleep(draw.choice([0, 0.05]))
    group.kill()


def _read(site: Deployment, services: Mapping[str, Service]) -> _Reading:
    reading = {
        (name, quantity): float(value)
        for name, service in services.items()
        for quantity, value in footprint(service.process.pid).items()
    }
    reading["reducer", "leases"] = sum(len(one["leases"]) for one in site.reducers().values())
    return reading


def _grown(old: _Reading, new: _Reading) -> list[str]:
    return [f"the {a}'s {b}" for (a, b), value in new.items() if value > old[a, b] + _SLACK[b]]


def _settle(site: Deployment, services: Mapping[str, Service], goal: _Reading) -> _Reading:
    """Waits for as long as a dead job may be kept, unless all is back within the goal sooner."""
    deadline = time.monotonic() + _SETTLING_SECONDS
    while True:
        time.sleep(3)
        now = _read(site, services)
        if not _grown({**now, **goal}, now) or time.monotonic() > deadline:
            return now


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("churn").add_argument
    add("--jobs", type=console.count, default=500, help="how many (default %(default)s)")


def churn(options: Namespace) -> None:
    """Many jobs through one coordinator, sidecar and reducer, a third of them killed."""
    draw, warm_up = random.Random(0), max(options.jobs // 5, 1)
    built, env = options.package or programs.build(programs.PLUGIN), {"WEFT_LANES": "fabric"}
    with Deployment(built=built, env=env) as site:
        services = {
            "coordinator": site.coordinator,
            "sidecar": site.sidecar("--keep=1s"),
            "reducer": site.reducer(),
        }
        no_leases: _Reading = {("reducer", "leases"): 0}
        for number in range(options.jobs):
            console.progress(f"job {number}")
            try:
                _run_job(site, number, draw)
            except AssertionError as failure:
                raise LabError(f"job {number} failed: {failure}") from None
            for name, service in services.items():
                if service.process.poll() is not None:
                    raise LabError(f"the {name} ended in job {number}:\n{service.log()[-4000:]}")
            if number + 1 == warm_up:
                before = _settle(site, services, no_leases)
        after = _settle(site, services, before | no_leases)
    console.print_table(
        ["", f"after {warm_up} jobs", f"after {options.jobs}"],
        [
            [", ".join(key).replace("mib", "MiB"), f"{before[key]:.0f}", f"{after[key]:.0f}"]
            for key in before
        ],
    )
    if grown := _grown(before | no_leases, after):
        raise LabError(f"not flat: {', '.join(grown)}")
