"""With no setting, ranks find a path whenever there is one, and otherwise say what they tried."""

import contextlib
import signal
import time

from tools.e2e.fixture import BUILT, DeploymentTest, skip_unless
from tools.lab.group import KINDS, REDUCING_KINDS
from tools.lab.layout import Idle, Layout, Nic
from tools.lab.process import eventually, succeed
from tools.lab.wiring import Cluster, check_support


class ReachTest(DeploymentTest):
    @classmethod
    def setUpClass(cls):
        skip_unless(check_support)

    def works(self, interfaces):
        """`interfaces` gives a host's by its number. The reducer, if any, is number 3."""
        env = {"WEFT_PEER_TIMEOUT": "10s"}
        hosts = [interfaces(host) for host in range(4)]
        self.assertTrue(Layout(hosts).is_sound())
        with Cluster(Layout(hosts[:2]), BUILT, env) as cluster:
            for kind in KINDS:
                with self.subTest(kind):
                    cluster.group(kind).work().kill()
        with Cluster(Layout(hosts[:3], hosts[3]), BUILT, env) as cluster:
            for kind in REDUCING_KINDS:
                with self.subTest(f"{kind} with a reducer"):
                    cluster.group(kind, {"WEFT_REDUCERS": "require"}).work().kill()

    def test_an_idle_bridge_at_one_address_beside_a_slow_nic(self):
        self.works(lambda host: [Idle(), Nic("eth0", rate="1G")])

    def test_an_idle_bridge_at_one_address_beside_a_routed_nic(self):
        self.works(lambda host: [Idle(), Nic("eth0", segment=host, rate="", gateway=True)])

    def test_the_useful_interface_is_the_last_of_seven(self):
        # It is last by name, by index and by speed.
        def interfaces(host):
            idle = [Idle(f"br{n}", f"10.{200 + n}.{host}.1/24") for n in range(3)]
            dead = [Nic(f"eth{n}", segment=n, rate="", dead=True) for n in range(3)]
            return [*idle, *dead, Nic("eth3", segment=3)]

        self.works(interfaces)

    def test_the_reachable_address_is_an_interfaces_second(self):
        self.works(lambda host: [Nic("eth0", stray=True)])

    def test_both_families_exist_and_only_ipv6_works(self):
        self.works(lambda host: [Nic("eth0", families="46", mute="4")])

    def test_one_host_has_only_ipv6(self):
        for lone in [0, 1]:
            self.works(
                lambda host, lone=lone: [Nic("eth0", families="6" if host == lone else "46")]
            )

    @contextlib.contextmanager
    def likeliest_path_is_narrow(self, kind):
        """Gives the switch and a group that listens. Afterwards its ranks must join and sum."""
        nics = [Nic("eth0", families="6", rate=""), Nic("eth1", segment=1, narrow=True)]
        with Cluster(Layout([nics, nics]), BUILT, {"WEFT_PEER_TIMEOUT": "15s"}) as cluster:
            group = cluster.group(kind)
            self.assertEqual(group.listen(), {})
            yield cluster.network.switch, group
            succeed(group.ranks)
            group.sum()

    def test_a_peer_that_stalls_is_still_reached_by_the_path_that_carries_large_packets(self):
        with self.likeliest_path_is_narrow("net") as (_, group):
            group.ranks[1].signal(signal.SIGSTOP)
            group.tell_to_join(0)
            group.tell_to_join(1)
            time.sleep(2)
            group.ranks[1].signal(signal.SIGCONT)

    def test_a_sound_path_that_comes_up_before_a_late_peer_answers_is_taken(self):
        with self.likeliest_path_is_narrow("collnet") as (switch, group):
            chain = "chain c { type filter hook forward priority 0; ether type ip6 drop; }"
            switch.firewall(f"table bridge outage {{ {chain}; }}")
            group.tell_to_join(1)  # It is the one that calls.
            time.sleep(2)
            switch.firewall("delete table bridge outage")
            time.sleep(4)
            group.tell_to_join(0)

    def test_one_of_two_lanes_never_answers(self):
        for dead in [0, 1]:
            self.works(
                lambda host, dead=dead: [Nic(f"eth{n}", n, dead=n == dead) for n in range(2)]
            )

    def test_with_no_path_the_error_is_timely_and_lists_the_peers_addresses(self):
        host = [Nic("eth0", families="46", mute="46"), Nic("eth1", segment=1, mute="4")]
        layout = Layout([host, host])

        def case(kind):
            with Cluster(layout, BUILT, {"WEFT_PEER_TIMEOUT": "3s"}) as cluster:
                group = cluster.group(kind)
                start = time.monotonic()
                errors = group.attempt()
                self.assertTrue(2 < time.monotonic() - start < 12, errors)
                self.assertEqual(len(errors), 1 if kind == "net" else 2, errors)
                # A rank that only waits to be called has tried nothing.
                listed = (all(a in errors[r] for a in layout.addresses(1 - r)) for r in errors)
                self.assertTrue(any(listed), errors)

        self.together(case, KINDS)

    def test_naming_a_nic_that_the_kernel_does_not_route_by_gets_a_warning(self):
        host = [Nic("eth0"), Nic("eth1")]
        with Cluster(Layout([host, host]), BUILT) as cluster:
            self.assertIn("eth0", cluster.hosts[0].read_proc("net/route").splitlines()[1])
            for kind in KINDS:
                with self.subTest(kind):
                    env = {"WEFT_IFNAME": "=eth1", "WEFT_LOG": "warning"}
                    rank = cluster.group(kind, env).work().ranks[0]

                    def warned(rank=rank):
                        return any("eth0" in s and "eth1" in s for s in rank.log().splitlines())

                    eventually(warned, rank.log, patience=5)
