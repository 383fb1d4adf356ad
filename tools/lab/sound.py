"""The suite of sound jobs, in which any accusation is a false one."""

import os
import random
import resource
import statistics
import sys
import threading
import time
from argparse import ArgumentParser, Namespace
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import count

from tools.compare import console
from tools.lab import programs
from tools.lab.deployment import Deployment
from tools.lab.group import Group
from tools.lab.network import Host, LabError
from tools.lab.process import do, stop_training, tell
from tools.lab.stage import host_variables
from tools.lab.truth import BLAMELESS, KINDS, quote, verdict_events

_RATES = ("50M", "100M")  # Each has four hosts, which run one job after another.
_REDUCERS, _REDUCER_RATE = 2, "200M"
_COUNTS = (256, 16_384, 100_000, 250_000, 1_000_000)

_Place = tuple[Host, dict[str, str]]


@dataclass(frozen=True)
class _Job:
    name: str
    kind: str
    steps: int


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("sound").add_argument
    add("--minutes", type=console.count, default=10, help="how long (default %(default)s)")
    add("--hogs", type=console.count, default=0, help="processes that only burn CPU (default none)")


def _train(group: Group, draw: random.Random, over: threading.Event) -> int:
    """One stretch of like steps, and maybe a checkpoint. Returns how many steps."""
    call = draw.choice(["sum", "sum", "sum", "broadcast"])
    floats = draw.choice(_COUNTS)
    # Large calls that come back to back fill the links. Small ones would fill the CPUs.
    sleep = draw.choice([0, 0.3, 1] if floats >= 250_000 else [0.1, 0.3, 1])
    tell(group.ranks, "train", count=floats, sleep=sleep, call=call)
    over.wait(draw.uniform(5, 45))
    steps = int(stop_training(group.ranks)[0]["steps"])
    over.wait(draw.choice([0, 0, 3, 12]))
    return steps


def _run_job(
    site: Deployment, name: str, places: list[_Place], draw: random.Random, over: threading.Event
) -> _Job:
    kind = draw.choice(["libweft", *KINDS])
    layouts = [(4, 1), (4, 1), (3, 1), (2, 1), *[(3, 2)] * (kind != "nccl-collnet")]
    hosts, each = draw.choice(layouts)
    chosen = [place for place in draw.sample(places, hosts) for _ in range(each)]
    shared = {
        "WEFT_JOB": name,
        "WEFT_REDUCERS": draw.choice(["auto", "auto", "off"]),
        "WEFT_COMPRESS": draw.choice(["lossless", "off"]),
    }
    envs = [{**shared, **env} for _, env in chosen]
    group = Group(site, kind, [host for host, _ in chosen], envs)
    try:
        group.stagger = draw.choice([0, 0.2, 1])
        group.work()
        steps = sum(_train(group, draw, over) for _ in range(draw.randint(1, 3)))
        for rank in draw.sample(group.ranks, len(group.ranks)):
            do([rank], "leave")
            rank.exit()
            time.sleep(group.stagger)
    except AssertionError as failure:
        raise LabError(f"{name}, of {kind}, failed: {failure}") from None
    finally:
        group.kill()
    return _Job(name, kind, steps)


def _run_jobs(
    site: Deployment, rate: str, places: list[_Place], over: threading.Event
) -> list[_Job]:
    draw, jobs, numbers = random.Random(rate), list[_Job](), count()
    while not over.is_set():
        jobs.append(_run_job(site, f"sound-{rate}-{next(numbers)}", places, draw, over))
    return jobs


def _add_place(site: Deployment, rate: str, index: int) -> _Place:
    host, env = site.new_host(rate), host_variables(site, f"{rate}-{index}")
    assert host
    site.sidecar(env=env, host=host)
    return host, env


def _soak(site: Deployment, seconds: float) -> tuple[list[_Job], list[float]]:
    """The jobs that ran, and samples of the load average."""
    site.add_reducers(_REDUCERS, _REDUCER_RATE)
    places = {rate: [_add_place(site, rate, index) for index in range(4)] for rate in _RATES}
    over, deadline, loads = threading.Event(), time.monotonic() + seconds, []
    with ThreadPoolExecutor(len(_RATES)) as pool:
        lanes = [pool.submit(_run_jobs, site, rate, places[rate], over) for rate in _RATES]
        try:
            while (left := deadline - time.monotonic()) > 0:
                console.progress(f"{left / 60:.0f} minutes to go")
                loads.append(os.getloadavg()[0])
                if wait(lanes, min(left, 10), FIRST_EXCEPTION).done:
                    break
        finally:
            over.set()
    return [job for lane in lanes for job in lane.result()], loads


def sound(options: Namespace) -> None:
    """Sound jobs of many shapes through one coordinator, which must accuse nobody."""
    built, start = options.package or programs.build(programs.PLUGIN), time.monotonic()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with Deployment(lab=True, built=built) as site:
        if options.logs:
            site.callback(site.save_logs, options.logs)
        for _ in range(options.hogs):
            site.start([sys.executable, "-c", "while True: pass"])
        jobs, loads = _soak(site, 60 * options.minutes)
        time.sleep(3)  # For the last reports.
        events = verdict_events(site.coordinator)
    after, seconds = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic() - start
    cores = (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / seconds

    false = [e for e in events if e["verdict"] not in BLAMELESS]
    unseen = sum(event["verdict"] == "unknown" and bool(event["ranks"]) for event in events)
    wrong = Counter(event["job"] for event in false)
    rows = []
    for kind in KINDS:
        own = [job for job in jobs if job.kind == kind]
        totals = [len(own), sum(job.steps for job in own), sum(wrong[job.name] for job in own)]
        rows.append([kind, *map(str, totals)])
    console.print_table(["Ranks", "Jobs", "Steps", "Accusations"], rows)
    print(
        f"\n{seconds / 60:.0f} minutes and {len(events)} changes of verdict. It used {cores:.2f} "
        f"of {os.cpu_count()} cores, at a load average of {statistics.mean(loads):.1f} "
        f"(at most {max(loads):.1f}). {unseen} times, ranks were `unknown` for want of a report."
    )
    kinds = {job.name: job.kind for job in jobs}
    for event in false:
        print(f"- {event['time']} {event['job']}, of {kinds.get(event['job'])}: {quote(event)}")
    # Silence would prove nothing of a job that was never judged.
    judged = {event["job"] for event in events if event["verdict"] == "healthy"}
    if unjudged := sorted(set(kinds) - judged):
        raise LabError(f"never called healthy: {', '.join(unjudged)}")
    if false:
        raise LabError(f"{len(false)} false accusations")
