"""WEFT_PROGRESS=sidecar: the sidecar runs the data plane. Every sum is checked."""

import os
import signal
from pathlib import Path

from tools.e2e.fixture import DeploymentTest
from tools.lab.process import do, eventually, stop_training, succeed, tell
from tools.lab.puppet import footprint

# Such a rank could use no network even if it tried.
TENANT = {"WEFT_PROGRESS": "sidecar", "WEFT_COORDINATOR": "", "WEFT_IFNAME": "nonesuch"}


class ProgressTest(DeploymentTest):
    def start(self, env=None, flags=()):
        """Ranks 0 and 1 are tenants, and rank 2 has threads of its own."""
        self.site = self.deploy(env=env)
        self.sidecar = self.site.sidecar(*flags)
        ranks = [self.site.rank(rank, 3, TENANT if rank < 2 else {}) for rank in range(3)]
        do(ranks, "join")
        return ranks

    def test_modes_mix_and_give_the_same_bits_with_a_reducer(self):
        ranks = self.start({"WEFT_LANES": "fabric"})
        self.site.reducer("r")
        for shared in [False, True]:
            for count in [1, 1000, 1025, 131_073, 3_000_000]:
                do(ranks, "sum", count=count, shared=shared)
        tell(ranks, "train", count=100_000)
        eventually(lambda: self.site.metric(self.sidecar, "weft_bytes_total", "reducers") > 0)
        stop_training(ranks)
        self.assertGreater(self.site.metric(self.sidecar, "weft_proxy_steps_total", "done"), 20)
        sockets = Path(f"/proc/{ranks[0].process.pid}/net/tcp").read_text()
        for descriptor in Path(f"/proc/{ranks[0].process.pid}/fd").iterdir():
            if (target := os.readlink(descriptor)).startswith("socket:"):
                self.assertNotIn(f" {target[8:-1]} ", sockets)

    def test_a_weft_alloc_buffer_takes_one_step(self):
        do(self.start(), "sum", count=3_000_000, shared=True)
        self.assertEqual(self.site.metric(self.sidecar, "weft_proxy_steps_total", "done"), 2)

    def test_every_collective_under_each_protocol(self):
        site = self.deploy()
        for protocol in ["simple", "ll"]:
            for collective in ["allreduce", "allgather", "reduce_scatter", "broadcast"]:
                bench = ["tools/bench/weft-bench", "--collective", collective, "--buffers=malloc"]
                bench += ["--sizes=0,3,6001,5000001", "-n1", "-w0", "--batches=1", "-duint8"]
                done = site.ctl(
                    "run",
                    "-n3",
                    "--",
                    *bench,
                    env={"WEFT_PROGRESS": "sidecar", "WEFT_PROTOCOL": protocol},
                )
                self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def test_verdicts_see_through_the_sidecar(self):
        ranks = self.start()
        tell(ranks[1:], "sum")
        self.site.verdict("late", [0])
        ranks[0].signal(signal.SIGSTOP)
        self.site.verdict("frozen", [0])

    def test_a_dead_tenant_fails_its_peers_and_leaves_nothing(self):
        ranks = self.start()
        tell(ranks, "train", count=100_000)
        self.site.advances(self.sidecar)
        ranks[0].kill()
        for rank in ranks[1:]:
            self.assertIn("rank 0", rank.answer()["error"])
        do(ranks[1:], "leave")
        self.site.verdict("dead", [0])
        maps = Path(f"/proc/{self.sidecar.process.pid}/maps")
        eventually(lambda: "weft-fifo" not in maps.read_text())

    def test_a_dead_or_frozen_sidecar_fails_its_tenants(self):
        for number, words in [
            (signal.SIGKILL, "died"),
            (signal.SIGSTOP, "silent"),
            (signal.SIGTERM, "sidecar"),
        ]:
            ranks = self.start({"WEFT_PEER_TIMEOUT": "2s"})
            tell(ranks, "train", count=100_000)
            self.site.advances(self.sidecar)
            self.sidecar.signal(number)
            errors = [rank.answer()["error"] for rank in ranks]
            self.assertIn(words, errors[0])
            do(ranks, "leave")

    def test_a_tenant_that_dies_while_joining_frees_its_rank(self):
        site = self.deploy()
        site.sidecar()
        first = site.rank(0, 2, TENANT)
        first.tell("join")
        joining = "weft_coordinator_joining_ranks"
        eventually(lambda: site.metric(site.coordinator, joining) == 1)
        first.kill()
        eventually(lambda: site.metric(site.coordinator, joining) == 0)
        site.job(2, TENANT)

    def test_each_clients_memory_is_bounded(self):
        ranks = self.start(flags=["--client-memory", "100M"])
        ranks[0].tell("sum", count=8_000_000, shared=True)
        self.assertIn("--client-memory", ranks[0].answer()["error"])
        do(ranks, "sum", count=1_000_000, shared=True)
        do(ranks, "leave")
        do(ranks, "churn", cycles=3)
        threads = footprint(self.sidecar.process.pid)["threads"]
        tell(ranks, "churn", cycles=20)
        succeed(ranks)
        eventually(lambda: footprint(self.sidecar.process.pid)["threads"] <= threads + 4)

    def test_device_memory_without_a_gpu_is_a_clear_error(self):
        done = self.deploy().ctl(
            "run",
            "-n1",
            "--",
            "tools/bench/weft-bench",
            "--memory=cuda",
            env={"CUDA_VISIBLE_DEVICES": "-1"},
        )
        self.assertEqual(done.returncode, 1)
        self.assertIn("need an NVIDIA GPU", done.stderr)
