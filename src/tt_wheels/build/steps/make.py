"""From a prepared source to a final wheel, in three cached steps: build, repair and finish."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.build.needs import third_parties
from tt_wheels.build.steps import finishing, official, repairing
from tt_wheels.build.steps.prepare import PreparedWheel, built_against, laid_out, ready_to_build
from tt_wheels.builders.workspace import NeededWheel
from tt_wheels.recipe.model import Edit
from tt_wheels.records import RawWheel, RepairedWheel, WheelRecord
from tt_wheels.system.cache.keys import code_digest, key_of
from tt_wheels.system.cache.store import Entry


@dataclass(frozen=True)
class FinalWheel:
    record: WheelRecord
    path: Path


def _build(prepared: PreparedWheel, out: Path) -> RawWheel:
    raw = prepared.builder.build(prepared.cache.reporter, prepared.build_request, out)
    prepared.builder.confirm_source(prepared.cache, prepared.workspace, prepared.located)
    prepared.workspace.remember_build(key_of(prepared.build_request))
    return raw


def _raw_wheel(prepared: PreparedWheel) -> Entry[RawWheel]:
    cache = prepared.cache
    request = prepared.build_request
    stored = cache.get("build", request, RawWheel)
    if stored:
        # Repair takes libraries from the tree that made the raw wheel.
        needs_tree = prepared.builder.links_to_its_tree and not stored.record.file.endswith("-any.whl")
        if not needs_tree or prepared.workspace.holds_build(key_of(request)):
            return stored
    cache.explain("build", request, ["its working tree"] if stored else [])
    return cache.make("build", request, RawWheel, functools.partial(_build, ready_to_build(prepared)))


def _repaired_wheel(prepared: PreparedWheel) -> Entry[RepairedWheel]:
    cache = prepared.cache
    request = prepared.repair_request
    stored = cache.get("repair", request, RepairedWheel)
    changed = request.changed_outside(stored.record) if stored else []
    if stored and not changed:
        return stored
    if cache.has("build", prepared.build_request):  # only the first step that runs again says why
        cache.explain("repair", request, changed)
    if request.reads_the_source:
        prepared = laid_out(prepared)
    raw = _raw_wheel(prepared)
    if isinstance(request, official.OfficialRequest):
        return cache.make(
            "repair", request, RepairedWheel, functools.partial(official.check_wheel, cache, request, raw)
        )
    repair = functools.partial(repairing.repair_wheel, cache, request, raw)
    return cache.make("repair", request, RepairedWheel, repair)


def _report_warnings(prepared: PreparedWheel, repaired: RepairedWheel) -> None:
    of_route = prepared.builder.warnings_after_build(prepared.workspace, prepared.facts, repaired.raw)
    warnings = [*of_route, *repaired.raw.warnings, *repaired.warnings]
    if repaired.why_not_restored:
        warnings.append(f"the sources that the official wheel forgot are not added: {repaired.why_not_restored}")
    for warning in warnings:
        prepared.cache.reporter.remark(f"{prepared.cache.name}: {warning}")


def make_wheel(
    prepared: PreparedWheel,
    needed: Sequence[FinalWheel] = (),
    set_edits: Sequence[Edit] = (),
    pins: Mapping[str, str] | None = None,
) -> FinalWheel:
    """Return the finished wheel. `needed` and `pins` go into its build, and `set_edits` join the recipe's."""
    cache = prepared.cache
    planned = prepared.planned
    builder = prepared.builder
    job = planned.job
    needed_wheels = [
        NeededWheel(each.record.name, each.record.version, each.record.sha256, each.path) for each in needed
    ]
    prepared = built_against(prepared, needed_wheels, pins or {})
    was_repaired = cache.has("repair", prepared.repair_request)
    repaired = _repaired_wheel(prepared)
    builder.tidy(prepared.workspace)
    _report_warnings(prepared, repaired.record)

    request = finishing.FinishRequest(
        name=job.name,
        repaired=repaired.fingerprint(),
        recipe=job.recipe.model_copy(update={"edit": [*job.recipe.edit, *set_edits]}),
        facts=prepared.facts,
        needed_wheels=[
            *needed_wheels,
            *third_parties.compiled_wheels(cache, job.target, repaired.record.third_parties),
        ],
        route=builder.label,
        how=builder.described(prepared.facts.source),
        is_official=builder.is_official,
        why_compiled=builder.why_compiled,
        pulls=job.pulls,
        slim=job.slim,
        tools={**builder.recorded_tools(prepared.build_request), **repairing.tool_versions()},
        code=code_digest(),
        source_files=prepared.source_files,
    )
    finish = functools.partial(finishing.finish_wheel, cache.reporter, request, repaired)
    if was_repaired and not cache.has("finish", request):
        cache.explain("finish", request)
    final = cache.get_or_make("finish", request, WheelRecord, finish)
    record = final.record.model_copy(update={"definition": planned.definition, "request": planned.request})
    return FinalWheel(record, final.folder / record.file)
