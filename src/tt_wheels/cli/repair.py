"""`tt-wheels repair`."""

from dataclasses import asdict
from pathlib import Path

import click

from tt_wheels.cli.console import json_option, say, say_json, warn
from tt_wheels.cli.options import FILE, FOLDER, UserPath, exclude_option
from tt_wheels.host.process import Runner
from tt_wheels.sizes import readable_size
from tt_wheels.stages import repair as stage
from tt_wheels.stages.repair import shrink
from tt_wheels.wheel.reader import open_wheel
from tt_wheels.wheel.zipio import EARLIEST


def _slim_globs(project: str) -> list[str]:
    from packaging.utils import canonicalize_name

    from tt_wheels.recipe.recipes import load

    recipe = load().by_name.get(canonicalize_name(project))
    return recipe.repair.slim if recipe else []


@click.command()
@click.argument("wheels", type=FILE, nargs=-1, required=True)
@click.option("-w", "--wheel-dir", type=FOLDER, default="wheelhouse", show_default=True, help="Where the results go.")
@click.option("--plat", default="auto", envvar="AUDITWHEEL_PLAT", show_envvar=True, help="The platform to meet.")
@click.option("--only-plat", is_flag=True, help="Add no better tag than --plat.")
@exclude_option
@click.option("--lib-dir", "lib_dirs", type=UserPath(), multiple=True, help="A folder that is searched first.")
@click.option(
    "--add-lib", "add_libs", metavar="NAME", multiple=True, help="Also ship a library that only dlopen names."
)
@click.option("--slim", is_flag=True, help="Drop duplicate libraries, symbols and debug sections.")
@click.option("--epoch", type=int, default=EARLIEST, envvar="SOURCE_DATE_EPOCH", hidden=True)
@json_option
def repair(
    wheels: tuple[Path, ...],
    wheel_dir: Path,
    plat: str,
    only_plat: bool,
    exclude: tuple[str, ...],
    lib_dirs: tuple[Path, ...],
    add_libs: tuple[str, ...],
    slim: bool,
    epoch: int,
    as_json: bool,
) -> None:
    """Make any Linux wheel portable."""
    options = stage.Options(plat, only_plat, exclude, lib_dirs, add_libs)
    results = []
    for path in wheels:
        with open_wheel(path) as wheel:
            dropped = shrink.shrink(wheel, duplicates=True, slim=_slim_globs(wheel.name)) if slim else []
            repaired = stage.repair(Runner(), wheel, options)
            file = wheel.save(wheel_dir, epoch)
        results.append({"file": file, "dropped": dropped, **asdict(repaired)})
        for warning in repaired.warnings:
            warn(warning)
        if not as_json:
            say(f"{file}  {readable_size(file.stat().st_size)}")
            for line in [
                *(f"vendored {v.origin}" for v in repaired.vendored),
                *(f"dropped {text}" for text in dropped),
            ]:
                say(f"  {line}")
    if as_json:
        say_json(wheels=results)
