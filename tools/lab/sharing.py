"""Suites in which reducers might hurt. Every job has four ranks, each on a link of its own."""

import dataclasses
import signal
from argparse import Namespace
from collections.abc import Sequence
from statistics import median

from tools.compare import console
from tools.compare.job import Work
from tools.lab.network import Host
from tools.lab.speedup import describe, work_for
from tools.lab.testbed import Testbed

_RANKS = 4


def _run_together(lab: Testbed, jobs: Sequence[Sequence[Host]], work: Work) -> list[float]:
    running = [lab.weft().start(hosts, work) for hosts in jobs]
    return [job.finish()[0].seconds for job in running]


def _with_and_without(options: Namespace, job_count: int, reducer_links: Sequence[int]) -> None:
    # Batches of equal length, not of equal work, keep all jobs busy until the end.
    work = dataclasses.replace(work_for(options), iterations=0, batch_seconds=0.8, warmups=2)
    without, shared = [], []
    for _ in range(options.rounds):
        with Testbed(options.package) as lab:
            jobs = [lab.add_hosts(_RANKS, options.link) for _ in range(job_count)]
            without.append(_run_together(lab, jobs, work))
            for rate in reducer_links:
                lab.add_reducers(1, rate)
            shared.append(_run_together(lab, jobs, work))

    rows = []
    for job in range(job_count):
        old, new = [times[job] for times in without], [times[job] for times in shared]
        cells = [console.show_samples(old, 1e3), console.show_samples(new, 1e3)]
        rows.append([str(job + 1), *cells, f"{median(old) / median(new):.2f}x"])
    print(f"{describe(options)}.\n")
    console.print_table(["job", "no reducers, ms", "with them, ms", "speed-up"], rows)


def two_jobs(options: Namespace) -> None:
    """Two jobs share four reducers."""
    _with_and_without(options, 2, [options.link] * 4)


def eight_groups(options: Namespace) -> None:
    """Eight groups share four reducers."""
    # Links and messages shrink together, so that the links, not this machine's CPUs, are the limit.
    size, link = max(options.size // 32 * 4, 4), max(options.link // 8, 10**6)
    _with_and_without(Namespace(**{**vars(options), "size": size, "link": link}), 8, [link] * 4)


def slow_reducer(options: Namespace) -> None:
    """One of two reducers has a tenth of the link."""
    _with_and_without(options, 1, [options.link, max(options.link // 10, 10**6)])


def many_reducers(options: Namespace) -> None:
    """Eight reducers for four ranks."""
    _with_and_without(options, 1, [options.link] * 8)


def _beside_a_frozen_job(options: Namespace) -> list[float]:
    """A job's time alone, while another runs, and once a rank of that other is stopped."""
    work = work_for(options)
    with Testbed(options.package) as lab:
        hosts, others = (lab.add_hosts(_RANKS, options.link) for _ in range(2))
        lab.add_reducers(4, options.link)
        times = _run_together(lab, [hosts], work)

        # Its peers wait for the stopped rank, and keep their leases, for the whole measurement.
        patient = lab.weft({"WEFT_PEER_TIMEOUT": "600s"})
        other = patient.start(others, dataclasses.replace(work, batches=1000))
        other.wait_until("traffic", lambda: others[-1].link_bytes()[0] > options.size, timeout=60)
        times += _run_together(lab, [hosts], work)
        other.processes[-1].send_signal(signal.SIGSTOP)
        times += _run_together(lab, [hosts], work)
        other.check()
    return times


def frozen(options: Namespace) -> None:
    """A rank of another job freezes, with four reducers shared."""
    states = ["absent", "running", "frozen"]
    rounds = [_beside_a_frozen_job(options) for _ in range(options.rounds)]
    samples = dict(zip(states, zip(*rounds, strict=True), strict=True))
    print(f"{describe(options)}.\n")
    console.print_table(
        ["the other job", "ms", "speed, of that when it runs", "of that when it is absent"],
        [
            [state, console.show_samples(times, 1e3)]
            + [f"{median(samples[base]) / median(times):.0%}" for base in ["running", "absent"]]
            for state, times in samples.items()
        ],
    )
