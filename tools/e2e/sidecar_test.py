"""The sidecar among processes that come, go and misbehave."""

import fcntl
import os
import random
import re
import signal
import socket
import subprocess
import sys
import unittest
from pathlib import Path

from tools.e2e.fixture import DeploymentTest
from tools.lab.process import do, eventually, stop_training, tell


class SidecarTest(DeploymentTest):
    def test_it_is_ready_with_no_rank_and_no_coordinator_and_ends_with_0(self):
        site = self.deploy()
        site.coordinator.kill()
        sidecar = site.sidecar()
        for path in ["/healthz", "/readyz"]:
            self.assertTrue(site.get(sidecar.address("metrics"), path))
        self.assertEqual(site.metric(sidecar, "weft_control_connected"), 0)
        second = site.weftd("sidecar")
        self.assertEqual(second.process.wait(), 2)
        self.assertIn("another sidecar listens", second.log())
        sidecar.signal(signal.SIGTERM)
        self.assertEqual(sidecar.process.wait(), 0)

    @unittest.skipUnless(socket.has_dualstack_ipv6(), "needs IPv6")
    def test_a_wildcard_serves_probes_of_both_families(self):
        site = self.deploy(lab=True)
        for wildcard in ["0.0.0.0", "[::]"]:
            sidecar = site.sidecar(f"--metrics={wildcard}:0")
            port = sidecar.address("metrics").removeprefix(f"{wildcard}:")
            for host in ["127.0.0.1", "[::1]"]:
                self.assertTrue(site.answers(f"{host}:{port}", "/readyz"), (wildcard, host))
            sidecar.kill()

    def test_services_may_die_freeze_and_start_late_under_a_job(self):
        site = self.deploy()
        ranks = site.job(3, {"WEFT_LANES": "fabric"})
        tell(ranks, "train", sleep=0.002)
        sidecar = site.sidecar()
        site.advances(sidecar)
        counted = site.metric(sidecar, "weft_steps_total")
        for service in [sidecar, site.coordinator]:
            service.signal(signal.SIGSTOP)
        frozen_steps = stop_training(ranks)[0]["steps"]
        tell(ranks, "train", sleep=0.002)
        for service in [sidecar, site.coordinator]:
            service.kill()
        site.start_coordinator()
        sidecar = site.sidecar()
        eventually(lambda: site.metric(sidecar, "weft_steps_total") > counted)
        site.verdict("healthy", [])
        steps = frozen_steps + stop_training(ranks)[0]["steps"]
        self.assertEqual(site.metric(sidecar, "weft_steps_total"), 3 * steps)
        self.assertEqual(site.metric(sidecar, "weft_collective_seconds_count"), 3 * (2 * steps + 1))

    def test_ranks_of_another_user_and_pid_namespace(self):
        # In a user namespace of its own a process may be anyone, and root may be someone else.
        user = [
            "setpriv",
            "--reuid=4242",
            "--inh-caps=+dac_read_search",
            "--ambient-caps=+dac_read_search",
        ]
        wrapper = [
            "unshare",
            "--pid",
            "--fork",
            "--kill-child",
            *(user if os.geteuid() == 0 else []),
        ]
        if os.geteuid() != 0:
            wrapper[1:1] = ["--user", "--map-user=4242"]
        if subprocess.run([*wrapper, sys.executable, "-V"], capture_output=True).returncode != 0:
            self.skipTest("namespaces or another user cannot be had here")
        site = self.deploy()
        site.sidecar()
        ranks = [site.rank(rank, 2, wrapper=wrapper) for rank in range(2)]
        do(ranks, "join")
        do(ranks, "sum", count=100_000, shared=True)
        site.verdict("healthy", [])
        self.assertEqual([entry["pid"] for entry in site.ask("status")["processes"]], [1, 1])
        ranks[1].kill()
        site.verdict("dead", [1])

    def test_names_stay_text(self):
        site = self.deploy()
        sidecar = site.sidecar()
        name = 'a"b\\c\nd\x1b[2J{x="y"} 1'
        site.job(2, {"WEFT_JOB": name, "WEFT_POD": name, "WEFT_NODE": name})
        site.verdict("healthy", [], name)
        texts = [site.ctl(verb).stdout for verb in ["jobs", "status", "events", "dump"]]
        texts += [site.get(s.address("metrics"), "/metrics") for s in [sidecar, site.coordinator]]
        for text in [*texts, site.coordinator.log()]:
            self.assertTrue(text)
            self.assertNotRegex(text, "\x1b|\nd")

    def test_series_are_few_and_expire(self):
        site = self.deploy()
        sidecar = site.sidecar("--keep", "1s")
        ranks = site.job(8)
        for count in [1, 1000, 30_000, 300_000, 3_000_000]:
            do(ranks, "sum", count=count)

        def scrape():
            return site.get(sidecar.address("metrics"), "/metrics")

        self.assertIn(len(re.findall("^weft_", scrape(), re.MULTILINE)), range(50, 400))
        for rank in ranks:
            rank.process.stdin.close()
        eventually(lambda: "train_job" not in scrape())

    def test_it_can_end_with_its_ranks(self):
        site = self.deploy()
        sidecar = site.sidecar("--exit-with-ranks")
        ranks = site.job(2)
        site.verdict("healthy", [])
        do(ranks, "leave")
        for rank in ranks:
            rank.process.stdin.close()
        self.assertEqual(sidecar.process.wait(), 0)
        self.assertIn("2 collectives", sidecar.log())
        eventually(lambda: site.verdict("healthy", [])["ended"])

    def test_bad_pages_are_dropped_and_counted(self):
        site = self.deploy()
        # Stand in for a sidecar, to get a real announcement and a real page.
        with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
            listener.bind(str(site.folder / "decoy"))
            listener.listen()
            site.job(1, {"WEFT_SIDECAR": str(site.folder / "decoy"), "WEFT_JOB": "odd"})
            with listener.accept()[0] as connection:
                announcement, (descriptor,), _, _ = socket.recv_fds(connection, 65536, 1)
        page = Path(f"/proc/self/fd/{descriptor}").read_bytes()
        os.close(descriptor)
        sidecar = site.sidecar()

        def announce(content, seal=True, message=announcement):
            memfd = os.memfd_create("page", os.MFD_ALLOW_SEALING)
            os.write(memfd, content)
            if seal:
                fcntl.fcntl(memfd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW)
            with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as client:
                client.connect(site.socket)
                socket.send_fds(client, [message], [memfd])
            os.close(memfd)

        noise = random.Random(1).randbytes(len(page))
        announce(page[:4096])
        announce(page, seal=False)
        announce(noise)
        announce(page[:8] + 2 * (99).to_bytes(8, "little") + page[24:])
        dropped = "weft_telemetry_dropped_total"
        eventually(lambda: site.metric(sidecar, dropped, 'what="page"') == 4, sidecar.log)
        self.assertIn("version 99", sidecar.log())
        for kept in [16, 64, 4096, 65536]:
            announce(page[:kept] + noise[kept:])
        announce(page, message=noise[:100])
        site.job(2)
        site.verdict("healthy", [])
        self.assertEqual(site.metric(sidecar, "weft_ranks_attached"), 2)
