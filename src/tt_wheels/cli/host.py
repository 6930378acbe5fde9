"""`tt-wheels doctor`, `shell` and `clean`."""

import os
from dataclasses import asdict
from pathlib import Path

import click
from packaging.utils import canonicalize_name

from tt_wheels.arguments import load_recipes
from tt_wheels.build.doctor import diagnose_host
from tt_wheels.builders.failed_build import failed_build
from tt_wheels.cli.console import json_option, say, say_json, say_table
from tt_wheels.cli.options import EXISTING_FOLDER, recipes_option, wheelhouse_argument
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.errors import BadInput, MissingOnHost
from tt_wheels.records import Diagnosis
from tt_wheels.system.cache.prune import Usage, prune
from tt_wheels.system.cache.store import RECIPES, cache_root, parts_of
from tt_wheels.system.environment import inherited
from tt_wheels.system.files import readable_size

# Start-up files would put other Pythons and compilers in front of the build's.
_NO_START_UP_FILES = {"bash": ["--norc"], "zsh": ["--no-rcs"], "fish": ["--no-config"]}


def _show_diagnoses(found: list[Diagnosis]) -> None:
    rows = []
    for each in found:
        if each.mend:
            rows.append((each.purpose, each.name, "MISSING", each.found))
            rows.append(("", "", "", f"fix: {each.mend}"))
        else:
            rows.append((each.purpose, each.name, "ok", each.found))
    say_table(rows)


@click.command()
@wheelhouse_argument
@click.option("--root", type=EXISTING_FOLDER, default="/", help="Where the host's /sys, /dev, /proc and /opt are.")
@recipes_option
@json_option
def doctor(folder: Path, root: Path, recipes: tuple[Path, ...], as_json: bool) -> int:
    """Show what this host can build and run, and how to fix what is missing."""
    found = diagnose_host(load_recipes(ConsoleReporter(), recipes), folder, root)
    if as_json:
        say_json(checks=found)
    else:
        _show_diagnoses(found)
    if any(each.mend and each.purpose == "build" for each in found):
        return MissingOnHost.exit_code
    return 0


@click.command()
@click.argument("recipe")
def shell(recipe: str) -> None:
    """Open a shell in a failed build, with its environment."""
    build = failed_build(recipe)
    say(f"You are in {build.cwd}. The next build undoes your edits: keep them as a patch.", err=True)
    secrets = inherited(*build.withheld)
    unset = sorted(set(build.withheld) - set(secrets))
    if unset:
        say(f"Secrets are not kept. Set these yourself: {', '.join(unset)}", err=True)
    click.get_current_context().find_root().close()  # no cleanup runs after the exec
    os.chdir(build.cwd)
    program = os.environ.get("SHELL", "/bin/sh")
    command = [program, *_NO_START_UP_FILES.get(Path(program).name, [])]
    os.execvpe(program, command, {**inherited("TERM"), **secrets, **build.env, "PS1": f"({recipe} build) $ "})


def _cached_recipe(typed: str) -> str:
    names = [part.name for part in parts_of(cache_root()) if part.area == RECIPES]
    for name in names:
        if canonicalize_name(name) == canonicalize_name(typed):
            return name
    raise BadInput(f"{cache_root()} holds nothing of `{typed}`", f"It holds: {', '.join(names) or 'no recipe'}.")


def _show_usage(usage: list[Usage]) -> None:
    rows = []
    for part in usage:
        remark = ""
        if part.in_use:
            remark = "in use"
        elif part.freed:
            remark = f"freed {readable_size(part.freed)}"
        rows.append((f"  {part.name}", readable_size(part.size), remark))
    rows.append(("  total", readable_size(sum(part.size for part in usage)), ""))
    say(str(cache_root()))
    say_table(rows)


@click.command()
@click.argument("recipe", required=False)
@click.option("--older-than", type=click.FloatRange(0), metavar="DAYS", help="Remove what was last used before then.")
@click.option("--all", "everything", is_flag=True, help="Remove everything, compiled trees too.")
@json_option
def clean(recipe: str | None, older_than: float | None, everything: bool, as_json: bool) -> None:
    """Show the cache's sizes, and prune it. With RECIPE, remove that recipe's part."""
    if recipe is not None:
        recipe = _cached_recipe(recipe)
    if everything or (recipe and older_than is None):
        older_than = 0
    usage = prune(cache_root(), older_than, recipe)
    if as_json:
        say_json(cache=cache_root(), parts=[asdict(part) for part in usage])
        return
    _show_usage(usage)
    if older_than is None:
        say("Nothing was removed. Prune with --older-than DAYS or --all.")
