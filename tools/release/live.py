"""The chart at work: real controllers make and schedule its pods, and `Pod` runs them."""

import atexit
import json
import subprocess
from functools import cache
from pathlib import Path

from tools.lab.process import eventually
from tools.release.cluster import Cluster, Manifest, pod_of
from tools.release.pod import Pod
from tools.release.tarball import minimal_root, scratch, tool, unpack

NODES = ["node-a", "node-b"]
_CONTROLLERS = [
    "deployment-controller",
    "job-controller",
    "replicaset-controller",
    "root-ca-certificate-publisher-controller",
]


@cache
def _roots() -> tuple[Path, Path]:
    image, plain = minimal_root(), minimal_root()
    unpack(image / "opt")
    return image, plain


class LiveCluster(Cluster):
    """Has two nodes, and the release `weft`, whose webhook and coordinator run."""

    def __init__(self, *values: str, ipv6: bool = False) -> None:
        self._roots = _roots()
        super().__init__(ipv6)
        self._hosts = scratch() / "hosts"
        self._hosts.write_text(
            f"127.0.0.1 localhost\n{self.server_address} kubernetes.default.svc\n"
        )
        try:
            self._start_controllers()
            self.install(*(f"--set={value}" for value in values))
            self.hello = self.would_create("team", "-f", self.share / "examples/job.yaml")[0]
            self.webhook = self.serve("webhook", "weft-webhook")
            self.coordinator_pod = self.serve("coordinator", "weft")
        except BaseException:
            self.close()
            raise

    def _start_controllers(self) -> None:
        room = {"cpu": "1000", "memory": "1000Gi", "pods": "1000"}
        self.create(
            *(
                {
                    "apiVersion": "v1",
                    "kind": "Node",
                    "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
                    "status": {"capacity": room},
                }
                for name in NODES
            )
        )
        flags = [f"--kubeconfig={self.env['KUBECONFIG']}", "--leader-elect=false"]
        flags += ["--secure-port=0"]
        own = [f"--controllers={','.join(_CONTROLLERS)}", f"--root-ca-file={self.server_ca}"]
        self.start([tool("kube-controller-manager"), *flags, *own])
        self.start([tool("kube-scheduler"), *flags])

    def scheduled(self, namespace: str, selector: str, count: int) -> list[Manifest]:
        """Waits until that many pods have a node."""

        def pods() -> list[Manifest]:
            words = ["pods", "-l", selector, "--field-selector=spec.nodeName!="]
            found = list(self.fetch(namespace, *words)["items"])
            return found if len(found) >= count else []

        return eventually(pods, lambda: self.kubectl("-n", namespace, "get", "events"), 120)

    def pod(self, manifest: Manifest) -> Pod:
        return Pod(self, manifest, *self._roots, self._hosts)

    def component(self, name: str, namespace: str = "weft") -> Pod:
        """The first pod of one of the chart's Deployments, not yet started."""
        return self.pod(self.scheduled(namespace, f"app.kubernetes.io/component={name}", 1)[0])

    def serve(self, component: str, service: str, namespace: str = "weft") -> Pod:
        """Starts a pod, and gives it the Service's name and address, as DNS and kube-proxy do."""
        pod = self.component(component, namespace)
        spec = self.fetch(namespace, f"service/{service}")["spec"]
        assert spec["selector"].items() <= pod.manifest["metadata"]["labels"].items()
        ports = {
            p["name"]: p["containerPort"] for p in pod.manifest["spec"]["containers"][0]["ports"]
        }
        assert all(ports[port["targetPort"]] == port["port"] for port in spec["ports"])
        pod.host.configure("ip", f"address add {spec['clusterIP']} dev lo")
        self._network.switch.configure("ip", f"route replace {spec['clusterIP']} via {pod.address}")
        with self._hosts.open("a") as hosts:
            hosts.write(f"{pod.address} {service}.{namespace}.svc\n")
        pod.start()
        return pod

    def template(self) -> Manifest:
        """A copy of the pod of examples/job.yaml, with only its own label."""
        spec = json.loads(json.dumps(self.hello["spec"]["template"]["spec"]))
        return {"metadata": {"labels": {"weft-job": "true"}}, "spec": spec}

    def submit(self, namespace: str, name: str, size: int, *flags: str) -> None:
        """Makes a Job of that pod. `flags` replace weft-bench's."""
        template = self.template()
        (trainer,) = template["spec"]["containers"]
        trainer["command"][1:] = flags
        (world,) = (entry for entry in trainer["env"] if entry["name"] == "WORLD_SIZE")
        world["value"] = str(size)
        spec = {"completionMode": "Indexed", "completions": size, "parallelism": size}
        metadata = {"name": name, "namespace": namespace}
        job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata}
        self.create({**job, "spec": {**spec, "template": template}})

    def run_job(self, namespace: str, name: str, size: int) -> list[Pod]:
        """Starts the pods that the Job controller makes for it, in the order of their ranks."""
        manifests = self.scheduled(namespace, f"batch.kubernetes.io/job-name={name}", size)
        pods = [self.pod(manifest) for manifest in manifests]
        for pod in pods:
            pod.start()
        return pods

    def idle_pod(self, namespace: str, name: str) -> Pod:
        """A labelled pod whose trainer does not run, for `execute`."""
        template = self.template()
        template["metadata"]["labels"]["idle"] = name
        index = {"batch.kubernetes.io/job-completion-index": "0"}
        self.create(pod_of(template, name=name, namespace=namespace, annotations=index))
        pod = self.pod(*self.scheduled(namespace, f"idle={name}", 1))
        pod.initialize()
        return pod

    def weftctl(self, *words: str) -> subprocess.CompletedProcess[str]:
        """In the coordinator's pod, with the operator's token."""
        return self.coordinator_pod.execute("weftctl", *words)

    def await_verdict(self, job: str, verdict: str) -> None:
        eventually(
            lambda: f'"{verdict}"' in self.weftctl("why", job, "--json").stdout,
            lambda: self.weftctl("why", job),
        )


@cache
def shared() -> LiveCluster:
    """With the chart's defaults. It takes seconds to start, so tests leave it as they found it."""
    cluster = LiveCluster()
    atexit.register(cluster.close)
    return cluster
