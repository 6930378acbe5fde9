"""Options that several commands share."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from tt_wheels.levels import LADDER
from tt_wheels.system.files import user_path

Command = Callable[..., Any]


class UserPath(click.Path):
    """A path in which `~` works, also after `--option=`, where the shell leaves it alone."""

    def convert(self, value: str | os.PathLike[str], param: click.Parameter | None, ctx: click.Context | None) -> Path:
        return Path(str(super().convert(user_path(value), param, ctx)))


FOLDER = UserPath(file_okay=False)
EXISTING_FOLDER = UserPath(exists=True, file_okay=False, resolve_path=True)
FILE = UserPath(exists=True, dir_okay=False)
LEVEL = click.Choice(LADDER)

wheelhouse_argument = click.argument("folder", metavar="[DIR]", type=FOLDER, default="wheelhouse")
recipes_option = click.option(
    "--recipes",
    type=EXISTING_FOLDER,
    multiple=True,
    envvar="TT_WHEELS_RECIPES",
    help="A folder of your own recipes and patches, on top of the shipped ones.",
)
shipped_option = click.option("--no-shipped-recipes", is_flag=True, help="Use only the folders of --recipes.")
python_option = click.option("--python", metavar="X.Y", help="The version of CPython, if not the set's own.")
require_option = click.option(
    "--require",
    type=LEVEL,
    multiple=True,
    help="Exit 3 if this smoke level cannot be run, and 1 if it fails. May be repeated.",
)
up_to_option = click.option(
    "--up-to", type=LEVEL, default=LADDER[-1], envvar="TT_WHEELS_UP_TO", help="Run no smoke level above this one."
)
exclude_option = click.option(
    "--exclude", metavar="GLOB", multiple=True, help="A library that is left to the host, with all that it needs."
)
mesh_option = click.option(
    "--mesh", envvar="MESH_DEVICE", show_envvar=True, help="The mesh: a name such as P150, or 1x2."
)

_SERVING_OPTIONS = [
    mesh_option,
    click.option("--model", help="The model to serve: a [model.NAME] of the recipes, a Hugging Face id or a folder."),
    click.option("--serve-arg", "serve_args", multiple=True, metavar="ARG", help="Passed on to `vllm serve`."),
    click.option("--serve-env", multiple=True, metavar="NAME=VALUE", help="A variable for the server."),
    click.option("--simulate", is_flag=True, help="Also run real kernels on Tenstorrent's simulator."),
    click.option("--simulator", type=FILE, help="The same, with this library of the simulator."),
]


def with_options(options: Sequence[Callable[[Command], Command]]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


level_options = with_options([require_option, up_to_option, *_SERVING_OPTIONS])
