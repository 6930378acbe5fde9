"""Which wheels of the set need which others, and the order of building that follows."""

import graphlib
import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tt_wheels.errors import BadInput
from tt_wheels.system import parallel
from tt_wheels.system.python import Target

AT_ONCE = 4  # recipes; they mostly wait for the network or for a child process


def requirements_on(
    names: Collection[str], lines: Iterable[str], target: Target, extras: Iterable[str] = ()
) -> list[Requirement]:
    """Return the requirements that name a wheel in `names`, and whose markers hold for the target."""
    python = {"python_version": target.python, "python_full_version": f"{target.python}.0"}
    environments = [{**python, "extra": extra} for extra in ("", *extras)]
    found = []
    for line in lines:
        requirement = Requirement(line)
        requirement.name = canonicalize_name(requirement.name)
        if requirement.name not in names:
            continue
        if not requirement.marker or any(map(requirement.marker.evaluate, environments)):
            found.append(requirement)
    return found


def allows(requirement: Requirement, version: str) -> bool:
    return not requirement.url and requirement.specifier.contains(version, prereleases=True)


def installed_by(wanted: Iterable[Requirement], requirements: Mapping[str, Sequence[str]], target: Target) -> set[str]:
    """Return the wheels that get installed for `wanted`, of those whose `requirements` are given."""
    waiting = [requirement for requirement in wanted if requirement.name in requirements]
    seen = set()
    while waiting:
        requirement = waiting.pop()
        if requirement not in seen:
            seen.add(requirement)
            waiting += requirements_on(requirements, requirements[requirement.name], target, requirement.extras)
    return {requirement.name for requirement in seen}


@dataclass(frozen=True)
class Graph:
    needs: dict[str, set[str]]
    """For each wheel to build, the wheels of the set that its build environment gets."""
    named_by: dict[str, str]
    """For a wheel with `named-by`, the wheel that names its release."""
    in_cycles: list[tuple[str, str]]
    """Each wheel and need that were left out of `needs`, because they are part of a cycle."""

    def sorter(self) -> graphlib.TopologicalSorter[str]:
        sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
        for name in self.needs:
            sorter.add(name, *self.built_before(name))
        return sorter

    def built_before(self, name: str) -> list[str]:
        """Return the wheels of this run that `name` waits for."""
        return sorted(self.needs.keys() & {*self.needs[name], self.named_by.get(name)})

    def all_needs(self, name: str) -> set[str]:
        """Return the needs of `name`, their needs, and so on."""
        found: set[str] = set()
        waiting = [name]
        while waiting:
            new = self.needs.get(waiting.pop(), set()) - found
            found |= new
            waiting += new
        return found

    def work_in_order(self, work: Callable[[str], None], runs_alone: Callable[[str], bool]) -> None:
        """Call `work` for each wheel once its needs are done, side by side. The first failure stops the rest.

        A wheel that runs alone waits until no other is ready, so that quick wheels fail before a long compile.
        """
        sorter = self.sorter()
        sorter.prepare()
        running: dict[Future[None], str] = {}
        alone = []
        with parallel.threads(AT_ONCE) as pool:
            while sorter.is_active():
                for name in sorter.get_ready():
                    if runs_alone(name):
                        alone.append(name)
                    else:
                        running[pool.submit(work, name)] = name
                if not running:
                    work(alone[0])
                    sorter.done(alone.pop(0))
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    future.result()
                    sorter.done(running.pop(future))


def _find_cycle(graph: Graph) -> list[str]:
    try:
        graph.sorter().prepare()
    except graphlib.CycleError as error:
        return list(error.args[1])
    return []


def make_graph(needs: Mapping[str, Iterable[str]], named_by: Mapping[str, str]) -> Graph:
    """Return the graph without the needs that are part of a cycle."""
    graph = Graph({name: set(needed) for name, needed in needs.items()}, dict(named_by), [])
    while cycle := _find_cycle(graph):
        dropped = [(name, need) for need, name in itertools.pairwise(cycle) if need in graph.needs[name]]
        if not dropped:
            raise BadInput(f"`named-by` goes in a circle: {' -> '.join(cycle)}", "Give one of these sources a pin.")
        for name, need in dropped:
            graph.needs[name].remove(need)
        graph.in_cycles.extend(dropped)
    return graph
