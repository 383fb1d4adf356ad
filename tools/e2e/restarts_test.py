"""Ranks meet whatever an earlier attempt or an outer launcher has left behind."""

import itertools
import time

from tools.e2e.fixture import DeploymentTest
from tools.lab.process import do, eventually, succeed, tell

INNER_LAUNCHERS = [
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {}),
    ("PMI_RANK", "PMI_SIZE", {}),
    ("SLURM_PROCID", "SLURM_NTASKS", {"SLURM_STEP_ID": "0"}),
]


def await_joining(site, count):
    eventually(
        lambda: site.metric(site.coordinator, "weft_coordinator_joining_ranks") == count,
        f"{count} joining ranks",
    )


class AttemptsTest(DeploymentTest):
    def test_torchruns_restart_counts_may_differ(self):
        site = self.deploy(env={"WEFT_JOIN_TIMEOUT": "15s"})
        ranks = [site.rank(i, 2, {"TORCHELASTIC_RESTART_COUNT": str(1 - i)}) for i in range(2)]
        do(ranks, "join")
        do(ranks, "sum")

    def test_explicit_attempts_may_not(self):
        site = self.deploy(env={"WEFT_JOIN_TIMEOUT": "2s"})
        ranks = [site.rank(i, 2, {"WEFT_ATTEMPT": str(1 - i)}) for i in range(2)]
        do(ranks, "ready")
        tell(ranks, "join")
        for rank in ranks:
            self.assertIn("timed out joining", rank.answer()["error"])

    def meets_despite_a_ghost(self, old_size, new_size, first):
        site = self.deploy(lab=True)
        ghost = site.rank(1, old_size)
        ghost.tell("join")
        await_joining(site, 1)
        ranks = [site.rank(rank, new_size) for rank in range(new_size)]
        do(ranks, "ready")
        site.network.cut(ghost.host)
        for rank in ranks[first:] + ranks[:first]:
            rank.tell("join")
            time.sleep(0.5)
        succeed(ranks, timeout=40)
        do(ranks, "sum")

    def test_a_rank_whose_node_vanished_does_not_block_the_restarted_job(self):
        cases = [(*sizes, first) for sizes in [(2, 2), (3, 2), (2, 3)] for first in [0, 1]]
        self.together(self.meets_despite_a_ghost, cases)

    def test_a_true_duplicate_is_refused_and_the_original_goes_on(self):
        site = self.deploy()
        original, duplicate, other = (site.rank(rank, 2) for rank in [1, 1, 0])
        original.tell("join")
        await_joining(site, 1)
        duplicate.tell("join")
        self.assertIn("duplicate rank", duplicate.answer()["error"])
        other.tell("join")
        succeed([original, other])
        do([original, other], "sum")


class LaunchersTest(DeploymentTest):
    def setUp(self):
        self.site = self.deploy(env={"WEFT_JOIN_TIMEOUT": "15s", "LOCAL_WORLD_SIZE": ""})
        self.jobs = itertools.count()

    def start(self, rank_name, size_name, more):
        """Two processes that both have RANK=0 and WORLD_SIZE=1."""
        env = {"WEFT_JOB": f"job{next(self.jobs)}", size_name: "2", "SLURM_STEP_ID": "", **more}
        return [self.site.rank(0, 1, {**env, rank_name: str(rank)}) for rank in range(2)]

    def assert_alone(self, ranks):
        self.assertEqual([answer["size"] for answer in do(ranks, "join")], [1, 1])
        do(ranks, "sum")

    def test_a_launcher_inside_a_pod_of_one_rank_is_an_error_that_names_both(self):
        for rank_name, size_name, more in INNER_LAUNCHERS:
            for rank in self.start(rank_name, size_name, {**more, "LOCAL_RANK": "0"}):
                rank.tell("join")
                self.assertIn(f"WORLD_SIZE=1 conflicts with {size_name}=2", rank.answer()["error"])

    def test_torchrun_inside_a_launcher_overrides_that(self):
        for rank, size, more in INNER_LAUNCHERS:
            with self.subTest(rank):
                self.assert_alone(self.start(rank, size, {**more, "LOCAL_WORLD_SIZE": "1"}))

    def test_a_slurm_allocation_with_no_step_is_no_launcher(self):
        self.assert_alone(self.start("SLURM_PROCID", "SLURM_NTASKS", {}))
