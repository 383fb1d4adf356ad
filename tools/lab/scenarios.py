"""Things that happen to jobs, each with the true answer to `weftctl why`.

A script is acts and truths in turn. The truths come from what was done, not from what Weft says.
Unless its shape says otherwise, a job has 4 hosts of one rank, on links of 100 Mbit/s.
"""

from dataclasses import replace
from operator import methodcaller as act  # Names a method of Stage.
from signal import SIGCONT, SIGKILL, SIGSTOP, SIGTERM

from tools.lab.group import NCCL_KINDS
from tools.lab.stage import LARGE, SMALL, Shape
from tools.lab.truth import Scenario, Truth

_LIBWEFT, _REDUCING = ("libweft",), ("libweft", "nccl-collnet")

_BUSY = Shape(count=LARGE, sleep=0)
_REDUCED = replace(_BUSY, reducers=2)
_IMPATIENT = Shape(env={"WEFT_PEER_TIMEOUT": "6s"})

_HEALTHY = Truth("healthy", words="running")
_STAYS_HEALTHY = replace(_HEALTHY, lasts=15)
_FINISHED = Truth("healthy", words="finished")

_RUNS = (act("start"), _HEALTHY)
_RUNS_A_WHILE = (act("start"), replace(_HEALTHY, lasts=12))
_RESTS = (*_RUNS, act("pause"))
_LAUNCHER_KILLS_ALL = (act("kill"), act("wait", 2))


def _dead(*ranks: int) -> Truth:
    return Truth("dead", ranks, "killed")


def _frozen(*ranks: int) -> Truth:
    return Truth("frozen", ranks, "frozen")


def _late(*ranks: int) -> Truth:
    return Truth("late", ranks, "not entered")


def _cut_off(rank: int) -> Truth:
    return Truth("link_down", [rank])


def _unseen(rank: int) -> Truth:
    return Truth("unknown", [rank], "no sidecar")


def _slow_compute(rank: int) -> Truth:
    return Truth("slow", [rank], cause="compute")


def _slow_link(*ranks: int, bar: float | None = 20) -> Truth:
    return Truth("slow", ranks, "link, not its compute", "link", lasts=10, bar=bar)


def _slow_reducer(lasts: float = 3) -> Truth:
    return Truth("slow", words="r0", cause="reducer", reducers=["r0"], lasts=lasts)


# In a ring, only the path between two neighbours then has a queue.
_EITHER_END = Truth("slow", words="one of ranks", cause="link", vague=True)
_NEVER_CAME = Truth("unmet", [3], "never came")
# NCCL's ranks do not meet at the coordinator, so one that is absent may only lack a sidecar.
_MAY_NEVER_HAVE_COME = _NEVER_CAME | Truth("unmet", words="rank 3", vague=True)
_ABORTED = Truth("aborted", words="bad data")
_NO_REDUCER = Truth("no_reducer", words="reducer")

_SOUND = [
    Scenario("normal finish", [*_RESTS, act("finish"), _FINISHED]),
    Scenario(
        "finish, one rank 5 s after the rest",
        [*_RESTS, act("finish", 1, 2, 3), replace(_HEALTHY, lasts=5), act("finish", 0), _FINISHED],
    ),
    Scenario(
        "finish with no cleanup", [*_RESTS, act("exit", 0), act("wait", 2), act("exit"), _FINISHED]
    ),
    Scenario("staggered start", [act("launch"), act("meet", stagger=2), act("train"), _HEALTHY]),
    Scenario("idle job", [act("launch"), act("meet"), _STAYS_HEALTHY]),
    Scenario(
        "checkpoint pause, all ranks",
        [*_RUNS_A_WHILE, act("pause"), _STAYS_HEALTHY, act("train"), replace(_HEALTHY, lasts=10)],
        _BUSY,
    ),
    Scenario(
        "root-heavy broadcasts",
        [*_RUNS_A_WHILE, act("pause"), act("train", call="broadcast"), replace(_HEALTHY, lasts=35)],
        _BUSY,
    ),
    Scenario(
        "large calls, then small ones",
        [*_RUNS_A_WHILE, act("pause"), act("train", count=SMALL, sleep=0.05), _STAYS_HEALTHY],
        _BUSY,
    ),
    Scenario(
        "every link drops to a tenth",
        [*_RUNS_A_WHILE, act("throttle", 0, 1, 2, 3), replace(_HEALTHY, lasts=25)],
        _BUSY,
    ),
]

_SERVICES = [
    Scenario(
        "no sidecar",
        [act("start"), Truth("unknown", words="no sidecar", lasts=12)],
        Shape(unwatched=range(4)),
    ),
    Scenario(
        "one sidecar missing", [act("start"), replace(_unseen(1), lasts=12)], Shape(unwatched=[1])
    ),
    Scenario("dead sidecar", [*_RUNS, act("kill_sidecar", 1), replace(_unseen(1), lasts=12)]),
    Scenario(
        "sidecar restart",
        [*_RUNS, act("kill_sidecar", 1), _unseen(1), act("start_sidecar", 1), _STAYS_HEALTHY],
    ),
    Scenario("coordinator restart", [*_RUNS, act("restart_coordinator"), _STAYS_HEALTHY]),
]

_RANKS = [
    Scenario("killed", [*_RUNS, act("kill", 2), _dead(2), *_LAUNCHER_KILLS_ALL, _dead(2)]),
    Scenario(
        "restart",
        [
            *(*_RUNS, act("kill", 2), _dead(2), *_LAUNCHER_KILLS_ALL),
            *(*_RUNS, replace(_dead(2), previous=True)),
        ],
    ),
    Scenario("frozen", [*_RUNS, act("freeze", 1), _frozen(1), act("thaw", 1), _HEALTHY]),
    Scenario(
        "frozen until the others give up",
        [
            *(*_RUNS, act("freeze", 1), act("await_answers", 0, 2, 3), _frozen(1)),
            *(*_LAUNCHER_KILLS_ALL, _frozen(1)),
        ],
        _IMPATIENT,
    ),
    Scenario(
        "checkpoint pause, one rank",
        [*_RESTS, act("sum", 1, 2, 3), _late(0), act("sum", 0), _HEALTHY],
    ),
    Scenario(
        "late until the launcher kills all",
        [*_RESTS, act("sum", 0, 1, 3), _late(2), *_LAUNCHER_KILLS_ALL, _late(2)],
    ),
    Scenario(
        "exits early",
        [*_RESTS, act("finish", 3), act("sum", 0, 1, 2), Truth("dead", [3], "exited")],
    ),
    Scenario("mismatch", [*_RESTS, act("sum_wrongly", 1), Truth("mismatch", [1], "count=2048")]),
    Scenario(
        "deadlock",
        [
            *(*_RESTS, act("open_another"), act("sum", 0, 1, 2), act("sum", 3, comm="other")),
            Truth("deadlock", [3], "opposite orders"),
        ],
    ),
    Scenario(
        "GPU never starts the call",
        [*_RESTS, act("enqueue", 2), act("sum", 0, 1, 3), Truth("stuck", [2], "GPU")],
        kinds=NCCL_KINDS,
    ),
    Scenario(
        "slow compute",
        [
            *(*_RESTS, act("train", slow=[3]), replace(_slow_compute(3), lasts=15)),
            *(act("pause"), act("train"), _HEALTHY),
        ],
        _BUSY,
    ),
]

_LINKS = [
    Scenario("cut link", [*_RUNS, act("cut", 2), _cut_off(2), act("mend", 2), _HEALTHY]),
    Scenario(
        "cut until the others give up",
        [
            *(*_RUNS, act("cut", 2), act("await_answers"), _cut_off(2)),
            *(*_LAUNCHER_KILLS_ALL, _cut_off(2)),
        ],
        _IMPATIENT,
    ),
    Scenario(
        "link drops to a tenth, and recovers",
        [*_RUNS_A_WHILE, act("throttle", 2), _slow_link(2), act("mend", 2), _HEALTHY],
        _BUSY,
    ),
    Scenario(
        "link drops, outwards only",
        [*_RUNS_A_WHILE, act("throttle", 1, ways="out"), _slow_link(1) | _EITHER_END],
        _BUSY,
    ),
    Scenario(
        "link drops, inwards only",
        [*_RUNS_A_WHILE, act("throttle", 1, ways="in"), _slow_link(1) | _EITHER_END],
        _BUSY,
    ),
    Scenario(
        "link drops, with reducers",
        [*_RUNS_A_WHILE, act("throttle", 2), _slow_link(2)],
        _REDUCED,
        _REDUCING,
    ),
    Scenario(
        "link drops, two ranks a host",
        [*_RUNS_A_WHILE, act("throttle", 1), _slow_link(2, 3)],
        replace(_BUSY, hosts=3, ranks_per_host=2),
        ("libweft", "nccl-ring"),
    ),
    Scenario(
        "link drops, in a job that mostly computes",
        [*_RUNS_A_WHILE, act("throttle", 0), _slow_link(0)],
        replace(_BUSY, sleep=0.5),
    ),
    Scenario("link slow from the start", [act("throttle", 3), act("start"), _slow_link(3)], _BUSY),
]

_REDUCERS = [
    Scenario(
        "slow reducer",
        [*_RUNS_A_WHILE, act("throttle", "r0", by=20), _slow_reducer(lasts=10)],
        _REDUCED,
        _REDUCING,
    ),
    Scenario(
        "frozen reducer",
        [
            *(*_RUNS, act("signal_reducer", "r0", SIGSTOP), _slow_reducer(lasts=0)),
            *(act("signal_reducer", "r0", SIGCONT), _HEALTHY),
        ],
        _REDUCED,
        _REDUCING,
    ),
    Scenario(
        "killed reducer",
        [*_RUNS, act("signal_reducer", "r0", SIGKILL), _STAYS_HEALTHY | _slow_reducer()],
        _REDUCED,
        _REDUCING,
    ),
    Scenario(
        "drained reducer",
        [*_RUNS, act("signal_reducer", "r0", SIGTERM), _STAYS_HEALTHY],
        _REDUCED,
        _REDUCING,
    ),
    Scenario(
        "reducers required, and none",
        [act("launch"), act("fail_to_start"), _NO_REDUCER, *_LAUNCHER_KILLS_ALL, _NO_REDUCER],
        Shape(env={"WEFT_REDUCERS": "require"}),
        _REDUCING,
    ),
]

_OTHER_ATTEMPT = act("launch", {3: {"WEFT_ATTEMPT": "7"}})
_ONE_IS_ABSENT = (act("launch"), act("begin", [3]))
_OPERATORS = [
    Scenario("never met: a rank never starts", [*_ONE_IS_ABSENT, _NEVER_CAME], kinds=_LIBWEFT),
    Scenario(
        "never met: timed out and exited",
        [*_ONE_IS_ABSENT, act("await_answers", 0, 1, 2), act("exit"), act("wait", 2), _NEVER_CAME],
        Shape(env={"WEFT_JOIN_TIMEOUT": "4s"}),
        _LIBWEFT,
    ),
    Scenario(
        "never met in NCCL, which then gives up",
        [*_ONE_IS_ABSENT, _MAY_NEVER_HAVE_COME, act("exit"), act("wait", 2), _MAY_NEVER_HAVE_COME],
        kinds=NCCL_KINDS,
    ),
    Scenario(
        "never met: another WEFT_ATTEMPT",
        [_OTHER_ATTEMPT, act("begin"), Truth("unmet", [3], "WEFT_ATTEMPT")],
        kinds=_LIBWEFT,
    ),
    Scenario(
        "never met: another size",
        [
            *(act("launch", {3: {"WORLD_SIZE": "5"}}), act("begin")),
            Truth("unmet", [3], "size") | Truth("unmet", words="size", vague=True),
        ],
        kinds=_LIBWEFT,
    ),
    Scenario(
        "never met: coordinator not reached",
        [
            act("launch", {3: {"WEFT_COORDINATOR": "10.77.0.1:1"}}),  # A closed port of the switch.
            *(act("begin"), Truth("unmet", [3], "did not reach")),
        ],
        kinds=_LIBWEFT,
    ),
    Scenario(
        "another WEFT_ATTEMPT, which NCCL ignores",
        [_OTHER_ATTEMPT, act("meet"), act("train"), _STAYS_HEALTHY],
        kinds=NCCL_KINDS,
    ),
    Scenario(
        "the scheduler kills a sound job",
        [*_RUNS, *_LAUNCHER_KILLS_ALL, _dead(0, 1, 2, 3) | _dead()],
    ),
    Scenario(
        "operator abort",
        [*_RUNS, act("abort", "bad data"), _ABORTED, *_LAUNCHER_KILLS_ALL, _ABORTED],
    ),
    Scenario(
        "operator abort, and the launcher kills all at once",
        [*_RUNS, act("abort", "bad data"), *_LAUNCHER_KILLS_ALL, _ABORTED],
    ),
    Scenario(
        "operator abort of a hung job",
        [*_RESTS, act("sum", 0, 1, 3), _late(2), act("abort", "hung"), act("wait", 2), _late(2)],
    ),
]

# `why` gives one cause. Either is true, and the other must show once the first is mended.
_PAIRS = [
    Scenario(
        "two frozen", [*_RUNS, act("freeze", 1, 2), _frozen(1, 2), act("thaw", 1), _frozen(2)]
    ),
    Scenario("two late", [*_RESTS, act("sum", 0, 2), _late(1, 3), act("sum", 1), _late(3)]),
    Scenario(
        "frozen and killed", [*_RUNS, act("freeze", 1), act("kill", 3), _dead(3) | _frozen(1)]
    ),
    Scenario(
        "late and cut link",
        [
            *(*_RESTS, act("cut", 0), act("sum", 0, 1, 3), _cut_off(0) | _late(2)),
            *(act("mend", 0), _late(2)),
        ],
    ),
    Scenario(
        "late and another's dead sidecar",
        [*_RESTS, act("kill_sidecar", 0), act("sum", 0, 1, 3), _late(2)],
    ),
    Scenario(
        "late and its own dead sidecar",
        [*_RESTS, act("kill_sidecar", 2), act("sum", 0, 1, 3), replace(_unseen(2), lasts=8)],
    ),
    Scenario(
        "killed with its sidecar",
        [*_RUNS, act("kill_sidecar", 1), act("kill", 1), Truth("dead", [1])],
    ),
    Scenario(
        "frozen and coordinator restart",
        [*_RUNS, act("freeze", 1), act("restart_coordinator"), _frozen(1)],
    ),
    Scenario(
        "slow link and slow compute",
        [
            *(*_RUNS_A_WHILE, act("pause"), act("throttle", 0), act("train", slow=[3])),
            _slow_link(0, bar=None) | _slow_link(0, 3) | _slow_compute(3),
            *(act("mend", 0), _slow_compute(3)),
        ],
        _BUSY,
    ),
    Scenario(
        "slow reducer and killed",
        [
            *(*_RUNS_A_WHILE, act("throttle", "r0", by=20), _slow_reducer(lasts=0)),
            *(act("kill", 1), _dead(1)),
        ],
        _REDUCED,
        _REDUCING,
    ),
]

SCENARIOS = [*_SOUND, *_SERVICES, *_RANKS, *_LINKS, *_REDUCERS, *_OPERATORS, *_PAIRS]
