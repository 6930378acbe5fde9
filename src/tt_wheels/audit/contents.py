"""Judge a wheel's metadata, size and licences, and look for the files that its recipe requires."""

import posixpath
import textwrap
from collections import Counter
from collections.abc import Iterator

from packaging.metadata import RawMetadata
from packaging.utils import canonicalize_name, canonicalize_version

from tt_wheels.audit.findings import fault, warning
from tt_wheels.elf.reader import MAGIC, is_for_cpu
from tt_wheels.recipe.model import Audit
from tt_wheels.records import Finding
from tt_wheels.system.globs import matches_any
from tt_wheels.wheel import metadata, sbom
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import Binaries, is_vendored

_KINDS = {
    "docs and tests": ("*/docs/*", "*/tests/*", "*.md", "*.rst", "*.png", "*.jpg", "*.svg", "*.gif"),
    "Python": ("*.py", "*.pyi"),
    "C and C++ sources": ("*.c", "*.cc", "*.cpp", "*.h", "*.hpp", "*.inl"),
}


def metadata_findings(wheel: Wheel, fields: RawMetadata) -> Iterator[Finding]:
    name = canonicalize_name(fields.get("name", ""))
    version = canonicalize_version(fields.get("version", ""))
    if name != canonicalize_name(wheel.name) or version != canonicalize_version(wheel.version):
        yield fault("metadata", "METADATA", f"METADATA says {name} {version}, unlike the file name")
    tags = metadata.stated_tags(wheel)
    if tags != wheel.tags:
        listed = ", ".join(sorted(map(str, tags))) or "none"
        yield fault("tag", "WHEEL", f"the tags in WHEEL ({listed}) are not the file name's")


def _kind(binaries: Binaries, name: str) -> str:
    if name in binaries and is_vendored(name):
        return "vendored libraries"
    if name in binaries:
        return "host binaries"
    head = binaries.wheel.members[name].head
    if head.startswith(MAGIC) and not is_for_cpu(head, binaries.cpu):
        return "firmware"
    for kind, globs in _KINDS.items():
        if matches_any(name, globs):
            return kind
    return "other"


def sizes_by_kind(binaries: Binaries) -> dict[str, int]:
    """Return the compressed size of each kind of file, the largest first."""
    sizes: Counter[str] = Counter()
    for name in binaries.wheel.members:
        sizes[_kind(binaries, name)] += binaries.wheel.packed_size(name)
    return dict(sizes.most_common())


def _shipped_licence(wheel: Wheel, fields: RawMetadata) -> str:
    """Point to the wheel's licence text, and quote its title. To name a licence from its text would be a guess."""
    for name in fields.get("license_files", []):
        member = f"{wheel.dist_info}/licenses/{name}"
        if member in wheel.members:
            first_paragraph = wheel.read(member).decode(errors="replace").strip().partition("\n\n")[0]
            title = textwrap.shorten(" ".join(first_paragraph.splitlines()[:2]), 80)
            return f'"{title}" (its {name} file)'
    return "not stated"


def _own_licence(wheel: Wheel, fields: RawMetadata) -> str:
    if fields.get("license_expression"):
        return fields["license_expression"]
    first_line = fields.get("license", "").partition("\n")[0]
    if first_line:
        return first_line
    names = []
    for classifier in fields.get("classifiers", []):
        if classifier.startswith("License ::"):
            names.append(classifier.rpartition(" :: ")[2])
    return ", ".join(names) or _shipped_licence(wheel, fields)


def _with_licence_text(wheel: Wheel) -> list[sbom.Vendored]:
    return [library for library in sbom.vendored_in(wheel) if library.licence_files]


def licences(wheel: Wheel, fields: RawMetadata) -> list[str]:
    vendored = set()
    for library in _with_licence_text(wheel):
        owner = library.package or posixpath.basename(library.origin)
        vendored.add(f"{owner}: text shipped")
    return [f"{wheel.name}: {_own_licence(wheel, fields)}", *sorted(vendored)]


def licence_findings(binaries: Binaries) -> Iterator[Finding]:
    recorded = {library.member for library in _with_licence_text(binaries.wheel)}
    missing = []
    for name in binaries:
        if is_vendored(name) and name not in recorded:
            missing.append(posixpath.basename(name))
    if missing:
        yield warning("licence", "vendored", f"no licence text is recorded for {', '.join(missing)}")


def _over_budget(budget: float, size: int, sizes: dict[str, int]) -> str:
    parts = [f"{kind} {part / 1e6:.1f} MB" for kind, part in sizes.items()]
    largest = ", ".join(parts[:3])
    return f"{size / 1e6:.1f} MB is over the budget of {budget:g}: {largest}"


def recipe_findings(wheel: Wheel, rules: Audit, size: int, sizes: dict[str, int]) -> Iterator[Finding]:
    if rules.max_mb is not None and size > rules.max_mb * 1e6:
        yield fault("size", "wheel", _over_budget(rules.max_mb, size, sizes))
    elif rules.warn_mb is not None and size > rules.warn_mb * 1e6:
        yield warning("size", "wheel", _over_budget(rules.warn_mb, size, sizes))
    for glob in rules.required:
        if not any(matches_any(name, [glob]) for name in wheel.members):
            yield fault("required", glob, f"{glob} is not in the wheel")
