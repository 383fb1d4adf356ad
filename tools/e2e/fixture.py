"""The base of tests that run Weft's programs.

They find them in Bazel's runfiles, or in the package that the variable TEST_PACKAGE names.
"""

import os
import unittest
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tools.lab.deployment import Deployment
from tools.lab.network import LabError, Network

BUILT = Path(os.environ.get("TEST_PACKAGE", ""))


def skip_unless(check: Callable[[], object]) -> None:
    """`check` raises LabError if this machine lacks something."""
    try:
        check()
    except LabError as error:
        raise unittest.SkipTest(str(error)) from None


def skip_without_hosts() -> None:
    skip_unless(lambda: Network().close())


class DeploymentTest(unittest.TestCase):
    def deploy(self, **options: Any) -> Deployment:
        if options.get("lab"):
            skip_without_hosts()
        deployment = Deployment(**{"built": BUILT, **options})
        self.addCleanup(deployment.close)
        return deployment

    def together(self, body: Callable[..., object], cases: Iterable[Any]) -> None:
        """Runs cases that mostly wait side by side, each as a subtest.

        A tuple is several arguments. What a case starts on a host dies with its thread.
        """
        calls = [case if isinstance(case, tuple) else (case,) for case in cases]
        with ThreadPoolExecutor(len(calls)) as pool:
            outcomes = [pool.submit(body, *call) for call in calls]
        for call, outcome in zip(calls, outcomes, strict=True):
            with self.subTest(call):
                outcome.result()
