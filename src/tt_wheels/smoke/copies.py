"""Find the libraries of the set that one process has loaded in two copies."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from tt_wheels.smoke.imports import Loaded
from tt_wheels.wheel.names import unhashed_name

_MINOR_VERSION = re.compile(r"(\.so\.\d+)\..*")


def under_one_name(loaded: Loaded) -> list[str]:
    shipped = set()
    needed: set[str] = set()
    for path, elf in loaded.ours.items():
        shipped.add(elf.soname or path.name)
        needed.update(elf.needed)
    problems = []
    # Extensions of different packages may share a file name; they have no soname, or one that nothing needs.
    for name in sorted(shipped & needed):
        copies = list(map(str, loaded.by_name[name]))
        if len(copies) > 1:
            problems.append(f"{name} is loaded from {' and '.join(copies)}")
    return problems


def under_a_hashed_name(loaded: Loaded, requires: Mapping[str, set[str]]) -> list[str]:
    """Describe each needless vendored copy. `requires` holds the projects that each wheel of the set requires."""
    copies: dict[str, set[Path]] = defaultdict(set)
    for name, files in loaded.by_name.items():
        library = _MINOR_VERSION.sub(r"\1", unhashed_name(name))
        copies[library].update(files.keys() & loaded.ours.keys())
    problems = {}
    for library, paths in sorted(copies.items()):
        for original, copy in itertools.permutations(sorted(paths), 2):
            is_required = loaded.projects[original] in requires[loaded.projects[copy]]
            if _is_needless_copy(copy, original, is_required=is_required):
                problems[original, copy] = f"{library} is loaded from {original} and {copy}"
    # A wheel's own library tells the user more than the vendored libraries below it.
    return [problems[pair] for pair in sorted(problems, key=lambda pair: _is_hashed(pair[0]))]


def _is_hashed(library: Path) -> bool:
    return unhashed_name(library.name) != library.name


def _is_needless_copy(copy: Path, original: Path, *, is_required: bool) -> bool:
    """Tell whether `copy` should not exist. Only unrelated wheels may each vendor the same library of a host."""
    if not _is_hashed(copy) or copy.name == original.name:
        return False
    is_a_wheels_own = not _is_hashed(original) and not original.parent.name.endswith(".libs")
    original_stem = original.name.partition(".")[0]
    was_vendored_twice = _is_hashed(original) and copy.name.startswith(f"{original_stem}-")
    return is_a_wheels_own or was_vendored_twice or is_required
