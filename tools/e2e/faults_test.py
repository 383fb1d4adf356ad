"""Faults end in a prompt error that names their cause, and leave nothing behind."""

import os
import re
import signal
import socket
import subprocess
import unittest
from pathlib import Path

from tools.e2e import soak
from tools.e2e.fixture import DeploymentTest
from tools.lab.process import do, eventually, stop_training, succeed, tell
from tools.lab.puppet import footprint

FABRIC = {"WEFT_LANES": "fabric"}


class FaultsTest(DeploymentTest):
    def test_a_frozen_rank_is_cited_by_all_at_the_timeout(self):
        ranks = self.deploy(env={**FABRIC, "WEFT_PEER_TIMEOUT": "2s"}).job(4)
        ranks.pop(2).signal(signal.SIGSTOP)
        tell(ranks, "sum", count=2_000_000)
        for rank in ranks:
            self.assertRegex(rank.answer()["error"], "rank 2 has not answered.*WEFT_PEER_TIMEOUT")

    def test_abort_needs_neither_peers_nor_services_and_a_new_communicator_works(self):
        site = self.deploy(env={**FABRIC, "WEFT_PEER_TIMEOUT": "1h"})
        sidecar = site.sidecar()
        reducer = site.reducer("r")
        ranks = site.job(3)
        frozen = [ranks.pop(), reducer, sidecar, site.coordinator]
        for program in frozen:
            program.signal(signal.SIGSTOP)
        do(ranks[:1], "abort_later", seconds=0.5)
        tell(ranks, "sum", count=4_000_000)
        for rank in ranks:
            self.assertIn("rank 0 aborted", rank.answer()["error"])
        do(ranks, "leave")
        site.coordinator.signal(signal.SIGCONT)
        do(ranks, "join", size=2)
        do(ranks, "sum", count=100_000)

    def test_strangers_are_turned_away_and_counted(self):
        site = self.deploy(env=FABRIC)
        sidecar = site.sidecar()
        ranks = site.job(2)
        tell(ranks, "train", sleep=0.002)
        ports = ranks[0].listeners()
        self.assertEqual(len(ports), 2)
        for port in ports:
            for greeting in [
                b"GET / HTTP/1.1\r\nHost: weft\r\n\r\n" * 40,
                b"\x08\0\0\0nonsense",
                b"",
            ]:
                client = socket.create_connection(port)
                self.addCleanup(client.close)
                client.sendall(greeting)
        # libfabric deals with those that call its port, and does not tell.
        eventually(lambda: site.metric(sidecar, "weft_strangers_total") == 3)
        site.advances(sidecar)
        stop_training(ranks)

    def test_2000_cycles_at_256_descriptors_leave_nothing(self):
        site = self.deploy(env=FABRIC)
        sidecar = site.sidecar()
        ranks = [site.rank(rank, 2, wrapper=["prlimit", "--nofile=256"]) for rank in range(2)]
        programs = [*ranks, site.coordinator, sidecar]
        # The allocator keeps about 9 MiB from some point in the first few hundred.
        do(ranks, "churn", cycles=800)
        before = [footprint(program.process.pid) for program in programs]
        tell(ranks, "churn", cycles=2000)
        for _ in range(20):
            site.metric(sidecar, "weft_ranks_attached")
        sidecar.signal(signal.SIGSTOP)
        succeed(ranks, timeout=250)
        sidecar.signal(signal.SIGCONT)
        for program, old in zip(programs, before, strict=True):
            # gRPC's pool of threads follows the load.
            slack = {"threads": 4, "descriptors": 2, "mib": 8}

            def grown(program=program, old=old, slack=slack):
                now = footprint(program.process.pid)
                return {
                    key: (old[key], now[key]) for key in slack if now[key] > old[key] + slack[key]
                }

            eventually(lambda grown=grown: not grown(), grown)
        self.assertEqual(site.metric(site.coordinator, "weft_coordinator_joining_ranks"), 0)

    def test_a_short_soak(self):
        with self.deploy(env=FABRIC) as site:
            report = soak.run(site, seconds=15)
        self.assertGreaterEqual(set(report.stalls), {"reducer killed", "reducer frozen"})

    def test_threads_do_not_grow_with_communicators_and_keep_to_the_cpuset(self):
        cpu = max(os.sched_getaffinity(0))
        site = self.deploy(env=FABRIC)
        ranks = [site.rank(rank, 2, wrapper=["taskset", "-c", str(cpu)]) for rank in range(2)]
        for index in range(8):
            do(ranks, "join", comm=str(index))
        tasks = Path(f"/proc/{ranks[0].process.pid}/task").iterdir()
        ours = [int(task.name) for task in tasks if (task / "comm").read_text().startswith("weft-")]
        self.assertEqual([os.sched_getaffinity(task) for task in ours], [{cpu}] * 2)

    def test_settings_are_read_once_and_none_is_set(self):
        ranks = self.deploy().job(2)
        answers = do(ranks, "environment", WEFT_LANES="nonsense")
        self.assertTrue(answers[0]["untouched"] or Path("/dev/infiniband").exists())
        do(ranks, "join", comm="later")

    def test_no_dev_shm_and_no_locked_memory_are_needed(self):
        script = 'mount -t tmpfs -o ro,size=1m none /dev/shm && exec prlimit --memlock=65536 "$@"'
        wrapper = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, "-"]
        if subprocess.run([*wrapper, "true"], capture_output=True).returncode != 0:
            raise unittest.SkipTest("a mount namespace cannot be made here")
        site = self.deploy()
        site.sidecar()
        ranks = [
            site.rank(rank, 3, FABRIC if rank == 2 else {}, wrapper=wrapper) for rank in range(3)
        ]
        do(ranks, "join")
        do(ranks, "sum", count=1_000_000, shared=True)
        site.verdict("healthy", [])

    def test_a_failed_registration_gives_the_limit_and_the_fix(self):
        strict = {"FI_PROVIDER": "strict", "FI_PROVIDER_PATH": "transport/testing/strict"}
        strict |= {"FI_STRICT_PROFILE": "verbs", "FI_STRICT_NO_MEMORY": "1"}
        rank = self.deploy().rank(0, 1, strict, wrapper=["prlimit", "--memlock=65536"])
        rank.tell("join")
        error = rank.answer()["error"]
        self.assertTrue(
            re.search(r"registering \d+ bytes.*65536 bytes.*LimitMEMLOCK", error), error
        )
