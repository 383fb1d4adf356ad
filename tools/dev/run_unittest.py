"""Runs one module's unittest cases under Bazel, and reports each of them in Bazel's XML file."""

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


def main() -> int:
    classes = unittest.defaultTestLoader.loadTestsFromName(sys.argv[1])
    names = list(_names(classes))
    result = unittest.TextTestRunner(verbosity=2).run(classes)

    report = ElementTree.Element("testsuite", name=sys.argv[1])
    elements = {name: ElementTree.SubElement(report, "testcase", name=name) for name in names}
    for tag, outcomes in [
        ("failure", result.failures + result.errors),
        ("skipped", result.skipped),
    ]:
        for case, message in outcomes:
            if case.id() not in elements:
                elements[case.id()] = ElementTree.SubElement(report, "testcase", name=case.id())
            ElementTree.SubElement(elements[case.id()], tag, message=message)
    ElementTree.ElementTree(report).write(os.environ["XML_OUTPUT_FILE"])
    return 0 if result.wasSuccessful() and names else 1


if __name__ == "__main__":
    sys.exit(main())
