"""Prepare the wheels of a plan, and make them in a staging folder, each after the wheels that it needs."""

import contextlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tt_wheels.build import conflicts, membership
from tt_wheels.build.needs import named_releases, needed
from tt_wheels.build.needs.graph import AT_ONCE, Graph, installed_by, make_graph, requirements_on
from tt_wheels.build.planning.plan import Plan, PlannedWheel
from tt_wheels.build.steps.make import FinalWheel, make_wheel
from tt_wheels.build.steps.prepare import PreparedWheel, prepare, report_facts
from tt_wheels.builders.workspace import BuildOptions
from tt_wheels.errors import MissingOnHost, Unreachable
from tt_wheels.records import WheelRecord
from tt_wheels.system import parallel
from tt_wheels.system.cache.store import StepCache, cache_root
from tt_wheels.system.files import link_or_copy
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse.folder import Wheelhouse
from tt_wheels.wheelhouse.manifest import Skipped


class SetMaker:
    """Use it inside `locked`: call `prepare_all`, then `find_order`, then `make_all`."""

    def __init__(
        self, plan: Plan, options: BuildOptions, wheelhouse: Wheelhouse, reporter: Reporter, *, strict: bool
    ) -> None:
        self._plan = plan
        self._options = options
        self._wheelhouse = wheelhouse
        self._reporter = reporter
        self._strict = strict
        self._planned = {wheel.job.name: wheel for wheel in plan.wheels}
        self._caches = {name: StepCache(cache_root(), name, reporter) for name in self._planned}
        members = membership.members_of(plan, wheelhouse.manifest())
        self._in_set = {name for name in members if not plan.recipes.by_name[name].stack}
        self._prepared: dict[str, PreparedWheel] = {}
        self._wheels: dict[str, FinalWheel] = {}
        """Their paths are in the cache or the wheelhouse. Those paths last, so uv unpacks a needed wheel once."""
        self.members: list[conflicts.Member] = []
        self.skipped: dict[str, Skipped] = {}
        self.made: list[WheelRecord] = []

    @property
    def records(self) -> list[WheelRecord]:
        """The wheels that are kept or made so far."""
        return [self._wheels[name].record for name in sorted(self._wheels)]

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with contextlib.ExitStack() as locks:
            for name in sorted(self._caches):  # in one order, so that two runs cannot wait for each other
                locks.enter_context(self._caches[name].locked())
            yield

    def _skip(self, skipped: Sequence[Skipped]) -> None:
        if skipped and (self._strict or self._plan.is_partial):
            causes = [f"{each.name} cannot be built: {each.reason}" for each in skipped]
            next_step = "Give a local copy with " + " ".join(each.mend for each in skipped)
            if not self._plan.is_partial:
                next_step += ", or pass --no-strict to go on without"
            raise MissingOnHost("\n".join(causes), f"{next_step}.")
        for each in skipped:
            self._reporter.warn(f"SKIPPED {each.name}: {each.reason}. With a local copy, add {each.mend}")
            self.skipped[each.name] = each

    def _keep(self, records: Sequence[WheelRecord]) -> None:
        for record in records:
            self._wheels[record.name] = FinalWheel(record, self._wheelhouse.folder / record.file)

    def _prepare(self, wheels: Sequence[PlannedWheel]) -> None:
        def prepare_or_skip(planned: PlannedWheel) -> PreparedWheel | Skipped:
            name = planned.job.name
            try:
                return prepare(planned, self._caches[name], self._options, self._in_set)
            except Unreachable as error:
                return Skipped(name=name, reason=str(error), mend=f"--source {name}=PATH")

        results = parallel.for_each(prepare_or_skip, wheels, AT_ONCE)
        self._skip([result for result in results if isinstance(result, Skipped)])
        for result in results:
            if isinstance(result, PreparedWheel):
                report_facts(result.planned, result.facts, self._reporter)
                self._prepared[result.planned.job.name] = result

    def prepare_all(self) -> None:
        """Read each source, and find the wheels that stay. A release that another wheel names comes later."""
        self._prepare([wheel for wheel in self._plan.wheels if not wheel.job.source.named_by])
        built_now = [name for name in self._planned if name not in self.skipped]
        kept = membership.kept_wheels(self._plan, self._wheelhouse, built_now, self._reporter)
        self._keep(kept)
        self._in_set.update(wheel.name for wheel in kept)
        self.members = [conflicts.member_to_build(wheel.planned, wheel.facts) for wheel in self._prepared.values()]
        self.members += [conflicts.kept_member(wheel, self._wheelhouse.folder) for wheel in kept]

    def find_order(self) -> Graph:
        """Return the graph of the wheels to make, and skip those that need a skipped wheel."""
        target = self._plan.target
        requirements: dict[str, list[str]] = {name: [] for name in self._in_set}
        requirements.update((member.name, member.requirements) for member in self.members)
        needs: dict[str, set[str]] = {}
        named_by = {}
        for name, planned in self._planned.items():
            if planned.job.source.named_by:
                named_by[name] = planned.job.source.named_by.recipe
                needs[name] = set()
            elif name in self._prepared:
                wanted = requirements_on(self._in_set, self._prepared[name].build_requirements, target)
                needs[name] = installed_by(wanted, requirements, target)
        graph = make_graph(needs, named_by)
        for name in graph.needs:
            self._skip_if_need_is_skipped(name, graph)
        self.members = [member for member in self.members if member.is_kept or member.name not in self.skipped]
        return graph

    def unplanned_needs(self, graph: Graph) -> list[str]:
        """Return the needs that a build of named recipes neither makes nor finds in the wheelhouse."""
        needs = set().union(*graph.needs.values())
        return sorted(needs - self._planned.keys() - self._wheels.keys())

    def _skip_if_need_is_skipped(self, name: str, graph: Graph) -> None:
        for need in sorted(graph.all_needs(name)):
            if name not in self.skipped and need in self.skipped and need not in self._wheels:
                reason = f"its build needs {need}, which is skipped"
                self._skip([Skipped(name=name, reason=reason, mend=self.skipped[need].mend)])

    def _prepare_named_release(self, planned: PlannedWheel, named_by: str) -> None:
        naming_wheel = self._wheels.get(named_by)
        settled = named_releases.with_release(planned, naming_wheel.path if naming_wheel else None)
        if isinstance(settled, Skipped):
            self._skip([settled])
            return
        self._prepare([settled])
        if planned.job.name in self.skipped:
            self._keep(membership.same_as_before([settled], self._wheelhouse))

    def _make(self, name: str, graph: Graph) -> None:
        if name in graph.named_by:
            self._prepare_named_release(self._planned[name], graph.named_by[name])
        self._skip_if_need_is_skipped(name, graph)
        if name in self.skipped:
            return
        prepared = self._prepared[name]
        needed_wheels = needed.needed_wheels(prepared, graph, self._wheels)
        wheel = make_wheel(prepared, needed_wheels, conflicts.same_release_pins(name, self.members))
        needed.report_unforeseen(prepared, wheel.record, graph, self._in_set)
        self._wheels[name] = wheel
        self.made.append(wheel.record)

    def make_all(self, graph: Graph, staging: Path, before_compile: Callable[[], None]) -> None:
        def compiles(name: str) -> bool:
            return name in self._prepared and self._prepared[name].builder.compiles

        def make(name: str) -> None:
            if compiles(name):
                before_compile()
            self._make(name, graph)

        def stage(wheel: FinalWheel) -> None:
            file = wheel.record.file
            if self._wheelhouse.holds(wheel.record):
                link_or_copy(self._wheelhouse.folder / file, staging / file)
            else:  # a copy, not a link: a change to the wheelhouse must not reach the cache
                shutil.copyfile(wheel.path, staging / file)

        graph.work_in_order(make, runs_alone=compiles)
        parallel.for_each(stage, list(self._wheels.values()), AT_ONCE)
