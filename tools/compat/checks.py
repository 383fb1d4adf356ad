"""Two releases, run together on loopback. A check raises if it fails, and may return a remark."""

import re
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

from tools.compat import running, surface
from tools.compat.guarded import GuardedSite
from tools.compat.services import MODES, STEP_COUNT, Site
from tools.lab import samples
from tools.lab.deployment import Deployment
from tools.lab.process import (
    PATIENCE,
    Rank,
    apply,
    do,
    eventually,
    stop_training,
    succeed,
    tell,
)
from tools.lab.programs import WEFTCTL, locate
from tools.release.tarball import output

Check = Callable[[], str | None]

_HERE = Path(__file__).parent
_COUNTS = [1, 1025, 131_073, 2_000_000]
_TWO_VERSIONS = r"(?i)\b(versions?|releases?|Weft) \d.*\b(and|but|to|not)\b.*\d"


def _train(ranks: Sequence[Rank]) -> None:
    tell(ranks, "train", count=STEP_COUNT, sleep=0.005)


def _exercise(site: Site, ranks: Sequence[Rank], reducers: bool = True) -> None:
    """Sums of each size, once the reducers are known to take part."""
    if reducers:
        _train(ranks)
        site.await_reducers(ranks)
        stop_training(ranks)
    for count in _COUNTS:
        do(ranks, "sum", count=count)


def _roll(site: Site, old: Path, new: Path, mode: str, order: Sequence[str]) -> str:
    """Replaces the services, one at a time, while old ranks train through the reducers."""
    site.populate()
    ranks = site.gather([old] * 3, mode)
    succeed(ranks)
    _train(ranks)
    site.await_reducers(ranks)
    site.services = new
    for role in order:
        site.replace(role)
        site.await_reducers(ranks)
    eventually(lambda: site.ask("status").get("running") == len(ranks), "all ranks reported")
    steps = stop_training(ranks)[0]["steps"]
    _exercise(site, ranks, reducers=False)
    return f"{steps} exact steps"


def upgrade(old: Path, new: Path, mode: str, order: Sequence[str]) -> str:
    with Site(old) as site:
        return _roll(site, old, new, mode, order)


def guarded_upgrade(old: Path, new: Path, mode: str, order: Sequence[str], chart: bool) -> str:
    """With `chart`, the new coordinator also takes service accounts, as the chart has it do."""
    with tempfile.TemporaryDirectory() as folder, GuardedSite(old, Path(folder)) as site:
        site.check_guards(old)
        if chart:
            site.take_service_accounts()
        remark = _roll(site, old, new, mode, order)
        # The job starts again with the token that it has, on each release.
        for attempt, package in [("old", old), ("new", new)]:
            site.check_guards(package)
            env = {"WEFT_ATTEMPT": attempt, "WEFT_REDUCERS": "require"}
            ranks = site.gather([package] * 3, "thread", env)
            succeed(ranks)
            _exercise(site, ranks, reducers=False)
        return remark


def serve(package: Path, services: Path, mode: str) -> None:
    with Site(services) as site:
        site.populate()
        ranks = site.gather([package] * 3, mode, {"WEFT_REDUCERS": "require"})
        succeed(ranks)
        _exercise(site, ranks)
        # Without this, a library that quietly kept its data plane would pass.
        if mode != "thread" and not site.metric(site.pod, "weft_proxy_steps_total", "done"):
            raise AssertionError("the sidecar counted no proxy step")


def mix(packages: Sequence[Path], services: Path, mode: str) -> str:
    with Site(services) as site:
        site.populate()
        # Ranks that were not refused themselves wait for those that were.
        timeouts = {"WEFT_JOIN_TIMEOUT": "15s", "WEFT_PEER_TIMEOUT": "15s"}
        ranks = site.gather(packages, mode, timeouts)
        answers = [rank.answer() for rank in ranks]
        # CollNet reports a failure to connect at its first collective.
        if not any("error" in answer for answer in answers):
            tell(ranks, "sum")
            answers = [rank.answer() for rank in ranks]
        errors = [answer["error"] for answer in answers if "error" in answer]
        if not errors:
            _exercise(site, ranks, reducers=mode != "mapped")
            return "exact"
    named = [error for error in errors if re.search(_TWO_VERSIONS, error)]
    if not named or len(errors) < len(ranks):
        raise AssertionError(f"neither exact nor refused with both versions: {answers}")
    return f"refused: {named[0]}"


def _hashes(program: Path, package: Path, mode: str) -> list[str]:
    """What five ranks of bits.c print, on that package's library and services."""
    with Site(package) as site:
        site.populate()
        env = {**MODES[mode], "LD_LIBRARY_PATH": str(package / "lib")}
        ranks = [site.rank(index, 5, env, command=[program]) for index in range(5)]
        lines = []
        for index, rank in enumerate(ranks):
            text, _ = rank.process.communicate(timeout=4 * PATIENCE)
            if rank.process.returncode != 0 or not text:
                raise AssertionError(f"status {rank.process.returncode}:\n{rank.log()}")
            lines += [f"rank {index}: {line}" for line in text.splitlines()]
        if mode != "mapped" and not site.metric(site.serving[0], "weft_reducer_bytes_total"):
            raise AssertionError("a reducer was not used")
        return lines


def same_bits(old: Path, new: Path, mode: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "bits")
        # It has no run path, so LD_LIBRARY_PATH alone chooses the library.
        flags = ["-O2", f"-I{old}/include", f"-L{old}/lib", "-lweft"]
        output("gcc", _HERE / "bits.c", *flags, "-o", program)
        before, after = (_hashes(program, package, mode) for package in (old, new))
    changed = [line for line, now in zip(before, after, strict=True) if line != now]
    if changed:
        raise AssertionError("\n".join([f"{len(changed)} results differ, such as", *changed[:10]]))
    return f"{len(before)} results"


def old_reducers(old: Path, new: Path, mode: str, compress: str) -> None:
    """They know no codec, so they get raw data. That must change no bit, even under int8."""
    inputs = [samples.bell(rank, STEP_COUNT) for rank in range(3)]
    with Site(new) as site:
        site.pod = site.sidecar()
        site.services = old
        site.serving = [site.observed_reducer() for _ in range(2)]
        results = set()
        for use, warnings in [("off", 0), ("require", 1)]:
            env = {"WEFT_JOB": use, "WEFT_COMPRESS": compress, "WEFT_REDUCERS": use}
            ranks = site.gather([new] * len(inputs), mode, env)
            succeed(ranks)
            for _ in range(4):
                results.update(apply(ranks, inputs))
            for rank in ranks:
                if rank.log().count("gets raw data") != warnings:
                    raise AssertionError(f"expected {warnings} warnings:\n{rank.log()}")
        if results != {
            samples.int8_sum(inputs) if compress == "int8" else samples.exact_sum(inputs)
        }:
            raise AssertionError(f"{len(results)} different results, and not just the promised one")
        counters = [(reducer, "weft_reducer_bytes_total", "received") for reducer in site.serving]
        counters.append((site.pod, "weft_raw_bytes_total", "old_peer"))
        eventually(lambda: all(site.metric(*counter) for counter in counters), "raw bytes counted")


def administer(package: Path, services: Path) -> None:
    with Deployment(built=services) as site:
        found = running.observe(site, locate(package, WEFTCTL))["json"]
    surface.require(surface.RELEASES[0], "json", found)


def every(old: Path, new: Path) -> Iterator[tuple[str, Check]]:
    """Each check, by its name."""
    roles = ["coordinator", "reducer", "reducer", "sidecar"]
    # A job under WEFT_PROGRESS=sidecar ends with its sidecar, which therefore stays.
    for mode, order in [("thread", roles), ("collnet", roles), ("sidecar", roles[:-1])]:
        yield f"upgrade/{mode}/coordinator-first", partial(upgrade, old, new, mode, order)
        yield f"upgrade/{mode}/coordinator-last", partial(upgrade, old, new, mode, order[::-1])
        name, guarded = f"guarded-upgrade/{mode}", partial(guarded_upgrade, old, new, mode)
        yield f"{name}/coordinator-first", partial(guarded, order, chart=False)
        yield f"{name}/coordinator-last", partial(guarded, order[::-1], chart=False)
        yield f"{name}/service-accounts", partial(guarded, order, chart=True)
    for name, one, other in [("new-on-old", new, old), ("old-on-new", old, new)]:
        for mode in ["thread", "sidecar", "collnet"]:
            yield f"ranks/{name}/{mode}", partial(serve, one, other, mode)
        yield f"weftctl/{name}", partial(administer, one, other)
    for mode in ["thread", "mapped"]:
        yield f"bits/{mode}", partial(same_bits, old, new, mode)
    for mode, compress in product(["thread", "collnet"], ["lossless", "int8"]):
        yield f"codecs/{mode}/{compress}", partial(old_reducers, old, new, mode, compress)
    # Rank 0 leads, and its services are of the other release.
    for name, one, other in [("new-leads", new, old), ("old-leads", old, new)]:
        for mode in ["thread", "mapped", "collnet"]:
            yield f"mixed/{name}/{mode}", partial(mix, [one, other, one, other], other, mode)
