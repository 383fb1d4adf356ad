"""The examples for JobSet, PyTorchJob and TrainJob. The operators themselves do not run.

Each pod is made as its operator would: JobSet, the Training Operator 1.9, and Trainer 2.3.
"""

import json
import re
import unittest
from pathlib import Path

from tools.release.cluster import OPERATOR_CRDS, pod_templates, variables
from tools.release.live import shared

_schemas = unittest.skipUnless(
    OPERATOR_CRDS, "set OPERATOR_CRDS to a folder of the operators' CRDs"
)


def owned_by(api, kind, name):
    return [{"apiVersion": api, "kind": kind, "name": name, "uid": "1", "controller": True}]


class OperatorsTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.cluster = shared()
        cls.cluster.define_operators()

    def templates(self, name):
        path = self.cluster.share / f"examples/{name}.yaml"
        return pod_templates(self.cluster.would_create("team", "-f", path))

    def admit(self, template, labels, owners):
        """Into a restricted namespace. All pods must get the one name."""
        labels = template["metadata"]["labels"] | labels
        pod = self.cluster.admit("team", template, labels=labels, ownerReferences=owners)
        own = variables(pod["spec"]["containers"][0])
        self.assertEqual((own["WEFT_JOB"], own["NCCL_NET"]), ("team/train", "weft"))
        return pod

    def test_a_jobset_and_a_trainjob_give_their_name_to_the_pods_of_their_jobs(self):
        # A TrainJob becomes a JobSet of the same name.
        for name, job in [("jobset", "train-workers-0"), ("trainjob", "train-node-0")]:
            (template,) = self.templates(name)
            labels = {"jobset.sigs.k8s.io/jobset-name": "train"}
            labels["batch.kubernetes.io/job-name"] = job
            self.admit(template, labels, owned_by("batch/v1", "Job", job))

    def test_a_pytorchjob_with_a_master_is_restricted(self):
        master, worker = self.templates("pytorchjob")
        labels = {"training.kubeflow.org/job-name": "train"}
        owners = owned_by("kubeflow.org/v1", "PyTorchJob", "train")
        self.admit(master, labels, owners)
        # The operator adds this to each worker, with no security context.
        waiter = {"name": "init-pytorch", "image": "alpine", "command": ["nslookup", "master"]}
        worker["spec"]["initContainers"] = [waiter]
        with self.assertRaisesRegex(AssertionError, "violates PodSecurity.*init-pytorch"):
            self.cluster.admit("team", worker, labels=labels)
        first, *_ = self.admit(worker, labels, owners)["spec"]["initContainers"]
        self.assertEqual((first["name"], first["command"]), ("init-pytorch", waiter["command"]))

    @_schemas
    def test_the_schemas_take_the_examples_and_refuse_a_misspelling(self):
        for name in ["jobset", "pytorchjob", "trainjob"]:
            example = self.cluster.share / "examples" / name
            for source in [("-k", example), ("-f", example.with_suffix(".yaml"))]:
                templates = pod_templates(self.cluster.would_create("team", *source))
                self.assertTrue(templates, source)
                for template in templates:
                    self.assertIn("weft-job", template["metadata"]["labels"])
            wrong = self.cluster.folder / "wrong.yaml"
            wrong.write_text(source[1].read_text().replace("labels: {weft", "lables: {weft"))
            with self.assertRaisesRegex(AssertionError, "unknown field.*lables"):
                self.cluster.would_create("team", "-f", wrong)

    @_schemas
    def test_the_manuals_trainjob_keeps_its_label(self):
        manual = Path("docs/kubernetes.md").read_text()
        (text,) = re.findall(r"```yaml\n(apiVersion: trainer.*?)```", manual, re.DOTALL)
        (self.cluster.folder / "trainjob.yaml").write_text(text)
        (job,) = self.cluster.would_create("team", "-f", self.cluster.folder / "trainjob.yaml")
        self.assertIn('"weft-job": "true"', json.dumps(job["spec"]["runtimePatches"]))
