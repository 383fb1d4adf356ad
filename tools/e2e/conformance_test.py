"""One suite, run on each provider and on each of the strict provider's profiles."""

import os
import subprocess

from tools.e2e.fixture import DeploymentTest
from tools.lab.process import do, eventually

_STRICT = {"FI_PROVIDER": "strict", "FI_PROVIDER_PATH": "transport/testing/strict"}


class Suite:
    def gtest(self, program, cases):
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("XML_", "TEST_PREMATURE", "GTEST_"))
        }
        done = subprocess.run(
            [program, f"--gtest_filter={cases}"],
            # Where there is GPUDirect, `auto` would offer no CollNet.
            env={**env, **self.env, "WEFT_COLLNET": "always"},
            capture_output=True,
            text=True,
        )
        self.assertEqual(done.returncode, 0, done.stdout[-6000:] + done.stderr[-6000:])
        self.assertRegex(done.stdout, r"PASSED  \] [1-9]")

    def test_channels(self):
        self.gtest("transport/port/port_test", "Shapes/*:*Death*")

    def test_collectives(self):
        site = self.deploy(env={**self.env, "WEFT_LANES": "fabric"})
        for collective in ["allreduce", "allgather", "reduce_scatter", "broadcast"]:
            bench = [
                "tools/bench/weft-bench",
                "--collective",
                collective,
                "--sizes=0,24,6000,1500000",
                "-n2",
                "-w1",
            ]
            done = site.ctl("run", "-n", "3", "--", *bench, "-d", "bfloat16")
            self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
            self.assertRegex(done.stdout, r"1500000 .* 0\n")

    def test_reducers(self):
        site = self.deploy(env={**self.env, "WEFT_LANES": "fabric"})
        reducers = [site.reducer(name, "--metrics", "127.0.0.1:0") for name in "ab"]
        ranks = site.job(3)
        self.assertIn(f"provider {self.env['FI_PROVIDER']} ", reducers[0].log())
        do(ranks, "sum", count=500_000)
        for reducer in reducers:
            eventually(lambda r=reducer: site.metric(r, "weft_reducer_bytes_total") > 100_000)
        reducers[0].kill()
        do(ranks, "sum", count=500_000)

    def test_plugin(self):
        self.gtest(
            "api/nccl/plugin_test",
            "*NcclSends/11:*Replays*/12:*Aborts*/11:*Frozen*/12:*Unread*/11:NetLines*",
        )


class TcpTest(Suite, DeploymentTest):
    env = {"FI_PROVIDER": "tcp"}


class RxmTest(Suite, DeploymentTest):
    env = {"FI_PROVIDER": "tcp;ofi_rxm"}


class EfaTest(Suite, DeploymentTest):
    env = {**_STRICT, "FI_STRICT_PROFILE": "efa"}


class EfaDirectTest(Suite, DeploymentTest):
    env = {**_STRICT, "FI_STRICT_PROFILE": "efa-direct"}


class VerbsTest(Suite, DeploymentTest):
    env = {**_STRICT, "FI_STRICT_PROFILE": "verbs", "FI_STRICT_DEVICES": "2"}


class CxiTest(Suite, DeploymentTest):
    env = {**_STRICT, "FI_STRICT_PROFILE": "cxi"}


class WorstOfAllTest(Suite, DeploymentTest):
    env = {**_STRICT, "FI_STRICT_PROFILE": "worst-of-all", "FI_STRICT_DEVICES": "2"}
