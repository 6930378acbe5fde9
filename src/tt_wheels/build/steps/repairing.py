"""The cached step that makes a raw wheel portable."""

import importlib.metadata
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels import patching, repair
from tt_wheels.build.needs import third_parties
from tt_wheels.build.needs.graph import requirements_on
from tt_wheels.builders.workspace import Folders, NeededWheel, Workspace
from tt_wheels.elf import policy
from tt_wheels.errors import Failed
from tt_wheels.recipe import model
from tt_wheels.recipe.patches import Patch
from tt_wheels.records import PatchResult, RawWheel, RepairedWheel, RestoredFile, SourceFacts
from tt_wheels.repair import restore, search, shrink
from tt_wheels.source.omissions import listed, printable
from tt_wheels.system.cache.keys import code_digest, unkeyed
from tt_wheels.system.cache.store import Entry, StepCache
from tt_wheels.system.python import Target
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.metadata import required_projects, requirements
from tt_wheels.wheel.reader import open_wheel, read_metadata
from tt_wheels.wheel.sbom import Vendored, add_vendored

_TOOLS = ("tt-wheels", "auditwheel", "patchelf", "deflate")


@dataclass(frozen=True)
class RepairRequest:
    name: str
    build: object
    """The request of the raw wheel."""
    folders: Folders
    needed_wheels: Sequence[NeededWheel]
    pinned: list[str]
    """The third parties that the build got in the set's version."""
    target: Target
    rules: model.Repair
    slim: bool
    named_sources: model.NamedSources | None
    patches: tuple[Patch, ...]
    patch_results: list[PatchResult]
    was_built: bool
    tools: dict[str, str]
    code: str
    origin: str = unkeyed("only errors name it")
    ignored: Callable[[], dict[str, str]] = unkeyed("`build` has a digest of the files, and of git's rules")

    @property
    def reads_the_source(self) -> bool:
        return bool(self.named_sources)

    def changed_outside(self, repaired: RepairedWheel) -> list[str]:
        """Return the paths at which the loader would now find another library, or one where it found none."""
        changed = [path for path, state in repaired.searched.items() if search.state_at(Path(path)) != state]
        if repaired.loader_folders and repaired.loader_folders != _loader_folders():
            changed.append("the loader's folders")
        return changed


def tool_versions() -> dict[str, str]:
    return {tool: importlib.metadata.version(tool) for tool in _TOOLS}


def request_for(
    workspace: Workspace, facts: SourceFacts, build: object, ignored: Callable[[], dict[str, str]]
) -> RepairRequest:
    job = workspace.job
    return RepairRequest(
        name=job.name,
        build=build,
        folders=workspace.folders,
        needed_wheels=workspace.needed_wheels,
        pinned=sorted(workspace.locked_versions),
        target=job.target,
        rules=job.recipe.repair,
        slim=job.slim,
        named_sources=job.recipe.audit.named_sources,
        patches=job.patches,
        patch_results=facts.patches,
        was_built=not job.recipe.tree,
        tools=tool_versions(),
        code=code_digest(),
        origin=str(job.origin),
        ignored=ignored,
    )


def shrink_wheel(wheel: Wheel, rules: model.Repair, *, slim: bool) -> list[str]:
    if slim:
        return shrink.shrink(wheel, duplicates=True, slim=rules.slim)
    return shrink.shrink(wheel, duplicates=rules.drop_duplicates, slim=None)


def _without_cache_paths(folders: Folders, wheel: Wheel, vendored: list[Vendored]) -> list[Vendored]:
    """Name a library of the build itself by its place in that build, so that any cache gives the same wheel."""
    renamed = []
    for library in vendored:
        path = Path(library.origin)
        if path.is_relative_to(folders.tree.resolve()):
            origin = f"{{tree}}/{path.relative_to(folders.tree.resolve())}"
        elif path.is_relative_to(folders.folder.resolve()):
            origin = f"{{build}}/{path.relative_to(folders.folder.resolve())}"
            folders.forget_build()  # it goes with the build environment
        else:
            origin = library.origin
        renamed.append(replace(library, origin=origin))
    if renamed != vendored:
        add_vendored(wheel, renamed)
    return renamed


def restore_from_tree(wheel: Wheel, rules: model.NamedSources | None, folders: Folders) -> list[RestoredFile]:
    if not rules:
        return []
    named = restore.named_sources(wheel, rules)
    return restore.restore_sources(wheel, rules, named, folders.source_files(), restore.folder_reader(folders.tree))


def _ignored_but_shipped(wheel: Wheel, ignored: dict[str, str]) -> list[str]:
    """Name the files that git ignores and the wheel holds. A backend may move a file, so its folder does not count."""
    shipped = {(posixpath.basename(name), member.sha256) for name, member in wheel.members.items() if member.size}
    names = [printable(name) for name, sha256 in ignored.items() if (posixpath.basename(name), sha256) in shipped]
    if not names:
        return []
    return [f"the wheel holds files that git ignores: {listed(sorted(names))}"]


def _loader_folders() -> list[str]:
    of_environment, of_system = policy.loader_folders()
    return list(map(str, [*of_environment, *of_system]))


def _on_the_host(folders: Folders, searched: Sequence[Path]) -> dict[str, str]:
    """Return the state of each searched path outside the build's folders, which the build's own key covers."""
    outside = [path for path in searched if not path.is_relative_to(folders.folder)]
    return {str(path): search.state_at(path) for path in outside}


def _third_parties(cache: StepCache, request: RepairRequest, raw: Entry[RawWheel]) -> list[NeededWheel]:
    """Return the compiled wheels that were in a compiled wheel's build, and that will be installed beside it."""
    if raw.record.file.endswith("-any.whl"):
        return []
    names = required_projects(raw.record.build_requirements)
    to_run = requirements_on(names, requirements(read_metadata(raw.folder / raw.record.file)), request.target)
    beside = {requirement.name for requirement in to_run}.union(request.pinned)
    beside -= {wheel.name for wheel in request.needed_wheels}
    versions = third_parties.installed_versions(raw.record.build_requirements, beside)
    return third_parties.compiled_wheels(cache, request.target, versions)


def repair_wheel(cache: StepCache, request: RepairRequest, raw: Entry[RawWheel], out: Path) -> RepairedWheel:
    reporter = cache.reporter
    rules = request.rules
    others = _third_parties(cache, request, raw)
    options = repair.Options(
        exclude=rules.exclude,
        lib_dirs=[request.folders.compiled / folder for folder in rules.lib_dirs],
        add_libs=rules.add_libs,
        disable_isa_ext_check=rules.disable_isa_ext_check,
        needed_wheels=[wheel.path for wheel in [*request.needed_wheels, *others]],
    )
    with reporter.step(f"{request.name}: repair") as runner, open_wheel(raw.folder / raw.record.file) as wheel:
        if canonicalize_name(wheel.name) != request.name:
            raise Failed(
                f"{request.origin} built {raw.record.file}, not {request.name}",
                "Check the source, or rename the recipe.",
            )
        restored = restore_from_tree(wheel, request.named_sources, request.folders)
        unshipped = patching.check_reached(wheel, request.patches, request.patch_results, was_built=request.was_built)
        dropped = shrink_wheel(wheel, rules, slim=request.slim)
        ignored = _ignored_but_shipped(wheel, request.ignored())
        result = repair.repair(runner, wheel, options)
        vendored = _without_cache_paths(request.folders, wheel, result.vendored)
        file = wheel.save(out)
    return RepairedWheel(
        file=file.name,
        raw=raw.record,
        dropped=dropped,
        restored=restored,
        vendored=vendored,
        linked_wheels=result.linked_wheels,
        third_parties={wheel.name: wheel.version for wheel in others},
        searched=_on_the_host(request.folders, sorted(result.searched)),
        loader_folders=_loader_folders() if result.searched else [],
        warnings=[*unshipped, *ignored, *result.warnings],
    )
