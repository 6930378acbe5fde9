"""Import ttnn, for the probes that then run in forks."""

import importlib
from collections.abc import Callable


def main(step: Callable[[str], None]) -> None:
    step("import ttnn")
    importlib.import_module("ttnn")
