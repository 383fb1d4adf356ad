"""Callers that say nothing leave nothing behind, and services outlast a lack of descriptors."""

import itertools
import resource
import socket
import time
from contextlib import ExitStack

from tools.compare.proc import cpu_seconds
from tools.e2e.fixture import DeploymentTest
from tools.lab.group import KINDS, Group
from tools.lab.process import eventually

FABRIC = {"WEFT_LANES": "fabric"}
REQUIRE = {"WEFT_REDUCERS": "require"}


def setUpModule():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 8192), most))


class CallersTest(DeploymentTest):
    def leaves_nothing(self, role, held):
        site = self.deploy(env=FABRIC)
        if role == "reducer":
            program = site.reducer()
            group = Group(site, "libweft", [None] * 3, REQUIRE).work()
        else:
            group = Group(site, role, [None] * 2).work()
            program = group.ranks[0]
        time.sleep(0.5)  # A port guards its sockets from its first tick.
        before, addresses = len(program.descriptors()), program.listeners()
        self.assertTrue(addresses)
        with ExitStack() as callers:
            for address, _ in itertools.product(addresses, range(100)):
                caller = callers.enter_context(socket.create_connection(address, timeout=20))
                if not held:
                    caller.close()
            group.sum()
            time.sleep(1)  # Until it has accepted them, the count is low for the wrong reason.
            eventually(
                lambda: len(program.descriptors()) <= before,
                lambda: f"a return from {len(program.descriptors())} descriptors to {before}",
                patience=35,
            )
            group.sum()

    def test_connections_that_send_nothing_are_closed(self):
        self.together(self.leaves_nothing, itertools.product([*KINDS, "reducer"], [False, True]))

    def outlasts_a_shortage(self, role):
        site = self.deploy(env=FABRIC)
        sidecar = site.sidecar()
        reducer = site.reducer("r", "--metrics=127.0.0.1:0")
        service = {"coordinator": site.coordinator, "sidecar": sidecar, "reducer": reducer}[role]
        pid, addresses, used = service.process.pid, service.listeners(), service.descriptors()
        limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
        first_free = next(number for number in itertools.count() if number not in used)
        resource.prlimit(pid, resource.RLIMIT_NOFILE, (first_free, limits[1]))

        # These ranks call each service, whatever then becomes of them.
        early = Group(site, "libweft", [None] * 3)
        early.begin_joining()
        with ExitStack() as callers:
            for address, _ in itertools.product(addresses, range(4)):
                callers.enter_context(socket.create_connection(address, timeout=20))
            time.sleep(1)
            start = cpu_seconds(pid)
            time.sleep(3)
            self.assertIsNone(service.process.poll(), service.log())
            spent = cpu_seconds(pid) - start
        early.kill()
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)

        eventually(lambda: "r" in site.reducers(), reducer.log)
        for kind in ["libweft", "collnet"]:
            Group(site, kind, [None] * 3, REQUIRE).work()
        eventually(lambda: site.metric(sidecar, "weft_ranks_attached") >= 6, sidecar.log)
        self.assertTrue(site.answers(service.address("metrics"), "/healthz"))
        # Even on a busy machine, a thread that spins gets more.
        self.assertLess(spent, 0.3, f"CPU seconds in 3 s:\n{service.log()[-2000:]}")
        self.assertLess(len(service.log().splitlines()), 100, service.log()[-2000:])

    def test_services_that_run_out_of_descriptors_wait_quietly_and_serve_again(self):
        for role in ["coordinator", "sidecar", "reducer"]:
            with self.subTest(role):
                self.outlasts_a_shortage(role)
                self.doCleanups()
