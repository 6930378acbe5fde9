"""Evidence as JUnit XML, which CI systems show."""

import re
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tt_wheels.records import Check, Evidence, LevelResult

_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_TAGS = {"failed": "failure", "not run": "skipped"}


def _facts(evidence: Evidence) -> dict[str, object]:
    facts: dict[str, object] = {}
    for file, sha256 in evidence.wheels.items():
        facts[f"sha256 {file}"] = sha256
    if evidence.lock:
        facts["lock"] = evidence.lock
    facts.update(evidence.host)
    facts.update(evidence.tested)
    if evidence.url:
        facts["url"] = evidence.url
    return facts


def _suite(level: LevelResult, evidence: Evidence) -> Element:
    checks = level.checks or [Check(name=level.level, status=level.status, reason=level.reason)]
    statuses = [check.status for check in checks]
    suite = Element(
        "testsuite",
        name=level.level,
        timestamp=evidence.created,
        time=str(level.seconds),
        tests=str(len(checks)),
        failures=str(statuses.count("failed")),
        skipped=str(statuses.count("not run")),
    )
    properties = SubElement(suite, "properties")
    for name, value in _facts(evidence).items():
        SubElement(properties, "property", name=name, value=str(value))
    for check in checks:
        case = SubElement(suite, "testcase", classname=level.level, name=check.name)
        if check.status != "passed":
            outcome = SubElement(case, _TAGS[check.status], message=check.reason.partition("\n")[0])
            outcome.text = check.reason
    return suite


def as_junit(evidence: Evidence) -> str:
    root = Element("testsuites", name="tt-wheels smoke")
    for level in evidence.levels:
        root.append(_suite(level, evidence))
    indent(root)
    return _NOT_IN_XML.sub("?", tostring(root, encoding="unicode"))
