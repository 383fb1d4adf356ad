"""`weftctl exec`: what the command gets, and the life of the sidecar that it starts."""

import contextlib
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

from tools.e2e.fixture import DeploymentTest
from tools.lab.group import Group
from tools.lab.process import PATIENCE, Program, Service, do, eventually, succeed, tell
from tools.lab.programs import PLUGIN, WEFTCTL, WEFTD

# The sources of a job's name, strongest first.
NAMES = ["WEFT_JOB", "SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID", "PMIX_NAMESPACE"]
NAMES += ["TORCHELASTIC_RUN_ID"]
NCCL = ["NCCL_NET_PLUGIN", "NCCL_PROFILER_PLUGIN", "NCCL_NET", "NCCL_COLLNET_ENABLE"]
PASSED_ON = ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"]
PASSED_ON += ["SIGALRM", "SIGURG", "SIGXCPU"]
# Names each signal that it gets, until its input ends.
CATCHER = f"""
import os, signal, sys
for name in {PASSED_ON}:
    signal.signal(getattr(signal, name), lambda *_, name=name: os.write(1, f"{{name}} ".encode()))
os.write(1, b"ready ")
sys.stdin.read()
"""
PIPE = subprocess.PIPE


class Node:
    """A host with a /tmp and a /run of its own, so that exec's defaults reach nothing else."""

    def __init__(self, site, coordinator=True):
        self.site, self.host = site, site.new_host()
        site.callback(self.host.close)  # Before the folder goes, since a sidecar writes there.
        self.root = site.folder / self.host.address
        self.prefix = site.locate(WEFTCTL).parents[1]
        if not (self.prefix / "lib").exists():  # Bazel's outputs are not laid out as a package.
            self.prefix = self.root / "weft"
            for label, folder in [(WEFTCTL, "bin"), (PLUGIN, "lib")]:
                (self.prefix / folder).mkdir(parents=True, exist_ok=True)
                shutil.copy(site.locate(label), self.prefix / folder)
        self.weftctl = str(self.prefix / "bin/weftctl")

        needed = [site.folder, site.locate(WEFTCTL), Path.cwd(), Path(sys.executable)]
        paths = [path.parts for path in [*needed, *(path.resolve() for path in needed)]]
        kept = {parts[2] for parts in paths if parts[1] == "tmp"}
        mounts = [(f"/tmp/{name}", self.root / "tmp" / name) for name in kept]
        for folder in [*(target for _, target in mounts), self.root / "run"]:
            folder.mkdir(parents=True)
        mounts += [(self.root / "run", "/run"), (self.root / "tmp", "/tmp")]
        steps = [shlex.join(["mount", "--rbind", str(old), str(new)]) for old, new in mounts]
        steps += [] if coordinator else ["unset WEFT_COORDINATOR"]
        self.inside = ["unshare", "--mount", "sh", "-ec", "\n".join([*steps, 'exec "$@"']), "sh"]

    def exec(self, *flags):
        """The words that go before a command."""
        return [*self.inside, self.weftctl, "exec", *flags, "--"]

    def run(self, *command, flags=(), env=None):
        return self.site.run([*self.exec(*flags), *command], env, self.host)

    def variables(self, *flags, env=None):
        done = self.run("env", "-0", flags=flags, env=env)
        if done.returncode != 0:
            raise AssertionError(done.stderr)
        return dict(entry.split("=", 1) for entry in done.stdout.split("\0")[:-1])

    def launch(self, *flags, env=None, command=("sh", "-c", "echo ready; exec cat")):
        """A command that runs until its input is closed."""
        return Program(*self.site.start([*self.exec(*flags), *command], env, self.host, stdin=PIPE))

    def hold(self, *flags, **options):
        return ready(self.launch(*flags, **options))

    def job(self, name, kind="libweft", env=None):
        """Two ranks, each under an exec of its own, as srun starts them."""
        wrapper = ["env", "-u", "WEFT_JOB", f"SLURM_JOB_ID={name}", *self.exec()]
        return Group(self.site, kind, [self.host] * 2, env, count=1024, wrapper=wrapper).work()

    def says(self, job, verdict, ranks, env=None):
        seen = []

        def matches():
            words = [*self.inside, self.weftctl, "why", job, "--json"]
            seen.append(self.site.run(words, env, self.host))
            answer = json.loads(seen[-1].stdout or "{}")
            return (answer.get("verdict"), answer.get("ranks")) == (verdict, ranks)

        eventually(matches, lambda: f"{verdict} {ranks} for {job}: {seen[-1]}")

    def processes(self):
        names = {}
        for pid in self.host.pids():
            with contextlib.suppress(OSError):
                names[pid] = Path(f"/proc/{pid}/comm").read_text().strip()
        return names

    def sidecars(self):
        return [pid for pid, name in self.processes().items() if name == "weft-sidecar"]

    def sockets(self):
        return [path for path in self.root.glob("tmp/weft-*/*.sock") if path.is_socket()]


def ready(program):
    eventually(lambda: "ready" in program.log(), program.log)
    return program


def finish(*programs):
    """Their exit statuses."""
    for program in programs:
        program.process.stdin.close()
    return [program.process.wait(PATIENCE) for program in programs]


class ExecTest(DeploymentTest):
    def setUp(self):
        ours = ("WEFT_", "NCCL_", "SLURM_", "MASTER_", *NAMES)
        rest = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        patch = mock.patch.dict(os.environ, rest, clear=True)
        patch.start()
        self.addCleanup(patch.stop)

    def node(self, coordinator=True, **options):
        site = self.deploy(lab=True, **options)
        del site.env["WEFT_SIDECAR"]
        return Node(site, coordinator)


class CommandTest(ExecTest):
    def test_it_sets_the_variables_and_keeps_the_users(self):
        node = self.node(coordinator=False)
        got = node.variables("--coordinator", node.site.address, env={"SLURM_RESTART_COUNT": "3"})
        plugin = node.prefix.resolve() / "lib/libnccl-net-weft.so"
        self.assertEqual([Path(got[name]).resolve() for name in NCCL[:2]], [plugin] * 2)
        self.assertEqual((got["NCCL_NET"], got["NCCL_COLLNET_ENABLE"]), ("weft", "1"))
        self.assertEqual((got["WEFT_COORDINATOR"], got["WEFT_ATTEMPT"]), (node.site.address, "3"))
        self.assertRegex(got["WEFT_SIDECAR"], r"^/tmp/weft-\d+/\w+\.sock$")

        own = {"NCCL_COLLNET_ENABLE": "0", "NCCL_PROFILER_PLUGIN": "none", "WEFT_ATTEMPT": "b"}
        own |= {"WEFT_SIDECAR": node.site.socket, "WEFT_JOB": "mine", "OTHER": "a b=\n"}
        got = node.variables(env={**own, "SLURM_RESTART_COUNT": "3"})
        self.assertEqual({name: got[name] for name in own}, own)
        self.assertEqual(got["NCCL_NET"], "weft")
        self.assertNotIn("WEFT_COORDINATOR", got)

    def test_another_net_is_left_alone_with_a_warning(self):
        node = self.node()
        for name, value in [("NCCL_NET", "IB"), ("NCCL_NET_PLUGIN", "ofi")]:
            done = node.run("sh", "-c", "env | grep ^NCCL_", env={name: value})
            self.assertEqual(done.stdout, f"{name}={value}\n")
            self.assertIn(name, done.stderr)

    def test_each_source_of_the_jobs_name(self):
        node = self.node()
        node.hold()
        env = {name: name.lower() for name in NAMES} | {"MASTER_ADDR": "n1", "MASTER_PORT": "295"}
        self.assertEqual(node.variables("--job", "team/train", env=env)["WEFT_JOB"], "team/train")
        for name in NAMES:
            self.assertEqual(node.variables(env=env)["WEFT_JOB"], env.pop(name))
        env["TORCHELASTIC_RUN_ID"] = "none"  # What torchrun sets if it was given none.
        self.assertEqual(node.variables(env=env)["WEFT_JOB"], "n1:295")
        name, parent = node.run("sh", "-c", "echo $WEFT_JOB $PPID").stdout.split()
        self.assertEqual(name, f"{os.uname().nodename}-{parent}")
        # Under such names, the ranks of one job would never meet.
        refused = node.run("true", env={"RANK": "0", "WORLD_SIZE": "2"})
        self.assertEqual(refused.returncode, 2)
        self.assertIn("--job", refused.stderr)

    def test_the_status_is_the_commands(self):
        node = self.node()
        for script, status in [("exit 0", 0), ("exit 7", 7), ("kill -KILL $$", 128 + 9)]:
            self.assertEqual(node.run("sh", "-c", script).returncode, status)
        (node.root / "text").touch()
        for command, status in [("no-such-trainer", 127), (str(node.root / "text"), 126)]:
            done = node.run(command)
            self.assertEqual(done.returncode, status)
            self.assertIn(command, done.stderr)
        self.assertEqual(node.run().returncode, 2)
        for flag in ["--metrics", "--coordinator"]:
            refused = node.run("true", flags=[flag, "no-port"])
            self.assertEqual((refused.returncode, flag in refused.stderr), (2, True))
        self.assertEqual(node.processes(), {})

    def test_each_signal_is_passed_on_once(self):
        node = self.node()
        catcher = node.hold("-q", "--job=j", command=[sys.executable, "-c", CATCHER])
        for name in PASSED_ON:
            catcher.signal(getattr(signal, name))
            eventually(lambda name=name: name in catcher.log(), catcher.log)
        self.assertEqual(finish(catcher), [0])
        self.assertEqual(catcher.log().split(), ["ready", *PASSED_ON])

        plain = node.hold()
        plain.signal(signal.SIGTERM)
        self.assertEqual(plain.process.wait(PATIENCE), 128 + signal.SIGTERM)
        self.assertEqual(node.processes(), {})

    def test_streams_and_arguments_are_untouched(self):
        node = self.node()
        words = ["", "a b", "--job", "[a,b]", "--", "-q"]
        command = ["sh", "-c", 'cat; printf "%s|" "$@" >&2', "sh", *words]
        streams = {"stdin": PIPE, "stdout": PIPE, "stderr": PIPE}
        first, _, _ = node.site.start(
            [*node.exec("-q", "--job=j"), *command], host=node.host, **streams
        )
        # The sidecar that it starts will outlive it, and so must not hold these pipes.
        eventually(node.sockets)
        node.hold()
        text = "a\0b\n" * 100_000
        out, errors = first.communicate(text, PATIENCE)
        self.assertTrue(out == text)
        self.assertEqual(errors, "".join(f"{word}|" for word in words))
        self.assertEqual(node.run("echo", "only").stdout, "only\n")

    def test_the_command_inherits_what_it_would_without_exec(self):
        node = self.node()
        for command in [
            ["grep", "-E", "^(Sig(Blk|Ign)|Umask)", "/proc/self/status"],
            ["grep", "open files", "/proc/self/limits"],
            ["ls", "/proc/self/fd"],
            ["pwd"],
        ]:
            # As under nohup, and with a limit that the sidecar raises for itself.
            before = ["env", "--ignore-signal=HUP", "prlimit", "--nofile=512:"]
            bare, wrapped = (
                node.site.run([*before, *words, *command], host=node.host).stdout
                for words in (node.inside, node.exec())
            )
            self.assertTrue(bare)
            self.assertEqual(wrapped, bare)

    def test_a_killed_weftctl_takes_the_command_and_the_sidecar_along(self):
        node = self.node()
        held = node.hold()
        self.assertEqual(len(node.sidecars()), 1)
        held.signal(signal.SIGKILL)
        eventually(lambda: not node.processes(), node.processes)


class SidecarTest(ExecTest):
    def test_eight_at_once_get_one_and_the_last_leaves_nothing(self):
        node = self.node()
        *others, last = map(ready, [node.launch() for _ in range(8)])
        (sidecar,) = node.sidecars()
        self.assertEqual(finish(*others), [0] * 7)
        self.assertEqual(node.sidecars(), [sidecar])
        self.assertEqual(finish(last), [0])
        self.assertEqual((node.processes(), node.sockets()), ({}, []))

        # Nor when they come and go at once.
        brief = [node.launch(command=["true"]) for _ in range(8)]
        self.assertEqual(finish(*brief), [0] * 8)
        eventually(lambda: not node.processes(), node.processes)

    def two_jobs(self, setup):
        kind, options, envs = "libweft", {}, {"41": {}, "42": {}}
        if setup == "no coordinator":
            kind, options = "nccl-ring", {"coordinator": False}
        elif setup == "tokens":
            tokens = self.deploy().folder
            (tokens / "job-key").write_text("k" * 32)
            options = {"flags": ["--tokens", str(tokens)]}
        node = self.node(**options)
        if setup == "tokens":
            for name, env in envs.items():
                path = node.site.folder / f"{name}.token"
                path.write_text(node.site.ctl("token", name, "--tokens", str(tokens)).stdout)
                env["WEFT_TOKEN_FILE"] = str(path)

        stalled, sound = (node.job(name, kind, env) for name, env in envs.items())
        self.assertEqual(len(node.sidecars()), 2 if setup == "tokens" else 1)
        tell(stalled.ranks[:1], "sum", count=stalled.count)
        node.says("41", "late", [1], envs["41"])
        node.says("42", "healthy", [], envs["42"])
        tell(stalled.ranks[1:], "sum", count=stalled.count)
        succeed(stalled.ranks)

        # The job that started the sidecar ends first.
        before = node.sidecars()
        do(stalled.ranks, "leave")
        self.assertEqual(finish(*stalled.ranks), [0, 0])
        self.assertEqual([pid in before for pid in node.sidecars()], [True])
        tell(sound.ranks[1:], "sum", count=sound.count)
        node.says("42", "late", [0], envs["42"])
        tell(sound.ranks[:1], "sum", count=sound.count)
        succeed(sound.ranks)
        self.assertEqual(finish(*sound.ranks), [0, 0])
        eventually(lambda: not node.processes(), node.processes)

    def killed_under_a_job(self):
        node = self.node()
        group = node.job("41")
        (old,) = node.sidecars()
        for number in [signal.SIGTERM, signal.SIGKILL]:  # As Slurm ends the job that started it.
            self.assertEqual(node.sidecars(), [old])
            os.kill(old, number)
            group.sum()
        eventually(lambda: [pid != old for pid in node.sidecars()] == [True], node.processes)
        tell(group.ranks[:1], "sum", count=group.count)
        node.says("41", "late", [1])
        self.assertEqual(len(node.sidecars()), 1)
        group.kill()
        eventually(lambda: not node.processes(), node.processes)

    def cancelled(self):
        node = self.node()
        cancelled, crashed = node.job("41"), node.job("42")
        for rank in cancelled.ranks:  # As scancel does.
            rank.signal(signal.SIGTERM)
        node.says("41", "aborted", [])

        # A launcher also ends the others once one has crashed, and that one is still named.
        first, second = crashed.ranks
        first.tell("sum", count=crashed.count)
        second.signal(signal.SIGKILL)
        self.assertIn("error", first.answer())
        first.signal(signal.SIGTERM)
        eventually(lambda: not node.processes(), node.processes)
        node.says("42", "dead", [1])

    def test_jobs_get_their_own_verdicts_whatever_becomes_of_the_sidecar(self):
        cases = [(self.two_jobs, setup) for setup in ["coordinator", "no coordinator", "tokens"]]
        cases += [(self.killed_under_a_job,), (self.cancelled,)]
        self.together(lambda body, *arguments: body(*arguments), cases)

    def test_one_that_runs_already_is_used_and_left_running(self):
        node = self.node()
        (node.root / "run/weft").mkdir()
        for env in [{"WEFT_SIDECAR": node.site.socket}, {}]:
            words = [*node.inside, node.site.locate(WEFTD), "sidecar"]
            sidecar = Service(*node.site.start(words, env, node.host))
            sidecar.address("metrics")
            group = node.job("41", env=env)
            eventually(lambda s=sidecar: node.site.metric(s, "weft_ranks_attached") == 2)
            self.assertEqual(node.sidecars(), [])
            self.assertEqual(finish(*group.ranks), [0, 0])
            self.assertEqual(list(node.processes()), [sidecar.process.pid])
            sidecar.kill()

        # What a killed one left behind is no obstacle.
        node.hold(env={"WEFT_SIDECAR": node.site.socket})
        node.hold()
        self.assertEqual(len(node.sidecars()), 2)

    def test_a_taken_metrics_port_costs_only_the_metrics(self):
        node, address = self.node(), "127.0.0.1:9470"
        node.hold("--metrics", address)
        self.assertIn("weft_ranks_attached", node.site.get(address, "/metrics", node.host))
        second = node.hold("--metrics", address, env={"WEFT_SIDECAR": node.site.socket})
        log = Path(f"{node.site.socket}.log")
        eventually(lambda: "metrics on" in log.read_text(), log.read_text)
        self.assertIn(address, log.read_text())
        self.assertEqual(len(node.sidecars()), 2)
        self.assertEqual(finish(second), [0])
