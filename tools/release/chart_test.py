"""The chart, the components and the examples, against a real API server."""

import json
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

from tools.compat.build import RELEASE_1
from tools.release.cluster import Cluster
from tools.release.tarball import output, scratch


def pod_templates(value):
    if isinstance(value, dict) and "containers" in value.get("spec", {}):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from pod_templates(part)


def variables(container):
    return {entry["name"]: entry.get("value") for entry in container["env"]}


def blocks(policy):
    """The addresses that each rule of a NetworkPolicy lets in."""
    rules = policy["spec"]["ingress"]
    return [[p["ipBlock"]["cidr"] for p in rule["from"] if "ipBlock" in p] for rule in rules]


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

    def created(self, *words, namespace="team"):
        text = self.cluster.kubectl("-n", namespace, "create", "--dry-run=server", "-ojson", *words)
        return json.loads("[" + text.replace("\n}\n{", "\n},\n{") + "]")

    def pods_of(self, folder):
        pods = list(pod_templates(self.created("-k", folder)))
        self.assertTrue(pods, folder)
        for pod in pods:
            self.cluster.admit("team", pod)
        return pods

    def overlay(self, *components, more=""):
        """A folder that adds these to the Indexed Job."""
        folder = Path(tempfile.mkdtemp(dir=self.cluster.share))
        paths = json.dumps([f"../components/{name}" for name in components])
        text = f"resources: [../examples/indexed-job]\ncomponents: {paths}\n{more}"
        (folder / "kustomization.yaml").write_text(text)
        return folder

    def rendered(self, template, *values):
        """The objects of one of the chart's templates, by kind, as the API server sees them."""
        words = ["template", "other", self.cluster.share / "chart", "-n", "team"]
        words += [f"--show-only=templates/{template}.yaml", *(f"--set={v}" for v in values)]
        path = self.cluster.folder / "rendered.yaml"
        path.write_text(self.cluster.must("helm", *words))
        return sorted(self.created("-f", path), key=lambda made: made["kind"])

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

    def test_release_1_can_be_upgraded_with_its_values(self):
        cluster, folder = self.cluster, scratch()
        archive = ["archive", "-o", folder / "old.tar", RELEASE_1, "tools/deploy", "metrics"]
        if subprocess.run(["git", *archive], capture_output=True, check=False).returncode != 0:
            self.skipTest("needs the history of release 1")
        output("tar", "-xf", "old.tar", cwd=folder)
        helm = ["helm", "upgrade", "--install", "-n", "default", "old"]
        cluster.must(*helm, folder / "tools/deploy/chart", "--set=reducers.hostNetwork=true")
        tokens = cluster.fetch("default", "secret/old-tokens")["data"]
        # With the first flag, the values that this chart has added are absent.
        for flag, required in [("--reuse-values", True), ("--reset-values", False)]:
            cluster.must(*helm, cluster.share / "chart", flag)
            reducers = cluster.fetch("default", "deploy/old-reducer")["spec"]
            self.assertEqual(reducers["strategy"]["rollingUpdate"]["maxSurge"], 0)
            self.assertEqual("requiredDuringScheduling" in json.dumps(reducers), required)
        self.assertEqual(cluster.fetch("default", "secret/old-tokens")["data"], tokens)

    def test_other_choices_are_accepted(self):
        for values in [
            "security.enabled=false,networkPolicy.enabled=false",
            "security.serverTlsSecret=a,security.clientTlsSecret=b,security.tokensSecret=c",
            r"reducers.antiAffinity=required,reducers.devices.rdma/hca=1,monitoring.labels.a=b",
        ]:
            path = self.cluster.folder / "rendered.yaml"
            chart = self.cluster.share / "chart"
            path.write_text(
                self.cluster.must("helm", "template", "other", chart, "-n", "team", "--set", values)
            )
            created = self.cluster.kubectl("create", "--dry-run=server", "-f", path)
            self.assertIn("other-reducer", created)
            self.assertEqual("secret/" in created, values.startswith("reducers"))

    def test_reducers_keep_jobs_off_their_nodes_only_if_asked(self):
        for values in [[], ["reducers.antiAffinity=required"]]:
            reducers, _ = self.rendered("reducers", *values)
            rules = reducers["spec"]["template"]["spec"]["affinity"]["podAntiAffinity"]
            self.assertEqual(
                "requiredDuringSchedulingIgnoredDuringExecution" in rules, bool(values)
            )

    def test_a_reducer_has_drained_before_its_successor_is_ready(self):
        reducers, budget = (
            o["spec"] for o in self.rendered("reducers", "reducers.drainSeconds=900")
        )
        self.assertEqual(
            reducers["strategy"]["rollingUpdate"], {"maxSurge": 0, "maxUnavailable": 1}
        )
        self.assertEqual(budget["maxUnavailable"], 1)
        self.assertEqual(budget["unhealthyPodEvictionPolicy"], "AlwaysAllow")
        pod = reducers["template"]["spec"]
        delay = pod["containers"][0]["readinessProbe"]["initialDelaySeconds"]
        self.assertGreater(pod["terminationGracePeriodSeconds"], 900)
        self.assertGreaterEqual(delay, pod["terminationGracePeriodSeconds"])
        self.assertGreater(reducers["progressDeadlineSeconds"], delay)

    def test_the_host_network_is_let_in_unless_that_would_undo_a_choice(self):
        narrow = "networkPolicy.jobNamespaces.matchLabels.team=a"
        for values, scrapers, callers in [
            ([], [], ["0.0.0.0/0", "::/0"]),
            (["security.enabled=false"], [], []),
            ([narrow, "networkPolicy.monitoringIpBlocks[0].cidr=fd00::/8"], ["fd00::/8"], []),
            ([narrow, "networkPolicy.ipBlocks[0].cidr=10.0.0.0/16"], [], ["10.0.0.0/16"]),
        ]:
            policies = self.rendered("network-policy", *values)
            self.assertEqual(len(policies), 2)
            for policy in policies:
                self.assertEqual(blocks(policy), [scrapers, callers], values)
                self.assertTrue(all(rule["ports"] for rule in policy["spec"]["ingress"]))

    def test_bad_values_are_refused_by_name(self):
        for values, name in [
            ("reducers.replica=2", "replica"),
            ("reducers.linkSpeed=fast", "linkSpeed"),
            ("reducers.ports.first=30000", "ports.first"),
            ("networkPolicy.ipBlocks[0].cidr=10.0.0.1", "ipBlocks"),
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

    def test_the_pytorchjob_gets_no_init_container_from_its_operator(self):
        # It adds one, with no security context, to the workers of a job that has a Master.
        objects = self.created("-k", self.cluster.share / "examples/pytorchjob")
        (job,) = (o for o in objects if o["kind"] == "PyTorchJob")
        self.assertEqual(list(job["spec"]["pytorchReplicaSpecs"]), ["Worker"])
        (pod,) = pod_templates(job)
        (trainer,) = pod["spec"]["containers"]
        self.assertEqual(trainer["name"], "pytorch")
        self.assertEqual(variables(trainer)["PET_MASTER_ADDR"], "train-worker-0")
        self.assertIn("PET_NODE_RANK", variables(trainer))

    def test_each_overlay_applies(self):
        for name, variable, value in [
            ("efa", "NCCL_COLLNET_ENABLE", "0"),
            ("rdma", "NCCL_COLLNET_ENABLE", "0"),
            ("sidecar-data-plane", "WEFT_PROGRESS", "sidecar"),
            ("network-policy", "NCCL_COLLNET_ENABLE", "1"),
        ]:
            (pod,) = self.pods_of(self.overlay(name))
            trainer = pod["spec"]["containers"][0]
            self.assertEqual(variables(trainer)[variable], value)
            self.assertEqual("hugepages-2Mi" in trainer["resources"]["limits"], name == "efa")
            self.assertNotIn("LD_LIBRARY_PATH", variables(trainer))

    def test_rdma_pods_can_have_a_second_network_and_locked_memory(self):
        networks = "k8s.v1.cni.cncf.io/networks"
        (pod,) = self.pods_of(self.overlay("rdma", "rdma/network"))
        self.assertEqual(pod["metadata"]["annotations"][networks], "rdma")
        locking = self.overlay("rdma", "rdma/ipc-lock")
        (pod,) = pod_templates(self.created("-k", locking, namespace="default"))
        capabilities = pod["spec"]["containers"][0]["securityContext"]["capabilities"]
        self.assertEqual(capabilities, {"add": ["IPC_LOCK"], "drop": ["ALL"]})
        reducers, _ = self.rendered(
            "reducers",
            r"reducers.annotations.k8s\.v1\.cni\.cncf\.io/networks=rdma",
            "reducers.devices.hugepages-2Mi=1Gi",
        )
        annotations = reducers["spec"]["template"]["metadata"]["annotations"]
        self.assertEqual(annotations, {networks: "rdma", "linkerd.io/inject": "disabled"})

    def test_the_manuals_patch_lets_nodes_reach_a_job(self):
        manual = Path("docs/kubernetes.md").read_text()
        (patches,) = re.findall(r"```yaml\n(patches:.*?)```", manual, re.DOTALL)
        objects = self.created("-k", self.overlay("network-policy", more=patches))
        (policy,) = (o for o in objects if o["kind"] == "NetworkPolicy")
        self.assertIn(["10.0.0.0/16"], blocks(policy))
