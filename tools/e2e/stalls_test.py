"""A path that stops carrying data ends the job in time, and one that recovers does not."""

import itertools
import time

from tools.e2e.fixture import BUILT, DeploymentTest, skip_unless
from tools.lab.group import KINDS, REDUCING_KINDS, Group
from tools.lab.layout import Layout, Nic
from tools.lab.wiring import Cluster, check_support

TIMEOUT = 3
NARROW, WIDE = [Nic("jumbo0", narrow=True)], [Nic("jumbo0")]
# No new connection is refused: only those that exist are reset.
RESET = """table inet f { chain c { type filter hook input priority 0;
  tcp flags & rst == rst accept
  tcp flags & syn == syn drop
  meta l4proto tcp counter reject with tcp reset
}; }"""
SILENCE = """flush ruleset
table inet f { chain c { type filter hook input priority 0; meta l4proto tcp drop; }; }"""


class StallsTest(DeploymentTest):
    @classmethod
    def setUpClass(cls):
        skip_unless(check_support)

    def blames_the_mtu(self, kind, layout):
        with Cluster(layout, BUILT, {"WEFT_PEER_TIMEOUT": f"{TIMEOUT}s"}) as cluster:
            group = cluster.group(kind)
            # A reducer may be given up first.
            group.patience = 2 * TIMEOUT + 12
            errors = group.attempt()
            self.assertEqual(len(errors), 1 if kind == "net" else len(layout.ranks), errors)
            for error in errors.values():
                self.assertIn("MTU", error)
                self.assertIn("jumbo0", error)

    def test_a_switch_that_drops_large_packets_is_an_error_that_suggests_the_mtu(self):
        self.together(lambda kind: self.blames_the_mtu(kind, Layout([NARROW] * 2)), KINDS)

    def test_so_it_is_with_a_reducer(self):
        layout = Layout([NARROW] * 3, NARROW)
        self.together(lambda kind: self.blames_the_mtu(kind, layout), REDUCING_KINDS)

    def test_a_job_goes_on_without_a_reducer_that_gets_no_large_packets(self):
        def case(kind):
            layout = Layout([WIDE] * 3, NARROW)
            with Cluster(layout, BUILT, {"WEFT_PEER_TIMEOUT": f"{TIMEOUT}s"}) as cluster:
                group = cluster.group(kind).work()
                # The reducer is offered again meanwhile.
                group.train()
                time.sleep(2 * TIMEOUT)
                group.stop_training()

        self.together(case, REDUCING_KINDS)

    def survives_a_reset(self, kind, outage, reducers):
        site = self.deploy(lab=True)
        site.sidecar()
        site.add_reducers(reducers, "100M")
        hosts = [site.new_host("100M") for _ in range(2 + reducers)]
        group = Group(site, kind, hosts, count=50_000).work()
        group.train(sleep=0.05)
        for host in hosts:
            host.firewall(RESET)
        time.sleep(1.5)  # For idle connections to send a heartbeat.
        self.assertRegex("".join(h.firewall("list ruleset") for h in hosts), "packets [1-9]")
        for host in hosts:
            # A cut link also fails neighbour discovery, which callers see as an error.
            site.network.cut(host, cut=outage == "cut")
            host.firewall(SILENCE)
        time.sleep(5)
        for host in hosts:
            host.firewall("flush ruleset")
            site.network.cut(host, cut=False)
        group.stop_training()

    def test_connections_are_reset_and_nothing_answers_for_5_s(self):
        self.together(self.survives_a_reset, itertools.product(KINDS, ["dropped", "cut"], [0]))

    def test_so_they_are_with_a_reducer(self):
        self.together(self.survives_a_reset, itertools.product(REDUCING_KINDS, ["cut"], [1]))
