"""The pinned environments and Bazel's outputs, for scripts that `./dev` starts at the root."""

import subprocess
import sys
from functools import cache
from pathlib import Path


def _output(*command: str) -> str:
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.returncode)  # The command has said why.
    return done.stdout.strip()


@cache
def env_prefix(name: str) -> Path:
    """Where third_party/env/NAME.yml is installed. Installs it on first use."""
    return Path(_output("bash", "-c", 'source tools/dev/env.sh && env_prefix "$0"', name))


def bazel(verb: str, *arguments: str) -> str:
    return _output(
        "./dev", "bazel", verb, "--ui_event_filters=-info", "--noshow_progress", *arguments
    )


@cache
def bazel_bin() -> Path:
    return Path(bazel("info", "bazel-bin"))


@cache
def build(label: str) -> Path:
    """Builds //PACKAGE:NAME and returns the file of that name."""
    bazel("build", "--show_result=0", label)
    return bazel_bin() / label.removeprefix("//").replace(":", "/")
