"""Find the folders of some packages, without importing them."""

import importlib.util
import platform
from collections.abc import Callable


def main(step: Callable[[str], None], names: list[str]) -> dict[str, object]:
    folders = {}
    for name in names:
        spec = importlib.util.find_spec(name)
        if spec and spec.submodule_search_locations:
            folders[name] = next(iter(spec.submodule_search_locations))
        elif spec and spec.origin:
            folders[name] = spec.origin
    return {"version": platform.python_version(), "folders": folders}
