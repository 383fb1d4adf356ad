"""Lists what users of a package rely on, one file for each kind. Each release's are frozen."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path

from tools.compat import files, header, running
from tools.lab import programs
from tools.lab.deployment import Deployment

RELEASES = sorted(Path(__file__).parent.glob("release*"))
STATIC: dict[str, Callable[[Path], Iterable[str]]] = {
    "chart": files.chart,
    "flags": files.flags,
    "header": header.declarations,
    "paths": files.paths,
    "protos": files.protos,
    "symbols": files.symbols,
    "variables": files.variables,
}


def observe(package: Path) -> dict[str, set[str]]:
    with Deployment(built=package) as site:
        return running.observe(site, package / "bin/weftctl")


def missing(listed: Iterable[str], found: Iterable[str]) -> list[str]:
    """The listed lines that were not found. One that ends in `>= N` allows a larger N."""
    lines = set(found)
    sizes = dict(line.split(" >= ") for line in lines if " >= " in line)

    def kept(line: str) -> bool:
        name, _, least = line.partition(" >= ")
        return int(sizes[name]) >= int(least) if name in sizes else line in lines

    return [line for line in listed if not kept(line)]


def require(release: Path, kind: str, found: Iterable[str]) -> None:
    """Raises unless `found` has all of the list in that one of RELEASES."""
    if lost := missing((release / f"{kind}.txt").read_text().splitlines(), found):
        raise AssertionError("\n  ".join([f"missing, of {release.name}/{kind}.txt:", *lost]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tools.compat.surface", description=__doc__)
    parser.add_argument("package", type=programs.package, help="such as dist/weft")
    parser.add_argument("folder", type=Path, help="where the lists go")
    arguments = parser.parse_args()
    package = arguments.package
    lists = {kind: set(read(package)) for kind, read in STATIC.items()} | observe(package)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for kind, lines in lists.items():
        (arguments.folder / f"{kind}.txt").write_text("\n".join(sorted(lines)) + "\n")


if __name__ == "__main__":
    main()
