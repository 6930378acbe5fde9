"""Check that the versions and requirements of a set's wheels fit together, before any wheel is built."""

import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tt_wheels.build.needs.third_parties import LockedRelease, locked_releases
from tt_wheels.build.planning.plan import PlannedWheel
from tt_wheels.build.stack import held_pins
from tt_wheels.build.steps.edit_metadata import edit_requirements, unmatched_edits
from tt_wheels.errors import Failed
from tt_wheels.network.settings import resolver_inputs
from tt_wheels.network.uv import resolve
from tt_wheels.recipe.model import Edit, Recipe
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import SourceFacts, WheelRecord
from tt_wheels.system.cache.keys import code_digest, unkeyed
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target, find_python
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheel import metadata
from tt_wheels.wheel.reader import read_metadata

_HOW_TO_EDIT = """\
Move one side with --pin or, if a bound is needlessly tight, change it in a --recipes folder:
  [[recipe.NAME.edit]]
  require = "PACKAGE>=VERSION"
  why = "..."\
"""


@dataclass(frozen=True)
class SetMember:
    """A wheel of the set, built or not."""

    name: str
    recipe: Recipe
    version: str | None
    exact: bool
    requirements: list[str]
    holds: list[str]
    expects: dict[str, str]
    unmatched_edits: Sequence[str] = ()
    is_kept: bool = False
    is_guessed: bool = False
    is_given_tree: bool = False
    follows_the_set: bool = False

    @property
    def source_name(self) -> str:
        return self.recipe.source or self.name

    def must_equal(self, other: "SetMember") -> bool:
        """Tell whether this wheel's own version is the version that it expects of the other."""
        return any(expect.recipe == other.name and not expect.file for expect in self.recipe.expects)


def _expected(recipe: Recipe, version: str | None, stated: dict[str, str]) -> dict[str, str]:
    """Return the version that the recipe expects of each other wheel. An official wheel can expect an equal one too."""
    equal = {expect.recipe: version or "" for expect in recipe.expects if not expect.file}
    return equal | stated


def member_to_build(planned: PlannedWheel, facts: SourceFacts) -> SetMember:
    job = planned.job
    requirements, edits = edit_requirements(facts.requirements, job.recipe, facts.source.version)
    return SetMember(
        name=job.name,
        recipe=job.recipe,
        version=facts.source.version,
        exact=facts.source.exact,
        requirements=requirements,
        holds=facts.holds,
        expects=_expected(job.recipe, facts.source.version, facts.expects),
        unmatched_edits=unmatched_edits(edits, requirements),
        is_guessed=facts.source.guessed,
        is_given_tree=planned.is_given_tree,
        follows_the_set=planned.follows_the_set,
    )


def kept_member(wheel: WheelRecord, folder: Path, in_set: Collection[str]) -> SetMember:
    recipe = Recipe.model_validate(wheel.recipe)
    version = Version(wheel.version).public
    # A member has no local version yet. `refuse_outdated` checks these pins once the wheels are made.
    pins = {f"{name}=={need.version}": name for name, need in wheel.built_against.items() if name in in_set}
    requirements = metadata.requirements(read_metadata(folder / wheel.file))
    return SetMember(
        name=wheel.name,
        recipe=recipe,
        version=version,
        exact=bool(wheel.source and wheel.source.exact),
        requirements=[pins.get(line, line) for line in requirements],
        holds=wheel.holds,
        expects=_expected(recipe, version, wheel.expects),
        is_kept=True,
        is_guessed=bool(wheel.source and wheel.source.guessed),
    )


def made_member(wheel: WheelRecord, folder: Path, in_set: Collection[str]) -> SetMember:
    """Return a wheel of this run as a member, with its own bounds in place of the third parties that it was given."""
    pins = {f"{name}=={need.version}": name for name, need in wheel.built_against.items()}
    own_bounds = {edit.after: edit.before or pins[edit.after] for edit in wheel.edits if edit.after in pins}
    member = kept_member(wheel, folder, in_set)
    return replace(member, requirements=[own_bounds.get(line, line) for line in member.requirements])


@dataclass(frozen=True)
class _Mismatch:
    message: str
    is_certain: bool
    """False when one side is a commit between two releases."""


def _way_to_match(member: SetMember, expected: str, other: SetMember) -> str:
    """Return the advice for a mismatch. It never names a pin for a given tree, as that would only label the tree."""
    if member.source_name == other.source_name and not member.is_given_tree:
        return f"move both with --pin {member.source_name}={other.version}"
    other_member = f"pin a {member.name} that is made for {other.version}"
    if member.is_given_tree:
        other_member = f"give a tree of {member.name} that is made for {other.version}"
    if other.is_given_tree:
        return f"give a tree of {other.name} {expected}, or {other_member}"
    return f"pass --pin {other.name}={expected}, or {other_member}"


def _mismatch(member: SetMember, expected: str, other: SetMember) -> _Mismatch | None:
    guessed = [other.name] if other.is_guessed else []
    if member.is_guessed and member.must_equal(other):
        guessed.append(member.name)
    if guessed:
        doubt = f"{member.name} expects {other.name} {expected}, which cannot be checked"
        fix = f"state it with --pin {guessed[0]}=VERSION"
        return _Mismatch(f"{doubt}, as the version of {guessed[0]} is a guess: {fix}", is_certain=False)
    if not other.version or not expected or Version(other.version).public == Version(expected).public:
        return None
    text = f"{member.name} expects {other.name} {expected}, and the set has {other.name} {other.version}"
    is_certain = other.exact
    if member.must_equal(other):
        is_certain = other.exact and member.exact
    return _Mismatch(f"{text}: {_way_to_match(member, expected, other)}", is_certain)


def _refuse_kept_pin(member: SetMember, expected: str, other: SetMember) -> None:
    """Raise if a wheel that is not built again requires another version than the set has."""
    if member.is_kept and f"{other.name}=={expected}" in member.requirements:
        raise Failed(
            f"the wheelhouse's {member.name} requires {other.name}=={expected}, and the set has {other.version}",
            f"Name {member.name} too, so that it is built again without that bound.",
        )


def _set_that_fits(recipes: Recipes, members: Sequence[SetMember]) -> str | None:
    """Return the last named set that has each version which the user's own choices have or expect."""
    stated = set()
    for member in members:
        if not member.follows_the_set and not member.is_guessed:
            for name, version in {**member.expects, member.name: member.version}.items():
                if version and name in recipes.by_name:
                    stated.add((recipes.source_of(name), Version(version).public))
    for name, named in reversed(recipes.sets.items()):
        pins = {**recipes.sources, **named.pins}
        if stated and all(pins[source].version in (None, version) for source, version in stated):
            return name
    return None


def check_versions(recipes: Recipes, members: Sequence[SetMember], reporter: Reporter, *, allow_mismatch: bool) -> None:
    by_name = {member.name: member for member in members}
    refused = []
    for member in members:
        for name, expected in member.expects.items():
            other = by_name.get(name)
            mismatch = other and _mismatch(member, expected, other)
            if not other or not mismatch:
                continue
            if mismatch.is_certain and not allow_mismatch:
                refused.append(mismatch.message)
            else:
                _refuse_kept_pin(member, expected, other)
                reporter.warn(mismatch.message)
    if refused:
        fitting = _set_that_fits(recipes, members)
        if fitting:
            refused.append(f"your choices fit the set {fitting}: pass --set {fitting}")
        raise Failed("\n".join(refused), "--allow-mismatch builds it regardless.")


def same_release_pins(name: str, members: Sequence[SetMember]) -> list[Edit]:
    """Return the edits that make a released wheel require the same release of each wheel that it must equal."""
    by_name = {member.name: member for member in members}
    member = by_name.get(name)
    if not member or not member.exact or not member.version or Version(member.version).is_prerelease:
        return []
    required = {canonicalize_name(Requirement(line).name) for line in member.requirements}
    edits = []
    for expect in member.recipe.expects:
        if expect.file or expect.recipe not in required:
            continue
        if by_name.get(expect.recipe, member).version == member.version:
            why = f"Both come from one release of {member.source_name}."
            edits.append(Edit(require=f"{expect.recipe}=={member.version}", why=why))
    return edits


@dataclass(frozen=True)
class _ResolveRequest:
    versions: dict[str, str | None]
    requirements: dict[str, list[str]]
    wanted: list[str]
    constraints: list[str]
    target: Target
    settings: dict[str, str]
    code: str
    remarks: list[str] = unkeyed("only an error shows them")
    holders: list[tuple[str, str]] = unkeyed("only an error shows them")


def _resolve(runner: Runner, request: _ResolveRequest) -> str:
    """Resolve empty wheels that have the real names and requirements, so that uv's error names both sides."""
    unversioned = {name for name, version in request.versions.items() if not version}

    def can_be_checked(line: str) -> bool:
        return canonicalize_name(Requirement(line).name) not in unversioned

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        lines = list(filter(can_be_checked, request.wanted))
        for name, version in request.versions.items():
            requirements = filter(can_be_checked, request.requirements[name])
            with metadata.new_wheel(name, version or "0", "", requirements) as wheel:
                lines.append(f"./{wheel.save(folder).name}")
        python = find_python(request.target).executable
        constraints = list(filter(can_be_checked, request.constraints))
        process = resolve(runner, python, lines, cwd=folder, constraints=constraints)
    if process.ok:
        return process.stdout
    if "No solution found" not in process.output:
        raise process.failure("Check uv's or pip's index settings.")
    remarks = [text for name, text in request.holders if f"you require {name}" in " ".join(process.output.split())]
    error = Failed("\n".join(["the requirements of the set conflict", *remarks, *request.remarks]), _HOW_TO_EDIT)
    error.excerpt = process.output
    raise error


@dataclass(frozen=True)
class Resolved:
    releases: dict[str, LockedRelease]
    new_lock: str | None
    """None if these very requirements were resolved in an earlier run."""


def check_requirements(
    cache: StepCache, target: Target, members: Sequence[SetMember], stacks: Sequence[Recipe], constraints: Sequence[str]
) -> Resolved:
    """Raise if the requirements conflict."""
    resolved = None
    wanted = held_pins([(member.recipe.hold, member.holds) for member in members])
    for stack in stacks:
        wanted, _ = edit_requirements(wanted, stack, None)

    remarks = []
    holders = []
    for member in members:
        for line in set(member.holds).intersection(wanted):
            holders.append((Requirement(line).name, f"{line} comes from a `hold` of the recipe {member.name}"))
        remarks += [f"{member.name}: {warning}" for warning in member.unmatched_edits]
    request = _ResolveRequest(
        versions={member.name: member.version for member in members},
        requirements={member.name: member.requirements for member in members},
        wanted=wanted,
        constraints=list(constraints),
        target=target,
        settings=resolver_inputs(),
        code=code_digest(),
        remarks=remarks,
        holders=holders,
    )

    def check(_: Path) -> dict[str, LockedRelease]:
        nonlocal resolved
        with cache.reporter.step("check that the requirements resolve") as runner:
            resolved = _resolve(runner, request)
        releases = locked_releases(resolved)
        return {name: release for name, release in releases.items() if name not in request.versions}

    with cache.locked():
        entry = cache.get_or_make("resolve", request, dict[str, LockedRelease], check)
    return Resolved(entry.record, resolved)
