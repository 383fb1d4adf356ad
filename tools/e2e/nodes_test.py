"""Hosts of several ranks, which share memory within a host and cross the network between hosts."""

import sys

from tools.e2e.fixture import DeploymentTest
from tools.lab.deployment import RAW
from tools.lab.process import do, eventually, stop_training, succeed, tell
from tools.lab.programs import LIBWEFT

# Each rank's host. In the last two, some hosts hold more than one subtree of the sum.
EVEN, UNEVEN, INTERLEAVED = [0, 0, 1, 1, 2, 2], [0, 1, 1, 1, 2, 2], [0, 1, 0, 1, 0]
COUNT = 1_000_000


class NodesTest(DeploymentTest):
    def start(self, placement, reducers=0, env=None):
        site = self.deploy(lab=True, env=env)
        site.pod = site.sidecar()
        site.add_reducers(reducers)
        hosts = [site.new_host() for _ in set(placement)]
        command = [sys.executable, "-B", "-m", "tools.e2e.caller", site.locate(LIBWEFT)]
        ranks = [
            site.rank(rank, len(placement), host=hosts[host], command=command)
            for rank, host in enumerate(placement)
        ]
        do(ranks, "join")
        do(ranks, "sum")
        return site, ranks

    def test_every_placement_gives_the_promised_bits(self):
        def case(placement, reducers):
            site, ranks = self.start(placement, reducers)
            do(ranks, "collectives", counts=[3, 40_001])
            do(ranks, "sum", count=COUNT, shared=True)
            # A host that rounded its partial sum would get these wrong.
            flags = ["--json", "--data=bell", "-dbfloat16", "-oavg", "--sizes=600,1M"]
            for collective in ["allreduce", "reduce_scatter", "reduce"]:
                site.bench(
                    [rank.host for rank in ranks],
                    *(*flags, f"--collective={collective}", "-r3", "-w0", "-n1", "--batches=1"),
                    env={"WEFT_JOB": collective},
                )

        self.together(case, [(EVEN, 0), (UNEVEN, 2), (INTERLEAVED, 0)])

    def test_one_copy_leaves_each_host(self):
        _, ranks = self.start([0, 0, 1, 1], env=RAW)
        hosts = [ranks[0].host, ranks[2].host]
        before = [host.link_bytes()[0] for host in hosts]
        for _ in range(4):
            do(ranks, "sum", count=COUNT)
        for host, old in zip(hosts, before, strict=True):
            # A ring would send 1.5.
            self.assertLess((host.link_bytes()[0] - old) / (4 * 4 * COUNT), 1.2)

    def test_a_killed_reducer_is_survived(self):
        def case(placement):
            site, ranks = self.start(placement, reducers=2, env=RAW)
            victim = site.fleet[0]
            tell(ranks, "train", count=COUNT // 4, sleep=0.002)
            eventually(lambda: victim.host.link_bytes()[1] > 4 * COUNT, victim.log)
            victim.kill()
            site.advances(site.pod, 4 * len(ranks))
            stop_training(ranks)

        self.together(case, [EVEN, UNEVEN])

    def test_a_killed_rank_is_named_by_all(self):
        def case(placement, victim):
            site, ranks = self.start(placement)
            tell(ranks, "train", count=COUNT // 4)
            site.advances(site.pod)
            ranks.pop(victim).kill()
            for rank in ranks:
                self.assertIn(f"rank {victim}", rank.answer()["error"])
            site.verdict("dead", [victim])

        self.together(case, [(EVEN, 3), (UNEVEN, 1), (INTERLEAVED, 4)])

    def test_a_late_rank_is_named_and_not_its_neighbours(self):
        def case(placement, late):
            site, ranks = self.start(placement)
            tell(ranks[:late] + ranks[late + 1 :], "sum", count=COUNT)
            site.verdict("late", [late])
            ranks[late].tell("sum", count=COUNT)
            succeed(ranks)

        self.together(case, [(EVEN, 3), (UNEVEN, 1), (INTERLEAVED, 2)])
