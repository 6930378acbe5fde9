"""Smoke results as files, and what they add up to for one set of wheels."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from xml.etree import ElementTree

from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.host.files import digest_of, write_whole
from tt_wheels.levels import ADVISORY, LEVELS, Level
from tt_wheels.records import NOT_ASKED_FOR, Check, Evidence, LevelResult
from tt_wheels.release.manifest import read_record

FOLDER = "evidence"
_NOT_IN_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def _junit(evidence: Evidence) -> str:
    root = ElementTree.Element("testsuites", name="tt-wheels smoke")
    facts = {**{f"sha256 {file}": sha256 for file, sha256 in evidence.wheels.items()}, **evidence.host}
    facts |= {"url": evidence.url} if evidence.url else {}
    for level in evidence.levels:
        checks = level.checks or [Check(name=level.level, status=level.status, reason=level.reason)]
        statuses = [check.status for check in checks]
        counts = {"tests": len(checks), "failures": statuses.count("failed"), "skipped": statuses.count("not run")}
        attributes = {"name": level.level, "timestamp": evidence.created, "time": level.seconds, **counts}
        suite = ElementTree.SubElement(root, "testsuite", {key: str(value) for key, value in attributes.items()})
        properties = ElementTree.SubElement(suite, "properties")
        for name, value in facts.items():
            ElementTree.SubElement(properties, "property", name=name, value=str(value))
        for check in checks:
            case = ElementTree.SubElement(suite, "testcase", classname=level.level, name=check.name)
            if check.status != "passed":
                kind = "failure" if check.status == "failed" else "skipped"
                ElementTree.SubElement(case, kind, message=check.reason.partition("\n")[0]).text = check.reason
    ElementTree.indent(root)
    return _NOT_IN_XML.sub("?", ElementTree.tostring(root, encoding="unicode"))


def save(evidence: Evidence, folder: Path) -> Path:
    kind = "url" if evidence.url else "smoke"
    stem = f"{kind}-{re.sub(r'[^0-9T]', '', evidence.created)[:15]}-{digest_of(evidence.model_dump())[:6]}"
    write_whole(folder / f"{stem}.xml", _junit(evidence))
    write_whole(folder / f"{stem}.json", evidence.model_dump_json(indent=1) + "\n")
    return folder / f"{stem}.json"


def stored(wheelhouse: Path) -> dict[Path, Evidence]:
    # A GitHub release has no folders, so there the files lie beside the wheels.
    files = [
        file
        for place in (FOLDER, ".")
        for kind in ("smoke", "url")
        for file in wheelhouse.glob(f"{place}/{kind}-*T*-*.json")
    ]
    return dict(sorted(((file, read_record(Evidence, file)) for file in files), key=lambda pair: pair[1].created))


def current(wheelhouse: Path, wheels: Mapping[str, str]) -> dict[Path, Evidence]:
    """Evidence for other hashes, or from a server that we did not start, does not count."""
    return {file: e for file, e in stored(wheelhouse).items() if e.wheels == wheels and not e.url}


def summary(runs: Mapping[Path, Evidence]) -> list[LevelResult]:
    """On each kind of host the last run of a level counts, and a failure on any outweighs a pass."""
    results = []
    for level in LEVELS:
        found = [(run.host, result) for run in runs.values() for result in run.levels if result.level == level]
        last = {digest_of(host): result for host, result in found if result.status != "not run"}
        unrun = [result for _, result in found if result.reason != NOT_ASKED_FOR] or [result for _, result in found]
        fallback = unrun[-1] if unrun else LevelResult(level=level, status="not run", reason="no evidence")
        results.append(min(last.values(), key=lambda result: result.status != "failed", default=fallback))
    return results


def failures(levels: list[LevelResult], required: Collection[Level] = ()) -> list[LevelResult]:
    """The failed levels that count against the wheels."""
    found = []
    for result in levels:
        counts = result.level in required or result.level not in ADVISORY
        if result.status == "failed" and counts:
            found.append(result)
    return found


def demand(levels: list[LevelResult], required: Collection[Level], logs: Path) -> None:
    """Raise unless nothing that counts has failed, and each required level passed."""
    failed = failures(levels, required)
    if failed:
        causes = []
        for result in failed:
            for check in result.checks:
                if check.status == "failed":
                    causes.append(f"{check.name}: {check.reason}")
        names = ", ".join(result.level for result in failed)
        error = Failed(f"the smoke test failed at {names}")
        error.excerpt = "\n".join(causes)
        error.log = logs
        raise error
    for result in levels:
        if result.level in required and result.status != "passed":
            raise MissingOnHost(
                f"{result.level} was required, and was not run: {result.reason}",
                "`tt-wheels doctor` shows what this host is missing.",
            )
