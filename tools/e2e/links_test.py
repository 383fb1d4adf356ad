"""Hosts with several links, and links that fail. Every sum is checked."""

import re
import shutil
import time
import unittest
from pathlib import Path

from tools.e2e.fixture import DeploymentTest
from tools.lab.deployment import RAW
from tools.lab.process import do, eventually, stop_training, tell

COUNT = 250_000
NFT = shutil.which("nft", path="/usr/sbin:/usr/bin:/sbin")


class LinksTest(DeploymentTest):
    def setUp(self):
        self.site = self.deploy(lab=True, env=RAW)
        self.network = self.site.network
        self.sidecar = self.site.sidecar()

    def hosts(self, *subnets):
        """One for each list of the subnets that it has beyond the first."""
        hosts = []
        for extra in subnets:
            hosts.append(self.network.add_host("400M"))
            for subnet in extra:
                self.network.add_link(hosts[-1], "400M", subnet)
        return hosts

    def carries(self, host, link):
        goal = host.link_bytes(link)[0] + 4_000_000
        eventually(lambda: host.link_bytes(link)[0] > goal, f"traffic on link {link}")

    def firewall(self, host, rules):
        host.run([NFT, "-f", "-"], stdin=f"table inet f {{\n{rules}\n}}\n")

    def test_traffic_leaves_a_dead_link_and_comes_back(self):
        hosts = self.hosts([1], [1], [1], [1])
        self.site.reducer("r", host=hosts.pop())
        ranks = self.site.job(3, hosts=hosts)
        tell(ranks, "train", count=COUNT)
        # The first link also has the control links.
        for link in [1, 0]:
            self.carries(hosts[1], link)
            self.network.cut(hosts[1], link=link)
            self.carries(hosts[1], 1 - link)
            self.site.advances(self.sidecar, 30)
            self.network.cut(hosts[1], cut=False, link=link)
            self.carries(hosts[1], link)
        stop_training(ranks)
        self.assertIn("does not answer", ranks[0].log())
        self.assertEqual(self.site.metric(self.sidecar, "weft_fallback_total"), 0)

    def test_unequal_hosts_and_links_that_lead_nowhere(self):
        hosts = self.hosts([1, 2], [1, 2], [3], [])
        self.network.cut(hosts[1], link=2)
        ranks = self.site.job(4, hosts=hosts)
        tell(ranks, "train", count=COUNT)
        self.carries(hosts[0], 1)
        stop_training(ranks)
        lanes = self.site.ctl("lanes", "job").stdout
        self.assertIn("lab1/0 -> lab1/0, 400 Mbit/s", lanes)
        self.assertRegex(lanes, "left out: .*lab1")
        self.assertIn("lab2/0 -> lab2/0", self.site.ctl("lanes", host=hosts[0]).stdout)

    def test_several_streams_on_threads_of_their_own(self):
        ranks = self.site.job(2, {"WEFT_STREAMS": "4", "WEFT_STRANDS": "2"})
        do(ranks, "sum", count=8 * COUNT)
        eventually(lambda: "lab0/3 -> lab0/3" in self.site.ctl("lanes", "job").stdout)

    def test_data_sockets_leave_bbr_unless_their_route_insists(self):
        if "bbr" not in Path("/proc/sys/net/ipv4/tcp_available_congestion_control").read_text():
            self.skipTest("this kernel has no BBR")
        hosts = self.hosts([], [])
        for host, control in zip(hosts, ["bbr", "lock bbr"], strict=True):
            host.configure("ip", f"route change 10.77.0.0/16 dev lab0 congctl {control}")
        do(self.site.job(2, hosts=hosts), "sum", count=COUNT)

        def busy_on_bbr(host):
            sockets = host.run(["ss", "--tcp", "--info", "--oneline"]).splitlines()
            return {" bbr " in line for line in sockets if re.search(r"bytes_sent:\d{5}", line)}

        eventually(lambda: busy_on_bbr(hosts[0]) == {False}, "another congestion control")
        self.assertEqual(busy_on_bbr(hosts[1]), {True})

    def test_the_only_link_is_reset_and_then_out_for_3_s(self):
        hosts = self.hosts([], [], [])
        ranks = self.site.job(3, hosts=hosts)
        tell(ranks, "train", count=COUNT)
        self.site.advances(self.sidecar)
        self.network.cut(hosts[2])
        time.sleep(3)
        self.network.cut(hosts[2], cut=False)
        self.site.advances(self.sidecar)
        if NFT:
            reset = "meta l4proto tcp reject with tcp reset"
            self.firewall(
                hosts[0],
                f"chain c {{ type filter hook input priority 0; "
                f"tcp flags != syn ip length > 2000 {reset}; }}",
            )
            time.sleep(0.3)
            hosts[0].run([NFT, "flush", "ruleset"])
            self.site.advances(self.sidecar)
        stop_training(ranks)

    def test_a_link_that_stays_dead_names_both_ends(self):
        hosts = self.hosts([], [])
        ranks = self.site.job(2, {"WEFT_PEER_TIMEOUT": "2s"}, hosts)
        self.network.cut(hosts[1])
        tell(ranks, "sum")
        self.assertIn("rank 1 has not answered rank 0", ranks[0].answer()["error"])

    @unittest.skipUnless(NFT, "needs nftables")
    def test_a_firewall_that_admits_64_ports_and_forgets_idle_flows(self):
        hosts = self.hosts([], [])
        for host in hosts:
            self.firewall(
                host,
                """set live { type inet_service . inet_service;
                           flags dynamic, timeout; timeout 4s; }
                set bad { type inet_service . inet_service; flags dynamic; }
                chain c { type filter hook input priority 0; ip saddr 10.77.0.1 accept
                  tcp flags syn tcp flags != syn | ack tcp dport != 20000-20063 drop
                  tcp flags syn update @live { tcp sport . tcp dport }
                  tcp sport . tcp dport @live update @live { tcp sport . tcp dport } accept
                  meta l4proto tcp add @bad { tcp sport . tcp dport } drop
                }""",
            )
        ranks = self.site.job(2, {"WEFT_PORTS": "20000-20063"}, hosts)
        time.sleep(9)
        do(ranks, "sum", count=COUNT)
        self.assertNotIn("elements", hosts[0].run([NFT, "list", "set", "inet", "f", "bad"]))
