"""Options that several commands share."""

from pathlib import Path
from typing import Any

import click


class UserPath(click.Path):
    """A path in which `~` works, also after `--option=`, where the shell leaves it alone."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        return Path(str(super().convert(Path(value).expanduser(), param, ctx)))


FOLDER, EXISTING_FOLDER = UserPath(file_okay=False), UserPath(exists=True, file_okay=False, resolve_path=True)
FILE = UserPath(exists=True, dir_okay=False)
LEVEL = click.Choice(["install", "import", "mock", "device", "serve"])

wheelhouse_argument = click.argument("folder", metavar="[DIR]", type=FOLDER, default="wheelhouse")
recipes_option = click.option(
    "--recipes",
    "own_folders",
    type=EXISTING_FOLDER,
    multiple=True,
    envvar="TT_WHEELS_RECIPES",
    help="A folder of your own recipes and patches, on top of the shipped ones.",
)
require_option = click.option("--require", type=LEVEL, help="Exit 3 if this smoke level cannot be run.")
up_to_option = click.option(
    "--up-to", type=LEVEL, default="serve", envvar="TT_WHEELS_UP_TO", help="Run no smoke level above this one."
)
exclude_option = click.option(
    "--exclude", metavar="GLOB", multiple=True, help="A library that is left to the host, with all that it needs."
)


def check_levels(require: str | None, up_to: str) -> None:
    if require and LEVEL.choices.index(require) > LEVEL.choices.index(up_to):
        raise click.UsageError(f"--require {require} is above --up-to {up_to}")
