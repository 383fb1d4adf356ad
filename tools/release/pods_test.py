"""The chart and the Indexed Job example, run as processes with TLS and tokens on."""

import json
import re
import shutil
import unittest
from pathlib import Path

from tools.lab.process import eventually
from tools.release.cluster import Cluster
from tools.release.pod import Pod
from tools.release.tarball import minimal_root, scratch, tool, unpack


class PodsTest(unittest.TestCase):
    def grant(self, cluster, coordinator):
        """Gives the job its credentials by the manual's commands."""
        manual = Path("docs/kubernetes.md").read_text()
        (script,) = re.findall(r"```sh\n(# Credentials.*?)```", manual, re.DOTALL)
        (call,) = re.findall(r"kubectl -n weft exec \S+ -- (weftctl token hello)", script)
        token = coordinator.execute(*call.split()).stdout.strip()
        script = re.sub(r"kubectl -n weft exec \S+ -- weftctl token hello", f"echo {token}", script)
        done = cluster.run(
            ["bash", "-eo", "pipefail", "-c", script], {"PATH": f"{tool('')}:/usr/bin:/bin"}
        )
        self.assertEqual(done.returncode, 0, done.stderr)

    @unittest.skipUnless(shutil.which("prometheus"), "needs prometheus")
    def test_a_job_runs_with_a_reducer_and_is_observed(self):
        root, hosts = minimal_root(), scratch() / "hosts"
        unpack(root / "opt")
        cluster = Cluster()
        self.addCleanup(cluster.close)
        cluster.install()
        coordinator = Pod(cluster, root, hosts, cluster.fetch("weft", "deploy/weft-coordinator"))
        hosts.write_text(f"127.0.0.1 localhost\n{coordinator.host.address} weft.weft.svc\n")
        coordinator.start()
        reducer = Pod(cluster, root, hosts, cluster.fetch("weft", "deploy/weft-reducer"))
        reducer.start()
        eventually(
            lambda: reducer.name in coordinator.execute("weftctl", "reducers").stdout,
            reducer.programs["reducer"].log,
        )

        self.grant(cluster, coordinator)
        cluster.kubectl("-n", "team", "apply", "-k", cluster.share / "examples/indexed-job")
        job = cluster.fetch("team", "job/hello")
        workers = [Pod(cluster, root, hosts, job, index) for index in range(2)]
        for worker in workers:
            worker.start()
        trainers = [worker.programs["trainer"] for worker in workers]
        eventually(
            lambda: "healthy" in coordinator.execute("weftctl", "why", "hello").stdout,
            trainers[0].log,
        )

        await_result = cluster.prometheus([pod.metrics for pod in [coordinator, reducer, *workers]])
        for query in [
            "sum(up) == 4",
            'count(sum by (instance) (weft_bytes_total{train_job="hello"}) > 0) == 2',
            "weft_reducer_capacity_bytes_per_second == 500e6 / 8",
        ]:
            await_result(query)
        status = json.loads(coordinator.execute("weftctl", "status", "hello", "--json").stdout)
        self.assertIn("node-of-hello-1", str(status))
        for trainer in trainers:
            self.assertEqual(trainer.process.wait(120), 0, trainer.log())
        self.assertRegex(trainers[0].log(), r"16777216 .* 0\n")

        # Two ranks gain nothing from a reducer. Three lease it, with the job's token.
        (spec,) = job["spec"]["template"]["spec"]["containers"]
        spec["args"] = ["--sizes=1M"]
        spec["env"] += [{"name": "WORLD_SIZE", "value": "3"}]
        workers = [Pod(cluster, root, hosts, job, index) for index in range(3)]
        for worker in workers:
            worker.start()
        for trainer in [worker.programs["trainer"] for worker in workers]:
            self.assertEqual(trainer.process.wait(120), 0, trainer.log())
        await_result("weft_reducer_bytes_total > 1e6")
