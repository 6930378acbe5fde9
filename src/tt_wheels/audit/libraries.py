"""Find out where each library that a wheel's files need comes from: the wheel, another wheel or the host."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tt_wheels.audit.findings import fault, warning
from tt_wheels.audit.other_wheels import OtherWheels
from tt_wheels.elf import policy
from tt_wheels.elf.policy import System
from tt_wheels.records import Finding
from tt_wheels.system.globs import matches_any
from tt_wheels.wheel.binaries import Binaries
from tt_wheels.wheel.loader import Loader


@dataclass(frozen=True)
class Libraries:
    """The needed libraries that are not in the wheel, not excluded, and not on every host."""

    binaries: Binaries
    exclude: Sequence[str]
    missing: list[tuple[str, str]]
    """A member, and the library that it needs."""
    in_required_wheels: dict[str, str]
    """A library, and the folders of required wheels in which the loader looks for it."""
    in_needed_wheels: set[str]
    """The libraries that come from the wheels that this wheel was built against."""

    def is_provided(self, library: str) -> bool:
        """Tell whether the library comes from somewhere other than the platform."""
        if self.binaries.called(library) or library in self.in_required_wheels or library in self.in_needed_wheels:
            return True
        return matches_any(library, self.exclude) or policy.is_libpython(library)

    def findings(self) -> Iterator[Finding]:
        for member, library in self.missing:
            if policy.is_libpython(library):
                report = warning if self.binaries[member].is_program else fault
                yield report("libpython", member, f"{member} links {library}, which is missing from many Pythons")
            elif self.binaries.called(library):
                message = f"{member} needs {library}, and no RPATH leads to the wheel's copy"
                yield fault("missing-library", library, message)
            else:
                message = f"{member} needs {library}, which is neither shipped nor on every host"
                yield fault("missing-library", library, message)

    def unjudged(self) -> Iterator[str]:
        for folder in sorted(set(self.in_required_wheels.values())):
            names = [name for name, where in self.in_required_wheels.items() if where == folder]
            yield f"whether a wheel that it requires puts {', '.join(sorted(names))} into {folder}"


def _as_musl_reads_them(binaries: Binaries) -> Binaries:
    """Return the files with each DT_RUNPATH as a DT_RPATH, because musl's loader lets libraries inherit both."""
    elves = {name: replace(elf, rpath=elf.search_path, runpath=()) for name, elf in binaries.items()}
    return Binaries(binaries.wheel, binaries.cpu, planned=elves)


def find_libraries(binaries: Binaries, system: System, exclude: Sequence[str], others: OtherWheels) -> Libraries:
    loader = Loader(_as_musl_reads_them(binaries) if system.is_musl else binaries)
    missing = set()
    in_required_wheels = {}
    in_needed_wheels = set()
    for request, found in loader.links():
        library = request.name
        if found.file or not request.is_required:
            continue
        if policy.host_supplies(library, policy.most_lenient(system)) or matches_any(library, exclude):
            continue
        folders = [str(folder) for _, folder in loader.search_order(request)]
        candidates = list(dict.fromkeys(filter(others.may_own, folders)))
        if others.ship(library, folders):
            in_needed_wheels.add(library)
        elif candidates and not binaries.called(library) and not policy.is_libpython(library):
            in_required_wheels[library] = " or ".join(candidates)
            if others.were_linked(candidates):
                in_needed_wheels.add(library)
        else:
            missing.add((request.asker.name, library))
    return Libraries(binaries, exclude, sorted(missing), in_required_wheels, in_needed_wheels)
