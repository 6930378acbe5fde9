"""Turn the recipes and a command line into a plan: which wheels, from where, and by which route."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from packaging.utils import canonicalize_name

from tt_wheels.build.planning import no_effect, pulls
from tt_wheels.builders import builder_for
from tt_wheels.builders.base import Builder
from tt_wheels.errors import BadInput, Failed
from tt_wheels.network import index
from tt_wheels.recipe import origins
from tt_wheels.recipe.job import Job, definition_of, release_tag
from tt_wheels.recipe.model import Pin, Recipe, in_range
from tt_wheels.recipe.patches import Patch
from tt_wheels.recipe.recipes import Recipes, known_name
from tt_wheels.records import WheelRecord
from tt_wheels.source import quick_record
from tt_wheels.system.files import digest_of
from tt_wheels.system.private_digest import sealed
from tt_wheels.system.python import Target
from tt_wheels.system.reporter import Reporter

NewestVersion = Callable[[str, Target], str]
"""Returns a project's newest release, for a pin of `latest`."""


@dataclass(frozen=True)
class Choices:
    """The options that choose the wheels and their sources."""

    names: Sequence[str] = ()
    """The recipes to build; none means all that are in the set."""
    added: Sequence[str] = ()
    removed: Sequence[str] = ()
    named_set: str | None = None
    pins: Sequence[str] = ()
    sources: Sequence[str] = ()
    pulls: Sequence[str] = ()
    route: str | None = None
    python: str | None = None
    slim: bool = False


@dataclass(frozen=True)
class PlannedWheel:
    job: Job
    builder: Builder[Any]
    definition: str = ""
    is_given_tree: bool = False
    """The user named the tree itself, so a pin does not move it."""
    follows_the_set: bool = False
    """The user has chosen neither its tree nor its pin."""
    pulls_to_fetch: Sequence[int] = ()
    """The pull requests that a dry run has left out."""

    @property
    def request(self) -> str:
        """Return a digest of the recipe files and the options that make this wheel. Manifests store it."""
        pulls = [pull.commit for pull in self.job.pulls]
        return digest_of(sealed([self.definition, asdict(self.job.origin), self.builder.label, self.job.slim, *pulls]))


@dataclass(frozen=True)
class Plan:
    recipes: Recipes
    choices: Choices
    target: Target
    wheels: list[PlannedWheel]
    """The wheels that this run builds."""
    is_partial: bool
    """Recipes were named, so the wheelhouse's other wheels stay."""
    members: list[str]
    """The recipes that make a complete set, stacks included."""
    chosen: frozenset[str]
    """The recipes that the command line names, or adds with --with."""
    removed: frozenset[str]
    patches: dict[str, tuple[Patch, ...]]
    """The patches of each recipe."""
    notes: list[str]
    warnings: list[str]

    def has_same_definition(self, wheel: WheelRecord) -> bool:
        """Tell whether a stored wheel's recipe, source and patches are today's."""
        recipe = self.recipes.by_name[wheel.name]
        if wheel.route == "release":  # nothing was compiled
            recipe = recipe.model_copy(update={"compile": Recipe.model_validate(wheel.recipe).compile})
        source = self.recipes.sources[self.recipes.source_of(wheel.name)]
        return wheel.definition == definition_of(recipe, source, self.patches[wheel.name])


def asking_the_index(reporter: Reporter) -> NewestVersion:
    def newest(project: str, target: Target) -> str:
        return index.newest_version(reporter.runner(f"find the newest {project}"), target, project)

    return newest


def _recipe_names(recipes: Recipes, typed: Sequence[str]) -> list[str]:
    names = []
    for text in typed:
        name = canonicalize_name(text)
        if name in recipes.sources and name not in recipes.by_name:
            made = recipes.made_from(name)
            next_step = f"Name {', '.join(made)}." if made else f"Add [recipe.{name}]."
            raise BadInput(f"{name} is a source, not a recipe", next_step)
        names.append(known_name(text, recipes.by_name, "recipe"))
    return list(dict.fromkeys(names))


def _is_for(patch: Patch, recipe: Recipe) -> bool:
    return any(pulls.is_made_from(recipe, file) for file in patch.files)


def _patches_by_recipe(recipes: Recipes) -> dict[str, tuple[Patch, ...]]:
    found: dict[str, list[Patch]] = {name: [] for name in recipes.by_name}
    for source in recipes.sources:
        names = recipes.made_from(source)
        for patch in recipes.read_patches(source):
            reached = [name for name in names if _is_for(patch, recipes.by_name[name])]
            if names and not reached and not patch.optional:
                raise Failed(
                    f"{patch.path} would reach no wheel: none is made from {', '.join(patch.files)}",
                    "If it is only for `tt-wheels patch`, add `Optional: yes` to its header.",
                )
            for name in reached:
                found[name].append(patch)
    return {name: tuple(patches) for name, patches in found.items()}


class _JobMaker:
    def __init__(
        self, recipes: Recipes, choices: Choices, target: Target, newest: NewestVersion, reporter: Reporter | None
    ) -> None:
        self.reporter = reporter
        self.route = choices.route
        self.typed_pulls = pulls.typed_pulls(recipes, choices.pulls)
        self.recipes = recipes
        self.target = target
        self.newest = newest
        self.slim = choices.slim
        self.warnings: list[str] = []
        self.typed_pins = origins.assignments(recipes, choices.pins, "--pin")
        self.typed_sources = origins.assignments(recipes, choices.sources, "--source")
        self.set_pins: dict[str, Pin] = {}
        if choices.named_set:
            self.set_pins = recipes.named_set(choices.named_set).pins

    def _known_pins(self, source_name: str) -> list[Pin]:
        known: list[Pin] = [self.recipes.sources[source_name]]
        for named in self.recipes.sets.values():
            if source_name in named.pins:
                known.append(named.pins[source_name])
        return known

    def _releases(self, name: str) -> tuple[Pin, ...] | None:
        recipe = self.recipes.by_name[name]
        if self.route or not recipe.release or not recipe.overlay:
            return None
        has_same_python = self.target.python == self.recipes.hashes_are_for
        source_name = self.recipes.source_of(name)
        known = self._known_pins(source_name)
        if source_name in self.recipes.forks:  # its commit is the fork's
            known[0] = self.recipes.shipped_pins.get(source_name, Pin())
        # Beside a hash, the commit is the release's. Without one it may be any commit that the user wants.
        return tuple(
            Pin(version=pin.version, commit=pin.commit, sha256=pin.sha256 if has_same_python else None)
            for pin in known
            if pin.sha256
        )

    def _typed_pin(self, source_name: str, typed: str) -> Pin:
        source = self.recipes.sources[source_name]
        if typed == "latest":
            project = self.recipes.index_project(source_name)
            typed = self.newest(project, self.target) if project else "HEAD"
        pin = origins.parse_pin(typed, source)
        # A release that some recipe file pins comes with its hash and commit.
        for other in self._known_pins(source_name):
            if pin.version and other.version == pin.version:
                return other
        return pin

    def _official(self, name: str, pin: Pin, patches: Sequence[Patch]) -> Pin | None:
        source_name = self.recipes.source_of(name)
        source = self.recipes.sources[source_name]
        is_patched = any(in_range(pin.version, patch.versions) for patch in patches)
        if not self.recipes.by_name[name].release or not pin.version:
            return None
        if source.path or is_patched or source_name in self.recipes.forks:
            return None
        if self.target.python != self.recipes.hashes_are_for:
            return Pin(version=pin.version)
        return pin

    def is_given_tree(self, name: str) -> bool:
        source_name = self.recipes.source_of(name)
        return bool(self.typed_sources.keys() & {name, source_name} or self.recipes.sources[source_name].path)

    def follows_the_set(self, name: str) -> bool:
        source_name = self.recipes.source_of(name)
        is_pinned = self.typed_pins.keys() & {name, source_name} or self.recipes.has_own_pin(source_name)
        return not is_pinned and not self.is_given_tree(name)

    def job(self, name: str, patches: tuple[Patch, ...]) -> Job:
        recipe = self.recipes.by_name[name]
        source_name = self.recipes.source_of(name)
        source = self.recipes.sources[source_name]
        typed_pin = self.typed_pins.get(name, self.typed_pins.get(source_name))
        typed_source = self.typed_sources.get(name, self.typed_sources.get(source_name))

        pin = self.set_pins.get(source_name, source)
        if typed_pin:
            pin = self._typed_pin(source_name, typed_pin)
        if typed_source:
            origin = origins.parse_source(typed_source)
            if typed_pin:  # beside --source, a pin only states the version of that tree
                origin = replace(origin, version=pin.version)
            if typed_pin and not pin.version:
                self.warnings.append(
                    f"{name}: --pin {typed_pin} has no effect beside --source; write PLACE@{typed_pin}"
                )
        else:
            origin = origins.pinned_origin(source_name, source, pin)
        if source.path and pin is source and not self.recipes.has_own_pin(source_name):
            origin = replace(origin, version=None)  # the shipped pin says nothing about the user's folder
        if typed_pin and not typed_source and source.path:
            self.warnings.append(f"{name}: --pin only says what version {source.path} is; it fetches no other")
        if recipe.release:  # the hash is the official wheel's, not the sdist's
            origin = replace(origin, sha256=None)
        origin = replace(origin, subdirectory=origin.subdirectory or recipe.subdirectory)
        job = Job(name, recipe, source, origin, patches, self.target, slim=self.slim, releases=self._releases(name))
        job = replace(job, own_build_key=no_effect.own_build_key(self.recipes, name))
        if self.reporter:
            siblings = [self.recipes.by_name[each] for each in self.recipes.made_from(source_name)]
            job = pulls.with_pulls(job, pulls.numbers_for(job, self.typed_pulls), siblings, self.reporter)
        official = None if typed_source else self._official(name, pin, job.patches)
        if not official:
            return job
        commit = pin.commit if pin.sha256 else None
        return replace(job, official=official, release_tag=release_tag(source, pin.version, commit))


def _notes(recipes: Recipes, choices: Choices, wheels: list[PlannedWheel]) -> list[str]:
    notes = []
    if choices.named_set:
        notes.append(f"set {choices.named_set}: {recipes.named_set(choices.named_set).tested}")
    for wheel in wheels:
        job = wheel.job
        if wheel.builder.is_official and job.source.sha256 and job.target.python != recipes.hashes_are_for:
            notes.append(f"{job.name}: the pinned hash is for Python {recipes.hashes_are_for}, so the index's is used")
    return notes


def _wrong_label(job: Job) -> list[str]:
    """Warn if a pin calls a local tree one release, and the tree's own tag says that it is another."""
    if job.origin.kind != "path" or not job.origin.version:
        return []
    told = quick_record(replace(job, origin=replace(job.origin, version=None)))
    if not told.exact or told.version == job.origin.version:
        return []
    return [f"{job.name}: {job.origin} says that it is {told.version}; the pin only labels it {job.origin.version}"]


def _unused_choices(recipes: Recipes, choices: Choices, wheels: list[PlannedWheel]) -> list[str]:
    jobs = [wheel.job for wheel in wheels]
    warnings = list(no_effect.in_assignments(recipes, choices.pins, "--pin", jobs))
    warnings += no_effect.in_assignments(recipes, choices.sources, "--source", jobs)
    for name, number in pulls.typed_pulls(recipes, choices.pulls):
        if not any(name in (job.name, job.recipe.source) for job in jobs):
            warnings.append(f"--pull {name}={number} has no effect, as no wheel of this run is made from {name}")
    if choices.route and all(wheel.builder.label != choices.route for wheel in wheels):
        warnings.append(f"the {choices.route} route was asked for, and no recipe of this run has a table for it")
    for wheel in wheels:
        warnings += no_effect.in_route(recipes, wheel.job, wheel.builder)
        warnings += _wrong_label(wheel.job)
        for patch in wheel.job.patches:
            warnings += patch.warnings
    return warnings


def make_plan(recipes: Recipes, choices: Choices, newest: NewestVersion, reporter: Reporter | None = None) -> Plan:
    """Without a `reporter`, no pull request is fetched."""
    names = _recipe_names(recipes, choices.names)
    chosen = frozenset([*names, *_recipe_names(recipes, choices.added)])
    removed = frozenset(_recipe_names(recipes, choices.removed))
    if chosen & removed:
        both = ", ".join(sorted(chosen & removed))
        raise BadInput(f"{both} is both asked for and left out", "Take it out of --without.")
    members = []
    for name, recipe in recipes.by_name.items():
        if name in chosen or (recipe.enabled and name not in removed):
            members.append(name)
    if all(recipes.by_name[name].stack for name in members):
        raise BadInput("the set has no recipe to build", "Name a folder of recipes with --recipes, or leave out fewer.")

    patches = _patches_by_recipe(recipes)
    target = Target(choices.python or recipes.python)
    maker = _JobMaker(recipes, choices, target, newest, reporter)
    wheels = []
    for name in members:
        if recipes.by_name[name].stack or (names and name not in chosen):
            continue
        job = maker.job(name, patches[name])
        builder = builder_for(job, choices.route)
        to_fetch = [] if reporter else pulls.numbers_for(job, maker.typed_pulls)
        definition = definition_of(job.recipe, job.source, patches[name])
        wheels.append(
            PlannedWheel(
                job=builder.adopt(job),
                builder=builder,
                definition=definition,
                is_given_tree=maker.is_given_tree(name),
                follows_the_set=maker.follows_the_set(name),
                pulls_to_fetch=to_fetch,
            )
        )

    notes = _notes(recipes, choices, wheels)
    warnings = list(maker.warnings)
    warnings += no_effect.in_recipes(recipes, members)
    warnings += _unused_choices(recipes, choices, wheels)
    warnings = list(dict.fromkeys(warnings))
    return Plan(recipes, choices, target, wheels, bool(names), members, chosen, removed, patches, notes, warnings)


def with_more_recipes(plan: Plan, names: Sequence[str], reporter: Reporter) -> Plan:
    """Return the plan that the command line would have given, had it named these recipes too."""
    choices = replace(plan.choices, names=[*plan.choices.names, *names])
    return make_plan(plan.recipes, choices, asking_the_index(reporter), reporter)
