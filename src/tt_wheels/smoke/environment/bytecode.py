"""Keep bytecode from one fresh venv to the next, since compiling large packages takes most of an import.

Under PYTHONPYCACHEPREFIX, Python mirrors each source's path. There, every top folder of site-packages is a link
into the cache, chosen by the hashes of that folder's files. So a changed package never uses old bytecode.
"""

import contextlib
import os
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from tt_wheels.smoke.environment import kept
from tt_wheels.system.files import digest_of

PRINT_STANDARD_LIBRARY = ("-ISB", "-c", "import os; print(os.path.dirname(os.__file__))")
"""Arguments that make a Python print the folder of its standard library."""
_FIXED_TIME = (1_000_000_000, 1_000_000_000)


def _rows_by_top_folder(site_packages: Path) -> dict[str, list[str]]:
    """Return the rows of every RECORD that name a Python source file. Each holds its file's hash."""
    rows = defaultdict(list)
    for record in sorted(site_packages.glob("*.dist-info/RECORD")):
        for row in record.read_text(errors="replace").splitlines():
            top, is_in_folder, _ = row.partition("/")
            if is_in_folder and top.isidentifier() and ".py," in row:
                rows[top].append(row)
    return rows


def _give_copies_one_time(site_packages: Path, rows: list[str]) -> None:
    """Give copied sources a fixed time. Bytecode records that time, which is new on each install of a copy."""
    for row in rows:
        source = f"{site_packages}/{row.rsplit(',', 2)[0]}"
        if os.path.isfile(source) and os.stat(source).st_nlink == 1:  # noqa: PTH113, PTH116 (for 20,000 files)
            os.utime(source, _FIXED_TIME)


@dataclass
class KeptBytecode:
    prefix: Path
    """The value of PYTHONPYCACHEPREFIX."""
    _entries: list[Path] = field(default_factory=list)

    def _link(self, sources: Path, name: str, identity: object) -> Path:
        versions = kept.folder_for("bytecode") / name
        entry = versions / digest_of(identity)[:24]
        files = kept.sealed_files(entry)
        kept.keep_newest(versions)
        self._entries.append(entry)
        link = self.prefix / sources.relative_to("/")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(files)
        return files

    def link_installed(self, site_packages: Path) -> None:
        """Link the bytecode of a fresh venv. Call it before anything has run there."""
        with kept.locked():
            for top, rows in _rows_by_top_folder(site_packages).items():
                _give_copies_one_time(site_packages, rows)
                self._link(site_packages / top, top, sorted(rows))

    def link_existing(self, site_packages: Path) -> None:
        """Link the bytecode of an existing venv. Python sees by the files' times when they change."""
        with kept.locked():
            self._link(site_packages, "existing-venv", str(site_packages))

    def link_standard_library(self, library: Path) -> None:
        """Start from the bytecode that came with Python, which the prefix would hide."""
        with kept.locked():
            files = self._link(library, "standard-library", str(library))
            if any(files.iterdir()):
                return
            for package in [library, *library.glob("*/"), *library.glob("importlib/*/")]:
                if package.name == "test":
                    continue
                mirror = files / package.relative_to(library)
                for compiled in package.glob("__pycache__/*[0-9][0-9].pyc"):  # not those for -O
                    mirror.mkdir(parents=True, exist_ok=True)
                    (mirror / compiled.name).symlink_to(compiled)
            kept.seal(files.parent)

    def seal(self) -> None:
        """Seal the bytecode that Python wrote. Damaged bytecode breaks imports, so only sealed bytecode is used."""
        with contextlib.suppress(OSError), kept.locked():  # an entry without a seal is only compiled again
            for entry in self._entries:
                kept.seal(entry)
