"""Store the results of smoke tests as files, and find those that count for a set of wheels."""

import re
from pathlib import Path

from pydantic import model_validator

from tt_wheels.records import Evidence, LevelResult
from tt_wheels.system.files import digest_of, write_whole
from tt_wheels.wheelhouse import verdict
from tt_wheels.wheelhouse.junit import as_junit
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
