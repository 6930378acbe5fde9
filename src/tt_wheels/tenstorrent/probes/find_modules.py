"""Print each module that imports from a folder. The arguments are that folder and the modules."""

import contextlib
import importlib
import sys

sys.path.insert(0, sys.argv[1])
for module in sys.argv[2:]:
    with contextlib.suppress(Exception):
        importlib.import_module(module)
        sys.stdout.write(f"{module}\n")
