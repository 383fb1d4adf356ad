"""The base of tests that run Weft's programs, which they find in Bazel's runfiles."""

import unittest
from typing import Any

from tools.lab.deployment import Deployment
from tools.lab.network import LabError, Network


def skip_without_hosts() -> None:
    try:
        Network().close()
    except LabError as error:
        raise unittest.SkipTest(str(error)) from None


class DeploymentTest(unittest.TestCase):
    def deploy(self, **options: Any) -> Deployment:
        if options.get("lab"):
            skip_without_hosts()
        deployment = Deployment(**options)
        self.addCleanup(deployment.close)
        return deployment
