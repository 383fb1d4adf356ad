"""The image, built from the Dockerfile by Podman. `container` runs its programs."""

import json
import os
import shutil
import unittest
from pathlib import Path

from tools.lab.network import Network
from tools.release import container
from tools.release.tarball import output, package, scratch

_BASE = "docker.io/library/debian:12-slim"


def empty_dir(target):
    folder = scratch()
    folder.chmod(0o777)
    return container.Mount(folder, target, read_only=False)


@unittest.skipUnless(os.environ.get("SLOW_CHECKS"), "takes minutes: set SLOW_CHECKS=1")
@unittest.skipUnless(
    os.geteuid() == 0 and shutil.which("podman") and shutil.which("debootstrap"),
    "needs root, podman and debootstrap",
)
class ImageTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.store = scratch()
        # So that no registry is needed, the base is the least that Debian 12 installs.
        cls.base = cls.store / "base"
        output("debootstrap", "--variant=minbase", "bookworm", cls.base)
        output("tar", "-cf", cls.store / "base.tar", "-C", cls.base, ".")
        path = "ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        cls.podman("import", "--change", path, cls.store / "base.tar", _BASE)
        flags = ["--pull-never", "--isolation=chroot", "--layers=false", "--tag=weft"]
        cls.podman("build", *flags, "-f", Path("tools/deploy/Dockerfile").resolve(), package())
        cls.config = json.loads(cls.podman("image", "inspect", "weft"))[0]["Config"]
        cls.image = Path(cls.podman("image", "mount", "weft").strip())

    @classmethod
    def podman(cls, *words):
        """With a store of its own, whose images are plain folders, and no network."""
        store = [f"--{name}={cls.store / name}" for name in ["root", "runroot", "tmpdir"]]
        flags = ["--storage-driver=vfs", "--events-backend=none", "--cgroup-manager=cgroupfs"]
        return output("unshare", "--mount", "--net", "podman", *store, *flags, *words)

    def execute(self, *arguments):
        with Network() as network:
            return network.switch.run(container.command(*arguments))

    def run_image(self, *words, mounts=(), **env):
        """With the user and the variables that the image gives."""
        user = int(self.config["User"].partition(":")[0])
        env |= dict(entry.split("=", 1) for entry in self.config["Env"])
        return self.execute(self.image, user, words, env, mounts)

    def test_it_starts_as_its_own_user_in_a_read_only_root(self):
        text = self.run_image("sh", "-c", "id -u; touch /tmp/x 2>&1 || true")
        self.assertRegex(text, "^65532\n.*Read-only file system")
        self.assertIn("webhook", self.run_image(*self.config["Cmd"]))

    def test_its_services_serve_a_job(self):
        script = """
            weftd coordinator --listen $WEFT_COORDINATOR >&2 &
            weftd sidecar >&2 &
            weftd reducer --name one >&2 &
            until weftctl reducers | grep -q one; do sleep 0.1; done
            for i in 0 1 2; do RANK=$i weft-bench --sizes=1M -n2 --hold=600 >>/run/weft/out & done
            until grep '^ *1048576 ' /run/weft/out; do sleep 0.1; done
            until weftctl why job >&2; do sleep 0.1; done
            weftctl why job --json
        """
        env = {"WEFT_COORDINATOR": "127.0.0.1:7470", "WEFT_JOB": "job", "WORLD_SIZE": "3"}
        env |= {"WEFT_LANES": "fabric", "WEFT_REDUCERS": "require"}
        words = ["timeout", "120", "sh", "-c", script]
        row, verdict = self.run_image(*words, mounts=[empty_dir("/run/weft")], **env).split("\n", 1)
        self.assertRegex(row, r"1048576 .* 0$")
        self.assertEqual(json.loads(verdict)["verdict"], "healthy")

    def test_what_it_copies_runs_in_another_image_as_another_user(self):
        volume = empty_dir("/package")
        # Init containers run again when their node restarts.
        for _ in range(2):
            self.run_image(
                "cp", "-R", "/opt/weft/bin", "/opt/weft/lib", "/package/", mounts=[volume]
            )
        mounts = [container.Mount(volume.source, "/opt/weft"), empty_dir("/tmp")]
        words = ["weftctl", "run", "-n2", "--", "weft-bench", "--sizes=1M", "-n2"]
        self.assertRegex(self.execute(self.base, 1000, words, {}, mounts), r"1048576 .* 0\n")
