"""Mutual TLS, tokens and limits on the control plane."""

import secrets
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from tools.e2e.fixture import DeploymentTest
from tools.lab.deployment import JOB
from tools.lab.process import do, eventually, stop_training, tell


def issue(folder, ca, names="IP:127.0.0.1"):
    """Fills a WEFT_TLS_DIR. The authority is made on first use."""
    request = [
        "openssl",
        "req",
        "-x509",
        "-nodes",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
    ]
    authority = [f"{ca}.crt", f"{ca}.key"]
    if not Path(authority[0]).exists():
        subprocess.run(
            [*request, "-subj", f"/CN={ca.name}", "-out", authority[0], "-keyout", authority[1]],
            check=True,
            capture_output=True,
        )
    folder.mkdir(exist_ok=True)
    request += ["-subj", "/CN=leaf", "-CA", authority[0], "-CAkey", authority[1]]
    request += ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(
        [*request, "-out", folder / "tls.crt", "-keyout", folder / "tls.key"],
        check=True,
        capture_output=True,
    )
    shutil.copy(authority[0], folder / "ca.crt")
    return {"WEFT_TLS_DIR": str(folder)}


@unittest.skipUnless(shutil.which("openssl"), "needs openssl")
class SecurityTest(DeploymentTest):
    def setUp(self):
        self.files = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.files)
        for name in ["read", "act", "reducer", "job-key"]:
            (self.files / name).write_text(secrets.token_hex(16) + "\n")

    def start(self, *flags):
        server = issue(self.files / "server", self.files / "ca")
        self.site = self.deploy(
            env={**server, "WEFT_LANES": "fabric"}, flags=["--tokens", str(self.files), *flags]
        )
        self.site.env |= issue(self.files / "client", self.files / "ca", "DNS:client") | self.token(
            "read"
        )
        for job in [JOB, "other"]:
            (self.files / job).write_text(
                self.site.ctl("token", job, "--tokens", str(self.files)).stdout
            )

    def token(self, name):
        return {"WEFT_TOKEN_FILE": str(self.files / name)}

    def test_each_token_has_its_own_rights_and_no_secret_shows(self):
        self.start()
        site = self.site
        sidecar = site.sidecar(env=self.token(JOB))
        reducer = site.reducer("r", env=self.token("reducer"))
        ranks = site.job(3, {**self.token(JOB), "WEFT_REDUCERS": "require", "WEFT_LOG": "debug"})
        site.verdict("healthy", [])
        abort, drain = ["abort", JOB, "--reason", "test"], ["drain", "r", "--undo"]
        for holder, words, allowed in [
            ("read", abort, False),
            ("read", drain, False),
            ("reducer", ["status"], False),
            ("other", ["status", JOB], False),
            ("other", ["--sidecar", site.socket, "status"], False),
            (JOB, abort, False),
            (JOB, ["--sidecar", site.socket, *abort], False),
            (JOB, ["--sidecar", site.socket, "status"], True),
            (JOB, ["status"], True),
            ("act", ["probe"], True),
            ("act", drain, True),
            ("act", abort, True),
        ]:
            done = site.ctl(*words, env=self.token(holder))
            self.assertEqual(
                (done.returncode == 0, "token" in done.stderr),
                (allowed, not allowed),
                (holder, words, done.stderr),
            )
        self.assertNotIn(JOB, site.ctl("jobs", env=self.token("other")).stdout)
        self.assertEqual(
            site.metric(site.coordinator, "weft_coordinator_refused_total", "right"), 5
        )
        shown = [program.log() for program in [*ranks, sidecar, reducer, site.coordinator]]
        shown += [site.ctl(verb, "--json").stdout for verb in ["dump", "reducers", "events"]]
        for name in ["read", "act", "reducer", "job-key", JOB]:
            self.assertNotIn((self.files / name).read_text().strip(), "".join(shown))
        self.assertNotRegex("".join(shown), '"(handle|keys|secret)"')

    def test_joining_and_serving_need_the_right_token(self):
        self.start()
        (self.files / "forged").write_text((self.files / JOB).read_text()[:-5] + "AAAA")
        for env, words in [
            ({"WEFT_TOKEN_FILE": ""}, "wants a token"),
            (self.token("forged"), "not one of this service's"),
            (self.token("other"), "that of job 'other'"),
            (self.token("absent"), "WEFT_TOKEN_FILE: reading"),
            ({"WEFT_TLS_DIR": "/nonexistent"}, "/nonexistent/ca.crt"),
        ]:
            rank = self.site.rank(0, 2, env)
            rank.tell("join")
            self.assertIn(words, rank.answer()["error"])
        impostor = self.site.weftd("reducer", env=self.token(JOB))
        eventually(lambda: "the reducer token" in impostor.log())
        self.assertEqual(self.site.reducers(), {})

    def test_a_sidecar_cannot_report_on_a_job_that_is_not_its_own(self):
        self.start()
        sidecar = self.site.sidecar(env=self.token("other"))
        self.site.job(2, self.token(JOB))
        eventually(lambda: "but the token is for 'other'" in sidecar.log(), sidecar.log)
        self.assertNotIn(JOB, self.site.ctl("jobs").stdout.split())

    def test_both_ends_need_a_certificate_from_the_authority(self):
        self.start()
        stranger = issue(self.files / "stranger", self.files / "other-ca")
        shutil.copy(self.files / "ca.crt", self.files / "stranger")
        for env in [stranger, {"WEFT_TLS_DIR": ""}]:
            self.assertEqual(self.site.ctl("jobs", env=env).returncode, 2)
        # A client's certificate does not let it pose as the coordinator.
        self.site.coordinator.kill()
        self.site.start_coordinator()
        self.assertEqual(self.site.ctl("jobs").returncode, 2)

    def test_certificates_and_tokens_rotate_under_a_job(self):
        self.start()
        sidecar = self.site.sidecar(env=self.token(JOB))
        ranks = self.site.job(2, self.token(JOB))
        tell(ranks, "train", sleep=0.005)
        old = {"WEFT_TLS_DIR": str(shutil.copytree(self.files / "client", self.files / "old"))}
        issue(self.files / "server", self.files / "new-ca")
        issue(self.files / "client", self.files / "new-ca", "DNS:client")
        (self.files / "read").write_text(secrets.token_hex(16))
        eventually(lambda: self.site.ctl("jobs").returncode == 0)
        self.assertEqual(self.site.ctl("jobs", env=old).returncode, 2)
        self.site.advances(sidecar)
        stop_training(ranks)
        do(ranks, "join", comm="after")

    def test_a_token_that_calls_too_often_is_refused_alone(self):
        self.start("--rate-limit", "2")
        eventually(lambda: "2 calls a second" in self.site.ctl("jobs").stderr)
        self.assertEqual(self.site.ctl("jobs", env=self.token("act")).returncode, 0)

    def test_an_open_service_says_so_and_bad_tokens_stop_it(self):
        site = self.deploy(lab=True)
        self.assertIn("with no TLS (WEFT_TLS_DIR) and no tokens", site.coordinator.log())
        self.assertNotIn("no TLS", self.deploy().coordinator.log())
        (self.files / "act").write_text("short")
        service = site.weftd("coordinator", "--tokens", str(self.files))
        self.assertEqual(service.process.wait(), 2)
        self.assertIn("act must hold one word", service.log())
