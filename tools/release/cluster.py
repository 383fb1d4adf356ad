"""A real kube-apiserver and etcd, in a network namespace. Nothing here makes or runs pods."""

import json
import os
import re
import secrets
import subprocess
import unittest
from functools import cache
from pathlib import Path
from typing import Any

from tools.compat.build import RELEASE_1
from tools.e2e.fixture import skip_without_hosts
from tools.lab.deployment import Deployment
from tools.lab.network import Host
from tools.lab.process import Program, eventually
from tools.release.tarball import output, package, scratch, tool

Manifest = dict[str, Any]

ISSUER = "https://kubernetes.default.svc"
# A folder with the operators' own CustomResourceDefinitions.
OPERATOR_CRDS = os.environ.get("OPERATOR_CRDS")
_OPERATORS = {
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "PyTorchJob": "kubeflow.org/v1",
    "TrainJob": "trainer.kubeflow.org/v1alpha1",
    "TrainingRuntime": "trainer.kubeflow.org/v1alpha1",
}
_RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ["enforce", "warn"]}


@cache
def release_1() -> Path:
    """The folder of its chart, components and examples."""
    folder = scratch()
    archive = ["archive", "-o", str(folder / "old.tar"), RELEASE_1, "tools/deploy", "metrics"]
    if subprocess.run(["git", *archive], capture_output=True, check=False).returncode != 0:
        raise unittest.SkipTest("needs the history of release 1")
    output("tar", "-xf", "old.tar", cwd=folder)
    return folder / "tools/deploy"


def objects(text: str) -> list[Manifest]:
    """What kubectl printed as JSON, one after another."""
    return list(json.loads("[" + text.replace("\n}\n{", "\n},\n{") + "]"))


def pod_templates(value: object) -> list[Manifest]:
    """Those at any depth."""
    if isinstance(value, dict) and "containers" in value.get("spec", {}):
        return [value]
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [template for part in parts for template in pod_templates(part)]


def variables(container: Manifest) -> dict[str, str | None]:
    return {entry["name"]: entry.get("value") for entry in container.get("env", [])}


def pod_of(template: Manifest, **metadata: object) -> Manifest:
    metadata = {**template.get("metadata", {}), "name": "probe", **metadata}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


class Cluster(Deployment):
    """It has the namespaces `weft`, `team` and `other`, which are restricted, and `default`."""

    def __init__(self, ipv6: bool = False) -> None:
        """With `ipv6`, Services and pods have no other addresses."""
        skip_without_hosts()
        super().__init__(lab=True, built=package())
        assert self.network
        self._network, self._ipv6 = self.network, ipv6
        self.share = package() / "share/weft"
        self.server_address = "fd77::1" if ipv6 else self.ip
        self.signing_key = self.folder / "accounts.key"
        self.server_ca = self.folder / "certificates/apiserver.crt"
        try:
            if ipv6:
                self.network.switch.configure("ip", "address add fd77::1/64 dev lab0 nodad")
            self._start_server()
            self._add_namespaces()
        except BaseException:
            self.close()
            raise

    def _start_server(self) -> None:
        token = secrets.token_hex(16)
        output("openssl", "genrsa", "-out", self.signing_key, "2048")
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.start([tool("etcd"), "--unsafe-no-fsync", f"--data-dir={self.folder}/etcd"])
        flags = {
            "etcd-servers": "http://127.0.0.1:2379",
            "bind-address": "::" if self._ipv6 else "0.0.0.0",
            "secure-port": 443,
            "advertise-address": self.server_address,
            "cert-dir": self.server_ca.parent,
            "token-auth-file": self.folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": ISSUER,
            "service-account-key-file": self.signing_key,
            "service-account-signing-key-file": self.signing_key,
            "service-cluster-ip-range": "fd96::/112" if self._ipv6 else "10.96.0.0/16",
            # No kubelet would ever say that a node is ready.
            "disable-admission-plugins": "TaintNodesByCondition",
        }
        words = [f"--{name}={value}" for name, value in flags.items()]
        self.server = Program(*self.start([tool("kube-apiserver"), *words]))
        cluster = {
            "server": "https://127.0.0.1",
            "certificate-authority": str(self.server_ca),
            "tls-server-name": "kubernetes",
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.folder / "config").write_text(json.dumps(config))
        self.env |= {"KUBECONFIG": str(self.folder / "config"), "HOME": str(self.folder)}
        # Each kubectl would take time from the server's start, which is slow on a busy machine.
        eventually(
            lambda: (
                "Serving securely" in self.server.log()
                and self.call("kubectl", "get", "--raw=/readyz").returncode == 0
            ),
            lambda: self.server.log()[-4000:],
            patience=300,
        )

    def _add_namespaces(self) -> None:
        def made(kind: str, **metadata: object) -> Manifest:
            return {"apiVersion": "v1", "kind": kind, "metadata": metadata}

        names = ["weft", "team", "other"]
        self.create(
            *(made("Namespace", name=name, labels=_RESTRICTED) for name in names),
            *(made("ServiceAccount", name="default", namespace=n) for n in [*names, "default"]),
        )

    def add_host(self) -> tuple[Host, str]:
        """A pod's network, and its address."""
        host = self._network.add_host("500M")
        if not self._ipv6:
            return host, host.address
        address = f"fd77::1:{len(self._network.hosts)}"
        host.configure("ip", "address flush dev lab0", f"address add {address}/64 dev lab0 nodad")
        return host, address

    def call(self, name: str, *words: str | Path) -> subprocess.CompletedProcess[str]:
        return self.run([tool(name), *words])

    def must(self, name: str, *words: str | Path) -> str:
        done = self.call(name, *words)
        if done.returncode != 0 or re.search("violate|unknown field", done.stderr):
            raise AssertionError(f"{name} {words}: {done.stderr}")
        return done.stdout

    def kubectl(self, *words: str | Path) -> str:
        return self.must("kubectl", *words)

    def install(self, *words: str, name: str = "weft", namespace: str = "weft") -> str:
        """Or upgrades. Returns the chart's notes."""
        chart = self.share / "chart"
        return self.must("helm", "upgrade", "--install", name, chart, "-n", namespace, *words)

    def fetch(self, namespace: str, *words: str) -> Manifest:
        return dict(json.loads(self.kubectl("-n", namespace, "get", *words, "-o", "json")))

    def file(self, manifest: Manifest) -> Path:
        path = self.folder / "manifest.json"
        path.write_text(json.dumps(manifest))
        return path

    def create(self, *manifests: Manifest) -> None:
        everything = {"apiVersion": "v1", "kind": "List", "items": manifests}
        self.kubectl("create", "--validate=false", "-f", self.file(everything))

    def would_create(self, namespace: str, *words: str | Path) -> list[Manifest]:
        """What the API server would store for `-f FILE` or `-k FOLDER`. Raises if it refuses."""
        return objects(
            self.kubectl("-n", namespace, "create", "--dry-run=server", "-ojson", *words)
        )

    def admit(self, namespace: str, template: Manifest, **metadata: object) -> Manifest:
        """The pod that this template would give. Raises unless it would be let in."""
        path = self.file(pod_of(template, **metadata))
        return self.would_create(namespace, "--validate=false", "-f", path)[0]

    def define(self, kinds: dict[str, str]) -> None:
        """Makes stand-ins, which accept any fields, for these kinds and their API versions."""
        schema = {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        }

        def definition(kind: str, group: str, version: str) -> Manifest:
            plural = f"{kind.lower()}s"
            spec = {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            }
            return {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"{plural}.{group}"},
                "spec": spec,
            }

        self.create(*(definition(kind, *api.split("/")) for kind, api in kinds.items()))
        self.kubectl("wait", "--for=condition=established", "crd", "--all")

    def define_operators(self) -> None:
        """Their own types if OPERATOR_CRDS has them, and otherwise stand-ins."""
        if OPERATOR_CRDS:
            self.kubectl("create", "-f", OPERATOR_CRDS)
            self.kubectl("wait", "--for=condition=established", "crd", "--all")
        else:
            self.define(_OPERATORS)
