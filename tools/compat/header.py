"""What a C compiler makes of a package's weft.h."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tools.release.tarball import output


def _numbers(text: str) -> Iterator[tuple[str, str]]:
    """The start of each line, and the C expression whose value ends it."""
    for name, body in re.findall(r"enum (weft_\w+) \{(.*?)\}", text, re.DOTALL):
        yield f"sizeof({name}) =", f"sizeof({name})"
        for constant in re.findall(r"(?:^|,)\s*(\w+)", body):
            yield f"{name} {constant} =", constant
    for name, body in re.findall(r"struct (weft_\w+) \{(.*?)\}", text, re.DOTALL):
        # A struct may grow at its end, since it starts with a version.
        yield f"sizeof({name}) >=", f"sizeof({name})"
        for kind, field in re.findall(r"\s*([^;]*?)\s*(\w+)(?:\[[^;]*\])?;", body):
            yield f"{name}.{field}: {kind} at", f"offsetof({name}, {field})"
    yield "WEFT_CONFIG_VERSION >=", "WEFT_CONFIG_VERSION"


def declarations(package: Path) -> Iterator[str]:
    header = package / "include/weft.h"
    text = output("gcc", "-E", "-P", header)
    prints = "".join(f'printf("{start} %ld\\n", (long){end});' for start, end in _numbers(text))
    source = f'#include <stdio.h>\n#include "{header}"\nint main(void) {{ {prints} }}'
    with tempfile.TemporaryDirectory() as folder:
        # -aux-info writes each prototype in one form, without its parameters' names.
        output("gcc", "-std=c99", "-aux-info", "prototypes", "-xc", "-", input=source, cwd=folder)
        yield from output(f"{folder}/a.out").splitlines()
        yield from re.findall(r"weft\.h:.* extern (.*);", Path(folder, "prototypes").read_text())
    yield from re.findall(r"^typedef [^{\n]*weft_\w+(?=;)", text, re.MULTILINE)
    yield from re.findall(r"#define WEFT_\w*[^_\W]\b", output("gcc", "-E", "-dM", header))
