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
    """On a host of its own. `hosts` is its /etc/hosts.

    `image` stands for Weft's image, and `plain` for any other.
    """

    def __init__(
        self, cluster: Cluster, manifest: Manifest, image: Path, plain: Path, hosts: Path
    ) -> None:
        self._cluster, self._image, self._plain, self._hosts = cluster, image, plain, hosts
        self.manifest, self._spec = manifest, manifest["spec"]
        metadata = manifest["metadata"]
        self.name, self.namespace = metadata["name"], metadata["namespace"]
        self._fields = {"metadata.name": self.name, "spec.nodeName": self._spec["nodeName"]}
        for kind in ["labels", "annotations"]:
            for key, value in metadata.get(kind, {}).items():
                self._fields[f"metadata.{kind}['{key}']"] = value
        self.host, self.address = cluster.add_host()
        self.volumes = {
            volume["name"]: self._volume(volume) for volume in self._spec.get("volumes", [])
        }
        self.programs: dict[str, Program] = {}
        self.metrics = ""

    def initialize(self) -> None:
        """Runs the init containers, and leaves the sidecars among them running."""
        for spec in self._spec.get("initContainers", []):
            program = self._start(spec)
            if spec.get("restartPolicy") != "Always" and program.process.wait(60) != 0:
                raise AssertionError(program.log())

    def start_containers(self, ready: bool = True) -> None:
        """Returns once they have passed their probes; without `ready`, all but for readiness."""
        for spec in self._spec["containers"]:
            self._start(spec, ready)

    def start(self) -> None:
        self.initialize()
        self.start_containers()

    def execute(self, *words: str, **env: str) -> subprocess.CompletedProcess[str]:
        """As `kubectl exec`."""
        command = self._command(self._spec["containers"][0], words, **env)
        return self._cluster.run(command, host=self.host)

    def token(self, *flags: str) -> str:
        """A new token for its account, which lasts no longer than the pod."""
        account = self._spec["serviceAccountName"]
        bound = ["--bound-object-kind=Pod", f"--bound-object-name={self.name}"]
        words = ["-n", self.namespace, "create", "token", account, *bound, *flags]
        return self._cluster.kubectl(*words).strip()

    def _volume(self, volume: Manifest) -> Path:
        folder = scratch()
        (kind,) = volume.keys() - {"name"}
        if kind == "emptyDir":
            folder.chmod(0o777)
            return folder
        for source in volume[kind].get("sources", [{kind: volume[kind]}]):
            for name, data in self._files(*source.keys(), *source.values()).items():
                (folder / name).write_bytes(data)
                (folder / name).chmod(volume[kind]["defaultMode"])
        return folder

    def _files(self, kind: str, source: Manifest) -> dict[str, bytes]:
        if kind == "serviceAccountToken":
            audience = [f"--audience={source['audience']}"] if "audience" in source else []
            token = self.token(f"--duration={source['expirationSeconds']}s", *audience)
            return {source["path"]: token.encode()}
        if kind == "downwardAPI":
            fields = {**self._fields, "metadata.namespace": self.namespace}
            return {i["path"]: fields[i["fieldRef"]["fieldPath"]].encode() for i in source["items"]}
        name = source.get("secretName") or source["name"]
        data = self._cluster.fetch(self.namespace, f"{kind.lower()}/{name}")["data"]
        items = source.get("items", [{"key": key, "path": key} for key in data])
        if kind == "secret":
            return {item["path"]: base64.b64decode(data[item["key"]]) for item in items}
        return {item["path"]: data[item["key"]].encode() for item in items}

    def _command(self, spec: Manifest, words: Sequence[str], **more: str) -> list[str]:
        env: dict[str, str] = {}

        def expand(text: str) -> str:
            return re.sub(r"\$\((\w+)\)", lambda match: env[match[1]], text)

        for entry in spec.get("env", []):
            field = entry.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
            env[entry["name"]] = self._fields[field] if field else expand(entry.get("value", ""))
        mounts = [container.Mount(self._hosts, "/etc/hosts")]
        for mount in spec.get("volumeMounts", []):
            source = self.volumes[mount["name"]]
            mounts.append(container.Mount(source, mount["mountPath"], mount.get("readOnly", False)))
        user = (self._spec["securityContext"] | spec["securityContext"])["runAsUser"]
        root = self._image if spec["image"].startswith("weft:") else self._plain
        return container.command(root, user, [expand(word) for word in words], env | more, mounts)

    def _start(self, spec: Manifest, ready: bool = True) -> Program:
        command = self._command(spec, spec["command"] + spec.get("args", []))
        program = Program(*self._cluster.start(command, host=self.host))
        self.programs[spec["name"]] = program
        ports = {port["name"]: port["containerPort"] for port in spec.get("ports", [])}
        address = f"[{self.address}]" if ":" in self.address else self.address
        for kind in ["startupProbe", "livenessProbe", *(["readinessProbe"] if ready else [])]:
            if probe := spec.get(kind, {}).get("httpGet"):
                self.metrics = f"{address}:{ports[probe['port']]}"
                self._await(probe["path"], program)
        return program

    def _await(self, path: str, program: Program) -> None:
        eventually(lambda: self._cluster.answers(self.metrics, path), program.log)
