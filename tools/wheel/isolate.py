"""Makes a package's bundled libraries invisible to the rest of a Python process, and it to them.

The loader matches libraries and symbols by name. A trainer brings its own libstdc++, abseil,
protobuf, gRPC and OpenSSL, and whichever copy came first would serve both sides. So every bundled
library and every symbol that one defines gets a name that nobody else has.
"""

import re
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tools.wheel import versions

# package.sh has renamed these, and libweft looks their symbols up by name.
_FABRIC = re.compile(r"libweft-(fabric|ibverbs|efa|rdmacm|nl-).*")
_LINKERS_OWN = {"__bss_start", "_edata", "_end", "_init", "_fini"}


@dataclass(frozen=True)
class Toolchain:
    prefix: Path  # Of third_party/env/build.yml.

    def _run(self, program: str, *words: str | Path) -> list[str]:
        command = [self.prefix / "bin" / program, *words]
        return subprocess.check_output(command, text=True).splitlines()

    def patchelf(self, *words: str | Path) -> list[str]:
        return self._run("patchelf", *words)

    def symbols(self, which: str, files: Iterable[Path]) -> set[str]:
        """Each is NAME or NAME@VERSION. `which` is "defined" or "undefined"."""
        rows = self._run("x86_64-conda-linux-gnu-nm", "--dynamic", f"--{which}-only", *files)
        words = (row.split() for row in rows if not row.endswith(":"))
        return {row[-1] for row in words if row and row[-2] != "A"}


def isolate(package: Path, tools: Toolchain, mark: str) -> None:
    """Changes `package` in place. `mark` sets it apart from other releases of Weft too."""
    bundled = sorted(package.glob("lib/weft/*"))
    files = [*package.glob("bin/*"), *package.glob("lib/*.so"), *bundled]
    foreign = [file for file in bundled if not _FABRIC.fullmatch(file.name)]
    names = {
        file.name: f"lib{mark}-{file.name.removeprefix('lib').removeprefix('weft-')}"
        for file in foreign
    }
    defined = {symbol.partition("@")[0] for symbol in tools.symbols("defined", foreign)}
    imported = tools.symbols("undefined", files)
    from_glibc = {symbol.partition("@")[0] for symbol in imported if "@GLIBC_" in symbol}
    private = sorted(defined - from_glibc - _LINKERS_OWN)

    with tempfile.NamedTemporaryFile("w") as table:
        # As a suffix, it leaves C++ names readable in a backtrace.
        table.writelines(f"{symbol} {symbol}.{mark}\n" for symbol in private)
        table.flush()
        for file in files:
            versions.make_private(file)
            tools.patchelf("--rename-dynamic-symbols", table.name, file)
            needed = [name for name in tools.patchelf("--print-needed", file) if name in names]
            edits = [word for name in needed for word in ("--replace-needed", name, names[name])]
            if edits:
                tools.patchelf(*edits, file)
    for file in foreign:
        tools.patchelf("--set-soname", names[file.name], file)
        file.rename(file.with_name(names[file.name]))
