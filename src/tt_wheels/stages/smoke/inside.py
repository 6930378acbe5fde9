"""Runs one probe in the venv under test, on the standard library alone.

The answer goes back through a file, since native libraries log to stdout.
"""

import faulthandler
import json
import runpy
import sys
from pathlib import Path

script, folder = sys.argv[1], Path(sys.argv[2])
del sys.argv[1:]


def step(name: str) -> None:
    with (folder / "steps").open("a") as steps:
        steps.write(name + "\n")


faulthandler.enable(all_threads=False)
answer = runpy.run_path(script)["main"](step, **json.loads((folder / "arguments.json").read_text()))
(folder / "answer.json").write_text(json.dumps(answer))
step("exit")
