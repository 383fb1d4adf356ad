"""Today's package still has all that each release's folder lists. It may have more."""

import unittest

from tools.compat import surface
from tools.release.tarball import package


class SurfaceTest(unittest.TestCase):
    def require(self, kind, found):
        for release in surface.RELEASES:
            with self.subTest(release=release.name, kind=kind):
                surface.require(release, kind, found)

    def test_files_header_flags_and_variables(self):
        for kind, read in surface.STATIC.items():
            self.require(kind, set(read(package())))

    def test_json_fields_and_metrics(self):
        for kind, found in surface.observe(package()).items():
            self.require(kind, found)

    def test_only_losses_count(self):
        listed = ["kept", "lost", "same >= 8", "grown >= 8", "shrunk >= 16", "gone >= 8"]
        found = ["kept", "added", "same >= 8", "grown >= 16", "shrunk >= 8"]
        self.assertEqual(surface.missing(listed, found), ["lost", "shrunk >= 16", "gone >= 8"])
