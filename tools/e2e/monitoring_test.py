"""Prometheus against real services: the exposition, the alert rules and the dashboard."""

import json
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from tools.e2e.fixture import DeploymentTest
from tools.lab.group import Group
from tools.lab.process import eventually, tell

RULES = Path("metrics/monitoring/alerts.yml")
DASHBOARD = Path("metrics/monitoring/dashboard.json")
MANUAL = Path("docs/metrics.md")
TEAMS_JOB = "team/train"
NO_PROMETHEUS = not (shutil.which("prometheus") and shutil.which("promtool"))


class MonitoringTest(DeploymentTest):
    def start(self):
        """Returns each service's metrics address.

        One job has a reducer and a straggler. Another leaves the plugin's CollNet unused.
        """
        self.site = self.deploy()
        sidecar = self.site.sidecar("--per-peer")
        reducer = self.site.reducer("r0", "--metrics", "127.0.0.1:0")
        for index, rank in enumerate(self.site.job(3, {"WEFT_LANES": "fabric"})):
            tell([rank], "train", count=65536, sleep=0.03 if index == 1 else 0)
        hosts = [None] * 3
        Group(self.site, "nccl-ring", hosts, {"WEFT_JOB": TEAMS_JOB}, 65536).work()
        self.site.verdict("slow", [1])
        eventually(lambda: self.site.metric(self.site.coordinator, "weft_job_unused", TEAMS_JOB))
        return [service.address("metrics") for service in [sidecar, reducer, self.site.coordinator]]

    def webhook(self):
        """Its metrics address."""
        folder = self.site.folder
        request = (
            "openssl req -x509 -nodes -newkey ed25519 -subj /CN=w -out tls.crt -keyout tls.key"
        )
        subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)
        pod = folder / "pod.json"
        spec = {"containers": [{}], "initContainers": [{"name": "weft-sidecar"}]}
        pod.write_text(json.dumps({"spec": spec}))
        flags = ["--listen=127.0.0.1:0", "--metrics=127.0.0.1:0", f"--tls={folder}", f"--pod={pod}"]
        return self.site.weftd("webhook", *flags).address("metrics")

    @unittest.skipUnless(shutil.which("openssl"), "needs openssl")
    def test_the_manual_lists_exactly_the_metrics_and_alerts(self):
        targets = [*self.start(), self.webhook()]
        text = "".join(self.site.get(address, "/metrics") for address in targets)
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
        dashboard, row = json.loads(DASHBOARD.read_text()), ""
        for panel in dashboard["panels"]:
            row = panel["title"] if panel["type"] == "row" else row
            job = TEAMS_JOB if row == "Is it helping?" else ".*"
            for target in panel.get("targets", []):
                query = target["expr"].replace("$train_job", job).replace("$__rate_interval", "1m")
                await_result(query)

        # Where no sidecar is scraped, as under Slurm, the list of jobs comes from the coordinator.
        listed = re.search(r"{(.*)}", dashboard["templating"]["list"][1]["query"])[1]
        await_result(f'{{{listed}, instance="{targets[-1]}", train_job="{TEAMS_JOB}"}}')
