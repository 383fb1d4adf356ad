"""A comparison must never print a time for a run that went wrong."""

import json
import unittest

from tools.compare.job import Job
from tools.lab.network import LabError, Network


def report(wrong):
    timing = {"time_us": 250, "cpu_us": 500, "runs": 7, "wrong": wrong}
    return json.dumps({"results": [{"size": 8, "out_of_place": timing}]})


class JobTest(unittest.TestCase):
    def start(self, *scripts):
        try:
            network = Network()
        except LabError as error:
            self.skipTest(str(error))
        self.addCleanup(network.close)
        job = Job("peer")
        for script in scripts:
            job.start(network.switch, ["sh", "-c", script])
        return job

    def test_finds_the_report_among_other_output(self):
        (timing,) = self.start(f"echo hello; echo '{report(0)}'").finish()
        self.assertEqual((timing.seconds, timing.cpu_seconds, timing.runs), (250e-6, 500e-6, 7))

    def test_refuses_wrong_values(self):
        with self.assertRaisesRegex(LabError, "3 wrong values"):
            self.start(f"echo '{report(3)}'").finish()

    def test_shows_why_a_rank_failed(self):
        with self.assertRaisesRegex(LabError, "no route"):
            self.start(f"echo '{report(0)}'", "echo no route >&2; exit 1").finish()

    def test_does_not_wait_for_ranks_that_have_left(self):
        with self.assertRaisesRegex(LabError, "ended with no report"):
            self.start("true").finish()
