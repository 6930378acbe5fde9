"""`tt-wheels verify --rebuild`: build each wheel again from its record in the manifest, in an empty cache."""

from dataclasses import replace
from pathlib import Path

from tt_wheels.build.planning.plan import PlannedWheel
from tt_wheels.build.stack import make_stack
from tt_wheels.build.steps.make import FinalWheel, make_wheel
from tt_wheels.build.steps.prepare import prepare
from tt_wheels.builders import builder_for
from tt_wheels.builders.workspace import BuildOptions
from tt_wheels.errors import BadInput
from tt_wheels.recipe.job import Job, Origin, release_tag
from tt_wheels.recipe.model import Pin, Recipe, Source
from tt_wheels.recipe.patches import Patch
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.recipe.secrets import with_secrets
from tt_wheels.records import SourceRecord, WheelRecord
from tt_wheels.system.cache.store import StepCache, cache_root, scratch_folder
from tt_wheels.system.python import Target
from tt_wheels.system.redact import quote_password, redact
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse import own_patches, verify
from tt_wheels.wheelhouse.compare import compare
from tt_wheels.wheelhouse.folder import Wheelhouse


def _same_patches(recipes: Recipes, folder: Path, wheel: WheelRecord, scratch: Path) -> tuple[Patch, ...]:
    """Return the patches that the wheel was built with, from the current recipes or from the wheelhouse."""
    candidates = own_patches.read_patches(folder, wheel, scratch / "own_patches" / wheel.name)
    candidates += own_patches.read_pulls(folder, wheel)
    candidates += recipes.read_patches(own_patches.source_name(wheel))
    by_hash = {patch.sha256: patch for patch in candidates}
    missing = [patch.name for patch in wheel.patches if patch.sha256 not in by_hash]
    if missing:
        raise BadInput(
            f"{wheel.file} was built with {', '.join(missing)}, and no patch here has that hash",
            "Use the tt-wheels commit and the --recipes folder that built it.",
        )
    return tuple(by_hash[patch.sha256] for patch in wheel.patches)


def _same_origin(was: SourceRecord, source: Source) -> Origin:
    origin = Origin(
        was.kind, was.location, version=was.version, subdirectory=was.subdirectory, is_past_version=not was.exact
    )
    if was.guessed:
        origin = replace(origin, version=None)
    if was.kind == "git":
        if source.git and redact(source.git) == was.location:  # the manifest has it without its login
            origin = replace(origin, location=quote_password(source.git))
        return replace(origin, ref=was.commit)
    if was.ref:  # the name of a binary release
        origin = replace(origin, version=was.ref)
    if was.kind in ("index", "url"):
        return replace(origin, sha256=was.sha256)
    return origin


def _same_recipe(recipes: Recipes, wheel: WheelRecord) -> Recipe:
    current = recipes.by_name.get(wheel.name, Recipe())
    return Recipe.model_validate(with_secrets(wheel.recipe, current.model_dump(exclude_defaults=True)))


def _same_plan(
    recipes: Recipes, target: Target, wheel: WheelRecord, was: SourceRecord, patches: tuple[Patch, ...]
) -> PlannedWheel:
    recipe = _same_recipe(recipes, wheel)
    source_name = recipe.source or wheel.name
    source = recipes.sources.get(source_name) or Source(path=was.location)
    origin = _same_origin(was, source)
    if was.guessed:  # with no upstream to ask, the guess is the same
        source = Source(version=was.version, tag=source.tag)
    official = None
    releases = None
    if wheel.overlay:
        releases = (Pin(version=wheel.overlay.release, commit=wheel.overlay.commit, sha256=wheel.overlay.sha256),)
        source = source.model_copy(update={"version": wheel.overlay.release})
    elif wheel.official:
        official = Pin(version=was.version, sha256=was.sha256)
    job = Job(
        name=wheel.name,
        recipe=recipe,
        source=source,
        origin=origin,
        patches=patches,
        target=target,
        official=official,
        slim=wheel.slim,
        release_tag=release_tag(source, was.version, wheel.restored_from) if wheel.restored_from else None,
        releases=releases,
        pulls=tuple(wheel.pulls),
    )
    return PlannedWheel(job, builder_for(job, wheel.route))


def _rebuild_wheel(
    recipes: Recipes, wheelhouse: Wheelhouse, wheel: WheelRecord, scratch: Path, reporter: Reporter
) -> FinalWheel:
    manifest = wheelhouse.required_manifest()
    if not wheel.source:
        parts = [part for part in manifest.wheels if not part.is_stack]
        record = make_stack(wheel.name, _same_recipe(recipes, wheel), parts, scratch)
        return FinalWheel(record, scratch / record.file)
    patches = _same_patches(recipes, wheelhouse.folder, wheel, scratch)
    planned = _same_plan(recipes, Target(manifest.python), wheel, wheel.source, patches)
    options = BuildOptions(
        image=wheel.tools.get("image"),
        build_requirements=wheel.build_requirements,
        outputs=[wheelhouse.folder, cache_root()],
    )
    needed = []
    for other in manifest.wheels:
        if other.name in wheel.built_against:
            needed.append(FinalWheel(other, wheelhouse.folder / other.file))
    pins = {name: need.version for name, need in wheel.built_against.items() if not manifest.wheel(name)}
    prepared = prepare(planned, StepCache(scratch, wheel.name, reporter), options)
    return make_wheel(prepared, needed, pins=pins)


def _differences(wheel: WheelRecord, old: Path, again: FinalWheel) -> list[str]:
    if again.record.sha256 == wheel.sha256:
        return []
    found = compare(wheel.name, old, again.path)
    lines = []
    for changes in (found.files, found.vendored):
        lines += [f"{wheel.file}: {name} differs in the rebuild" for name in changes.changed]
        lines += [f"{wheel.file}: {name} is only in the rebuild" for name in changes.added]
        lines += [f"{wheel.file}: {name} is not in the rebuild" for name in changes.removed]
    if not lines:
        lines.append(f"{wheel.file}: the rebuild has the same members in other bytes")
    for tool, was in wheel.tools.items():
        now = again.record.tools.get(tool)
        if now != was:
            lines.append(f"{tool} was {was}, and is {now}")
    return lines


def rebuild(recipes: Recipes, wheelhouse: Wheelhouse, reporter: Reporter) -> list[str]:
    """Build each wheel again, and return a line for each difference."""
    manifest = wheelhouse.required_manifest()
    problems = []
    with scratch_folder() as scratch:
        for wheel in manifest.wheels:
            again = _rebuild_wheel(recipes, wheelhouse, wheel, scratch, reporter)
            problems += _differences(wheel, wheelhouse.folder / wheel.file, again)
    return problems


def verify_wheelhouse(folder: Path, recipes: Recipes, reporter: Reporter, *, rebuilding: bool) -> verify.Verification:
    with Wheelhouse.opened(folder, reporter) as wheelhouse:
        result = verify.verify(wheelhouse)
        for warning in verify.known_bad_wheels(recipes, wheelhouse.required_manifest()):
            reporter.warn(warning)
        problems = result.problems
        if rebuilding and not problems:
            problems = rebuild(recipes, wheelhouse, reporter)
        return result.model_copy(update={"problems": problems})
