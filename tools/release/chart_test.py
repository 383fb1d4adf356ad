"""The chart, the components and their examples, against a real API server. No webhook runs."""

import base64
import json
import re
import tempfile
import unittest
from pathlib import Path

from tools.release.cluster import Cluster, pod_templates, release_1, variables

_ADMISSION = "mutatingwebhookconfiguration/0-weft.weft.weft"
_ANYWHERE = None


def blocks(policy):
    """The addresses that each rule of a NetworkPolicy lets in."""
    return [
        [peer["ipBlock"]["cidr"] for peer in rule["from"] if "ipBlock" in peer]
        if "from" in rule
        else _ANYWHERE
        for rule in policy["spec"]["ingress"]
    ]


class ChartTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.cluster = cluster = Cluster()
        cls.addClassCleanup(cluster.close)
        cluster.define(dict.fromkeys(["PodMonitor", "PrometheusRule"], "monitoring.coreos.com/v1"))
        cluster.define_operators()
        cluster.install()

    def created(self, *words, namespace="team"):
        return self.cluster.would_create(namespace, *words)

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

    def text(self, *words):
        chart = self.cluster.share / "chart"
        return self.cluster.must("helm", "template", "other", chart, "-n", "team", *words)

    def rendered(self, template, *values):
        """The objects of one of the chart's templates, or all, as the API server sees them."""
        only = [f"--show-only=templates/{template}.yaml"] if template else []
        path = self.cluster.folder / "rendered.yaml"
        path.write_text(self.text(*only, *(f"--set={value}" for value in values)))
        return sorted(self.created("-f", path), key=lambda made: made["kind"])

    def test_the_services_pods_are_restricted(self):
        for name in ["coordinator", "reducer", "webhook"]:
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
        roles = ["server-tls", "client-tls", "tokens", "webhook-tls"]
        names = [f"secret/weft-{role}" for role in roles]
        before = [self.cluster.fetch("weft", name)["data"] for name in names]
        self.cluster.install("--set=reducers.replicas=5,reducers.env.N=1000000,bindAddress=[::]")
        self.assertEqual([self.cluster.fetch("weft", name)["data"] for name in names], before)
        (hook,) = self.cluster.fetch("weft", _ADMISSION)["webhooks"]
        self.assertEqual(hook["clientConfig"]["caBundle"], before[-1]["ca.crt"])
        reducers = self.cluster.fetch("weft", "deploy/weft-reducer")["spec"]
        self.assertEqual(reducers["replicas"], 5)
        self.assertEqual(variables(reducers["template"]["spec"]["containers"][0])["N"], "1000000")

    def test_release_1_can_be_upgraded_with_its_values(self):
        cluster = self.cluster
        helm = ["helm", "upgrade", "--install", "-n", "default", "old"]
        values = "--set=reducers.hostNetwork=true,image.tag=0.1.0"
        cluster.must(*helm, release_1() / "chart", values)
        tokens = cluster.fetch("default", "secret/old-tokens")["data"]
        # With --reuse-values, the values that this chart has added are absent.
        for flags, required, webhook in [
            (["--reuse-values"], True, False),
            (["--reuse-values", "--set=image.tag="], True, True),
            (["--reset-values"], False, True),
        ]:
            notes = cluster.must(*helm, cluster.share / "chart", *flags)
            made = cluster.fetch("default", "deployments")["items"]
            made = {each["metadata"]["name"]: json.dumps(each["spec"]) for each in made}
            self.assertIn('"maxSurge": 0', made["old-reducer"])
            self.assertEqual("requiredDuringScheduling" in made["old-reducer"], required)
            self.assertEqual("old-webhook" in made, webhook)
            self.assertEqual("--kubernetes" in made["old-coordinator"], webhook)
            self.assertEqual("image.tag names release 1" in notes, not webhook)
        self.assertEqual(cluster.fetch("default", "secret/old-tokens")["data"], tokens)

    def test_absent_values_give_the_default_webhook(self):
        only = "--show-only=templates/webhook.yaml"
        self.assertEqual(self.text(only, "--set=webhook=null"), self.text(only))

    def test_each_choice_makes_only_what_it_needs(self):
        own = "security.serverTlsSecret=a,security.clientTlsSecret=b,security.tokensSecret=c"
        outside = {"ClusterRole", "ClusterRoleBinding", "MutatingWebhookConfiguration"}
        for values, secrets, expected in [
            ("security.enabled=false,networkPolicy.enabled=false", 1, {max(outside)}),
            (f"{own},webhook.tlsSecret=d,webhook.annotations.a=b", 0, outside),
            ("webhook.enabled=false,reducers.devices.rdma/hca=1,monitoring.labels.a=b", 3, set()),
        ]:
            made = self.rendered("", values)
            self.assertEqual(sum(each["kind"] == "Secret" for each in made), secrets)
            kinds = {each["kind"] for each in made if "namespace" not in each["metadata"]}
            self.assertEqual(kinds, expected)
            self.assertEqual("--kubernetes" in json.dumps(made), expected == outside)

    def test_the_webhook_takes_a_certificate_and_namespaces_of_your_own(self):
        path = self.cluster.server_ca
        (hook,) = self.rendered(
            "admission",
            f"webhook.tlsSecret=mine,webhook.caBundle={path.read_text()}",
            "networkPolicy.jobNamespaces.matchLabels.team=a",
        )[0]["webhooks"]
        self.assertEqual(base64.b64decode(hook["clientConfig"]["caBundle"]), path.read_bytes())
        self.assertEqual(hook["namespaceSelector"], {"matchLabels": {"team": "a"}})

    def test_values_reach_the_pods_of_jobs(self):
        settings, *_ = self.rendered(
            "webhook",
            "webhook.env.NCCL_COLLNET_ENABLE=0,webhook.env.WEFT_LINK_SPEED=25G",
            "webhook.sidecar.cpu=2,image.pullSecrets={pull},image.repository=registry/weft",
        )
        pod = json.loads(settings["data"]["pod.json"])["spec"]
        (_, sidecar), (trainer,) = pod["initContainers"], pod["containers"]
        self.assertEqual(len(trainer["env"]), len(variables(trainer)))
        self.assertEqual(variables(trainer)["NCCL_COLLNET_ENABLE"], "0")
        self.assertEqual([variables(c)["WEFT_LINK_SPEED"] for c in [trainer, sidecar]], ["25G"] * 2)
        self.assertEqual(sidecar["resources"]["limits"], {"cpu": 2, "memory": "128Mi"})
        version = self.cluster.ctl("--version").stdout.split()[-1]
        self.assertEqual(sidecar["image"], f"registry/weft:{version}")
        self.assertEqual(pod["imagePullSecrets"], [{"name": "pull"}])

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
            ([], [], _ANYWHERE),
            (["security.enabled=false"], [], []),
            ([narrow, "networkPolicy.monitoringIpBlocks[0].cidr=fd00::/8"], ["fd00::/8"], []),
            ([narrow, "networkPolicy.ipBlocks[0].cidr=10.0.0.0/16"], [], ["10.0.0.0/16"]),
        ]:
            policies = self.rendered("network-policy", *values)
            self.assertEqual(len(policies), 3)
            for policy in policies:
                # The API server's address is not known.
                webhook = policy["metadata"]["name"] == "other-webhook"
                self.assertEqual(blocks(policy), [scrapers, _ANYWHERE if webhook else callers])
                self.assertTrue(all(rule["ports"] for rule in policy["spec"]["ingress"]))

    def test_bad_values_are_refused_by_name(self):
        for values, name in [
            ("reducers.replica=2", "replica"),
            ("reducers.linkSpeed=fast", "linkSpeed"),
            ("reducers.ports.first=30000", "ports.first"),
            ("networkPolicy.ipBlocks[0].cidr=10.0.0.1", "ipBlocks"),
            ("coordinator.port=80", "port"),
            ("security.serverTlsSecret=mine", "clientTlsSecret"),
            ("webhook.tlsSecret=mine", "caBundle"),
            ("webhook.namespaces.team=a", "team"),
            ("webhook.env.WEFT_JOB=all", "WEFT_JOB"),
        ]:
            with self.assertRaisesRegex(AssertionError, f"(?s)Error.*{name}"):
                self.cluster.install("--set", values)

    def test_each_kustomization_has_weft_and_is_restricted(self):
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
