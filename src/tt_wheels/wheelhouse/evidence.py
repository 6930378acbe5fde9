"""Store the results of smoke tests as JSON and JUnit XML, and find those that count for a set of wheels."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pydantic import model_validator

from tt_wheels.records import Check, Evidence, LevelResult
from tt_wheels.system.files import digest_of, write_whole
from tt_wheels.wheelhouse import verdict
from tt_wheels.wheelhouse.manifest import Manifest, read_record
from tt_wheels.wheelhouse.upgrade import upgrade_evidence

FOLDER = "evidence"
_LOCK = "pylock.toml"


class _StoredEvidence(Evidence):
    @model_validator(mode="before")
    @classmethod
    def _upgrade(cls, data: object) -> object:
        return upgrade_evidence(data)


def save(evidence: Evidence, folder: Path) -> Path:
    kind = "url" if evidence.url else "smoke"
    time = re.sub(r"[^0-9T]", "", evidence.created)[:15]
    file = folder / f"{kind}-{time}-{digest_of(evidence.model_dump())[:6]}.json"
    write_whole(file.with_suffix(".xml"), as_junit(evidence))
    write_whole(file, evidence.model_dump_json(indent=1) + "\n")
    return file


def stored(wheelhouse: Path) -> dict[Path, Evidence]:
    """Return every run by its path in the wheelhouse, the oldest first."""
    runs: dict[Path, Evidence] = {}
    # A GitHub release has no folders, so there the files are beside the wheels.
    for place in (FOLDER, "."):
        for kind in ("smoke", "url"):
            for file in wheelhouse.glob(f"{place}/{kind}-*T*-*.json"):
                runs[file.relative_to(wheelhouse)] = read_record(_StoredEvidence, file)
    return dict(sorted(runs.items(), key=lambda pair: pair[1].created))


def counts_for(run: Evidence, manifest: Manifest) -> bool:
    """Tell whether a run tested these wheels and this lock, with a server that we started ourselves."""
    fits_lock = run.lock is None or run.lock == manifest.files.get(_LOCK)
    return run.wheels == manifest.wheel_hashes and fits_lock and not run.url


def current(wheelhouse: Path, manifest: Manifest) -> dict[Path, Evidence]:
    """Return the runs that count for the manifest's wheels."""
    return {file: run for file, run in stored(wheelhouse).items() if counts_for(run, manifest)}


def verdict_of(wheelhouse: Path, manifest: Manifest) -> list[LevelResult]:
    return verdict.of_runs(current(wheelhouse, manifest))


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
