"""Say whether a wheel is sound, and why not. Changes nothing."""

import posixpath
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from packaging.metadata import RawMetadata, parse_email
from packaging.utils import canonicalize_name, canonicalize_version

from tt_wheels.globs import matches_any
from tt_wheels.recipe.model import Audit, Recipe
from tt_wheels.records import AuditReport, Finding
from tt_wheels.stages.audit.linking import linking_findings
from tt_wheels.stages.audit.sources import missing_sources
from tt_wheels.wheel import metadata, policy, sbom
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import Binaries, is_vendored
from tt_wheels.wheel.elf import MAGIC, is_for_this_machine

_KINDS = {
    "docs and tests": ("*/docs/*", "*/tests/*", "*.md", "*.rst", "*.png", "*.jpg", "*.svg", "*.gif"),
    "Python": ("*.py", "*.pyi"),
    "C and C++ sources": ("*.c", "*.cc", "*.cpp", "*.h", "*.hpp", "*.inl"),
}


def _sizes(binaries: Binaries) -> dict[str, int]:
    sizes: Counter[str] = Counter()
    for name, member in binaries.wheel.members.items():
        if name in binaries:
            kind = "vendored libraries" if is_vendored(name) else "host binaries"
        elif member.head.startswith(MAGIC) and not is_for_this_machine(member.head):
            kind = "firmware"
        else:
            kind = next((kind for kind, globs in _KINDS.items() if matches_any(name, globs)), "other")
        sizes[kind] += binaries.wheel.packed_size(name)
    return dict(sizes.most_common())


def _identity(wheel: Wheel, fields: RawMetadata) -> Iterator[Finding]:
    stated = (canonicalize_name(fields.get("name", "")), canonicalize_version(fields.get("version", "")))
    if stated != (canonicalize_name(wheel.name), canonicalize_version(wheel.version)):
        yield Finding(
            code="metadata", subject="METADATA", message=f"METADATA says {' '.join(stated)}, unlike the file name"
        )
    if (tags := metadata.stated_tags(wheel)) != wheel.tags:
        listed = ", ".join(sorted(map(str, tags))) or "none"
        yield Finding(code="tag", subject="WHEEL", message=f"the tags in WHEEL ({listed}) are not the file name's")


def _platform(wheel: Wheel, earned: str, reason: str | None) -> Iterator[Finding]:
    for platform in sorted({tag.platform for tag in wheel.tags}):
        promised, needed = policy.oldest_libc(platform), policy.oldest_libc(earned)
        if platform == "any":
            message = "it is tagged for any platform, and holds ELF files for this one"
        elif not promised:
            message = f"{platform} promises nothing; `tt-wheels repair` makes it portable"
        elif not needed or promised < needed:
            message = f"it is tagged {platform}, but is {earned}: {reason}"
        else:
            continue
        yield Finding(code="tag", subject=platform, message=message)


def _licences(binaries: Binaries, fields: RawMetadata) -> tuple[list[str], list[Finding]]:
    classified = [c.rpartition(" :: ")[2] for c in fields.get("classifiers", []) if c.startswith("License ::")]
    own = fields.get("license_expression") or fields.get("license", "").partition("\n")[0] or ", ".join(classified)
    known = {library.member: library for library in sbom.vendored_in(binaries.wheel) if library.licence_files}
    lines = [f"{binaries.wheel.name}: {own or 'not stated'}"]
    lines += sorted({f"{v.package or posixpath.basename(v.origin)}: text shipped" for v in known.values()})
    unknown = [posixpath.basename(name) for name in binaries if is_vendored(name) and name not in known]
    message = f"no licence text is recorded for {', '.join(unknown)}"
    return lines, [Finding(code="licence", subject="vendored", message=message, severity="warning")] * bool(unknown)


def _recipe_rules(wheel: Wheel, rules: Audit, size: int, sizes: dict[str, int]) -> Iterator[Finding]:
    if rules.max_mb is not None and size > rules.max_mb * 1e6:
        largest = ", ".join(f"{kind} {part / 1e6:.1f} MB" for kind, part in list(sizes.items())[:3])
        yield Finding(
            code="size",
            subject="wheel",
            message=f"{size / 1e6:.1f} MB is over the budget of {rules.max_mb:g}: {largest}",
        )
    for glob in rules.required:
        if not any(matches_any(name, [glob]) for name in wheel.members):
            yield Finding(code="required", subject=glob, message=f"{glob} is not in the wheel")


def audit(
    path: Path, wheel: Wheel, recipe: Recipe, *, official: bool = False, checkout: Collection[str] | None = None
) -> AuditReport:
    """What an `official` binary gets wrong is not ours to fail. `checkout` lists the source's files."""
    binaries, rules, exclude = Binaries(wheel), recipe.audit, recipe.repair.exclude
    fields = parse_email(wheel.read(f"{wheel.dist_info}/METADATA"))[0]
    size, sizes = path.stat().st_size, _sizes(binaries)
    licences, findings = _licences(binaries, fields)
    findings += [
        *_identity(wheel, fields),
        *linking_findings(binaries, exclude),
        *_recipe_rules(wheel, rules, size, sizes),
    ]
    platform, reason = "any", None
    if binaries:
        best, reason = policy.best_policy(
            binaries, lambda lib: bool(binaries.called(lib)) or matches_any(lib, exclude) or policy.is_libpython(lib)
        )
        platform = best.name
        findings += _platform(wheel, platform, reason)
    elif any(tag.platform.startswith("linux_") for tag in wheel.tags):
        message = "it is tagged for Linux, and has no ELF file for this host"
        findings.append(Finding(code="tag", subject="linux", message=message, severity="warning"))
    if rules.named_sources:
        findings += missing_sources(binaries, rules.named_sources, checkout)

    def judged(finding: Finding) -> Finding:
        absent_upstream = (
            finding.code == "required" and checkout is not None and _checkout_lacks(finding.subject, checkout, recipe)
        )
        is_known = matches_any(f"{finding.code}:{finding.subject}", rules.known) or finding.code in rules.known
        return (
            finding.model_copy(update={"severity": "warning"}) if official or is_known or absent_upstream else finding
        )

    return AuditReport(
        file=path.name,
        size=size,
        platform=platform,
        platform_reason=reason,
        host_libraries=sorted({lib for elf in binaries.values() for lib in elf.needed if not binaries.called(lib)}),
        sizes=sizes,
        licences=licences,
        findings=sorted(map(judged, findings), key=lambda finding: (finding.severity, finding.code)),
    )


def _checkout_lacks(glob: str, checkout: Collection[str], recipe: Recipe) -> bool:
    """A binary is made by the build, so no checkout excuses its absence."""
    if ".so" in glob:
        return False
    name = glob if recipe.tree else f"*{posixpath.basename(glob)}"
    return not any(matches_any(file, [name]) for file in checkout)
