"""Leases follow the truth when jobs vanish, reducers freeze or fill up, and sidecars restart."""

import itertools
import signal
import time

from tools.e2e.fixture import DeploymentTest
from tools.lab.deployment import RAW
from tools.lab.group import REDUCING_KINDS, Group
from tools.lab.process import eventually

COUNT = 50_000


class LeasesTest(DeploymentTest):
    def new_site(self):
        site = self.deploy(lab=True, env=RAW)
        return site, site.sidecar()

    def new_group(self, site, kind, **env):
        return Group(site, kind, [site.new_host("200M") for _ in range(3)], env, COUNT).work()

    def leases(self, site, name):
        return site.reducers()[name]["leases"]

    def serves(self, reducer):
        """Waits until it has sent the results of several more steps."""
        goal = reducer.host.link_bytes()[0] + 4 * 4 * COUNT
        eventually(lambda: reducer.host.link_bytes()[0] > goal, reducer.log)

    def test_a_reducer_is_ready_from_when_it_first_registers(self):
        site = self.deploy()
        site.coordinator.kill()
        reducer, stopped = (site.weftd("reducer", "--metrics=127.0.0.1:0") for _ in range(2))
        address = reducer.address("metrics")
        self.assertTrue(site.answers(address, "/healthz"))
        self.assertFalse(site.answers(address, "/readyz"))
        stopped.address("metrics")
        stopped.signal(signal.SIGTERM)
        self.assertEqual(stopped.process.wait(10), 0)
        site.start_coordinator()
        eventually(lambda: site.answers(address, "/readyz"), reducer.log)
        site.coordinator.kill()
        eventually(lambda: site.metric(reducer, "weft_control_connected") == 0, reducer.log)
        self.assertTrue(site.answers(address, "/readyz"))

    def test_those_of_a_job_whose_hosts_vanished_come_back(self):
        def case(kind):
            site, _ = self.new_site()
            site.reducer("r")
            group = self.new_group(site, kind, WEFT_REDUCERS="require")
            eventually(lambda: self.leases(site, "r"), "a lease")
            for rank in group.ranks:
                site.network.cut(rank.host)
            time.sleep(0.2)
            group.kill()

            def freed():
                time.sleep(1)
                status = site.reducers()["r"]
                return not status["leases"] and int(status["memory_used_bytes"]) == 0

            eventually(freed, site.reducers, patience=60)

        self.together(case, REDUCING_KINDS)

    def test_a_frozen_or_full_reducer_is_passed_over(self):
        def case(kind, fault, use):
            site, _ = self.new_site()
            # It comes first by name, by age and by speed.
            flags = ["--link-speed=10G", *(["--memory=1M"] if fault == "full" else [])]
            unsound = site.reducer("a", *flags)
            sound = site.reducer("b", host=site.new_host("200M"))
            if fault == "frozen":
                unsound.signal(signal.SIGSTOP)
            group = self.new_group(site, kind, WEFT_REDUCERS=use)
            group.train(sleep=0.05)
            self.serves(sound)
            group.stop_training()

        for fault in ["frozen", "full"]:
            self.together(case, itertools.product(REDUCING_KINDS, [fault], ["auto", "require"]))

    def test_a_reducer_that_was_dropped_and_thaws_is_used_again(self):
        def case(kind):
            site, _ = self.new_site()
            reducer = site.reducer("r")
            group = self.new_group(site, kind)
            group.train(sleep=0.05)
            self.serves(reducer)
            reducer.signal(signal.SIGSTOP)
            eventually(lambda: "r" not in site.reducers(), "the coordinator's dropping it")
            group.stop_training()  # So the group has dropped it too.
            group.train(sleep=0.05)
            reducer.signal(signal.SIGCONT)
            # More than once, since what it had queued before is no proof.
            for _ in range(3):
                self.serves(reducer)
            group.stop_training()

        self.together(case, REDUCING_KINDS)

    def test_a_drain_ends_though_a_rank_is_frozen(self):
        def case(kind, how, frozen):
            site, _ = self.new_site()
            reducer = site.reducer("r", "--drain-timeout=10m")
            group = self.new_group(site, kind, WEFT_PEER_TIMEOUT="10m")
            group.train(sleep=0.05)
            self.serves(reducer)
            group.ranks[frozen].signal(signal.SIGSTOP)
            if how == "SIGTERM":
                reducer.signal(signal.SIGTERM)
                eventually(lambda: reducer.process.poll() == 0, reducer.log, patience=22)
            else:
                self.assertEqual(site.ctl("drain", "r").returncode, 0)
                eventually(
                    lambda: time.sleep(1) or not self.leases(site, "r"), reducer.log, patience=22
                )
            group.ranks[frozen].signal(signal.SIGCONT)
            group.stop_training()

        # Rank 0 is the one that would move the group.
        cases = [("libweft", "SIGTERM", 0), ("libweft", "weftctl", 2)]
        self.together(case, [*cases, ("collnet", "SIGTERM", 2), ("collnet", "weftctl", 0)])

    def test_a_restarted_sidecar_does_not_deny_the_reducer_that_a_job_holds(self):
        site, sidecar = self.new_site()
        reducer = site.reducer("r")
        group = self.new_group(site, "collnet")
        group.train(sleep=0.05)
        self.serves(reducer)
        sidecar.kill()
        sidecar = site.sidecar()
        eventually(lambda: site.metric(sidecar, "weft_ranks_attached") == 3, sidecar.log)
        site.advances(sidecar, 120)
        self.serves(reducer)
        group.stop_training()
        for program in [*group.ranks, sidecar]:
            self.assertNotIn("no reducer is available", program.log())
