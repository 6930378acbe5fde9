"""Judge whether a wheel is sound, and list the findings. The wheel is not changed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.metadata import RawMetadata, parse_email

from tt_wheels.audit import contents, platforms, pythons
from tt_wheels.audit.findings import apply_excuses, excused
from tt_wheels.audit.installing import install_findings
from tt_wheels.audit.libraries import find_libraries
from tt_wheels.audit.linking import linking_findings
from tt_wheels.audit.other_wheels import OtherWheels
from tt_wheels.audit.sources import missing_sources
from tt_wheels.elf.policy import System
from tt_wheels.recipe.model import Recipe, Repair
from tt_wheels.records import AuditReport, Finding
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import Binaries


@dataclass(frozen=True)
class _SystemReport:
    """The result of judging a wheel's ELF files for one kind of machine."""

    binaries: Binaries
    platform: str
    platform_reason: str | None
    host_libraries: list[str]
    findings: list[Finding]
    not_judged: list[str]


def _judge_on(
    system: System, wheel: Wheel, fields: RawMetadata, rules: Repair, needed_wheels: Sequence[Path]
) -> _SystemReport:
    binaries = Binaries(wheel, system.cpu)
    if rules.disable_isa_ext_check:
        binaries.ignore_cpu_marks()
    others = OtherWheels(binaries, fields.get("requires_dist", []), needed_wheels)
    libraries = find_libraries(binaries, system, rules.exclude, others)
    platform, reason = platforms.earned_platform(binaries, system, libraries.is_provided)
    findings = [
        *platforms.tag_findings(binaries, system, libraries.is_provided),
        *pythons.python_findings(binaries, system, fields.get("requires_python", "")),
        *libraries.findings(),
        *linking_findings(binaries, rules.exclude, others),
        *contents.licence_findings(binaries),
    ]
    not_judged = [
        *platforms.unjudged_on(system, binaries),
        *pythons.unjudged_abi(binaries),
        *libraries.unjudged(),
    ]
    host_libraries = _host_libraries(binaries, libraries.in_needed_wheels)
    return _SystemReport(binaries, platform, reason, host_libraries, findings, not_judged)


def _host_libraries(binaries: Binaries, in_needed_wheels: Collection[str] = ()) -> list[str]:
    needed: set[str] = set()
    for elf in binaries.values():
        needed.update(elf.needed)
    return sorted(library for library in needed.difference(in_needed_wheels) if not binaries.called(library))


def audit(
    path: Path,
    wheel: Wheel,
    recipe: Recipe,
    *,
    official: bool = False,
    checkout: Collection[str] | None = None,
    needed_wheels: Sequence[Path] = (),
) -> AuditReport:
    """Judge the wheel by the recipe's rules.

    The faults of an `official` binary are only warnings. `checkout` lists the source's files.
    `needed_wheels` are the wheels that it was built against, whose libraries it may link.
    """
    fields, _ = parse_email(wheel.read(f"{wheel.dist_info}/METADATA"))
    findings = [*contents.metadata_findings(wheel, fields), *install_findings(wheel, fields)]
    not_judged = list(platforms.unjudged_platforms(wheel))

    systems = platforms.tagged_systems(wheel)
    reports = [_judge_on(system, wheel, fields, recipe.repair, needed_wheels) for system in systems]
    for report in reports:
        findings += report.findings
        not_judged += report.not_judged
    if reports:
        findings += platforms.foreign_extension_findings(wheel, systems)
        first = reports[0]
    else:
        binaries = Binaries(wheel)
        first = _SystemReport(binaries, "unknown", None, _host_libraries(binaries), [], [])

    size = path.stat().st_size
    sizes = contents.sizes_by_kind(first.binaries)
    findings += contents.recipe_findings(wheel, recipe.audit, size, sizes)
    if recipe.audit.named_sources:
        findings += missing_sources(first.binaries, recipe.audit.named_sources, checkout)

    findings = [apply_excuses(finding, recipe, checkout) for finding in dict.fromkeys(findings)]
    if official:
        findings = [excused(finding) for finding in findings]
    return AuditReport(
        file=path.name,
        size=size,
        platform=first.platform,
        platform_reason=first.platform_reason,
        host_libraries=first.host_libraries,
        sizes=sizes,
        licences=contents.licences(wheel, fields),
        findings=sorted(findings, key=lambda finding: (finding.severity, finding.code)),
        not_judged=list(dict.fromkeys(not_judged)),
    )
