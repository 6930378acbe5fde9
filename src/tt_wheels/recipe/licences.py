"""The files that a `tree` recipe takes from its source, beside its folders."""

from pathlib import Path


def licence_files(source: Path) -> list[str]:
    """Those of the top folder, which cover the folders below it."""
    found = [*source.glob("LICEN[CS]E*"), *source.glob("NOTICE*")]
    return sorted(path.name for path in found if path.is_file())
