"""From a prepared source to a final wheel, in three cached steps: build, repair and finish."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.build.steps import finishing, official, repairing
from tt_wheels.build.steps.prepare import PreparedWheel
from tt_wheels.builders.workspace import NeededWheel
from tt_wheels.recipe.model import Edit
from tt_wheels.records import RawWheel, RepairedWheel, WheelRecord
from tt_wheels.system.cache.keys import code_digest, key_of
from tt_wheels.system.cache.store import Entry


@dataclass(frozen=True)
class FinalWheel:
    record: WheelRecord
    path: Path


def _raw_wheel(prepared: PreparedWheel) -> Entry[RawWheel]:
    builder = prepared.builder
    request = prepared.build_request

    def build(out: Path) -> RawWheel:
        prepared.get_ready_to_build()
        raw = builder.build(prepared.cache.reporter, request, out)
        builder.confirm_source(prepared.cache, prepared.workspace, prepared.located)
        prepared.workspace.remember_build(key_of(request))
        return raw

    def reasons_to_rebuild(raw: RawWheel) -> list[str]:
        # Repair takes libraries from the tree that made the raw wheel.
        needs_tree = builder.links_to_its_tree and not raw.file.endswith("-any.whl")
        if needs_tree and not prepared.workspace.holds_build(key_of(request)):
            return ["its working tree"]
        return []

    return prepared.cache.get_or_make("build", request, RawWheel, build, explain=True, outdated_by=reasons_to_rebuild)


def _repaired_wheel(prepared: PreparedWheel) -> Entry[RepairedWheel]:
    cache = prepared.cache
    request = prepared.repair_request

    def repair(out: Path) -> RepairedWheel:
        if isinstance(request, official.OfficialRequest):
            if request.laid_over:
                prepared.lay_out_tree()
            return official.check_wheel(cache, request, _raw_wheel(prepared), out)
        if request.named_sources:
            prepared.lay_out_tree()
        return repairing.repair_wheel(cache.reporter, request, _raw_wheel(prepared), out)

    outdated_by: Callable[[RepairedWheel], list[str]] = repairing.changed_on_host
    if isinstance(request, official.OfficialRequest):
        outdated_by = functools.partial(official.changed_upstream, request)
    was_built = cache.has("build", prepared.build_request)  # only the first step that runs again says why
    return cache.get_or_make("repair", request, RepairedWheel, repair, explain=was_built, outdated_by=outdated_by)


def _report_warnings(prepared: PreparedWheel, repaired: RepairedWheel) -> None:
    of_route = prepared.builder.warnings_after_build(prepared.workspace, prepared.facts, repaired.raw)
    warnings = [*of_route, *repaired.raw.warnings, *repaired.warnings]
    if repaired.why_not_restored:
        warnings.append(f"the sources that the official wheel forgot are not added: {repaired.why_not_restored}")
    for warning in warnings:
        prepared.cache.reporter.remark(f"{prepared.cache.name}: {warning}")


def make_wheel(
    prepared: PreparedWheel, needed: Sequence[FinalWheel] = (), set_edits: Sequence[Edit] = ()
) -> FinalWheel:
    """Return the finished wheel. `needed` goes into its build environment, and `set_edits` join the recipe's."""
    cache = prepared.cache
    planned = prepared.planned
    builder = prepared.builder
    job = planned.job
    needed_wheels = [
        NeededWheel(each.record.name, each.record.version, each.record.sha256, each.path) for each in needed
    ]
    prepared.build_against(needed_wheels)
    was_repaired = cache.has("repair", prepared.repair_request)
    repaired = _repaired_wheel(prepared)
    builder.tidy(prepared.workspace)
    _report_warnings(prepared, repaired.record)

    request = finishing.FinishRequest(
        name=job.name,
        repaired=repaired.fingerprint(),
        recipe=job.recipe.model_copy(update={"edit": [*job.recipe.edit, *set_edits]}),
        facts=prepared.facts,
        needed_wheels=needed_wheels,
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
    final = cache.get_or_make("finish", request, WheelRecord, finish, explain=was_repaired)
    record = final.record.model_copy(update={"definition": planned.definition, "request": planned.request})
    return FinalWheel(record, final.folder / record.file)
