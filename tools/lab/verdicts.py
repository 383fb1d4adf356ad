"""The suite that plays every scenario for libweft and the plugin."""

import re
import textwrap
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

from tools.compare import console
from tools.lab import programs
from tools.lab.network import LabError
from tools.lab.scenarios import SCENARIOS
from tools.lab.truth import KINDS, Outcome, Scenario, play


def add_flags(parser: ArgumentParser) -> None:
    about = "Words after `verdicts` choose the scenarios that have one of them in their names."
    add = parser.add_argument_group("verdicts", about).add_argument
    add("--kind", action="append", choices=KINDS, help="only this kind of rank; may be repeated")
    add("--at-once", type=console.count, default=4, help="jobs side by side (default %(default)s)")
    add("--logs", type=Path, metavar="DIR", help="for logs and misses; sound takes it too")


def _answers(scenario: Scenario) -> str:
    """In order, less the health that most begin with."""
    answers = [answer for answer, _ in groupby(map(str, scenario.truths()))]
    return ", then ".join(answers[1:] if answers[0] == "healthy" and answers[1:] else answers)


def _miss(outcome: Outcome) -> str:
    slow = [f"took {took:.0f} s, over {bar:g}" for took, bar in outcome.timed if took > bar]
    return outcome.miss or ", ".join(slow)


def _cell(outcome: Outcome) -> str:
    seconds = [f"{took:.0f} s" for took, _ in outcome.timed]
    word = "MISS" if _miss(outcome) else "no rank" if outcome.vague else "right"
    return ", ".join([word, *seconds])


def verdicts(options: Namespace) -> None:
    """What `weftctl why` says in each scenario, beside the truth."""
    kinds = [kind for kind in KINDS if kind in (options.kind or KINDS)]
    chosen = [
        scenario
        for scenario in SCENARIOS
        if any(word in scenario.name for word in options.words or [""])
        and set(scenario.kinds) & set(kinds)
    ]
    if not chosen:
        raise LabError(f"no scenario for {', '.join(kinds)} has any of {options.words} in its name")
    built = options.package or programs.build(programs.PLUGIN)
    pool = ThreadPoolExecutor(options.at_once)

    def submit(scenario: Scenario, kind: str) -> Future[Outcome]:
        name = re.sub(r"\W+", "-", f"{scenario.name} {kind}")
        return pool.submit(play, scenario, kind, built, options.logs and options.logs / name)

    runs = {(s.name, kind): submit(s, kind) for s in chosen for kind in kinds if kind in s.kinds}

    def rows() -> Iterator[list[str]]:
        for scenario in chosen:
            row = (runs.get((scenario.name, kind)) for kind in kinds)
            yield [
                scenario.name,
                _answers(scenario),
                *(_cell(r.result()) if r else "" for r in row),
            ]

    widths = [max(len(s.name) for s in chosen), max(len(_answers(s)) for s in chosen)]
    try:
        console.stream_table(["Scenario", "Truth", *kinds], widths + [13] * len(kinds), rows())
    finally:
        pool.shutdown(cancel_futures=True)
    misses = {key: miss for key, run in runs.items() if (miss := _miss(run.result()))}
    print(f"\n{len(runs) - len(misses)} of {len(runs)} runs of {len(chosen)} scenarios were right.")
    if vague := sum(run.result().vague for key, run in runs.items() if key not in misses):
        print(f"{vague} of those gave the true verdict, but left `ranks` empty.")
    for (name, kind), miss in misses.items():
        print(f"\n- {name}, {kind}:\n{textwrap.indent(miss, '  ')}")
    if misses:
        raise LabError(f"{len(misses)} missed")
