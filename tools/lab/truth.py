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
NO_ANSWER = "no answer"  # Stands for a verdict where weftctl gives an error.
# The ranks of `unknown` are those that nothing is known of, which is no blame.
BLAMELESS = ("healthy", "unknown", NO_ANSWER)
_POLL_SECONDS = 0.5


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

        return " or ".join(map(show, self))

    def fits(self, answer: Answer) -> bool:
        return any(
            (answer["verdict"], answer.get("cause", "")) == (one.verdict, one.cause)
            and answer.get("ranks", []) == list(one.ranks)
            and answer.get("reducers", []) == list(one.reducers)
            and one.words in answer["summary"]
            for one in self
        )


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
    return {"verdict": NO_ANSWER, "summary": f"{done.stdout}{done.stderr}".strip()}


def _await(site: Deployment, truth: Truth) -> float:
    """Returns the seconds until it was first said."""
    start = time.monotonic()
    while not truth.fits(answer := _why(site, truth.previous)):
        if time.monotonic() > start + PATIENCE:
            raise AssertionError(f"never said {truth}, but {quote(answer)}")
        time.sleep(_POLL_SECONDS)
    said = time.monotonic()
    while (held := time.monotonic() - said) < truth.lasts:
        time.sleep(2 * _POLL_SECONDS)
        if not truth.fits(answer := _why(site, truth.previous)):
            raise AssertionError(f"said {truth} for only {held:.0f} s, then {quote(answer)}")
    return said - start


def _follow(site: Deployment, scenario: Scenario, kind: str, outcome: Outcome) -> None:
    stage = Stage(site, kind, scenario.shape)
    coordinators = {site.coordinator}
    guilty: set[int | str] = set()  # So far: a fault that is yet to come excuses nothing.
    for step in scenario.script:
        if not isinstance(step, Truth):
            step(stage)
            coordinators.add(site.coordinator)
            continue
        seconds = _await(site, step)
        if step.bar:
            outcome.timed.append((seconds, step.bar))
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
            folder.mkdir(parents=True, exist_ok=True)
            if outcome.miss:
                (folder / "status.json").write_text(site.ctl("status", JOB, "--json").stdout)
            for log in site.folder.glob("*.log"):
                if text := log.read_bytes():
                    (folder / log.name).write_bytes(text)
    return outcome
