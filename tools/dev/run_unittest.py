"""Runs modules' unittest cases, and reports each in the XML file that Bazel or CI names."""

import os
import sys
import unittest
from collections.abc import Iterator
from xml.etree import ElementTree


def _names(test: unittest.TestSuite | unittest.TestCase) -> Iterator[str]:
    if isinstance(test, unittest.TestCase):
        yield test.id()
    else:
        for part in test:
            yield from _names(part)


def run(modules: list[str]) -> int:
    classes = unittest.defaultTestLoader.loadTestsFromNames(modules)
    names = list(_names(classes))
    result = unittest.TextTestRunner(verbosity=2).run(classes)

    report = ElementTree.Element("testsuite", name=modules[0])
    elements = {name: ElementTree.SubElement(report, "testcase", name=name) for name in names}
    for tag, outcomes in [
        ("failure", result.failures + result.errors),
        ("skipped", result.skipped),
    ]:
        for case, message in outcomes:
            if case.id() not in elements:
                elements[case.id()] = ElementTree.SubElement(report, "testcase", name=case.id())
            ElementTree.SubElement(elements[case.id()], tag, message=message)
    if path := os.environ.get("XML_OUTPUT_FILE"):
        ElementTree.ElementTree(report).write(path)
    return 0 if result.wasSuccessful() and names else 1


if __name__ == "__main__":
    sys.exit(run(sys.argv[1:]))
