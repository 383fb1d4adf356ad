"""How to start Weft and each of its peers, with the settings that suit each best.

weft-bench, which also drives MPI, comes from `package`, or is built if there is none.
"""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from tools.compare.job import Job, Work
from tools.dev import workspace
from tools.lab.network import Host
from tools.lab.programs import WEFT_BENCH, WEFTCTL, locate


@dataclass(frozen=True)
class Contender:
    name: str
    # Given a job and a host for each rank, starts the ranks.
    launch: Callable[[Job, Sequence[Host], Work], None]
    is_peer: bool = True
    baseline: "Contender | None" = None  # The same from another package.

    def start(self, hosts: Sequence[Host], work: Work) -> Job:
        job = Job(self.name)
        self.launch(job, hosts, work)
        return job


def _program(package: Path | None, label: str) -> Path:
    return locate(package, label) if package else workspace.build(label)


def _on_one_host(hosts: Sequence[Host]) -> bool:
    return len(set(hosts)) == 1


def _fit_on_cores(hosts: Sequence[Host]) -> bool:
    return len(hosts) <= len(os.sched_getaffinity(0))


def _bound(hosts: Sequence[Host]) -> list[str]:
    """What gives a rank a core of its own, as MPI's launchers do when there are enough."""
    cores = " ".join(map(str, sorted(os.sched_getaffinity(0))))
    script = f'cores=({cores}); exec taskset -c "${{cores[RANK]}}" "$@"'
    return ["bash", "-c", script, "bash"] if _fit_on_cores(hosts) else []


def weft(
    package: Path | None, name: str, buffers: str, env: Mapping[str, str] | None = None
) -> Contender:
    """Weft on one host, as `weftctl run` starts it, with a sidecar."""
    weftctl, bench = _program(package, WEFTCTL), _program(package, WEFT_BENCH)

    def launch(job: Job, hosts: Sequence[Host], work: Work) -> None:
        command = [str(weftctl), "run", "-n", str(len(hosts)), "--", *_bound(hosts)]
        job.start(hosts[0], [*command, bench, *work.bench_flags(buffers)], env)

    return Contender(name, launch, is_peer=False)


@cache
def _bench_over_mpi(package: Path | None, environment: str) -> Path:
    """Makes a copy of weft-bench whose libweft.so calls that environment's MPI."""
    mpi, toolchain = workspace.env_prefix(environment), workspace.env_prefix("build")
    folder = Path(tempfile.mkdtemp(prefix="weft-"))
    atexit.register(shutil.rmtree, folder)
    bench = folder / "weft-bench"
    shutil.copyfile(_program(package, WEFT_BENCH), bench)
    bench.chmod(0o755)
    # MPI gets the libraries of its own environment, libfabric among them.
    run_path = f"{folder}:{mpi}/lib:{toolchain}/lib"
    subprocess.run([toolchain / "bin/patchelf", "--set-rpath", run_path, bench], check=True)
    subprocess.run(
        [
            *(f"{toolchain}/bin/x86_64-conda-linux-gnu-gcc", "-O2", "-shared", "-fPIC"),
            *("tools/compare/weft_over_mpi.c", "-Iapi/c", f"-I{mpi}/include"),
            *(f"-L{mpi}/lib", "-lmpi", "-o", f"{folder}/libweft.so"),
        ],
        check=True,
    )
    patchelf = [f"{toolchain}/bin/patchelf", "--set-rpath", f"{mpi}/lib", f"{folder}/libweft.so"]
    subprocess.run(patchelf, check=True)
    return bench


def _write_agent(folder: Path, hosts: Sequence[Host]) -> Path:
    """A stand-in for ssh. Under names of their own, the hosts share no memory with each other."""
    cases = "".join(f"{host.address}) pid={host.pid} ;; " for host in dict.fromkeys(hosts))
    agent = folder / "agent"
    agent.write_text(
        f"#!/bin/sh\ncase $1 in {cases}*) exit 255 ;; esac\nshift\n"
        'export TMPDIR="$TMPDIR/$pid" && mkdir "$TMPDIR" &&\n'
        'exec nsenter --target=$pid --net unshare --uts sh -c "hostname host$pid && $*"\n'
    )
    agent.chmod(0o755)
    return agent


def open_mpi(
    package: Path | None, name: str, switch: Host | None = None, **settings: str
) -> Contender:
    """Open MPI with these MCA or UCX settings.

    Ranks on several hosts need the `switch`, and each host's ranks must be consecutive.
    """
    prefix, bench = workspace.env_prefix("peers"), _bench_over_mpi(package, "peers")

    def launch(job: Job, hosts: Sequence[Host], work: Work) -> None:
        env = {key if key.isupper() else f"OMPI_MCA_{key}": text for key, text in settings.items()}
        env["TMPDIR"] = str(job.folder)
        command = [f"{prefix}/bin/mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to"]
        # Daemons on several hosts would each bind a rank to the same core.
        command.append("core" if _fit_on_cores(hosts) and switch is None else "none")
        env["OMPI_MCA_mpi_yield_when_idle"] = "0" if _fit_on_cores(hosts) else "1"
        rank = [str(bench), *work.bench_flags("malloc")]
        if switch is None:
            job.start(hosts[0], [*command, "-n", str(len(hosts)), *rank], env)
            return
        # mpirun stays on the switch, and starts a daemon on each host as it would through ssh.
        env["PRTE_MCA_plm_ssh_agent"] = str(_write_agent(job.folder, hosts))
        env["PRTE_MCA_plm_ssh_no_tree_spawn"] = "1"
        slots = ",".join(f"{host.address}:{count}" for host, count in Counter(hosts).items())
        command += ["--host", slots, "--map-by", "slot", "-n", str(len(hosts))]
        job.start(switch, [*command, *rank], env)

    return Contender(name, launch)


def open_mpi_with_ucc(package: Path | None, transports: str) -> Contender:
    return open_mpi(
        package,
        "Open MPI + UCC",
        pml="ucx",
        pml_ucx_tls="any",
        pml_ucx_devices="any",
        coll_ucc_enable="1",
        coll_ucc_priority="100",
        UCX_TLS=transports,
        UCX_NET_DEVICES="lo",
    )


def mpich(package: Path | None, **env: str) -> Contender:
    prefix, bench = workspace.env_prefix("mpich"), _bench_over_mpi(package, "mpich")

    def launch(job: Job, hosts: Sequence[Host], work: Work) -> None:
        command = [f"{prefix}/bin/mpiexec", "-hosts", "127.0.0.1", "-n", str(len(hosts))]
        command += ["-bind-to", "core" if _fit_on_cores(hosts) else "none"]
        job.start(hosts[0], [*command, bench, *work.bench_flags("malloc")], env)

    return Contender("MPICH", launch)


def gloo() -> Contender:
    python = sys.executable if find_spec("torch") else workspace.env_prefix("peers") / "bin/python"

    def launch(job: Job, hosts: Sequence[Host], work: Work) -> None:
        command = [f"{python}", "tools/compare/gloo_bench.py", f"--store={job.folder}/store"]
        for rank, host in enumerate(hosts):
            env = {
                "RANK": str(rank),
                "WORLD_SIZE": str(len(hosts)),
                "GLOO_SOCKET_IFNAME": "lo" if _on_one_host(hosts) else host.interface,
            }
            job.start(host, [*command, *work.timing_flags()], env)

    return Contender("Gloo", launch)
