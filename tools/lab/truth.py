"""Plays a scenario, and holds what `weftctl why` and the coordinator's events say to its truth."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tools.lab.deployment import JOB, RAW, Deployment
from tools.lab.group import NCCL_KINDS
from tools.lab.process import PATIENCE, Service
from tools.lab.puppet import Answer
from tools.lab.stage import Shape, Stage

KINDS = ("libweft", *NCCL_KINDS)
# The ranks of `unknown` are those that nothing is known of, which is no blame.
BLAMELESS = ("healthy", "unknown")
_POLL_SECONDS = 3


@dataclass(frozen=True)
class Truth:
    """What `why` must come to say, and then keep saying. `a | b` allows either."""

    verdict: str
    ranks: Sequence[int] = ()
    words: str = ""  # In its text.
    cause: str = ""
    reducers: Sequence[str] = ()
    lasts: float = 3
    bar: float | None = None  # The most seconds that it may take, where that is promised.
    previous: bool = False
    vague: bool = False  # True, but it names no rank, where the evidence leaves a doubt.
    otherwise: "Truth | None" = None

    def __or__(self, other: "Truth") -> "Truth":
        return replace(self, otherwise=self.otherwise | other if self.otherwise else other)

    def __iter__(self) -> Iterator["Truth"]:
        yield self
        yield from self.otherwise or ()

    def __str__(self) -> str:
        def show(one: Truth) -> str:
            names = ",".join(map(str, [*one.ranks, *one.reducers]))
            parts = [one.previous and "previous:", one.verdict, one.cause and f"({one.cause})"]
            return " ".join(str(part) for part in [*parts, names] if part)

        return " or ".join(show(one) for one in self if not one.vague)

    def fits(self, answer: Answer) -> "Truth | None":
        for one in self:
            if (
                (answer["verdict"], answer.get("cause", "")) == (one.verdict, one.cause)
                and answer.get("ranks", []) == list(one.ranks)
                and answer.get("reducers", []) == list(one.reducers)
                and one.words in answer["summary"]
            ):
                return one
        return None


Act = Callable[[Stage], None]


@dataclass(frozen=True)
class Scenario:
    name: str
    script: Sequence[Act | Truth]
    shape: Shape = field(default_factory=Shape)
    kinds: Sequence[str] = KINDS

    def truths(self) -> list[Truth]:
        return [step for step in self.script if isinstance(step, Truth)]


@dataclass
class Outcome:
    miss: str = ""
    vague: bool = False
    timed: list[tuple[float, float]] = field(default_factory=list)  # Seconds taken, and the bar.


def verdict_events(coordinator: Service) -> list[Answer]:
    whole = coordinator.log().split("\n")[:-1]
    events = [json.loads(line) for line in whole if line.startswith("{")]
    return [event for event in events if event.get("event") == "verdict"]


def accused(event: Answer) -> set[int | str]:
    if event["verdict"] in BLAMELESS:
        return set()
    return {*event.get("ranks", []), *event.get("reducers", [])}


def quote(answer: Answer) -> str:
    named = [*answer.get("ranks", []), *answer.get("reducers", [])]
    return f"{answer['verdict']} {named}: {answer['summary']}"


def _why(site: Deployment, previous: bool) -> Answer:
    done = site.ctl("why", JOB, "--json", *["--previous"] * previous)
    answer = json.loads(done.stdout or "{}")
    if "verdict" in answer:
        return dict(answer)
    return {"verdict": "no answer", "summary": f"{done.stdout}{done.stderr}".strip()}


def _answers(site: Deployment, previous: bool) -> Iterator[Answer]:
    """Asking takes CPU time from the jobs, so it is done after events, and otherwise seldom."""
    while True:
        log, due = site.coordinator.log(), time.monotonic() + _POLL_SECONDS
        yield _why(site, previous)
        while site.coordinator.log() == log and time.monotonic() < due:
            time.sleep(0.1)


def _await(site: Deployment, truth: Truth, outcome: Outcome) -> None:
    start, answers = time.monotonic(), _answers(site, truth.previous)
    while not truth.fits(answer := next(answers)):
        if time.monotonic() > start + PATIENCE:
            raise AssertionError(f"never said {truth}, but {quote(answer)}")
    said = time.monotonic()
    if truth.bar:
        outcome.timed.append((said - start, truth.bar))
    while time.monotonic() < said + truth.lasts:
        if not truth.fits(answer := next(answers)):
            held = time.monotonic() - said
            raise AssertionError(f"said {truth} for only {held:.0f} s, then {quote(answer)}")
    outcome.vague |= (truth.fits(answer) or truth).vague


def _follow(site: Deployment, scenario: Scenario, kind: str, outcome: Outcome) -> None:
    stage = Stage(site, kind, scenario.shape)
    coordinators = {site.coordinator}
    guilty: set[int | str] = set()  # So far: a fault that is yet to come excuses nothing.
    for step in scenario.script:
        if not isinstance(step, Truth):
            step(stage)
            coordinators.add(site.coordinator)
            continue
        _await(site, step, outcome)
        guilty.update(*(accused(vars(one)) for one in step))
        for coordinator in coordinators:
            for event in verdict_events(coordinator):
                if accused(event) - guilty:
                    raise AssertionError(f"on the way to {step}, accused {quote(event)}")


def play(scenario: Scenario, kind: str, built: Path, folder: Path | None = None) -> Outcome:
    """Logs go to `folder`, and after a miss so does the job's status."""
    outcome = Outcome()
    with Deployment(lab=True, built=built, env=RAW) as site:
        try:
            _follow(site, scenario, kind, outcome)
        except AssertionError as miss:
            outcome.miss = str(miss)
        if folder:
            site.save_logs(folder)
            if outcome.miss:
                (folder / "status.json").write_text(site.ctl("status", JOB, "--json").stdout)
    return outcome
