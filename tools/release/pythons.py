"""The wheel, installed beside the oldest and the newest PyTorch, and tests that run its cases."""

import os
import sys
import unittest
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import ClassVar, TypeVar

from tools.dev import workspace
from tools.e2e.fixture import skip_without_hosts
from tools.lab.deployment import Deployment
from tools.lab.python_job import CASES, Installed, PythonJob, cases, find_wheel
from tools.release.tarball import scratch

OLDEST, NEWEST = "torch-oldest", "torch-newest"
_Class = TypeVar("_Class", bound=type)


def wheel() -> Path:
    return find_wheel(Path(os.environ.get("TEST_PACKAGE", "dist/weft")).absolute())


@cache
def _python(environment: str) -> Path | None:
    try:
        return workspace.env_prefix(environment) / "bin/python"
    except SystemExit:
        return None


def python(environment: str) -> Path:
    if (path := _python(environment)) is None:
        raise unittest.SkipTest(f"third_party/env/{environment}.yml cannot be installed here")
    return path


@cache
def installed(environment: str) -> Installed:
    return Installed.install(wheel(), python(environment), scratch())


class CasesTest(unittest.TestCase):
    """Its cases share a job of two hosts with two ranks each, until one fails."""

    environment: ClassVar[str]
    env: ClassVar[Mapping[str, str]] = {}
    first_order: ClassVar[str] = ""
    site: ClassVar[Deployment]
    _job: ClassVar[PythonJob | None]

    @classmethod
    def setUpClass(cls) -> None:
        skip_without_hosts()
        cls.site, cls._job = Deployment(True, installed(cls.environment).package), None
        cls.addClassCleanup(cls.site.close)

    @classmethod
    def new_job(cls, env: Mapping[str, str], hosts: int = 2, ranks_a_host: int = 2) -> PythonJob:
        assert cls.site.network is not None
        places = [h for _ in range(hosts) for h in ranks_a_host * [cls.site.network.add_host()]]
        job = PythonJob(cls.site, installed(cls.environment), places, env)
        if cls.first_order:
            job.run(f"{CASES}.{cls.first_order}")
        return job

    @classmethod
    def take_job(cls) -> PythonJob:
        job, cls._job = cls._job or cls.new_job(cls.env), None
        return job

    def run_case(self, name: str) -> None:
        job = self.take_job()
        try:
            note = job.run(name)[0].get("note")
        except BaseException:
            job.close()
            raise
        type(self)._job = job
        if note:
            print(note, end=" ... ", file=sys.stderr)


def with_cases(*modules: str) -> Callable[[_Class], _Class]:
    """Gives a class a test for each case of these modules of tools/wheel/cases."""

    def add(test: _Class) -> _Class:
        for module in modules:
            for case in cases(module):
                name = f"test_{module}_{case.rpartition('.check_')[2]}"
                setattr(test, name, lambda self, case=case: self.run_case(case))
        return test

    return add
