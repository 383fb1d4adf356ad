"""The systemd units: their syntax, and their commands with the manual's credentials."""

import re
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from tools.e2e.fixture import DeploymentTest
from tools.lab.process import Service, eventually
from tools.release.tarball import output, package, scratch


def unit(role):
    text = (package() / f"share/weft/systemd/weft-{role}.service").read_text()
    return text.replace("/opt/weft", str(package()))


def start(site, role, etc, settings):
    """Stands in for systemd. `etc` is the host's /etc/weft, and `settings` add to its .env file."""
    text = unit(role).replace("/etc/weft", str(etc)).replace("%H", "this-host")
    env = dict(re.findall(r"^Environment=(\w+)=(.*)", text, re.MULTILINE))
    (file,) = map(Path, re.findall(r"^EnvironmentFile=-(.*)", text, re.MULTILINE))
    if file.exists():
        env |= dict(line.split("=", 1) for line in file.read_text().splitlines())
    env |= settings
    (line,) = re.findall(r"^ExecStart=(.*)", text, re.MULTILINE)
    words = []
    for word in line.split():
        if word.startswith("${"):
            words.append(env[word[2:-1]])
        else:
            words += env.get(word[1:], "").split() if word.startswith("$") else [word]
    return Service(*site.start(words, env))


class UnitsTest(DeploymentTest):
    def serve(self, site, server, client, settings):
        start(site, "coordinator", server, settings).address("metrics")
        own = {"OPTIONS": "--threads 1 --link-speed 25G"}
        reducer = start(site, "reducer", client, settings | own)
        eventually(lambda: "this-host is registered" in reducer.log(), reducer.log)
        # As the manual checks them.
        check = {"WEFT_TLS_DIR": f"{server}/tls", "WEFT_TOKEN_FILE": f"{server}/tokens/read"}
        listed = site.ctl("--coordinator=localhost:7470", "reducers", env=check | settings)
        self.assertRegex(listed.stdout, "this-host +serving", listed.stderr)
        reducer.signal(signal.SIGTERM)
        self.assertEqual(reducer.process.wait(30), 0)

    @unittest.skipUnless(shutil.which("systemd-analyze"), "needs systemd")
    def test_systemd_accepts_them(self):
        paths = [scratch() / f"weft-{role}.service" for role in ["coordinator", "reducer"]]
        for path in paths:
            path.write_text(unit(path.stem.removeprefix("weft-")))
        command = ["systemd-analyze", "verify", *paths]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotIn("weft-", done.stderr)  # An unknown key is only a warning.

    @unittest.skipUnless(shutil.which("openssl"), "needs openssl")
    def test_a_reducer_registers_with_the_manuals_credentials(self):
        manual, made = Path("docs/systemd.md").read_text(), scratch()
        (script,) = re.findall(r"```sh\n(# Credentials.*?)```", manual, re.DOTALL)
        output("sh", "-ec", f"HOST=localhost\n{script}", cwd=made)
        site = self.deploy(lab=True, built=package())
        self.serve(site, made / "coordinator", made / "reducer", {})

    def test_they_run_without_credentials_only_if_told_to(self):
        site, empty = self.deploy(lab=True, built=package()), scratch()
        self.assertEqual(start(site, "coordinator", empty, {}).process.wait(30), 2)
        none = {"TOKENS": "", "WEFT_TLS_DIR": "", "WEFT_TOKEN_FILE": ""}
        self.serve(site, empty, empty, {**none, "WEFT_COORDINATOR": "localhost:7470"})
