"""Runs the installed PyTorch's own distributed_test on a backend, and prints each outcome.

The module is imported as if for Gloo, since it decides then which cases to skip. Set WORLD_SIZE.
"""

import importlib.util
import json
import multiprocessing
import os
import sys
import types
import unittest
from typing import Any

_PATIENCE = 60


class _LikeGloo(str):
    """Some cases build their model only if the backend is one that they know."""

    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return other in (str(self), "gloo")


def _load(backend: str) -> Any:
    os.environ["BACKEND"] = "gloo"
    if importlib.util.find_spec("expecttest") is None:
        # PyTorch's tests take only their base class from it, and conda-forge may lack it.
        sys.modules["expecttest"] = types.ModuleType("expecttest")
        vars(sys.modules["expecttest"]).update(TestCase=unittest.TestCase, ACCEPT=False)
    import torch._dynamo  # noqa: F401  Optimizers import it, which every rank would repeat.
    from torch.testing._internal import common_distributed
    from torch.testing._internal.distributed import distributed_test

    os.environ["BACKEND"], distributed_test.BACKEND = backend, _LikeGloo(backend)
    for backends in common_distributed.DistTestCases.backend_feature.values():
        if "gloo" in backends:
            backends.add(backend)
    common_distributed.TIMEOUT_DEFAULT = _PATIENCE

    class Cases(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
        def setUp(self) -> None:
            super().setUp()
            # Spawned ranks would spend most of their time importing.
            self._start_processes(multiprocessing.get_context("fork").Process)

    return Cases


def main(backend: str, *words: str) -> None:
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    cases = _load(backend)
    cases.setUpClass()
    for name in unittest.defaultTestLoader.getTestCaseNames(cases):
        if any(word in name for word in words or [""]):
            cases(name).run(result := unittest.TestResult())
            found = [("failed", text) for _, text in result.errors + result.failures]
            found += [("skipped", text) for _, text in result.skipped]
            outcome, why = found[0] if found else ("passed", "")
            print(json.dumps([name, outcome, why]), file=report, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
