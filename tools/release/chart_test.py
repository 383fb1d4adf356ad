"""The chart, the components and the examples, against a real API server."""

import json
import unittest

from tools.release.cluster import Cluster


def pod_templates(value):
    if isinstance(value, dict) and "containers" in value.get("spec", {}):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from pod_templates(part)


def variables(container):
    return {entry["name"]: entry.get("value") for entry in container["env"]}


class ChartTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.cluster = cluster = Cluster()
        cls.addClassCleanup(cluster.close)
        cluster.define("monitoring.coreos.com", "v1", "PodMonitor", "PrometheusRule")
        cluster.define("jobset.x-k8s.io", "v1alpha2", "JobSet")
        cluster.define("kubeflow.org", "v1", "PyTorchJob")
        cluster.define("trainer.kubeflow.org", "v1alpha1", "TrainJob", "TrainingRuntime")
        cluster.install()

    def pods_of(self, folder):
        words = ["create", "--dry-run=server", "-o", "json", "-k", folder]
        text = self.cluster.kubectl("-n", "team", *words)
        objects = json.loads("[" + text.replace("\n}\n{", "\n},\n{") + "]")
        pods = list(pod_templates(objects))
        self.assertTrue(pods, folder)
        for pod in pods:
            self.cluster.admit("team", pod)
        return pods

    def test_the_services_pods_are_restricted(self):
        for name in ["coordinator", "reducer"]:
            pod = self.cluster.fetch("weft", f"deploy/weft-{name}")["spec"]["template"]
            self.cluster.admit("weft", pod)
        del pod["spec"]["securityContext"]
        with self.assertRaisesRegex(AssertionError, "violates PodSecurity"):
            self.cluster.admit("weft", pod)

    def test_monitoring_is_installed(self):
        rules = self.cluster.fetch("weft", "prometheusrule/weft-alerts")["spec"]["groups"][0]
        self.assertEqual(rules["rules"][0]["alert"], "WeftCollectiveHung")
        dashboard = self.cluster.fetch("weft", "configmap/weft-dashboard")["data"]["weft.json"]
        self.assertTrue(json.loads(dashboard)["panels"])
        monitor = self.cluster.fetch("weft", "podmonitor/weft-jobs")["spec"]
        self.assertEqual(monitor["podMetricsEndpoints"], [{"port": "weft-metrics"}])

    def test_an_upgrade_keeps_the_secrets(self):
        names = [f"secret/weft-{name}" for name in ["server-tls", "client-tls", "tokens"]]
        before = [self.cluster.fetch("weft", name)["data"] for name in names]
        self.cluster.install("--set=reducers.replicas=5,reducers.env.N=1000000,bindAddress=[::]")
        self.assertEqual([self.cluster.fetch("weft", name)["data"] for name in names], before)
        reducers = self.cluster.fetch("weft", "deploy/weft-reducer")["spec"]
        self.assertEqual(reducers["replicas"], 5)
        self.assertEqual(variables(reducers["template"]["spec"]["containers"][0])["N"], "1000000")

    def test_other_choices_are_accepted(self):
        for values in [
            "security.enabled=false,networkPolicy.enabled=false",
            "security.serverTlsSecret=a,security.clientTlsSecret=b,security.tokensSecret=c",
            r"reducers.antiAffinity=preferred,reducers.devices.rdma/hca=1,monitoring.labels.a=b",
        ]:
            path = self.cluster.folder / "rendered.yaml"
            chart = self.cluster.share / "chart"
            path.write_text(
                self.cluster.must("helm", "template", "other", chart, "-n", "team", "--set", values)
            )
            created = self.cluster.kubectl("create", "--dry-run=server", "-f", path)
            self.assertIn("other-reducer", created)
            self.assertEqual("secret/" in created, values.startswith("reducers"))

    def test_bad_values_are_refused_by_name(self):
        for values, name in [
            ("reducers.replica=2", "replica"),
            ("reducers.linkSpeed=fast", "linkSpeed"),
            ("reducers.ports.first=30000", "ports.first"),
            ("coordinator.port=80", "port"),
            ("security.serverTlsSecret=mine", "clientTlsSecret"),
        ]:
            with self.assertRaisesRegex(AssertionError, f"(?s)Error.*{name}"):
                self.cluster.install("--set", values)

    def test_each_example_has_weft_and_is_restricted(self):
        for name in ["indexed-job", "jobset", "pytorchjob", "trainjob", "compare"]:
            for pod in self.pods_of(self.cluster.share / "examples" / name):
                copy, sidecar = pod["spec"]["initContainers"]
                self.assertEqual((copy["name"], sidecar["restartPolicy"]), ("weft-copy", "Always"))
                self.assertEqual(sidecar["resources"]["requests"], sidecar["resources"]["limits"])
                self.assertEqual(variables(pod["spec"]["containers"][0])["NCCL_NET"], "weft")

    def test_each_overlay_applies(self):
        for name, variable, value in [
            ("efa", "NCCL_COLLNET_ENABLE", "0"),
            ("rdma", "NCCL_COLLNET_ENABLE", "0"),
            ("sidecar-data-plane", "WEFT_PROGRESS", "sidecar"),
            ("network-policy", "NCCL_COLLNET_ENABLE", "1"),
        ]:
            folder = self.cluster.share / f"with-{name}"
            folder.mkdir()
            mine = {
                "resources": ["../examples/indexed-job"],
                "components": [f"../components/{name}"],
            }
            (folder / "kustomization.yaml").write_text(json.dumps(mine))
            (pod,) = self.pods_of(folder)
            self.assertEqual(variables(pod["spec"]["containers"][0])[variable], value)
