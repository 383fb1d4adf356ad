"""A few rows of `./dev lab verdicts`: jobs that fail, or slow down, through no fault of a rank."""

from tools.e2e.fixture import BUILT, DeploymentTest, skip_without_hosts
from tools.lab.scenarios import SCENARIOS
from tools.lab.truth import play

ROWS = [
    ("never met: timed out and exited", "libweft"),
    ("never met in NCCL, which then gives up", "nccl-ring"),
    ("operator abort", "nccl-ring"),
    ("reducers required, and none", "nccl-collnet"),
    ("frozen reducer", "libweft"),
    ("link slow from the start", "libweft"),
]


class ScenariosTest(DeploymentTest):
    def test_why_tells_the_truth_and_accuses_nobody_else(self):
        skip_without_hosts()
        scenarios = {scenario.name: scenario for scenario in SCENARIOS}

        def case(name, kind):
            self.assertEqual(play(scenarios[name], kind, BUILT).miss, "")

        self.together(case, ROWS)
