"""The ranks of one job, driven alike whether they use libweft, the plugin's net or its CollNet."""

import itertools
import select
import sys
import time
from collections.abc import Collection, Mapping, Sequence

from tools.lab.deployment import Deployment
from tools.lab.network import Host
from tools.lab.process import PATIENCE, Rank, apply, do, stop_training, tell
from tools.lab.programs import LIBWEFT, PLUGIN
from tools.lab.puppet import Answer

KINDS = ("libweft", "net", "collnet")
REDUCING_KINDS = ("libweft", "collnet")  # The second leases through a sidecar.
# These have NCCL's profiler too, so verdicts and `weftctl gain` see their collectives.
NCCL_KINDS = ("nccl-ring", "nccl-collnet")
COUNT = 250_000  # Floats: enough to reach every lane, strand and reducer.

Errors = dict[int, str]  # By rank.

_PUPPETS = {"libweft": "puppet", "net": "net_puppet", "collnet": "collnet_puppet"}
_PUPPETS |= dict.fromkeys(NCCL_KINDS, "nccl_puppet")
_numbers = itertools.count()


class Group:
    def __init__(
        self,
        site: Deployment,
        kind: str,
        hosts: Sequence[Host | None],
        env: Mapping[str, str] | Sequence[Mapping[str, str]] | None = None,
        count: int = COUNT,
        wrapper: Sequence[str] = (),
    ) -> None:
        """Starts a rank on each host. `env` is for all, or one for each. `count` sizes each sum."""
        self.kind, self.count = kind, count
        # An error from one of these ends a wait. The net's accept has no timeout: under NCCL, the
        # launcher ends the other ranks once one has failed.
        self.decisive: Collection[int] = range(len(hosts)) if kind in ("net", *NCCL_KINDS) else ()
        self.stagger = 0.0  # Seconds from one rank's first call into Weft to the next one's.
        self._nodes = len(set(hosts) - {None}) + hosts.count(None)
        self.patience: float = PATIENCE
        self._handles: list[object] = []
        library = site.locate(LIBWEFT if kind == "libweft" else PLUGIN)
        command = [sys.executable, "-B", "-m", f"tools.lab.{_PUPPETS[kind]}", str(library)]
        self.job = f"{kind}-{next(_numbers)}"
        shared = {"WEFT_JOB": self.job}
        if kind in NCCL_KINDS:
            command += [kind.removeprefix("nccl-"), self.job]
        if kind.endswith("collnet"):
            shared["NCCL_COLLNET_ENABLE"] = "1"
        each = env if isinstance(env, Sequence) else [env or {}] * len(hosts)
        self.ranks: list[Rank] = [
            site.rank(index, len(hosts), {**shared, **each[index]}, host, wrapper, command)
            for index, host in enumerate(hosts)
        ]
        do(self.ranks, "ready")

    def _answers(self) -> dict[int, Answer]:
        """Raises AssertionError if a rank dies, finds a wrong sum or hangs."""
        answers: dict[int, Answer] = {}
        waiting = {out: i for i, rank in enumerate(self.ranks) if (out := rank.process.stdout)}
        deadline = time.monotonic() + self.patience
        while waiting and not any("error" in answers.get(index, {}) for index in self.decisive):
            ready = select.select(list(waiting), [], [], max(deadline - time.monotonic(), 0))[0]
            if not ready:
                hung = f"ranks {list(waiting.values())} still hang after {self.patience:g} s"
                raise AssertionError(f"{hung}; the others said {answers}\n{self.logs()}")
            index = waiting.pop(ready[0])
            answers[index] = self.ranks[index].answer()
        return answers

    @staticmethod
    def _errors(answers: Mapping[int, Answer]) -> Errors:
        return {index: answer["error"] for index, answer in answers.items() if "error" in answer}

    def tell_to_begin(self, index: int, **comm: str) -> None:
        """Its first call into Weft, to join or to listen. That rank then owes an answer."""
        placed = self.kind in ("net", *NCCL_KINDS)
        place = {"rank": index, "size": len(self.ranks)} if placed else {}
        self.ranks[index].tell("join" if self.kind == "libweft" else "listen", **place, **comm)

    def _begin(self, **comm: str) -> None:
        for index in range(len(self.ranks)):
            time.sleep(self.stagger if index else 0)
            self.tell_to_begin(index, **comm)

    def listen(self, **comm: str) -> Errors:
        """The plugin's first step, which gives the handles that `tell_to_join` passes on."""
        self._begin(**comm)
        answers = self._answers()
        if errors := self._errors(answers):
            return errors
        self._handles = [answers[index]["handle"] for index in range(len(self.ranks))]
        return {}

    def tell_to_join(self, index: int) -> None:
        """After `listen`. That rank then owes an answer."""
        more = {"nodes": self._nodes} if self.kind in NCCL_KINDS else {}
        more = more or {"rank": index, "staging_bytes": 8 * self.count}
        self.ranks[index].tell("join", handles=self._handles, **more)

    def begin_joining(self, **comm: str) -> Errors:
        """Unless listening has failed, each rank then owes an answer."""
        if self.kind == "libweft":
            self._begin(**comm)
            return {}
        if errors := self.listen(**comm):
            return errors
        for index in range(len(self.ranks)):
            self.tell_to_join(index)
        return {}

    def try_join(self, **comm: str) -> Errors:
        """CollNet reports a failure to connect only at its first sum.

        For libweft and NCCL_KINDS, `comm=NAME` makes one more communicator.
        """
        return self.begin_joining(**comm) or self._errors(self._answers())

    def try_sum(self) -> Errors:
        tell(self.ranks, "sum", count=self.count)
        return self._errors(self._answers())

    def attempt(self) -> Errors:
        """Joins and sums. With no errors, every sum was right."""
        return self.try_join() or self.try_sum()

    def work(self) -> "Group":
        """As `attempt`, but an error is an AssertionError."""
        if errors := self.attempt():
            raise AssertionError(f"{errors}\n{self.logs()}")
        return self

    def sum(self) -> None:
        do(self.ranks, "sum", count=self.count)

    def apply(self, inputs: Sequence[bytes], **call: object) -> list[bytes]:
        """Each rank's result, unchecked: by default a sum of float32, or for the net all inputs."""
        return apply(self.ranks, inputs, **call)

    def train(self, sleep: float = 0.01) -> None:
        tell(self.ranks, "train", count=self.count, sleep=sleep)

    def stop_training(self) -> None:
        """Raises AssertionError if any step failed, or if one more does."""
        stop_training(self.ranks)
        self.sum()

    def logs(self) -> str:
        return "".join(f"-- rank {i}\n{rank.log()[-2000:]}" for i, rank in enumerate(self.ranks))

    def kill(self) -> None:
        for rank in self.ranks:
            rank.kill()
