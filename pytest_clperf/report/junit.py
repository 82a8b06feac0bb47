"""JUnit XML for a run of programs. Under pytest, pytest writes its own."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from xml.etree import ElementTree

from pytest_clperf.model.records import Record
from pytest_clperf.model.text import printable
from pytest_clperf.report import messages


def junit_xml(
    tests: Mapping[str, Sequence[Record]],
    failures: Mapping[str, str],
    skipped: Collection[str],
    strict: bool,
) -> Iterator[str]:
    """`failures` says why each of the `tests` failed that failed by itself."""
    suites = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(suites, "testsuite", name="clperf", tests=str(len(tests)))
    for name, records in tests.items():
        case = ElementTree.SubElement(suite, "testcase", classname="clperf", name=printable(name))
        properties = ElementTree.SubElement(case, "properties")
        lines = [*map(printable, failures.get(name, "").splitlines())]
        for record in records:
            lines += messages.failure_lines(record, strict)
            for key, value in messages.properties(record):
                ElementTree.SubElement(properties, "property", name=key, value=str(value))
        if lines:
            ElementTree.SubElement(case, "failure", message=lines[0]).text = "\n".join(lines)
        elif name in skipped:
            ElementTree.SubElement(case, "skipped")
    suite.set("skipped", str(len(skipped)))
    suite.set("failures", str(len(suite.findall("*/failure"))))
    yield '<?xml version="1.0" encoding="utf-8"?>' + ElementTree.tostring(suites, "unicode")
