"""The checks of behaviour. Each returns what it saw, or raises LabError. They may run at once."""

import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from functools import partial
from xml.etree import ElementTree

from tools.gpu.job import NET_ONLY, SOCKETS, Setup, TorchJob
from tools.lab.deployment import JOB, RAW
from tools.lab.network import LabError

Check = Callable[[Setup, str], str]

# After any error PyTorch sleeps for four times this, a minute by default, before it exits.
QUICK_EXIT = {"TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "10"}
_DIRECT = ("AllReduce", "AllGather", "ReduceScatter")


def expect(condition: bool, complaint: str) -> None:
    if not condition:
        raise LabError(complaint)


def _topology_with_nvswitch(setup: Setup, name: str) -> str:
    """NCCL allows CollNetDirect only behind an NVSwitch, so add one to this machine's topology."""
    with TorchJob(setup, f"{name} topology") as job:
        path = job.folder / "topology.xml"
        job.launch("obey", 1, {**SOCKETS, "NCCL_TOPO_DUMP_FILE": str(path)})
        job.seconds("enter")
    tree = ElementTree.parse(path)
    for parent in list(tree.iter()):
        for nic in parent.findall("nic"):
            parent.remove(nic)
        if parent.tag == "gpu":
            link = {"target": "fffffff:ffff:ff", "count": "18", "tclass": "0x068000"}
            ElementTree.SubElement(parent, "nvlink", link)
    # NCCL's parser refuses the space in "<a />".
    path.write_text(ElementTree.tostring(tree.getroot(), "unicode").replace(" />", "/>"))
    return str(path)


def _exact(path: str, size: int, setup: Setup, name: str) -> str:
    if path == "CollNetChain":
        env = {"WEFT_COLLNET": "always"}
        proof = ["AllReduce: 4 Bytes -> Algo COLLNET_CHAIN"]
    elif path == "CollNetDirect":
        env = {
            "WEFT_COLLNET": "always",
            "NCCL_ALGO": ";".join(f"{function}:{path}" for function in _DIRECT),
            "NCCL_TOPO_FILE": _topology_with_nvswitch(setup, name),
        }
        proof = [f"{function}: 4000 Bytes -> Algo COLLNET_DIRECT" for function in _DIRECT]
    else:
        env = {**NET_ONLY, "NCCL_PROTO": path}
        proof = [f"proto {path.upper()} channel"]
    collnet = path.startswith("CollNet")
    with TorchJob(setup, name) as job:
        job.launch("exact", size, env, reducers=2 if collnet and size == 4 else 0)
        reports = job.reports()
        wrong = sorted({case for report in reports for case in report["wrong"]})
        expect(not wrong, f"wrong results: {wrong}")
        for line in [*proof, "via NET/weft/"]:
            expect(line in job.nccl_log(), f"NCCL's log lacks {line!r}")
        calls = job.metric(job.pod, "weft_proxy_steps_total", 'state="done"')
        sent = job.metric(job.pod, "weft_bytes_total", 'dir="sent"')
        expect(sent > 0 and (calls > 0) == collnet, f"{calls:g} CollNet calls, {sent:g} bytes")
    cases = sum(report["cases"] for report in reports)
    return f"{cases} results exact; {calls:.0f} CollNet calls, {sent / 2**20:.0f} MiB sent"


def compare_losses(ours: Mapping[str, list[float]], theirs: Mapping[str, list[float]]) -> str:
    findings = []
    for kind, losses in ours.items():
        gap = max(abs(a / b - 1) for a, b in zip(losses, theirs[kind], strict=True))
        findings.append(f"{kind} loss {losses[0]:.3f} to {losses[-1]:.3f}, within {gap:.0e}")
        expect(gap < 1e-3 and losses[-1] < losses[0] / 2, findings[-1])
    return "; ".join(findings)


def _train(setup: Setup, name: str) -> str:
    size = 3
    with TorchJob(setup, name) as weft, TorchJob(setup, f"{name} sockets") as sockets:
        weft.launch("train", size, {}, reducers=2)
        sockets.launch("train", size, SOCKETS)
        ours, theirs = weft.reports()[0], sockets.reports()[0]
        expect("Algo COLLNET_CHAIN" in weft.nccl_log(), "the tuner never chose CollNet")
        steps = weft.metric(weft.pod, "weft_steps_total")
    expect(steps == size * sum(map(len, ours.values())), f"{steps:g} steps were counted")
    return f"{compare_losses(ours, theirs)} of NCCL's sockets"


def _reducer_kill(setup: Setup, name: str) -> str:
    with TorchJob(setup, name) as job:
        job.launch("obey", 3, RAW, reducers=2, rate="1G")
        usual = [job.seconds("step") for _ in range(3)][-1]
        job.order("step")
        time.sleep(usual / 2)
        job.fleet[0].kill()
        stalled = max(report["seconds"] for report in job.reports())
        job.seconds("step")
        job.order("weights")
        expect(len({report["seconds"] for report in job.reports()}) == 1, "the weights differ")
        job.seconds("allreduce")
        expect(job.metric(job.pod, "weft_fallback_total") == 3, "no reducer was lost")
    return f"a DDP step of {usual:.2f} s took {stalled:.2f} s with the kill; the weights agree"


def await_verdict(job: TorchJob, verdict: str, rank: int, patience: float = 30) -> float:
    """Returns the seconds until `weftctl why` gave it, for that rank alone."""
    start = time.monotonic()
    while True:
        answer = job.ask("why", JOB)
        seconds = time.monotonic() - start
        if answer.get("verdict") == verdict and answer.get("ranks") == [rank]:
            return seconds
        expect(seconds < patience, f"expected rank {rank} {verdict}, but why says {answer}")
        time.sleep(0.2)


def _faults(env: dict[str, str], setup: Setup, name: str) -> str:
    with TorchJob(setup, name) as job:
        job.launch("obey", 4, {**env, **QUICK_EXIT})
        job.seconds("shuffle")
        job.seconds("allreduce")

        job.order("enter", [0, 1, 3])
        late = await_verdict(job, "late", 2)
        job.order("enter", [2])
        job.reports()

        job.ranks[1].signal(signal.SIGSTOP)
        job.order("enter")
        frozen = await_verdict(job, "frozen", 1)
        job.ranks[1].signal(signal.SIGCONT)
        job.reports()

        job.order("enter", [0, 1, 2])
        time.sleep(1)
        job.ranks[3].kill()
        start = time.monotonic()
        try:
            statuses = [rank.process.wait(30) for rank in job.ranks]
        except subprocess.TimeoutExpired:
            raise LabError("ranks still run 30 s after one was killed") from None
        seconds = time.monotonic() - start
        failed = f"the others exited {seconds:.1f} s after a kill"
        expect(all(statuses) and seconds < 5, f"{failed}, with {statuses}")
        await_verdict(job, "dead", 3)
    return f"rank 2 late after {late:.1f} s; rank 1 frozen after {frozen:.1f} s; {failed}"


def _churn(setup: Setup, name: str) -> str:
    with TorchJob(setup, name) as weft, TorchJob(setup, f"{name} sockets") as sockets:
        weft.launch("churn", 2, {"WEFT_COLLNET": "always"})
        sockets.launch("churn", 2, SOCKETS)
        ours, theirs = weft.reports()[0], sockets.reports()[0]
        uses = weft.nccl_log().count("Algo COLLNET_CHAIN")
    expect(uses >= 50, f"only {uses} communicators used CollNet")
    growth = f"growth over 50 communicators: {ours}; on NCCL's sockets: {theirs}"
    # The allocator's own slack is a few MiB. One leaked group would be 4 MiB or more a cycle.
    slack = {"resident_mib": 16}
    expect(all(ours[key] <= max(0, theirs[key]) + slack.get(key, 0) for key in ours), growth)
    return growth


CHECKS: dict[str, Check] = {
    **{
        f"exact {path} {size}": partial(_exact, path, size)
        for path in ("LL", "LL128", "Simple", "CollNetChain", "CollNetDirect")
        for size in (2, 3, 4)
    },
    "train": _train,
    "train reducer kill": _reducer_kill,
    "faults net": partial(_faults, NET_ONLY),
    "faults CollNet": partial(_faults, {}),
    "churn": _churn,
}
