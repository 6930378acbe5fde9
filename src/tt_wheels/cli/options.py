"""Options that several commands share."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import click

from tt_wheels.levels import LADDER, Level
from tt_wheels.system.files import user_path


class UserPath(click.Path):
    """A path in which `~` works, also after `--option=`, where the shell leaves it alone."""

    def convert(self, value: str | os.PathLike[str], param: click.Parameter | None, ctx: click.Context | None) -> Path:
        return Path(str(super().convert(user_path(value), param, ctx)))


def _check_python(ctx: click.Context, param: click.Parameter, value: str | None) -> str | None:
    if value is not None and not re.fullmatch(r"3\.\d+", value):
        raise click.BadParameter("write a version such as 3.10; an interpreter's path goes in TT_WHEELS_PYTHON")
    return value


FOLDER = UserPath(file_okay=False)
EXISTING_FOLDER = UserPath(exists=True, file_okay=False, resolve_path=True)
FILE = UserPath(exists=True, dir_okay=False)
LEVEL = click.Choice(LADDER)

wheelhouse_argument = click.argument("folder", metavar="[DIR]", type=FOLDER, default="wheelhouse")
recipes_option = click.option(
    "--recipes",
    "own_folders",
    type=EXISTING_FOLDER,
    multiple=True,
    envvar="TT_WHEELS_RECIPES",
    help="A folder of your own recipes and patches, on top of the shipped ones.",
)
shipped_option = click.option("--no-shipped-recipes", is_flag=True, help="Use only the folders of --recipes.")
python_option = click.option(
    "--python", metavar="X.Y", callback=_check_python, help="The version of CPython, if not the set's own."
)
require_option = click.option(
    "--require",
    "required",
    type=LEVEL,
    multiple=True,
    help="Exit 3 if this smoke level cannot be run, and 1 if it fails. May be repeated.",
)
up_to_option = click.option(
    "--up-to", type=LEVEL, default="serve", envvar="TT_WHEELS_UP_TO", help="Run no smoke level above this one."
)
exclude_option = click.option(
    "--exclude", metavar="GLOB", multiple=True, help="A library that is left to the host, with all that it needs."
)


def check_levels(required: Sequence[Level], up_to: Level) -> None:
    for level in required:
        if LADDER.index(level) > LADDER.index(up_to):
            raise click.UsageError(f"--require {level} is above --up-to {up_to}")
