"""The manual's links, and those of its commands that need no cluster or GPU."""

import os
import re
import unittest
from pathlib import Path

from tools.lab.network import LabError, Network
from tools.release.tarball import package, scratch

_PAGES = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]


class ManualTest(unittest.TestCase):
    def test_links_lead_to_files(self):
        for page in _PAGES:
            for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
                self.assertTrue((page.parent / target).exists(), f"{page}: {target}")

    def test_local_commands_work(self):
        """They are the blocks marked `sh local`. `sum.c` is the page's first C block."""
        try:
            network = Network()
        except LabError as error:
            self.skipTest(str(error))
        self.addCleanup(network.close)
        env = {"PATH": f"{package()}/bin:{os.environ['PATH']}", "PREFIX": str(package())}
        ran = 0
        for page in _PAGES:
            text, folder = page.read_text(), scratch()
            for source in re.findall(r"```c\n(.*?)```", text, re.DOTALL)[:1]:
                (folder / "sum.c").write_text(source)
            for script in re.findall(r"```sh local\n(.*?)```", text, re.DOTALL):
                command = f"cd {folder}\nexec >log 2>&1\ntrap 'cat log >&9' ERR\n{script}"
                network.add_host().run(["bash", "-c", f"exec 9>&2; set -e\n{command}"], env)
                ran += 1
        self.assertGreaterEqual(ran, 3)
