"""Each verdict and its rank, from real processes."""

import signal

from tools.e2e.fixture import DeploymentTest
from tools.lab.deployment import JOB
from tools.lab.process import do, eventually, stop_training, succeed, tell


class VerdictsTest(DeploymentTest):
    def start(self, size=4, **options):
        self.site = self.deploy(**options)
        self.sidecar = self.site.sidecar()
        return self.site.job(size)

    def test_a_late_rank_is_named_until_it_comes(self):
        ranks = self.start()
        self.site.verdict("healthy", [])
        self.assertEqual(self.site.ctl("why", JOB).returncode, 0)
        tell([ranks[0], ranks[1], ranks[3]], "sum")
        self.site.verdict("late", [2])
        why = self.site.ctl("why", JOB)
        self.assertEqual(why.returncode, 1)
        self.assertRegex(
            why.stdout,
            r"rank 2 \(pod pod-2, node node-2\) is alive but "
            r"has not entered allreduce 1; 3 ranks have",
        )
        age = self.site.metric(self.sidecar, "weft_oldest_inflight_seconds")
        eventually(lambda: self.site.metric(self.sidecar, "weft_oldest_inflight_seconds") > age > 0)
        ranks[2].tell("sum")
        succeed(ranks)
        self.site.verdict("healthy", [])
        self.assertRegex(self.site.coordinator.log(), r'(?m)^\{.*"verdict":"late","ranks":\[2\]')

    def test_a_stopped_rank_is_frozen(self):
        ranks = self.start()
        tell(ranks, "train", sleep=0.002)
        ranks[1].signal(signal.SIGSTOP)
        self.site.verdict("frozen", [1])
        ranks[1].signal(signal.SIGCONT)
        self.site.verdict("healthy", [])
        stop_training(ranks)

    def test_a_killed_rank_is_dead_in_the_previous_attempt_too(self):
        ranks = self.start()
        tell(ranks, "train", sleep=0.002)
        self.site.advances(self.sidecar)
        ranks[3].kill()
        for rank in ranks[:3]:
            self.assertIn("rank 3", rank.answer()["error"])
            rank.kill()
        self.site.verdict("dead", [3])
        self.site.job(4)
        self.assertEqual(self.site.verdict("healthy", [])["attempt"], 2)
        self.site.verdict("dead", [3], JOB, "--previous")
        dead = self.site.ask("dump", JOB, "--previous")["processes"][3]
        self.assertEqual(dead["state"], "KILLED")
        self.assertIn("allreduce", dead["groups"][0]["calls"][-1]["call"])

    def test_a_wrong_count_is_a_mismatch(self):
        ranks = self.start()
        for index, rank in enumerate(ranks):
            rank.tell("sum", count=1025 if index == 1 else 1024)
        self.assertIn("count=1025", self.site.verdict("mismatch", [1])["summary"])

    def test_a_cut_link(self):
        ranks = self.start(lab=True)
        tell(ranks, "train", sleep=0.002)
        self.site.network.cut(ranks[2].host)
        self.site.verdict("link_down", [2])

    def test_waits_are_followed_into_another_communicator(self):
        ranks = self.start(size=3)
        for index, rank in enumerate(ranks[:2]):
            rank.tell("join", comm="first", rank=index, size=2)
        succeed(ranks[:2])
        for index, rank in enumerate(ranks[1:]):
            rank.tell("join", comm="second", rank=index, size=2)
        succeed(ranks[1:])
        ranks[0].tell("sum", comm="first")
        ranks[1].tell("sum", comm="second")
        eventually(lambda: "2 ranks have" in self.site.verdict("late", [2])["summary"])

    def test_opposite_orders_are_a_deadlock(self):
        ranks = self.start(size=3)
        do(ranks, "join", comm="other")
        tell(ranks[:2], "sum")
        ranks[2].tell("sum", comm="other")
        self.site.verdict("deadlock", [2])

    def test_a_rank_that_sleeps_each_step_is_slow(self):
        ranks = self.start()
        for index, rank in enumerate(ranks):
            rank.tell("train", sleep=0.05 if index == 3 else 0)
        self.assertEqual(self.site.verdict("slow", [3])["cause"], "compute")
        blocked = "weft_blocked_others_seconds_total"
        self.assertGreater(self.site.metric(self.site.coordinator, blocked, 'rank="3"'), 0)

    def test_a_rank_with_no_sidecar_is_unknown(self):
        self.site = self.deploy()
        self.site.sidecar()
        ranks = [self.site.rank(0, 2), self.site.rank(1, 2, {"WEFT_SIDECAR": "/nonexistent"})]
        do(ranks, "join")
        self.assertIn("no sidecar reports", self.site.verdict("unknown", [1])["summary"])
