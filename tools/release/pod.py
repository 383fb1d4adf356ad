"""Stands in for the kubelet: starts a pod's containers as the API server describes them."""

import base64
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from tools.lab.process import Program, eventually
from tools.release import container
from tools.release.cluster import Cluster, Manifest
from tools.release.tarball import scratch


class Pod:
    """On a host of its own. `root` is every container's image, and `hosts` its /etc/hosts."""

    def __init__(
        self, cluster: Cluster, root: Path, hosts: Path, workload: Manifest, index: int = 0
    ) -> None:
        self._cluster, self._root, self._hosts = cluster, root, hosts
        template = workload["spec"]["template"]
        self._spec, self._namespace = template["spec"], workload["metadata"]["namespace"]
        self.name = f"{workload['metadata']['name']}-{index}"
        self._fields = {
            "metadata.name": self.name,
            "spec.nodeName": f"node-of-{self.name}",
            "metadata.annotations['batch.kubernetes.io/job-completion-index']": str(index),
            **{f"metadata.labels['{k}']": v for k, v in template["metadata"]["labels"].items()},
        }
        assert cluster.network
        self.host = cluster.network.add_host("500M")
        self._volumes = {volume["name"]: self._volume(volume) for volume in self._spec["volumes"]}
        self.programs: dict[str, Program] = {}
        self.metrics = ""

    def start(self) -> None:
        """Returns once every container has started and passed its probes."""
        for spec in self._spec.get("initContainers", []):
            program = self._start(spec)
            if spec.get("restartPolicy") != "Always" and program.process.wait(60) != 0:
                raise AssertionError(program.log())
        for spec in self._spec["containers"]:
            self._start(spec)

    def execute(self, *words: str) -> subprocess.CompletedProcess[str]:
        """As `kubectl exec`."""
        return self._cluster.run(self._command(self._spec["containers"][0], words), host=self.host)

    def _volume(self, volume: Manifest) -> Path:
        folder = scratch()
        if "emptyDir" in volume:
            folder.chmod(0o777)
            return folder
        secret = volume["secret"]
        data = self._cluster.fetch(self._namespace, f"secret/{secret['secretName']}")["data"]
        for item in secret.get("items", [{"key": key, "path": key} for key in data]):
            (folder / item["path"]).write_bytes(base64.b64decode(data[item["key"]]))
            (folder / item["path"]).chmod(secret["defaultMode"])
        return folder

    def _command(self, spec: Manifest, words: Sequence[str]) -> list[str]:
        env: dict[str, str] = {}

        def expand(text: str) -> str:
            return re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], text)

        for entry in spec.get("env", []):
            field = entry.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
            env[entry["name"]] = self._fields[field] if field else expand(entry["value"])
        mounts = [container.Mount(self._hosts, "/etc/hosts")]
        for mount in spec["volumeMounts"]:
            source = self._volumes[mount["name"]]
            mounts.append(container.Mount(source, mount["mountPath"], mount.get("readOnly", False)))
        user = (self._spec["securityContext"] | spec["securityContext"])["runAsUser"]
        return container.command(self._root, user, [expand(word) for word in words], env, mounts)

    def _start(self, spec: Manifest) -> Program:
        command = self._command(spec, spec["command"] + spec.get("args", []))
        program = Program(*self._cluster.start(command, host=self.host))
        self.programs[spec["name"]] = program
        ports = {port["name"]: port["containerPort"] for port in spec.get("ports", [])}
        for kind in ["startupProbe", "readinessProbe", "livenessProbe"]:
            if probe := spec.get(kind, {}).get("httpGet"):
                self.metrics = f"{self.host.address}:{ports[probe['port']]}"
                self._await(probe["path"], program)
        return program

    def _await(self, path: str, program: Program) -> None:
        eventually(lambda: self._cluster.answers(self.metrics, path), program.log)
