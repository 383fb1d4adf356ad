"""What a real API server makes of pods, with the chart's webhook running."""

import json
import unittest

from tools.lab.process import eventually
from tools.release.cluster import pod_of, release_1, variables
from tools.release.live import shared

_PLUGIN = "/opt/weft/lib/libnccl-net-weft.so"


def names(entries):
    return [entry["name"] for entry in entries]


def has_weft(pod):
    return "weft-sidecar" in names(pod["spec"].get("initContainers", []))


class WebhookTest(unittest.TestCase):
    def setUp(self):
        self.cluster = shared()
        self.template = self.cluster.template()
        self.spec = self.template["spec"]
        (self.trainer,) = self.spec["containers"]

    def admit(self, namespace="team", **metadata):
        return self.cluster.admit(namespace, self.template, **metadata)

    def set(self, **values):
        self.trainer["env"] += [{"name": name, "value": value} for name, value in values.items()]

    def warnings(self, namespace="team"):
        path = self.cluster.file(pod_of(self.template))
        done = self.cluster.call(
            "kubectl", "-n", namespace, "create", "--dry-run=server", "-f", path
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stderr

    def test_the_label_brings_everything_and_needs_no_secret(self):
        self.trainer["resources"]["limits"]["nvidia.com/gpu"] = 8
        pod = self.admit()
        copy, sidecar = pod["spec"]["initContainers"]
        self.assertEqual((copy["name"], sidecar["restartPolicy"]), ("weft-copy", "Always"))
        own = variables(pod["spec"]["containers"][0])
        self.assertEqual((own["NCCL_NET"], own["NCCL_COLLNET_ENABLE"]), ("weft", "1"))
        self.assertEqual((own["NCCL_NET_PLUGIN"], own["NCCL_PROFILER_PLUGIN"]), (_PLUGIN, _PLUGIN))
        self.assertEqual(own["WEFT_JOB"], "team/probe")
        for name in ["WEFT_JOB", "WEFT_COORDINATOR", "WEFT_TOKEN_FILE", "WEFT_CA_FILE"]:
            self.assertEqual(variables(sidecar)[name], own[name])
        self.assertEqual(variables(sidecar)["RANKS_PER_POD"], "8")
        self.assertEqual(pod["status"]["qosClass"], "Guaranteed")
        self.assertNotIn("secretName", json.dumps(pod))
        self.assertEqual(self.warnings(), "")

    def test_the_label_names_the_job_or_opts_out(self):
        owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "set", "uid": "1"}
        owners = [{**owner, "controller": True}]
        for value, name in [("llama", "team/llama"), ("true", "team/set"), ("", "team/set")]:
            pod = self.admit(labels={"weft-job": value}, ownerReferences=owners)
            self.assertEqual(variables(pod["spec"]["containers"][0])["WEFT_JOB"], name)
        for labels in [{"weft-job": "false"}, {}]:
            self.assertFalse(has_weft(self.admit(labels=labels)))

    def test_a_copy_of_a_pod_with_weft_is_left_as_it_is(self):
        once = self.admit()
        kept = {key: once["metadata"][key] for key in ["labels", "annotations"]}
        twice = self.cluster.admit("team", {"metadata": kept, "spec": once["spec"]})
        self.assertEqual(twice["spec"], once["spec"])

    def test_what_the_user_set_is_kept(self):
        self.set(NCCL_COLLNET_ENABLE="0", WEFT_COORDINATOR="mine:1", LOG="/logs/$(WEFT_JOB)")
        self.spec["initContainers"] = [{**self.trainer, "name": "download"}]
        self.spec["volumes"] = [{"name": "mine", "emptyDir": {}}]
        self.trainer["volumeMounts"] = [{"name": "mine", "mountPath": "/opt/weft"}]
        istio = "sidecar.istio.io/inject"
        before = self.admit(labels={istio: "true"})
        pod = self.admit(labels={"weft-job": "true", istio: "true"})

        self.assertEqual(pod["metadata"]["labels"][istio], "true")
        download, _, sidecar = pod["spec"]["initContainers"]
        self.assertEqual(download["env"], before["spec"]["initContainers"][0]["env"])
        (trainer,), (own,) = pod["spec"]["containers"], before["spec"]["containers"]
        # Its own come last, so that they can refer to Weft's.
        self.assertEqual(trainer["env"][-len(own["env"]) :], own["env"])
        self.assertEqual(len(trainer["env"]), len(variables(trainer)))
        mounts = {mount["mountPath"]: mount["name"] for mount in trainer["volumeMounts"]}
        self.assertEqual((mounts["/opt/weft"], mounts["/run/weft"]), ("mine", "weft-socket"))
        for key in own.keys() - {"env", "volumeMounts"}:
            self.assertEqual(trainer[key], own[key], key)
        self.assertEqual(variables(sidecar)["WEFT_COORDINATOR"], "mine:1")

    def test_another_nccl_plugin_is_kept_with_a_warning(self):
        self.set(NCCL_NET_PLUGIN="ofi")
        own = variables(self.admit()["spec"]["containers"][0])
        self.assertEqual({n: v for n, v in own.items() if "NCCL" in n}, {"NCCL_NET_PLUGIN": "ofi"})
        self.assertRegex(self.warnings(), "Warning: .*NCCL_NET")

    def test_settings_that_may_not_work_get_warnings(self):
        self.spec["hostNetwork"] = True
        self.trainer["envFrom"] = [{"configMapRef": {"name": "settings"}}]
        warnings = self.warnings("default")
        self.assertIn("ClusterFirstWithHostNet", warnings)
        self.assertIn("envFrom", warnings)

    def test_an_annotation_chooses_the_containers(self):
        self.spec["containers"].append({**self.trainer, "name": "logger"})
        for chosen, expected in [
            ({}, [True, True]),
            ({"weft-containers": "logger"}, [False, True]),
        ]:
            containers = self.admit(annotations=chosen)["spec"]["containers"]
            self.assertEqual(["WEFT_JOB" in variables(each) for each in containers], expected)
        with self.assertRaisesRegex(AssertionError, "denied.*loger"):
            self.admit(annotations={"weft-containers": "trainer,loger"})

    def test_only_pods_that_need_the_webhook_wait_while_it_is_down(self):
        cluster = self.cluster
        (old,) = cluster.would_create("team", "-k", release_1() / "examples/indexed-job")
        cluster.webhook.programs["webhook"].kill()
        try:
            for labels in [{}, {"weft-job": "false"}]:
                self.assertFalse(has_weft(self.admit(labels=labels)))
            self.assertTrue(has_weft(cluster.admit("other", old["spec"]["template"])))
            self.set(WEFT_TLS_DIR="/mine")
            self.assertFalse(has_weft(self.admit()))
            cluster.submit("team", "patient", 2)
            eventually(lambda: "failed calling webhook" in cluster.kubectl("-n", "team", "events"))
            selector = "batch.kubernetes.io/job-name=patient"
            self.assertEqual(cluster.fetch("team", "pods", "-l", selector)["items"], [])
        finally:
            cluster.webhook.start()
        self.assertTrue(all(map(has_weft, cluster.scheduled("team", selector, 2))))
