"""Find run-time sources that a wheel's libraries name, but that are missing from it."""

from collections.abc import Collection, Iterator

from tt_wheels.audit.findings import fault, warning
from tt_wheels.recipe.model import NamedSources
from tt_wheels.records import Finding
from tt_wheels.wheel.binaries import Binaries
from tt_wheels.wheel.named_sources import Gap, Tracer, named_paths


def missing_sources(binaries: Binaries, rules: NamedSources, checkout: Collection[str] | None) -> Iterator[Finding]:
    """Yield a finding for each missing source. It is a fault only if the checkout has it: some names are unused."""
    named = named_paths(binaries, rules.pattern)
    tracer = Tracer(binaries.wheel, named, root=rules.root, generated=rules.generated, checkout=checkout or ())
    by_name: dict[str, Gap] = {}
    for gap in tracer.gaps():
        first = by_name.setdefault(gap.name, gap)
        if gap.fillers and not first.fillers:
            by_name[gap.name] = gap
    for name, gap in sorted(by_name.items()):
        message = f"{name} is not in the wheel; {gap.needed_by} needs it"
        if gap.fillers:
            yield fault("missing-source", name, message)
        else:
            yield warning("missing-source", name, message)
