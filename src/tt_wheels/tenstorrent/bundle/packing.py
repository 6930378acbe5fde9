"""Run `tt-model package-thin`. Its releases differ, and it tells no version that says how."""

import contextlib
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from tt_wheels.errors import MissingOnHost
from tt_wheels.system.owned import remove_tree
from tt_wheels.system.process import Runner

TOOL = "tt-model"
_UPGRADE = "Upgrade tt-model from tenstorrent/tt-model-manager. The inputs are written, and command.txt packs them."


def _shell_words(script: Path) -> set[str]:
    words = set()
    for line in script.read_text().splitlines():
        with contextlib.suppress(ValueError):  # a quotation that spans lines
            words.update(shlex.split(line, comments=True))
    return words


def pack(runner: Runner, command: Sequence[str], bundle: Path, extra_arguments: Sequence[str]) -> None:
    process = runner.run(command, env=dict(os.environ), check=False)
    unknown = re.search(r"No such option:? '?(--[\w-]+)", process.output)
    if unknown:
        raise MissingOnHost(f"this {TOOL} is too old: it has no {unknown[1]}", _UPGRADE)
    if not process.ok:
        raise process.failure()
    for argument in extra_arguments:
        needs_quotes = shlex.quote(argument) != argument
        if needs_quotes and argument not in _shell_words(bundle / "run.sh"):
            remove_tree(bundle)
            raise MissingOnHost(f"this {TOOL} is too old: it puts {argument} into run.sh without quotes", _UPGRADE)
