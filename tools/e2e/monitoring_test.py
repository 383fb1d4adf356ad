"""Prometheus against real services: the exposition, the alert rules and the dashboard."""

import json
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from tools.e2e.fixture import DeploymentTest
from tools.lab.process import tell

RULES = Path("metrics/monitoring/alerts.yml")
DASHBOARD = Path("metrics/monitoring/dashboard.json")
MANUAL = Path("docs/metrics.md")
NO_PROMETHEUS = not (shutil.which("prometheus") and shutil.which("promtool"))


class MonitoringTest(DeploymentTest):
    def start(self):
        """Returns each service's metrics address, under a job with a reducer and a straggler."""
        self.site = self.deploy()
        sidecar = self.site.sidecar("--per-peer")
        reducer = self.site.reducer("r0", "--metrics", "127.0.0.1:0")
        for index, rank in enumerate(self.site.job(3, {"WEFT_LANES": "fabric"})):
            tell([rank], "train", count=65536, sleep=0.03 if index == 1 else 0)
        self.site.verdict("slow", [1])
        return [service.address("metrics") for service in [sidecar, reducer, self.site.coordinator]]

    def test_the_manual_lists_exactly_the_metrics_and_alerts(self):
        text = "".join(self.site.get(address, "/metrics") for address in self.start())
        served = set(re.findall(r"^# TYPE (weft_\w+)", text, re.MULTILINE))
        manual = MANUAL.read_text()
        self.assertEqual(set(re.findall(r"^\| `(weft_\w+)", manual, re.MULTILINE)), served)
        rules = RULES.read_text()
        alerts = re.findall(r"alert: (\w+)", rules)
        self.assertEqual(re.findall(r"^\| `(Weft\w+)", manual, re.MULTILINE), alerts)
        self.assertEqual(rules.count("runbook:"), len(alerts))
        used = {re.sub("_(bucket|count|sum)$", "", name) for name in re.findall(r"weft_\w+", rules)}
        self.assertLessEqual(used, served)

    @unittest.skipIf(NO_PROMETHEUS, "needs prometheus and promtool, as in Debian's package")
    def test_the_rules_pass_their_tests(self):
        subprocess.run(
            ["promtool", "test", "rules", RULES.with_name("alerts_test.yml")], check=True
        )

    @unittest.skipIf(NO_PROMETHEUS, "needs prometheus and promtool, as in Debian's package")
    def test_prometheus_scrapes_and_every_panel_has_data(self):
        targets = self.start()
        for target in targets:
            text = self.site.get(target, "/metrics")
            subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
        await_result = self.site.prometheus(targets)
        for panel in json.loads(DASHBOARD.read_text())["panels"]:
            for target in panel["targets"]:
                query = target["expr"].replace("$train_job", ".*").replace("$__rate_interval", "1m")
                await_result(query)
