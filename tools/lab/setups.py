"""The suite of generated networks. Each must end with the right sum, or a true error in time."""

import random
import textwrap
from argparse import ArgumentParser, Namespace
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from tools.compare import console
from tools.lab import programs
from tools.lab.group import KINDS, Errors
from tools.lab.layout import JUMBO, SMALL, Idle, Interfaces, Layout, Nic
from tools.lab.network import LabError
from tools.lab.wiring import Cluster, check_support

# WEFT_PEER_TIMEOUT. Only a job that should fail has to wait for it.
_SOUND_TIMEOUT, _BROKEN_TIMEOUT = 10, 2
_SLACK = 10
_SOUND, _BLACK_HOLE, _NO_PATH = "a sound path", "a black hole", "no path"


@dataclass(frozen=True)
class Setup:
    seed: int
    kind: str
    layout: Layout

    @property
    def truth(self) -> str:
        if self.layout.is_sound():
            return _SOUND
        return _NO_PATH if self.layout.cut_off() else _BLACK_HOLE

    def __str__(self) -> str:
        beside = self.truth == _SOUND and self.layout.has_black_hole()
        truth = f"{self.truth} beside {_BLACK_HOLE}" if beside else self.truth
        return f"seed {self.seed}: {self.kind}, with {truth}\n{self.layout}"


def _network(draw: random.Random, segment: int) -> Nic:
    """What most hosts' NICs on one segment are like."""
    mtu = draw.choice([SMALL, JUMBO, JUMBO])
    return Nic(
        "",
        segment,
        families=draw.choice(["4", "4", "46", "46", "6"]),
        rate=draw.choice(["", "100M", "1G", "1G", "10G"]),
        mtu=mtu,
        narrow=mtu == JUMBO and draw.random() < 0.15,
        mute=draw.choices(["", "4", "6", "46"], [16, 2, 1, 1])[0],
    )


def _vary(draw: random.Random, nic: Nic) -> Nic:
    return replace(
        nic,
        families=draw.choice(["4", "6", "46"]) if draw.random() < 0.12 else nic.families,
        rate=draw.choice(["100M", "1G"]) if draw.random() < 0.15 else nic.rate,
        mtu=SMALL if draw.random() < 0.05 else nic.mtu,
        narrow=nic.narrow or draw.random() < 0.03,
        dead=draw.random() < 0.12,
        stray=draw.random() < 0.15,
    )


def _host(draw: random.Random, host: int, networks: list[Nic], idle: list[Idle]) -> Interfaces:
    nics = [_vary(draw, nic) for nic in networks if draw.random() < 0.92]
    behind_a_router = not nics or draw.random() < 0.15
    if behind_a_router:
        nics[:1] = [_vary(draw, replace(networks[0], segment=len(networks) + host))]
    if all(nic.dead for nic in nics):  # It has to reach the coordinator.
        nics[0] = replace(nics[0], dead=False)
    if behind_a_router or draw.random() < 0.7:
        nics[0] = replace(nics[0], gateway=True)
    draw.shuffle(nics)
    interfaces: list[Nic | Idle] = [replace(nic, name=f"eth{n}") for n, nic in enumerate(nics)]
    own = [Idle(f"cni{n}", f"10.{244 + n}.{host}.1/24") for n in range(draw.choice([0, 0, 1, 4]))]
    for bridge in [*idle, *own]:
        interfaces.insert(draw.randint(0, len(interfaces)), bridge)
    return interfaces


def generate(seed: int) -> Setup:
    draw = random.Random(seed)
    kind = KINDS[seed % len(KINDS)]
    networks = [_network(draw, segment) for segment in range(draw.choice([1, 1, 2, 2, 3]))]
    bridges = [Idle(), Idle("docker0", "172.17.0.1/16"), Idle("br-lan", "10.88.0.1/16")]
    idle = [bridge for bridge in bridges if draw.random() < 0.35]
    size, reducers = draw.randint(2, 4), int(kind != "net" and draw.random() < 0.4)
    hosts = [_host(draw, host, networks, idle) for host in range(size + reducers)]
    return Setup(seed, kind, Layout(hosts[:size], *hosts[size:]))


def _is_true(setup: Setup, errors: Errors) -> bool:
    """Whether some rank's error points at a fault that is there."""
    layout, text = setup.layout, "\n".join(errors.values())
    lost = {address for pair in layout.cut_off() for r in pair for address in layout.addresses(r)}
    return any(address in text for address in lost) or (layout.has_black_hole() and "MTU" in text)


def check(setup: Setup, built: Path) -> str:
    """Runs it. Returns what went wrong, or nothing."""
    timeout = _SOUND_TIMEOUT if setup.truth == _SOUND else _BROKEN_TIMEOUT
    try:
        with Cluster(setup.layout, built, {"WEFT_PEER_TIMEOUT": f"{timeout}s"}) as cluster:
            group = cluster.group(setup.kind)
            group.patience = 2 * timeout + _SLACK
            errors = group.attempt()
    except AssertionError as failure:
        return str(failure)
    # A right sum is never a fault: Weft may find a way that a plain socket would not.
    if errors and (setup.truth == _SOUND or not _is_true(setup, errors)):
        return "\n".join(f"rank {rank} failed: {error}" for rank, error in sorted(errors.items()))
    return ""


def add_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("setups").add_argument
    add("--seeds", type=console.count, default=200, help="how many (default %(default)s)")
    add("--first-seed", type=int, default=0, metavar="SEED", help="default %(default)s")


def setups(options: Namespace) -> None:
    """Generated networks."""
    check_support()
    built = options.package or programs.build(programs.PLUGIN)
    runs: Counter[str] = Counter()
    failed: dict[str, list[int]] = {truth: [] for truth in (_SOUND, _BLACK_HOLE, _NO_PATH)}
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        console.progress(f"seed {seed}")
        setup = generate(seed)
        runs[setup.truth] += 1
        if fault := check(setup, built):
            failed[setup.truth].append(seed)
            print(textwrap.indent(f"{setup}\n{fault.strip()}\n", "    "), flush=True)
    rows = [[truth, str(runs[truth]), str(len(seeds))] for truth, seeds in failed.items()]
    console.print_table(["the ranks have", "set-ups", "failed"], rows)
    if seeds := sorted(seed for some in failed.values() for seed in some):
        raise LabError(f"seeds {seeds} failed; run one with --seeds 1 --first-seed {seeds[0]}")
