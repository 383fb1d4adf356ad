"""Makes real namespaces and sends traffic between them."""

import json
import os
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

from tools.lab.network import INTERFACE, LabError, Network, parse_rate

SINK = """
import socket
server = socket.create_server(("", 7000))
print(flush=True)
print(len(server.accept()[0].makefile("rb").read()))
"""
SOURCE = """
import socket, sys
socket.create_connection((sys.argv[1], 7000)).sendall(bytes(1_000_000))
"""
OWNER = """
import time
from tools.lab.network import Network
with Network() as network:
    host = network.add_host("100M")
    process = host.start(["sh", "-c", "echo; exec sleep 60"], stdout=-1)
    process.stdout.readline()
    print(network.switch.pid, host.pid, process.pid, flush=True)
    time.sleep(60)
"""


def running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class RateTest(unittest.TestCase):
    def test_units_are_decimal(self):
        self.assertEqual(parse_rate("2.5G"), 2_500_000_000)
        self.assertEqual(parse_rate("500m"), 500_000_000)

    def test_nonsense_is_named(self):
        for rate in ["fast", "-1G", "0", "500"]:
            with self.assertRaisesRegex(LabError, rate):
                parse_rate(rate)


class NetworkTest(unittest.TestCase):
    def setUp(self):
        try:
            self.network = Network()
        except LabError as error:
            self.skipTest(str(error))
        self.addCleanup(self.network.close)

    def assert_ended(self, pids):
        deadline = time.monotonic() + 20
        while any(map(running, pids)) and time.monotonic() < deadline:
            time.sleep(0.01)
        self.assertEqual(list(filter(running, pids)), [])

    def test_links_carry_and_count_bytes(self):
        a, b = self.network.add_host("500M"), self.network.add_host()
        sink = b.start([sys.executable, "-c", SINK], stdout=subprocess.PIPE)
        sink.stdout.readline()
        a.run([sys.executable, "-c", SOURCE, b.address])
        self.assertEqual(int(sink.stdout.readline()), 1_000_000)
        self.assertGreater(a.link_bytes()[0], 1_000_000)
        self.assertLess(a.link_bytes()[1], 100_000)

    def test_each_link_has_its_own_rate_at_both_ends(self):
        hosts = [self.network.add_host("100M"), self.network.add_host("100M")]
        self.network.set_rate(hosts[1], "1G")

        def rates(host):
            path = {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
            qdiscs = json.loads(host.run(["tc", "-json", "qdisc"], path))
            return {q["dev"]: q["options"]["rate"] * 8 for q in qdiscs if q["kind"] == "tbf"}

        self.assertEqual(rates(hosts[0]), {INTERFACE: 10**8})
        self.assertEqual(rates(hosts[1]), {INTERFACE: 10**9})
        self.assertEqual(rates(self.network.switch), {"port0-0": 10**8, "port1-0": 10**9})

    def test_closing_ends_even_a_daemon(self):
        pid = self.network.add_host().run(["sh", "-c", "setsid sleep 60 >&- 2>&- & echo $!"])
        self.assertTrue(running(int(pid)))
        self.network.close()
        self.assert_ended([int(pid)])

    def test_nothing_outlives_an_interrupted_or_killed_owner(self):
        for number in [signal.SIGINT, signal.SIGKILL]:
            with subprocess.Popen(
                [sys.executable, "-c", OWNER], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            ) as owner:
                pids = [int(pid) for pid in owner.stdout.readline().split()]
                self.assertEqual(len(list(filter(running, pids))), 3)
                owner.send_signal(number)
            self.assert_ended(pids)
