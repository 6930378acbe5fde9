"""Give a wheel's build the wheels of the set that it needs, and say where the index's wheel is used instead."""

from collections.abc import Collection, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tt_wheels.build.needs.graph import Graph, allows, installed_by, requirements_on
from tt_wheels.build.steps.make import FinalWheel
from tt_wheels.build.steps.prepare import PreparedWheel
from tt_wheels.errors import Failed
from tt_wheels.records import WheelRecord
from tt_wheels.wheel.metadata import required_projects, requirements
from tt_wheels.wheel.reader import read_metadata
from tt_wheels.wheelhouse.manifest import Manifest


def _say_index_is_used(prepared: PreparedWheel, need: str, reason: str) -> None:
    name = prepared.planned.job.name
    prepared.cache.reporter.remark(f"{name} is built against the index's {need}, not the set's: {reason}")


def needed_wheels(prepared: PreparedWheel, graph: Graph, made: Mapping[str, FinalWheel]) -> list[FinalWheel]:
    """Return the wheels for the build environment. `made` holds at least all needs of this wheel."""
    job = prepared.planned.job
    for name, need in graph.in_cycles:
        if name == job.name:
            _say_index_is_used(prepared, need, f"the set's {need} needs {name} for its own build")
    usable = {name: made[name] for name in graph.all_needs(job.name)}
    wanted = requirements_on(graph.needs[job.name], prepared.build_requirements, job.target)
    for requirement in wanted:
        version = made[requirement.name].record.version
        if not allows(requirement, version):
            _say_index_is_used(prepared, requirement.name, f"it asks for {requirement}, and the set has {version}")
            usable.pop(requirement.name, None)
    lines = {name: requirements(read_metadata(wheel.path)) for name, wheel in usable.items()}
    return [usable[name] for name in sorted(installed_by(wanted, lines, job.target))]


def refuse_wheels_from_the_index(
    prepared: PreparedWheel, wheel: FinalWheel, needed: Sequence[FinalWheel], in_set: Collection[str]
) -> None:
    """Raise if a wheel was built against the index's wheel of a project, and would run beside the set's."""
    job = prepared.planned.job
    installed = wheel.record.build_requirements
    if not prepared.builder.installs_build_requirements:
        installed = prepared.facts.build_requirements
    from_index = {each.name for each in requirements_on(in_set, installed, job.target)}
    from_index -= {each.record.name for each in needed}
    if not from_index:
        return
    to_run = requirements_on(from_index, requirements(read_metadata(wheel.path)), job.target)
    if to_run:
        raise Failed(
            f"{job.name} was built against the index's {to_run[0].name}, and would run beside the set's",
            f"List {to_run[0].name} in its `build-requires`, with bounds that allow the set's. "
            "A cycle or --container cannot be given the set's wheel.",
        )


def report_unforeseen(prepared: PreparedWheel, record: WheelRecord, graph: Graph, in_set: Collection[str]) -> None:
    """Report wheels of the set that came from the index. A backend can ask for more than pyproject.toml lists."""
    job = prepared.planned.job
    if not prepared.builder.installs_build_requirements:
        for requirement in requirements_on(in_set, prepared.facts.build_requirements, job.target):
            _say_index_is_used(prepared, requirement.name, f"the {record.route} route installs from the index alone")
    foreseen = {requirement.name for requirement in requirements_on(in_set, prepared.build_requirements, job.target)}
    foreseen.update(need for name, need in graph.in_cycles if name == job.name)
    for line in record.build_requirements:
        need = canonicalize_name(Requirement(line).name)
        if need in in_set and need not in foreseen and need not in record.built_against:
            reason = f'pyproject.toml does not list it; add `build-requires = ["{need}"]` to the recipe'
            _say_index_is_used(prepared, need, reason)


def refuse_outdated(wheels: Sequence[WheelRecord]) -> None:
    """A wheel that is kept from an earlier build may have been built against a wheel that has changed since."""
    hashes = {wheel.name: wheel.sha256 for wheel in wheels}
    for wheel in wheels:
        for name, earlier in wheel.built_against.items():
            if name in hashes and hashes[name] != earlier.sha256:
                raise Failed(
                    f"the wheelhouse's {wheel.name} was built against {name} {earlier.version}, which has changed",
                    f"Name {wheel.name} too, so that it is built again, or pass --without {wheel.name}.",
                )


def refuse_newcomers(wheels: Sequence[WheelRecord], made: Sequence[WheelRecord], before: Manifest | None) -> None:
    """A kept wheel may have been built against the index's wheel of a project that has joined the set since."""
    newcomers = {wheel.name for wheel in made if before and not before.wheel(wheel.name)}
    for wheel in wheels:
        missed = required_projects(wheel.build_requirements) & newcomers - wheel.built_against.keys()
        if missed and wheel not in made:
            name = min(missed)
            raise Failed(
                f"the wheelhouse's {wheel.name} was built against the index's {name}, which is now a wheel of the set",
                f"Name {wheel.name} too, so that it is built again, or pass --without {wheel.name}.",
            )
