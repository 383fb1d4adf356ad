"""A real kube-apiserver and etcd, on the loopback of a namespace. Nothing runs its pods."""

import json
import re
import secrets
import subprocess
from pathlib import Path
from typing import Any

from tools.dev import workspace
from tools.e2e.fixture import skip_without_hosts
from tools.lab.deployment import Deployment
from tools.lab.process import Program, eventually
from tools.release.tarball import output, package, tool

Manifest = dict[str, Any]

_RESTRICTED = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ["enforce", "warn"]]


class Cluster(Deployment):
    """It has the namespaces `weft` and `team`, both restricted."""

    def __init__(self) -> None:
        skip_without_hosts()
        super().__init__(lab=True, built=workspace.bazel_bin())
        self.share = package() / "share/weft"
        try:
            self._start_server()
        except BaseException:
            self.close()
            raise

    def _start_server(self) -> None:
        token, key = secrets.token_hex(16), self.folder / "accounts.key"
        output("openssl", "genrsa", "-out", key, "2048")
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        self.start([tool("etcd"), f"--data-dir={self.folder}/etcd"])
        flags = {
            "etcd-servers": "http://127.0.0.1:2379",
            "bind-address": "127.0.0.1",
            "advertise-address": self.ip,
            "cert-dir": self.folder / "certificates",
            "token-auth-file": self.folder / "tokens.csv",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.96.0.0/16",
            # No controller is there to make the default accounts.
            "disable-admission-plugins": "ServiceAccount",
        }
        words = [f"--{name}={value}" for name, value in flags.items()]
        server = Program(*self.start([tool("kube-apiserver"), *words]))
        cluster = {
            "server": "https://127.0.0.1:6443",
            "certificate-authority": f"{flags['cert-dir']}/apiserver.crt",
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
        eventually(lambda: self.call("kubectl", "get", "--raw=/readyz").returncode == 0, server.log)
        for namespace in ["weft", "team"]:
            self.kubectl("create", "namespace", namespace)
            self.kubectl("label", "namespace", namespace, *_RESTRICTED)

    def call(self, name: str, *words: str | Path) -> subprocess.CompletedProcess[str]:
        return self.run([tool(name), *words])

    def must(self, name: str, *words: str | Path) -> str:
        done = self.call(name, *words)
        if done.returncode != 0 or re.search("violate|unknown field", done.stderr):
            raise AssertionError(f"{name} {words}: {done.stderr}")
        return done.stdout

    def kubectl(self, *words: str | Path) -> str:
        return self.must("kubectl", *words)

    def install(self, *words: str) -> None:
        self.must(
            "helm", "upgrade", "--install", "weft", self.share / "chart", "-n", "weft", *words
        )

    def fetch(self, namespace: str, name: str) -> Manifest:
        return dict(json.loads(self.kubectl("-n", namespace, "get", name, "-o", "json")))

    def file(self, manifest: Manifest) -> Path:
        path = self.folder / "manifest.json"
        path.write_text(json.dumps(manifest))
        return path

    def admit(self, namespace: str, template: Manifest) -> None:
        """Raises unless a pod of this template would be let in."""
        metadata = {**template.get("metadata", {}), "name": "probe"}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}
        self.kubectl("-n", namespace, "create", "--dry-run=server", "-f", self.file(pod))

    def define(self, group: str, version: str, *kinds: str) -> None:
        """Makes stand-ins for an operator's types, which accept any fields."""
        schema = {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        }
        for kind in kinds:
            plural = f"{kind.lower()}s"
            spec = {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
            }
            definition = {
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                "metadata": {"name": f"{plural}.{group}"},
                "spec": spec,
            }
            self.kubectl("create", "-f", self.file(definition))
            self.kubectl("wait", "--for=condition=established", f"crd/{plural}.{group}")
