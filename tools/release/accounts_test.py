"""Service-account tokens from a real API server, shown to the chart's coordinator."""

import base64
import json
import subprocess
import time
import unittest

from tools.lab.process import eventually
from tools.release.cluster import ISSUER
from tools.release.live import shared

_DENIED = "may use only the jobs named other/"
_UNKNOWN = "the API server does not take it"


def _encode(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


class AccountsTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.cluster = cluster = shared()
        cluster.submit("team", "ours", 2, "--sizes=8", "--hold=600")
        cls.member, _ = workers = cluster.run_job("team", "ours", 2)
        cls.stranger = cluster.idle_pod("other", "stranger")
        for pod in [*workers, cls.stranger]:
            cls.addClassCleanup(pod.host.close)
        cluster.await_verdict("team/ours", "healthy")

    def assert_refused(self, done, reason):
        self.assertNotEqual(done.returncode, 0, done.stdout)
        self.assertRegex(done.stderr, reason)

    def show(self, token):
        """Asks for the job with this token in place of the pod's."""
        (self.member.volumes["weft-socket"] / "token").write_text(token)
        words = ["weftctl", "status", "team/ours", "--coordinator=weft.weft.svc:7470"]
        return self.member.execute(*words, WEFT_TOKEN_FILE="/run/weft/token")

    def signed(self, ends):
        """As the test's API server would sign it. It gives out none that lasts under 10 minutes."""
        uid = self.cluster.fetch("team", "serviceaccount/default")["metadata"]["uid"]
        claims = {
            "iss": ISSUER,
            "aud": ["weft"],
            "sub": "system:serviceaccount:team:default",
            "exp": int(time.time()) + ends,
            "kubernetes.io": {
                "namespace": "team",
                "serviceaccount": {"name": "default", "uid": uid},
            },
        }
        text = b".".join(_encode(json.dumps(part).encode()) for part in [{"alg": "RS256"}, claims])
        sign = ["openssl", "dgst", "-sha256", "-sign", self.cluster.signing_key]
        signature = subprocess.run(sign, input=text, capture_output=True, check=True).stdout
        return (text + b"." + _encode(signature)).decode()

    def test_a_pod_reads_its_namespaces_jobs_by_either_name(self):
        for name in ["ours", "team/ours"]:
            done = self.member.execute("weftctl", "why", name, "--json")
            self.assertEqual(json.loads(done.stdout)["verdict"], "healthy", done.stderr)
        self.assertIn("team/ours", self.member.execute("weftctl", "jobs").stdout)

    def test_another_namespace_cannot_read_abort_or_join(self):
        for verb in ["why", "status", "dump", "gain", "abort --reason=no"]:
            with self.subTest(verb):
                done = self.stranger.execute("weftctl", *verb.split(), "team/ours")
                self.assert_refused(done, _DENIED)
        for verb in ["jobs", "events"]:
            done = self.stranger.execute("weftctl", verb, "--json")
            self.assertEqual(done.returncode, 0, done.stderr)
            self.assertNotIn("team/", done.stdout)
        joined = self.stranger.execute("weft-bench", "--sizes=8", WEFT_JOB="team/ours")
        self.assert_refused(joined, _DENIED)
        self.cluster.await_verdict("team/ours", "healthy")

    def test_a_pod_aborts_its_own_namespaces_job_of_the_same_name(self):
        self.cluster.submit("other", "ours", 2, "--sizes=8", "--hold=600")
        for pod in self.cluster.run_job("other", "ours", 2):
            self.addCleanup(pod.host.close)
        self.cluster.await_verdict("other/ours", "healthy")
        done = self.stranger.execute("weftctl", "abort", "ours", "--reason=enough")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.cluster.await_verdict("other/ours", "aborted")
        self.cluster.await_verdict("team/ours", "healthy")

    def test_a_pod_is_no_operator(self):
        for words in [["drain", "any"], ["probe"]]:
            with self.subTest(words):
                self.assert_refused(self.member.execute("weftctl", *words), "needs the act token")

    def test_only_a_valid_token_for_weft_is_taken(self):
        good = self.member.token("--audience=weft")
        for token in [good, self.signed(600)]:
            done = self.show(token)
            self.assertEqual(done.returncode, 0, done.stderr)
        gone = self.cluster.idle_pod("team", "gone")
        gone.host.close()
        orphan = gone.token("--audience=weft", "--duration=20m")
        self.cluster.kubectl("-n", "team", "delete", "pod", "gone", "--force")
        for name, token in {
            "for the API server": self.member.token(),
            "for another audience": self.member.token("--audience=vault"),
            "expired": self.signed(-600),
            "with a wrong signature": good[:-20] + good[-21:-41:-1],
            "garbage": "eyJnot.a.token-of-anyone",
            "of a deleted pod": orphan,
        }.items():
            with self.subTest(name):
                self.assert_refused(self.show(token), _UNKNOWN)

    def test_a_token_made_by_hand_still_needs_a_certificate(self):
        token = self.cluster.weftctl("token", "team/ours").stdout.strip()
        self.assert_refused(self.show(token), "certificate")

    def test_a_sidecar_takes_up_the_token_that_replaces_its_own(self):
        self.cluster.submit("team", "renewed", 1, "--sizes=8", "--hold=600")
        (manifest,) = self.cluster.scheduled("team", "batch.kubernetes.io/job-name=renewed", 1)
        pod = self.cluster.pod(manifest)
        self.addCleanup(pod.host.close)
        path = pod.volumes["weft-account"] / "token"
        fresh = path.read_text()
        path.write_text(self.signed(-600))
        pod.initialize()
        sidecar = pod.programs["weft-sidecar"]
        path.write_text(fresh)
        pod.start_containers()
        eventually(lambda: "team/renewed" in self.cluster.weftctl("jobs").stdout, sidecar.log)

    def test_neither_side_gains_rights_in_the_cluster(self):
        def rights(account):
            user = f"--as=system:serviceaccount:weft:{account}"
            lines = self.cluster.kubectl("-n", "weft", "auth", "can-i", "--list", user).splitlines()
            return {" ".join(line.split()) for line in lines}

        added = rights("weft-coordinator") - rights("default")
        self.assertEqual(added, {"tokenreviews.authentication.k8s.io [] [] [create]"})
        token = (self.member.volumes["weft-account"] / "token").read_text()
        done = self.cluster.call("kubectl", f"--token={token}", "get", "--raw=/api")
        self.assert_refused(done, "Unauthorized|logged in")
