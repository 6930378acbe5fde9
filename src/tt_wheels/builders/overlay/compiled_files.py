"""Find the files of a tree that its host binaries or its firmware may be made from. A doubtful file counts."""

import posixpath
import re
from collections.abc import Callable, Collection

from tt_wheels.recipe.model import Overlay
from tt_wheels.system.globs import matches_any
from tt_wheels.wheel.named_sources import Files

SOURCES = (".c", ".cc", ".cpp", ".cxx", ".S", ".s")
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inl", ".inc", ".ipp", ".tpp", ".def")
_PREPROCESSED = (*SOURCES, ".ld", ".in")
_GENERATORS = (".py", ".sh")
_CMAKE = ("CMakeLists.txt", ".cmake")
# Any directive counts, since `#define HEADER "a.h"` may be included later. `#if` is not evaluated.
_INCLUDE = re.compile(r'(?m)^[ \t]*#[^"<\n]*(["<])([^">\n]+)[">]')
_FILE_NAME = re.compile(r"[\w-]+\.\w+")
_RAW_STRING = re.compile(r'\bR"\w*\(')

Reader = Callable[[str], str]


def is_kernel(text: str, rules: Overlay) -> bool:
    """Tell whether the source is a kernel. Host code may hold a kernel's text, but only in a string."""
    return bool(re.search(rules.kernel_entry, text)) and not _RAW_STRING.search(text)


def _named_by_cmake(names: Collection[str], read: Reader) -> set[str]:
    found = set()
    for name in names:
        if name.endswith(_CMAKE):
            found.update(_FILE_NAME.findall(read(name)))
    return found


def _compiled_directly(names: Collection[str], read: Reader, rules: Overlay) -> dict[str, str]:
    named = _named_by_cmake(names, read)
    found = {}
    for name in sorted(names):
        is_named = posixpath.basename(name) in named
        if name.endswith(_GENERATORS) and is_named:
            found[name] = "a CMake file names"
        elif name.endswith(_PREPROCESSED) and not matches_any(name, rules.examples):
            is_among_kernels = matches_any(name, rules.kernels) and not is_named
            if not is_among_kernels and not is_kernel(read(name), rules):
                found[name] = "is host code or firmware"
    return found


def _included_by(name: str, text: str, names: Collection[str], files: Files) -> list[str]:
    """Return each file that an include may mean, because only CMake knows the include folders."""
    found = []
    if name.endswith(_GENERATORS):  # the code that it writes may include any header that it names
        for word in _FILE_NAME.findall(text):
            found += files.ending_in(word) if word.endswith(HEADERS) else []
    for mark, header in _INCLUDE.findall(text):
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(name), header))
        if mark == '"' and beside in names:
            found.append(beside)
        else:
            found += files.ending_in(header) or files.ending_in(posixpath.basename(header))
    return found


def compiled_files(names: Collection[str], read: Reader, rules: Overlay) -> dict[str, str]:
    """Return each such file, with words that can follow "FILE, which"."""
    found = _compiled_directly(names, read, rules)
    files = Files(names)
    queue = list(found)
    for name in queue:
        for header in _included_by(name, read(name), names, files):
            if header not in found:
                found[header] = f"{name} includes"
                queue.append(header)
    return found
