"""Runs a command as a container runtime would, but for cgroups and seccomp. Needs root."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from shlex import join


@dataclass(frozen=True)
class Mount:
    source: Path
    target: str
    read_only: bool = True


def command(
    root: Path,
    user: int,
    words: Sequence[str],
    env: Mapping[str, str],
    mounts: Sequence[Mount] = (),
) -> list[str]:
    """The words that run `words` in a read-only `root`, in new PID and mount namespaces."""
    for mount in mounts:
        target = root / mount.target[1:]
        if mount.source.is_dir():
            target.mkdir(parents=True, exist_ok=True)
        else:
            target.touch()
    steps = [
        f"mount --bind -o ro {root} {root}",
        f"mount -t proc proc {root}/proc",
        f"mount -t sysfs -o ro sysfs {root}/sys",
        f"mount -t tmpfs -o mode=755 dev {root}/dev",
        f"for d in /dev/null /dev/urandom; do : >{root}$d; mount --bind $d {root}$d; done",
        f"mkdir {root}/dev/shm && mount -t tmpfs -o size=64M shm {root}/dev/shm",
    ]
    for mount in mounts:
        mode = "ro" if mount.read_only else "rw"
        steps.append(f"mount --bind -o {mode} {mount.source} {root}{mount.target}")
    variables = {"PATH": "/opt/weft/bin:/bin", **env}
    inside = ["/bin/sh", "-c", 'exec "$@"', "sh", *words]
    assignments = join(f"{name}={value}" for name, value in variables.items())
    chroot = f"$(command -v chroot) --userspec={user}:{user}"
    steps.append(f"exec env -i {assignments} {chroot} {root} {join(inside)}")
    return ["unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", "\n".join(steps)]
