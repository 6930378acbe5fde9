"""From a prepared source to a final wheel, in three cached stages: build, repair and finish."""

import functools
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels.errors import Failed
from tt_wheels.host.cache import Entry
from tt_wheels.host.files import digest_of, link_or_copy, sha256_of
from tt_wheels.host.tools import version_line
from tt_wheels.pipeline.prepare import PreparedWheel, checked_tree
from tt_wheels.recipe.model import Edit, Recipe
from tt_wheels.recipe.secrets import without_secrets
from tt_wheels.records import AuditReport, RawWheel, RepairedWheel, RestoredFile, WheelRecord
from tt_wheels.stages import amend, fetch, lfs, patch, repair, restore
from tt_wheels.stages.audit import audit
from tt_wheels.stages.audit.findings import excused
from tt_wheels.stages.repair import shrink
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.elf import is_host_elf_file
from tt_wheels.wheel.reader import open_wheel
from tt_wheels.wheel.sbom import Vendored, add_vendored, vendored_in

_SOURCE_FILES = "files.txt"


@dataclass(frozen=True)
class FinalWheel:
    record: WheelRecord
    path: Path


def _build(prepared: PreparedWheel, out: Path) -> RawWheel:
    route = prepared.planned.route
    tree = prepared.tree or checked_tree(route, prepared.cache, prepared.space, prepared.located)
    if not route.is_official:  # the audit asks what the source had that the wheel has not
        (out / _SOURCE_FILES).write_text("\n".join(fetch.source_files(tree.space.tree)), errors="surrogateescape")
    raw = route.build(prepared.cache.reporter, tree, out)
    route.confirm_source(prepared.cache, tree)
    if not route.is_official:
        tree.space.remember_build(digest_of(prepared.keys.build))
    return raw.model_copy(update={"source_version": tree.facts.source.version})


def _changed_since(prepared: PreparedWheel, raw: RawWheel) -> list[str]:
    """The inputs of a build that only its tree could tell."""
    changed = []
    if raw.source_version != prepared.facts.source.version:
        changed.append("the source's version")
    for program, version in raw.compilers.items():
        if version_line(program) != version:
            changed.append(f"the version of {program}")
    return changed


def _moved_on(prepared: PreparedWheel, raw: RawWheel) -> list[str]:
    """Repair must take libraries from the very tree that made the raw wheel."""
    needs_tree = prepared.planned.route.links_to_its_tree and not raw.file.endswith("-any.whl")
    if needs_tree and not prepared.space.holds_build(digest_of(prepared.keys.build)):
        return ["its working tree"]
    return _changed_since(prepared, raw)


def _without_cache_paths(prepared: PreparedWheel, wheel: Wheel, vendored: list[Vendored]) -> list[Vendored]:
    """Name a library of the build itself by its place in that build, so that any cache gives the same wheel."""
    space = prepared.space
    renamed = []
    for library in vendored:
        path = Path(library.origin)
        if path.is_relative_to(space.tree.resolve()):
            origin = f"{{tree}}/{path.relative_to(space.tree.resolve())}"
        elif path.is_relative_to(space.folder.resolve()):
            origin = f"{{build}}/{path.relative_to(space.folder.resolve())}"
            space.forget_build()  # it goes with the build environment
        else:
            origin = library.origin
        renamed.append(replace(library, origin=origin))
    if renamed != vendored:
        add_vendored(wheel, renamed)
    return renamed


def _bring_back_tree(prepared: PreparedWheel) -> None:
    """A raw wheel in the cache outlasts its tree. A new copy of the source needs no compile."""
    if not prepared.tree and not prepared.space.holds_build(digest_of(prepared.keys.build)):
        prepared.planned.route.lay_out(prepared.cache, prepared.space, prepared.located)


def _restore_sources(prepared: PreparedWheel, wheel: Wheel) -> list[RestoredFile]:
    rules = prepared.planned.job.recipe.audit.named_sources
    if not rules:
        return []
    tree = prepared.space.tree
    return restore.restore_sources(wheel, rules, tree, fetch.source_files(tree))


def _shrink(prepared: PreparedWheel, wheel: Wheel) -> list[str]:
    job = prepared.planned.job
    rules = job.recipe.repair
    if job.slim:
        return shrink.shrink(wheel, duplicates=True, slim=rules.slim)
    return shrink.shrink(wheel, duplicates=rules.drop_duplicates, slim=None)


def _check_official(prepared: PreparedWheel, raw: Entry[RawWheel], out: Path) -> RepairedWheel:
    file = raw.folder / raw.record.file
    with prepared.cache.reporter.step(f"{prepared.cache.name}: check the official wheel"), open_wheel(file) as wheel:
        untouched = dict(wheel.members)
        dropped = _shrink(prepared, wheel)
        if dropped:
            saved = wheel.save(out)
            wheel.members = untouched
            theirs = audit(file, wheel, prepared.planned.job.recipe).findings
            came_with = [(finding.code, finding.subject) for finding in theirs]
            return RepairedWheel(file=saved.name, raw=raw.record, dropped=dropped, came_with=came_with)
    link_or_copy(file, out / file.name)
    return RepairedWheel(file=file.name, raw=raw.record, changed=False)


def _repair(prepared: PreparedWheel, out: Path) -> RepairedWheel:
    job = prepared.planned.job
    raw = prepared.cache.get_or_make(
        "build",
        prepared.keys.build,
        RawWheel,
        functools.partial(_build, prepared),
        explain=True,
        outdated_by=functools.partial(_moved_on, prepared),
    )
    if prepared.planned.route.is_official:
        return _check_official(prepared, raw, out)
    if job.recipe.audit.named_sources:
        _bring_back_tree(prepared)

    rules = job.recipe.repair
    lib_dirs = [prepared.space.compiled / folder for folder in rules.lib_dirs]
    options = repair.Options(
        exclude=rules.exclude,
        lib_dirs=lib_dirs,
        add_libs=rules.add_libs,
        disable_isa_ext_check=rules.disable_isa_ext_check,
    )
    link_or_copy(raw.folder / _SOURCE_FILES, out / _SOURCE_FILES)
    with (
        prepared.cache.reporter.step(f"{job.name}: repair") as runner,
        open_wheel(raw.folder / raw.record.file) as wheel,
    ):
        if canonicalize_name(wheel.name) != job.name:
            raise Failed(
                f"{job.origin} built {raw.record.file}, not {job.name}", "Check the source, or rename the recipe."
            )
        restored = _restore_sources(prepared, wheel)
        unshipped = patch.check_reached(wheel, job.patches, prepared.facts.patches, was_built=not job.recipe.tree)
        dropped = _shrink(prepared, wheel)
        result = repair.repair(runner, wheel, options)
        vendored = _without_cache_paths(prepared, wheel, result.vendored)
        file = wheel.save(out)
    return RepairedWheel(
        file=file.name,
        raw=raw.record,
        dropped=dropped,
        restored=restored,
        vendored=vendored,
        warnings=[*unshipped, *result.warnings],
    )


def _changed_on_host(prepared: PreparedWheel, repaired: RepairedWheel) -> list[str]:
    """Compilers and vendored libraries that have been upgraded or removed since."""
    changed = _changed_since(prepared, repaired.raw)
    for library in repaired.vendored:
        path = Path(library.origin)
        if not path.is_absolute():
            continue
        if not is_host_elf_file(path) or sha256_of(path) != library.sha256:
            changed.append(library.origin)
    return changed


def _source_files(folder: Path) -> list[str] | None:
    if not (folder / _SOURCE_FILES).exists():
        return None
    return (folder / _SOURCE_FILES).read_text(errors="surrogateescape").splitlines()


def _audit_official(file: Path, wheel: Wheel, recipe: Recipe, repaired: RepairedWheel) -> AuditReport:
    """Only what the untouched wheel has too is excused."""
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


def _described(prepared: PreparedWheel, repaired: RepairedWheel) -> str:
    route = prepared.planned.route
    text = route.described(prepared.facts.source)
    if prepared.facts.source.guessed:
        return f"{text}, version guessed"
    if route.is_official and prepared.planned.job.slim:
        return f"{text}, slimmed"
    if route.is_official and repaired.dropped:
        return f"{text}, duplicates dropped"
    return text


def _finish(prepared: PreparedWheel, recipe: Recipe, entry: Entry[RepairedWheel], out: Path) -> WheelRecord:
    job = prepared.planned.job
    route = prepared.planned.route
    facts = prepared.facts
    repaired = entry.record
    with (
        prepared.cache.reporter.step(f"{job.name}: amend and audit"),
        open_wheel(entry.folder / repaired.file) as wheel,
    ):
        if not route.is_official:
            lfs.refuse_pointers(wheel, recipe.audit.known)
        edits = amend.edit_wheel(wheel, recipe)
        if repaired.changed or any(edit.status == "applied" for edit in edits):
            amend.stamp(wheel, recipe.local_version, facts.source)
            file = wheel.save(out)
        else:
            file = Path(shutil.copy(entry.folder / repaired.file, out))
        if route.is_official:
            report = _audit_official(file, wheel, recipe, repaired)
        else:
            report = audit(file, wheel, recipe, checkout=_source_files(entry.folder))
        _refuse_faults(report)
        return WheelRecord(
            name=job.name,
            version=str(wheel.version),
            file=file.name,
            sha256=sha256_of(file),
            size=report.size,
            route=route.label,
            how=_described(prepared, repaired),
            official=route.is_official,
            commit=facts.source.commit,
            source=facts.source,
            patches=facts.patches,
            edits=edits,
            slim=job.slim,
            dropped=repaired.dropped,
            restored=repaired.restored,
            vendored=vendored_in(wheel),
            holds=facts.holds,
            expects=facts.expects,
            recipe=without_secrets(recipe.model_dump(exclude_defaults=True)),
            tools={**prepared.keys.tools, **repaired.raw.compilers},
            build_requirements=repaired.raw.build_requirements,
            ccache=repaired.raw.ccache,
            audit=report,
        )


def make_wheel(prepared: PreparedWheel, set_edits: Sequence[Edit] = ()) -> FinalWheel:
    """`set_edits` follow from the rest of the set. They are recorded with the recipe's own, for a rebuild."""
    cache = prepared.cache
    planned = prepared.planned
    # Only the first stage that runs again says why.
    was_built = cache.has("build", prepared.keys.build)
    was_repaired = cache.has("repair", prepared.keys.repair)
    repaired = cache.get_or_make(
        "repair",
        prepared.keys.repair,
        RepairedWheel,
        functools.partial(_repair, prepared),
        explain=was_built,
        outdated_by=functools.partial(_changed_on_host, prepared),
    )
    planned.route.tidy(prepared.space)
    for warning in [*repaired.record.raw.warnings, *repaired.record.warnings]:
        cache.reporter.warn(f"{cache.name}: {warning}")

    recipe = planned.job.recipe.model_copy(update={"edit": [*planned.job.recipe.edit, *set_edits]})
    inputs = {"the repaired wheel": repaired.fingerprint(), "the source's requirements": prepared.facts.model_dump()}
    for key, value in recipe.model_dump().items():
        inputs[f"`{key}` in the recipe"] = value
    finish = functools.partial(_finish, prepared, recipe, repaired)
    final = cache.get_or_make("finish", inputs, WheelRecord, finish, explain=was_repaired)
    record = final.record.model_copy(update={"definition": planned.definition, "request": planned.request})
    return FinalWheel(record, final.folder / record.file)
