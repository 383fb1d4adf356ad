"""What a package offers before any service runs. Each function gives the lines of one list."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tools.release.tarball import output

_PRIVATE = r"lib/weft/|share/weft/(licences|docs|chart/templates)/"


def paths(package: Path) -> Iterator[str]:
    names = (str(path.relative_to(package)) for path in package.rglob("*") if path.is_file())
    return (name for name in names if not re.match(_PRIVATE, name))


def symbols(package: Path) -> Iterator[str]:
    for library in package.glob("lib/*.so"):
        for line in output("nm", "--dynamic", "--defined-only", library).splitlines():
            yield f"{library.name} {line.split()[-1]}"


def flags(package: Path) -> Iterator[str]:
    def of(program: Path, *verb: str) -> Iterator[str]:
        command, text = " ".join([program.name, *verb]), output(program, *verb, "--help")
        yield command
        # Deeper lines continue a description, which may name another command's flags.
        for names in re.findall(r"^ {2,10}(-[\w-]+(?:, +-[\w-]+)*)", text, re.MULTILINE):
            yield from (f"{command} {name}" for name in re.split(", +", names))
        verbs = text.partition("SUBCOMMANDS:")[2].partition("Examples:")[0]
        for name in re.findall(r"^  (\w\S*)", verbs, re.MULTILINE):
            yield from of(program, *verb, name)

    for program in package.glob("bin/*"):
        yield from of(program)


def variables(package: Path) -> set[str]:
    """The names in weftctl's text that it does not warn of as unknown."""
    weftctl = package / "bin/weftctl"
    names = {name.decode() for name in re.findall(rb"WEFT_[A-Z0-9_]+", weftctl.read_bytes())}
    env = dict.fromkeys([*names, "WEFT_NONESUCH"], "")
    done = subprocess.run([weftctl, "--version"], env=env, capture_output=True, text=True)
    unknown = set(re.findall(r"unknown variable (\w+)", done.stderr))
    if "WEFT_NONESUCH" not in unknown:
        raise AssertionError(f"weftctl does not warn of an unknown variable: {done.stderr}")
    return names - unknown


def protos(package: Path) -> Iterator[str]:
    for path in package.glob("share/weft/proto/**/*.proto"):
        text = " ".join(re.sub(r"//.*", "", path.read_text()).split())
        scope = re.findall(r"package ([\w.]+);", text)
        for statement, end in re.findall(r" ?([^{};]*?) ?([{};])", text):
            if end == "}":
                scope.pop()
            elif statement.startswith("rpc ") or (end == ";" and re.search(r"= \d", statement)):
                yield f"{'.'.join(filter(None, scope))}: {statement}"
            if end == "{":
                named = statement.startswith(("message ", "enum ", "service "))
                scope.append(statement.split()[1] if named else "")


def chart(package: Path) -> Iterator[str]:
    """From the schema, which refuses any other value."""

    def of(schema: dict[str, Any], prefix: str) -> Iterator[str]:
        for name, value in schema.get("properties", {}).items():
            yield prefix + name
            yield from (f"{prefix}{name}={choice}" for choice in value.get("enum", []))
            yield from of(value, f"{prefix}{name}.")

    return of(json.loads((package / "share/weft/chart/values.schema.json").read_text()), "")
