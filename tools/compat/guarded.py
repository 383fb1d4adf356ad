"""A site with mutual TLS and tokens, all made before any service is upgraded."""

import json
import secrets
import shutil
import socket
from collections.abc import Mapping, Sequence
from pathlib import Path

from tools.compat.services import Site
from tools.lab.deployment import JOB
from tools.lab.network import Host
from tools.lab.process import Service
from tools.lab.programs import WEFTCTL, locate
from tools.lab.puppet import Answer
from tools.release.tarball import output


def _certify(files: Path) -> None:
    """Fills a WEFT_TLS_DIR for the coordinator, and one for all its clients."""
    new = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"
    output(*f"{new} -subj /CN=ca -keyout ca.key -out ca.crt".split(), cwd=files)
    for role, name in [("server", "IP:127.0.0.1"), ("client", "DNS:client")]:
        (files / role).mkdir()
        shutil.copy(files / "ca.crt", files / role)
        leaf = (
            f"{new} -subj /CN={role} -CA ca.crt -CAkey ca.key -addext subjectAltName={name}"
            f" -addext basicConstraints=CA:FALSE -keyout {role}/tls.key -out {role}/tls.crt"
        )
        output(*leaf.split(), cwd=files)


class GuardedSite(Site):
    """Ranks, sidecars and weftctl hold the job's token, which the weftctl in `services` makes."""

    def __init__(self, services: Path, files: Path) -> None:
        """The credentials go in `files`, which is empty."""
        self._files = files
        _certify(files)
        for name in ["read", "act", "reducer", "job-key"]:
            (files / name).write_text(secrets.token_hex(16))
        for job in [JOB, "other"]:
            token = output(locate(services, WEFTCTL), "token", job, "--tokens", files)
            (files / job).write_text(token)
        client = {"WEFT_TLS_DIR": str(files / "client"), **self._token(JOB)}
        super().__init__(services, client, ["--tokens", str(files)])

    def _token(self, name: str) -> dict[str, str]:
        return {"WEFT_TOKEN_FILE": str(self._files / name)}

    def weftd(
        self,
        *words: str,
        env: Mapping[str, str] | None = None,
        host: Host | None = None,
        wrapper: Sequence[str] = (),
    ) -> Service:
        own = {
            "coordinator": {"WEFT_TLS_DIR": str(self._files / "server"), "WEFT_TOKEN_FILE": ""},
            "reducer": self._token("reducer"),
        }.get(words[0], {})
        return super().weftd(*words, env={**own, **(env or {})}, host=host, wrapper=wrapper)

    def ask(self, *words: str) -> Answer:
        return dict(json.loads(self.ctl(*words, "--json", env=self._token("read")).stdout or "{}"))

    def take_service_accounts(self) -> None:
        """From the coordinator's next start. Its API server is down, which no other token needs."""
        closed = self.enter_context(socket.socket())
        closed.bind((self.ip, 0))
        (self._files / "token").write_text(secrets.token_hex(16))
        server = f"https://{self.ip}:{closed.getsockname()[1]}"
        self._flags = [*self._flags, "--kubernetes", server, f"--kubernetes-account={self._files}"]

    def check_guards(self, package: Path) -> None:
        """Raises unless that package's weftctl gets in with credentials, and only with them."""
        read = self._token("read")
        cases = [
            (read, ["jobs"], True),
            (self._token(JOB), ["jobs"], True),
            ({**read, "WEFT_TLS_DIR": ""}, ["jobs"], False),
            ({"WEFT_TOKEN_FILE": ""}, ["jobs"], False),
            (self._token("other"), ["status", JOB], False),
            (self._token(JOB), ["abort", JOB, "--reason=test"], False),
        ]
        for env, words, allowed in cases:
            done = self.run([locate(package, WEFTCTL), *words], env)
            # With TLS, a refusal names the token. Any other failure would prove nothing.
            refused = done.returncode != 0 and ("token" in done.stderr or "WEFT_TLS_DIR" in env)
            if not (done.returncode == 0 if allowed else refused):
                raise AssertionError(f"weftctl {words} with {env}: {done.stdout}{done.stderr}")
