"""The cached step that edits a repaired wheel's requirements, gives it its version, and audits it."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from tt_wheels.audit import audit, lfs
from tt_wheels.audit.findings import excused
from tt_wheels.build.steps import edit_metadata
from tt_wheels.builders.workspace import NeededWheel
from tt_wheels.errors import Failed
from tt_wheels.recipe.job import Pull
from tt_wheels.recipe.model import Recipe
from tt_wheels.recipe.secrets import without_secrets
from tt_wheels.records import AuditReport, BuiltAgainst, EditResult, RepairedWheel, SourceFacts, WheelRecord
from tt_wheels.system.cache.keys import unkeyed
from tt_wheels.system.cache.store import Entry
from tt_wheels.system.files import sha256_of
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheel import metadata
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.reader import open_wheel
from tt_wheels.wheel.sbom import vendored_in


@dataclass(frozen=True)
class FinishRequest:
    name: str
    repaired: str
    """The fingerprint of the repaired wheel."""
    recipe: Recipe
    facts: SourceFacts
    needed_wheels: list[NeededWheel]
    route: str
    how: str
    is_official: bool
    why_compiled: str
    pulls: tuple[Pull, ...]
    slim: bool
    tools: dict[str, str]
    code: str
    source_files: Callable[[], list[str]] = unkeyed("`facts` has a digest of them")


def _audit_official(file: Path, wheel: Wheel, recipe: Recipe, repaired: RepairedWheel) -> AuditReport:
    """Audit an official wheel. A fault is excused only if the untouched wheel has it too."""
    if not repaired.changed:
        return audit(file, wheel, recipe, official=True)
    report = audit(file, wheel, recipe)
    findings = []
    for finding in report.findings:
        if (finding.code, finding.subject) in repaired.came_with:
            finding = excused(finding)
        elif finding.severity == "fault":
            note = "; the official wheel has no such fault, so check the recipe's `slim` and `drop-duplicates`"
            finding = finding.model_copy(update={"message": finding.message + note})
        findings.append(finding)
    return report.model_copy(update={"findings": findings})


def _refuse_faults(report: AuditReport) -> None:
    if not report.faults:
        return
    lines = [f"{report.file} failed its audit:"]
    for fault in report.faults:
        lines.append(f"[{fault.code}:{fault.subject}] {fault.message}")
    raise Failed("\n  - ".join(lines), "Fix it, or list the bracketed name under `known` in the recipe's audit table.")


def _described(request: FinishRequest, repaired: RepairedWheel) -> str:
    parts = [request.how]
    if repaired.overlay:
        count = len(repaired.overlay.files)
        parts.append(f"{count} {'file' if count == 1 else 'files'} laid over")
    parts += [f"with pull request {pull.number}" for pull in request.pulls if not pull.is_in_pin]
    if request.facts.source.guessed:
        parts.append("version guessed")
    if request.is_official and request.slim:
        parts.append("slimmed")
    elif request.is_official and repaired.dropped:
        parts.append("duplicates dropped")
    if request.is_official and repaired.restored:
        parts.append("missing sources added")
    return ", ".join(parts)


def _built_against(request: FinishRequest) -> dict[str, BuiltAgainst]:
    return {wheel.name: BuiltAgainst(version=wheel.version, sha256=wheel.sha256) for wheel in request.needed_wheels}


def _pin_needed_wheels(wheel: Wheel, request: FinishRequest, repaired: RepairedWheel) -> list[EditResult]:
    required = metadata.required_projects(metadata.requirements(wheel.read(f"{wheel.dist_info}/METADATA")))
    edits = []
    for needed in request.needed_wheels:
        if needed.name in repaired.linked_wheels:
            why = f"It loads libraries of {needed.name}."
        elif needed.name in required & repaired.third_parties.keys():
            why = f"It was compiled against {needed.name}."
        else:
            continue
        edits.append(edit_metadata.require_exactly(wheel, needed.name, needed.version, why))
    return edits


def finish_wheel(reporter: Reporter, request: FinishRequest, entry: Entry[RepairedWheel], out: Path) -> WheelRecord:
    recipe = request.recipe
    facts = request.facts
    repaired = entry.record
    with (
        reporter.step(f"{request.name}: edit the metadata, and audit"),
        open_wheel(entry.folder / repaired.file) as wheel,
    ):
        if not request.is_official:
            lfs.refuse_pointers(wheel, recipe.audit.known)
        if repaired.overlay and facts.source.version:  # as a compile of that tree would have it
            metadata.set_version(wheel, Version(facts.source.version))
        edits = edit_metadata.edit_wheel(wheel, recipe)
        edits += _pin_needed_wheels(wheel, request, repaired)
        if repaired.changed or any(edit.status == "applied" for edit in edits):
            edit_metadata.set_local_version(wheel, recipe.local_version, facts)
            file = wheel.save(out)
        else:
            file = Path(shutil.copy(entry.folder / repaired.file, out))
        if request.is_official:
            report = _audit_official(file, wheel, recipe, repaired)
        else:
            needed_files = [needed.path for needed in request.needed_wheels]
            report = audit(file, wheel, recipe, checkout=request.source_files(), needed_wheels=needed_files)
        _refuse_faults(report)
        return WheelRecord(
            name=request.name,
            version=str(wheel.version),
            file=file.name,
            sha256=sha256_of(file),
            size=report.size,
            route=request.route,
            how=_described(request, repaired),
            official=request.is_official,
            commit=facts.source.commit,
            source=facts.source,
            pulls=list(request.pulls),
            patches=facts.patches,
            overlay=repaired.overlay,
            why_compiled=request.why_compiled,
            edits=edits,
            slim=request.slim,
            dropped=repaired.dropped,
            restored=repaired.restored,
            restored_from=repaired.restored_from,
            vendored=vendored_in(wheel),
            holds=facts.holds,
            expects=facts.expects,
            recipe=without_secrets(recipe.model_dump(exclude_defaults=True)),
            tools=request.tools,
            build_requirements=repaired.raw.build_requirements,
            built_against=_built_against(request),
            ccache=repaired.raw.ccache,
            audit=report,
        )
