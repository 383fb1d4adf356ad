"""A rank that runs short of something sums rightly or names the limit, and never dies of it."""

import errno
import itertools
import os
import unittest

from tools.e2e.fixture import DeploymentTest
from tools.lab.group import KINDS, Group
from tools.lab.process import PATIENCE, do, eventually

# A file that is a log could not grow either.
LOG_TO_A_PIPE = ["bash", "-c", 'exec "$@" 2> >(exec cat >&2)', "-"]
FIRST_PORT = 20000


class ShortageTest(DeploymentTest):
    def setUp(self):
        self.site = self.deploy(lab=True, env={"WEFT_PEER_TIMEOUT": "3s"})
        self.site.sidecar()
        self.hosts = [self.site.new_host("1G") for _ in range(2)]

    def ends_well(self, rank):
        rank.tell("leave")
        rank.answer()
        rank.process.stdin.close()
        self.assertEqual(rank.process.wait(PATIENCE), 0, rank.log())

    def error_of(self, kind, short, order="", value=None, env=None):
        """Runs a job in which rank `short` takes this order first. Empty after a right sum."""
        each = [env if env and rank == short else {} for rank in range(2)]
        group = Group(self.site, kind, self.hosts, each, count=20_000)
        try:
            rank, group.decisive, group.patience = group.ranks[short], [short], 30
            if order:
                do([rank], order, value=value)
            errors = group.attempt()
            if errors and short not in errors:  # It has yet to hear of it.
                rank.tell("sum", count=group.count)
                errors[short] = rank.answer().get("error", f"only its peer failed: {errors}")
            group.ranks[1 - short].kill()
            self.ends_well(rank)
            return errors.get(short, "")
        finally:
            group.kill()

    def sweep(self, order, values, limit, plenty):
        """Rank 0 gets every value, and rank 1 those up to the first that is enough."""

        def case(kind):
            faults = []
            for short in range(2):
                for value in [*values, plenty]:
                    try:
                        error = self.error_of(kind, short, order, value)
                    except AssertionError as failure:
                        faults.append(f"rank {short} at {value}: {failure}")
                        continue
                    if error and (limit not in error or value == plenty):
                        faults.append(f"rank {short} at {value}: {error}")
                    if short and not error:
                        break
            if faults:
                self.fail("\n".join(faults))

        for kind in KINDS:
            with self.subTest(kind):
                case(kind)

    def test_descriptors(self):
        self.sweep("limit_descriptors", range(12, 49), "ulimit -n", plenty=256)

    def test_address_space(self):
        spare_mib = [1, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192]
        self.sweep("limit_address_space", spare_mib, "ulimit -v", plenty=8192)

    @unittest.skipUnless(os.geteuid() == 0, "needs root, to count threads as another user's")
    def test_threads(self):
        self.sweep("limit_threads", range(1, 13), "ulimit -u", plenty=256)

    def test_too_few_ports(self):
        for kind, ports in itertools.product(KINDS, [1, 2, 3]):
            with self.subTest(kind, ports=ports):
                env = {"WEFT_PORTS": f"{FIRST_PORT}-{FIRST_PORT + ports - 1}"}
                self.assertRegex(self.error_of(kind, 0, env=env), "^$|WEFT_PORTS")

    def test_ports_that_are_taken(self):
        env = {"WEFT_PORTS": f"{FIRST_PORT}-{FIRST_PORT + 15}"}
        for kind, taken in itertools.product(KINDS, [16, 15, 4]):
            with self.subTest(kind, taken=taken):
                ports = list(range(FIRST_PORT, FIRST_PORT + taken))
                allowed = {16: "WEFT_PORTS", 15: "^$|WEFT_PORTS", 4: "^$"}[taken]
                self.assertRegex(self.error_of(kind, 1, "take_ports", ports, env), allowed)

    def runs_without_its_page(self, order, value):
        for kind, hosts in itertools.product(KINDS, [self.hosts, self.hosts[:1] * 2]):
            with self.subTest(kind, hosts=len(set(hosts))):
                group = Group(self.site, kind, hosts, wrapper=LOG_TO_A_PIPE)
                do(group.ranks, order, value=value)
                group.work()
                for rank in group.ranks:
                    self.ends_well(rank)
                    eventually(lambda rank=rank: "counter page" in rank.log(), rank.log, patience=5)
                for rank in group.ranks:
                    lines = [line for line in rank.log().splitlines() if "counter page" in line]
                    self.assertEqual(len(lines), 1, lines)

    def test_memfd_create_is_refused(self):
        self.runs_without_its_page("refuse_memfd", errno.EPERM)

    def test_files_may_have_16_mib(self):
        self.runs_without_its_page("limit_file_size", 16 * 2**20)

    def test_files_may_have_nothing(self):
        self.runs_without_its_page("limit_file_size", 0)
