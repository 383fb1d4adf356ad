"""`weftctl gain`: its bytes against the links' own counters, and the cause in each kind of job."""

import sys
import time

from tools.e2e.fixture import DeploymentTest
from tools.lab import samples
from tools.lab.deployment import JOB, RAW
from tools.lab.group import Group
from tools.lab.process import eventually, succeed
from tools.lab.programs import PLUGIN

# So slow that even on a busy machine the link is the limit, and not the CPU.
RATE = "50M"
COUNT = 240_000
BYTES = 4 * COUNT
SUMS = 4
REQUIRE = {**RAW, "WEFT_REDUCERS": "require"}


def await_gain(site, job, check=lambda _: True, **expected):
    """Waits until the answer has these fields, and passes `check`."""
    seen = []

    def matches():
        time.sleep(0.25 if seen else 0)  # Asking more often would take the ranks' CPUs.
        seen.append(gain := site.ask("gain", job))
        return gain and all(gain[name] == expected[name] for name in expected) and check(gain)

    eventually(matches, lambda: f"{expected}; gain says {seen[-1]}")
    return seen[-1]


class Job:
    """A rank and a sidecar on each host, or with `hosts=1` all on one."""

    def __init__(self, site, kind, size, env=RAW, reducers=0, hosts=None, count=COUNT):
        self.site, self.size = site, size
        self.fleet = site.add_reducers(reducers, RATE)
        self.hosts = [site.new_host(RATE) for _ in range(hosts or size)]
        places = [
            {"WEFT_SIDECAR": f"{site.socket}{i}", "WEFT_POD": f"pod-{i}", "WEFT_NODE": f"node-{i}"}
            for i in range(len(self.hosts))
        ]
        for host, place in zip(self.hosts, places, strict=True):
            site.sidecar(env=place, host=host)
        homes = [rank * len(self.hosts) // size for rank in range(size)]
        each = [{**env, **places[home]} for home in homes]
        self.group = Group(site, kind, [self.hosts[home] for home in homes], each, count)

    def gain(self, check=lambda _: True, **expected):
        return await_gain(self.site, self.group.job, check, **expected)

    def count(self, step=None):
        """Joins and sums. Gives the answer that covers it all, and what the ranks' links sent."""
        if errors := self.group.try_join():
            raise AssertionError(errors)
        before = self.sent()
        for _ in range(SUMS):
            (step or self.group.sum)()
        sent = self.sent() - before
        # Each of n ranks in a ring sends 2(n-1)/n of the buffer, and the ring leaves a host once.
        ring = SUMS * BYTES * 2 * (self.size - 1) / self.size * len(self.hosts)
        return self.gain(lambda gain: abs(gain["ring_bytes"] - ring) <= ring / 1000), sent

    def sent(self):
        return sum(host.link_bytes()[0] for host in self.hosts)


class GainTest(DeploymentTest):
    def job(self, *arguments, **options):
        return Job(self.deploy(lab=True), *arguments, **options)

    def assert_near(self, value, expected):
        """Links also carry headers, acknowledgements and the sidecars' reports."""
        self.assertAlmostEqual(value / expected, 1, delta=0.1, msg=f"{value} for {expected}")

    def run_cases(self, *cases):
        self.together(lambda name: getattr(self, name)(), cases)

    def test_libweft(self):
        self.run_cases("between_ranks", "through_reducers", "compressed", "hosts_of_two")

    def test_what_is_not_the_network(self):
        self.run_cases("one_host", "late_rank", "compute_bound")

    def test_the_plugin(self):
        self.run_cases("on_collnet", "on_its_ring", "net_unused")

    def between_ranks(self):
        job = self.job("libweft", 4)
        gain, sent = job.count()
        self.assert_near(gain["wire_bytes"], sent)
        self.assert_near(gain["wire_bytes"], gain["ring_bytes"])
        self.assertEqual((set(gain["paths"]), gain["codec"]), ({"ranks"}, "none"))
        job.group.train(sleep=0)
        gain = job.gain(limit="link", change="add_reducers")

        site, name = job.site, job.group.job
        self.assertEqual(set(site.ask("status", name)["gain"]), set(gain))
        for verb in ["gain", "status"]:
            eventually(lambda verb=verb: gain["change_text"] in site.ctl(verb, name).stdout, verb)
        self.assertEqual(site.ctl("gain", "absent").returncode, 2)

    def through_reducers(self):
        job = self.job("libweft", 4, REQUIRE, reducers=4)
        gain, sent = job.count()
        self.assert_near(gain["wire_bytes"], sent)
        self.assert_near(gain["wire_bytes"], SUMS * job.size * BYTES)
        self.assert_near(gain["paths"]["reducers"], job.site.bytes_to_reducers() / sent)
        self.assertEqual(gain["unused"], "")
        job.group.train(sleep=0)
        job.gain(limit="link", change="compress")

    def compressed(self):
        job = self.job("libweft", 2, {})
        inputs = [samples.autocast(rank, COUNT) for rank in range(job.size)]
        gain, sent = job.count(lambda: job.group.apply(inputs))
        self.assertEqual(gain["codec"], "lossless")
        self.assert_near(gain["wire_bytes"], sent)
        self.assertLess(gain["wire_bytes"], 0.85 * gain["ring_bytes"])
        self.assert_near(gain["shrinkage"], gain["ring_bytes"] / sent)

    def hosts_of_two(self):
        job = self.job("libweft", 4, hosts=2)
        gain, sent = job.count()
        self.assert_near(gain["wire_bytes"], sent)
        self.assertEqual(set(gain["paths"]), {"ranks", "shared_memory"})
        self.assertAlmostEqual(sum(gain["paths"].values()), 1, delta=0.01)

    def one_host(self):
        job = self.job("libweft", 3, hosts=1)
        job.group.work().train()
        gain = job.gain(paths={"shared_memory": 1})
        self.assertEqual((gain["wire_bytes"], gain["ring_bytes"]), (0, 0))
        self.assertNotIn(gain["limit"], ["link", "reducers"])
        self.assertNotIn(gain["change"], ["add_reducers", "compress", "int8"])

    def late_rank(self):
        job = self.job("libweft", 3, count=1024)
        for index, rank in enumerate(job.group.work().ranks):
            rank.tell("train", sleep=0.2 if index == 1 else 0)
        self.assertIn("rank 1", job.gain(limit="late_rank", change="fix_rank")["limit_text"])

    def compute_bound(self):
        job = self.job("libweft", 3, count=1024)
        job.group.work().train(sleep=0.5)
        job.gain(limit="compute", change="none")

    def on_collnet(self):
        job = self.job("nccl-collnet", 3, REQUIRE, reducers=3)
        gain, sent = job.count()
        self.assert_near(gain["wire_bytes"], sent)
        self.assert_near(gain["paths"]["reducers"], job.site.bytes_to_reducers() / sent)
        self.assertLessEqual(set(gain["paths"]), {"reducers", "collnet"})
        self.assertEqual(gain["unused"], "")

    def on_its_ring(self):
        job = self.job("nccl-ring", 3, reducers=1)
        gain, sent = job.count()
        self.assert_near(gain["wire_bytes"], sent)
        self.assertEqual(set(gain["paths"]), {"ring"})
        job.group.train(sleep=0)
        gain = job.gain(limit="link", change="enable_collnet")
        self.assertIn("NCCL_COLLNET_ENABLE", gain["unused"])

    def net_unused(self):
        site = self.deploy(lab=True)
        site.sidecar()
        command = [sys.executable, "-B", "-m", "tools.e2e.bystander", site.locate(PLUGIN)]
        ranks = [site.rank(rank, 3, command=command) for rank in range(3)]
        for index, rank in enumerate(ranks):
            rank.tell("collectives", rank=index, size=len(ranks), count=COUNT)
        succeed(ranks)
        gain = await_gain(site, JOB, change="load_net")
        self.assertEqual((gain["paths"], gain["wire_bytes"]), ({}, 0))
        self.assertIn("NCCL_NET", gain["unused"] + gain["change_text"])
        self.assertIn(gain["unused"], site.ctl("gain", JOB).stdout)
