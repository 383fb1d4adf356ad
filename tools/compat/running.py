"""What a package's programs print and export while a job runs."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from tools.lab.deployment import JOB, Deployment
from tools.lab.process import Service, tell
from tools.lab.programs import WEFT_BENCH

_QUERIES = [
    "jobs",
    "status",
    "top --count=1",
    "why",
    "events",
    "dump",
    "lanes",
    "reducers",
    "version",
    "doctor",
    "plan --nodes=4",
    "probe",
]
# Fields that are there or not by the moment. The list of protos has them.
_FLEETING = {"silent", "waited", "seconds", "tens", "frozen_ago", "digests"}
# Maps whose keys come and go.
_MAPS = (".raw_bytes", ".paths")
# Labels whose values Weft chooses, and that a counter always has all of.
_ENUMERATED = {"dir", "kind", "lane", "path", "reason", "state", "what"}


def _fields(value: object, path: str = "") -> Iterator[str]:
    if isinstance(value, dict) and path.endswith(_MAPS):
        yield f"{path}: map"
    elif isinstance(value, dict):
        for name, part in value.items():
            if not (path.endswith("groups[]") and name in _FLEETING):
                yield from _fields(part, f"{path}.{name}")
    elif isinstance(value, list):
        yield f"{path}: array"
        for part in value:
            yield from _fields(part, f"{path}[]")
    elif value is not None:
        kinds: dict[type, str] = {str: "string", bool: "boolean"}
        # Protobuf quotes a 64-bit number if it is large, as these random ones nearly always are.
        random = path.endswith((".id", ".incarnation", ".group"))
        yield path if random else f"{path}: {kinds.get(type(value), 'number')}"


def _ask(site: Deployment, weftctl: Path, *words: str) -> set[str]:
    """The JSON fields in the answer, with their types."""
    done = site.run([weftctl, *words, "--json"])
    # `why` and `doctor` exit with 1 when they find fault.
    if done.returncode not in (0, int(words[0] in ("why", "doctor"))):
        raise AssertionError(f"weftctl {' '.join(words)}: {done.stderr}")
    answers = map(json.loads, done.stdout.splitlines() if words[0] == "events" else [done.stdout])
    return {f"weftctl {words[0]} {field}" for answer in answers for field in _fields(answer)}


def _series(role: str, text: str) -> Iterator[str]:
    for name, kind in re.findall(r"^# TYPE (weft_\w+) (\w+)", text, re.MULTILINE):
        yield f"{role} {name}: {kind}"
        for labels in re.findall(rf"^{name}(?:_count)?\{{(.*)\}}", text, re.MULTILINE):
            for label, value in re.findall(r'(\w+)="(.*?)"', labels):
                fixed = kind == "counter" and label in _ENUMERATED
                yield f"{role} {name}{{{label}={value}}}" if fixed else f"{role} {name}{{{label}}}"


def observe(site: Deployment, weftctl: Path) -> dict[str, set[str]]:
    """Runs a job on `site`, and uses each of the verbs of `weftctl` on it."""
    # A probe needs two pods.
    site.sidecar(env={"WEFT_POD": "spare", "WEFT_SIDECAR": str(site.folder / "spare")})
    services: dict[str, Service] = {
        "coordinator": site.coordinator,
        "sidecar": site.sidecar("--per-peer"),
        "reducer": site.reducer("r", "--metrics", "127.0.0.1:0"),
    }
    # Some series and fields exist only when a rank is at fault.
    for index, rank in enumerate(site.job(3, {"WEFT_LANES": "fabric"})):
        tell([rank], "train", count=65536, sleep=0.05 if index == 1 else 0)
    site.verdict("slow", [1])
    metrics = {
        line
        for role, service in services.items()
        for line in _series(role, site.get(service.address("metrics"), "/metrics"))
    }
    (site.folder / "job-key").write_text("k" * 32)
    commands = [query.split() for query in _QUERIES]
    # Release 1 has no such verb, and its services no such answer.
    if any(".gain." in field for field in _ask(site, weftctl, "status")):
        commands.append(["gain"])
    commands += [["status", f"--sidecar={site.socket}"], ["token", JOB, f"--tokens={site.folder}"]]
    commands += [["drain", "r"], ["abort", JOB, "--reason=done"]]
    fields = {field for words in commands for field in _ask(site, weftctl, *words)}

    bench = [str(site.locate(WEFT_BENCH)), "--json", "--sizes=8", "-n1", "--batches=1"]
    done = site.run([weftctl, "run", "-n1", "--", *bench])
    if done.returncode != 0:
        raise AssertionError(done.stderr)
    fields |= {f"weft-bench {field}" for field in _fields(json.loads(done.stdout))}
    return {"json": fields, "metrics": metrics}
