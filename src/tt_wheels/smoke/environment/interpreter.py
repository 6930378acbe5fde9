"""Let a Python that needs LD_LIBRARY_PATH start, without showing the wheels the other libraries on that path."""

import os
from pathlib import Path

from tt_wheels.system.process import Runner

_SHOW_MAPPED = """
for module in "bz2 ctypes hashlib lzma sqlite3 ssl uuid zlib".split():
    try:
        __import__(module)
    except ImportError:
        pass
print(open("/proc/self/maps").read())
"""


def link_own_libraries(python: Path, folder: Path) -> bool:
    """Link into `folder` the libraries that Python loads through LD_LIBRARY_PATH. Tell whether there are any."""
    search_path = os.environ.get("LD_LIBRARY_PATH")
    if not search_path:
        return False
    mapped = set()
    answer = Runner().run([python, "-IS", "-c", _SHOW_MAPPED], check=False)
    for line in answer.stdout.strip().splitlines():
        mapped.add(Path(line.split(maxsplit=5)[-1]))

    for place in search_path.split(os.pathsep):
        for library in Path(place).glob("*.so*"):
            link = folder / library.name
            if library.resolve() in mapped and not link.exists():
                folder.mkdir(exist_ok=True)
                link.symlink_to(library.resolve())
    return folder.exists()
