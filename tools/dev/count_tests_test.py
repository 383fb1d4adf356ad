import json
import tempfile
import unittest
from pathlib import Path

from tools.dev.count_tests import count


class CountTest(unittest.TestCase):
    def count(self, status, cases):
        with tempfile.TemporaryDirectory(" with space") as folder:
            report, events = Path(folder, "test.xml"), Path(folder, "events.json")
            report.write_text(f"<testsuites><testsuite>{cases}</testsuite></testsuites>")
            outputs = [{"name": "test.xml", "uri": report.as_uri()}]
            events.write_text(
                json.dumps({"testResult": {"status": status, "testActionOutput": outputs}})
            )
            return dict(count(events))

    def test_counts_each_outcome(self):
        cases = """<testcase/> <testcase><failure/></testcase> <testcase><error/></testcase>
                   <testcase><skipped/></testcase> <testcase status="notrun"/>"""
        self.assertEqual(self.count("FAILED", cases), {"passed": 1, "failed": 2, "skipped": 2})

    def test_a_program_that_fails_after_its_cases_counts(self):
        self.assertEqual(self.count("TIMEOUT", "<testcase/>"), {"passed": 1, "failed": 1})
