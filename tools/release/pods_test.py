"""Jobs that run, from the chart's pods and the examples', with TLS and tokens on."""

import json
import re
import shutil
import unittest
from pathlib import Path

from tools.lab.process import eventually
from tools.release.cluster import release_1
from tools.release.live import NODES, LiveCluster, shared
from tools.release.tarball import tool


class PodsTest(unittest.TestCase):
    def closing(self, *pods):
        for pod in pods:
            self.addCleanup(pod.host.close)
        return pods

    def finish(self, pods):
        trainers = [pod.programs["trainer"] for pod in pods]
        for trainer in trainers:
            self.assertEqual(trainer.process.wait(120), 0, trainer.log())
        self.assertRegex(trainers[0].log(), r"1048576 .* 0\n")

    def sum_on_a_reducer(self, cluster):
        """Two ranks gain nothing from one. Three lease it, with their pods' tokens."""
        (reducer,) = self.closing(cluster.component("reducer"))
        reducer.start()
        self.assertIn(reducer.name, cluster.weftctl("reducers").stdout)
        cluster.submit("team", "three", 3, "--sizes=1M", "-n2")
        self.finish(self.closing(*cluster.run_job("team", "three", 3)))
        series = cluster.get(reducer.metrics, "/metrics")
        summed = re.findall(r"^weft_reducer_bytes_total\S* (\S+)", series, re.MULTILINE)
        self.assertGreater(sum(map(float, summed)), 1e6)

    @unittest.skipUnless(shutil.which("prometheus"), "needs prometheus")
    def test_the_example_runs_on_two_nodes_that_have_reducers_and_is_observed(self):
        cluster = shared()
        reducers = cluster.scheduled("weft", "app.kubernetes.io/component=reducer", 2)
        self.assertCountEqual([pod["spec"]["nodeName"] for pod in reducers], NODES)
        # It stays for as long as the test needs.
        example = (cluster.share / "examples/job.yaml").read_text().replace("=15]", "=600]")
        (cluster.folder / "job.yaml").write_text(example)
        cluster.kubectl("-n", "other", "apply", "-f", cluster.folder / "job.yaml")
        workers = self.closing(*cluster.run_job("other", "hello", 2))
        log = workers[0].programs["trainer"].log
        eventually(lambda: re.search(r"16777216 .* 0\n", log()), log)
        cluster.await_verdict("other/hello", "healthy")
        status = json.loads(cluster.weftctl("status", "other/hello", "--json").stdout)
        for name in [workers[1].name, workers[1].manifest["spec"]["nodeName"]]:
            self.assertIn(name, str(status))
        self.assertEqual(cluster.fetch("other", "secrets")["items"], [])

        pods = [cluster.coordinator_pod, cluster.webhook, *workers]
        await_result = cluster.prometheus([pod.metrics for pod in pods])
        for query in [
            "sum(up) == 4",
            'count(sum by (instance) (weft_bytes_total{train_job="other/hello"}) > 0) == 2',
            'weft_webhook_pods_total{outcome="injected"} >= 2',
        ]:
            await_result(query)

    def test_a_job_leases_a_reducer(self):
        self.sum_on_a_reducer(shared())

    def test_everything_runs_with_only_ipv6(self):
        cluster = LiveCluster(ipv6=True)
        self.addCleanup(cluster.close)
        self.assertNotIn(
            "inet ", cluster.coordinator_pod.host.run(["ip", "address", "show", "lab0"])
        )
        self.sum_on_a_reducer(cluster)

    def grant(self, cluster):
        """Gives the job `hello` its credentials by the manual's commands."""
        manual = Path("docs/kubernetes.md").read_text()
        (script,) = re.findall(r"```sh\n(# Credentials.*?)```", manual, re.DOTALL)
        (call,) = re.findall(r"kubectl -n weft exec \S+ -- weftctl (token hello)", script)
        token = cluster.weftctl(*call.split()).stdout.strip()
        script = re.sub(r"kubectl -n weft exec \S+ -- weftctl token hello", f"echo {token}", script)
        done = cluster.run(
            ["bash", "-eo", "pipefail", "-c", script], {"PATH": f"{tool('')}:/usr/bin:/bin"}
        )
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_release_1s_example_runs_with_a_token_made_by_hand(self):
        cluster, example = shared(), release_1() / "examples/indexed-job"
        self.grant(cluster)
        cluster.kubectl("-n", "team", "apply", "-k", example)
        manifests = cluster.scheduled("team", "batch.kubernetes.io/job-name=hello", 2)
        self.assertNotIn("weft-account", json.dumps(manifests))
        for manifest in manifests:
            manifest["spec"]["containers"][0]["args"] = ["--sizes=1M", "-n2"]
        workers = self.closing(*map(cluster.pod, manifests))
        for worker in workers:
            worker.start()
        self.finish(workers)
        eventually(lambda: re.search(r"^hello\b", cluster.weftctl("jobs").stdout, re.MULTILINE))

    def test_a_second_release_with_no_security_serves_its_own_namespace(self):
        cluster = shared()
        only = r"--set=webhook.namespaces.matchLabels.kubernetes\.io/metadata\.name=default"
        notes = cluster.install(
            only, "--set=security.enabled=false,reducers.replicas=1", name="a", namespace="default"
        )
        self.addCleanup(cluster.must, "helm", "uninstall", "a", "-n", "default")
        self.assertIn("ANOTHER RELEASE, weft.weft,", notes)

        # A reducer is alive, and not ready, until it has registered.
        (reducer,) = self.closing(cluster.component("reducer", "default"))
        reducer.start_containers(ready=False)
        self.assertFalse(cluster.answers(reducer.metrics, "/readyz"))
        coordinator, _ = self.closing(
            cluster.serve("coordinator", "a", "default"),
            cluster.serve("webhook", "a-webhook", "default"),
        )
        log = reducer.programs["reducer"].log
        eventually(lambda: cluster.answers(reducer.metrics, "/readyz"), log)

        # Both releases match this namespace, and the first by name takes its pods.
        cluster.submit("default", "open", 2, "--sizes=1M", "-n2")
        workers = self.closing(*cluster.run_job("default", "open", 2))
        self.finish(workers)
        self.assertNotIn("weft-account", json.dumps(workers[0].manifest))
        eventually(lambda: "default/open" in coordinator.execute("weftctl", "jobs").stdout)
        self.assertIn("weft.weft.svc", json.dumps(cluster.admit("team", cluster.template())))

    def test_a_rollout_takes_the_next_reducer_only_when_a_successor_is_ready(self):
        cluster = shared()
        release = {"name": "roll", "namespace": "kube-public"}
        cluster.kubectl("-n", "kube-public", "create", "serviceaccount", "default")
        values = "--set=webhook.enabled=false,security.enabled=false,reducers.replicas=3"
        cluster.install(values, **release)

        def become_ready(count):
            """Returns how many are terminating, once there are `count` pods."""
            pods = cluster.scheduled("kube-public", "app.kubernetes.io/component=reducer", count)
            self.assertEqual(len(pods), count)
            status = json.dumps({"status": {"conditions": [{"type": "Ready", "status": "True"}]}})
            names = [pod["metadata"]["name"] for pod in pods]
            patch = ["patch", "pods", *names, "--subresource=status", "-p", status]
            cluster.kubectl("-n", "kube-public", *patch)
            return sum("deletionTimestamp" in pod["metadata"] for pod in pods)

        self.assertEqual(become_ready(3), 0)
        cluster.kubectl("-n", "kube-public", "rollout", "status", "deploy/roll-reducer")
        cluster.install(values, "--set=reducers.linkSpeed=25G", **release)
        # With no kubelet, a pod that terminates never goes.
        self.assertEqual([become_ready(count) for count in [4, 5, 6]], [1, 2, 3])
