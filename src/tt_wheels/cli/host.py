"""`tt-wheels doctor`, `shell` and `clean`."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import click
from packaging.utils import canonicalize_name

from tt_wheels.cli.console import json_option, megabytes, say, say_json, say_table
from tt_wheels.cli.options import EXISTING_FOLDER, wheelhouse_argument
from tt_wheels.errors import BadInput, MissingOnHost
from tt_wheels.host.cache import SHELVES, cache_root, prune
from tt_wheels.host.environment import inherited
from tt_wheels.pipeline import doctor as pipeline
from tt_wheels.stages.build.workspace import FAILED_BUILD


@click.command()
@wheelhouse_argument
@click.option("--root", type=EXISTING_FOLDER, default="/", help="Where the host's /sys, /dev, /proc and /opt are.")
@json_option
def doctor(folder: Path, root: Path, as_json: bool) -> int:
    """Show what this host can build and run, and the command that mends each lack."""
    found = pipeline.doctor(folder, root)
    if as_json:
        say_json(checks=found)
    else:
        rows = []
        for each in found:
            rows.append((each.purpose, each.name, "LACKS" if each.mend else "ok", each.found))
            rows += [("", "", "", f"mend: {each.mend}")] * bool(each.mend)
        say_table(rows)
    return MissingOnHost.exit_code if any(each.mend and each.purpose == "build" for each in found) else 0


@click.command()
@click.argument("recipe")
def shell(recipe: str) -> None:
    """Open a shell in a failed build, with its environment."""
    failed = {file.parents[1].name: file for file in cache_root().glob(f"{SHELVES}/*/work/{FAILED_BUILD}")}
    file = failed.get(canonicalize_name(recipe))
    build = json.loads(file.read_bytes()) if file else None
    if not build or not Path(build["cwd"]).is_dir():
        others = (
            f"These have one: {', '.join(sorted(failed))}."
            if failed and not file
            else "Only a backend or compile that fails on this host leaves one."
        )
        raise BadInput(f"{recipe} has no failed build in {cache_root()}", others)
    say(f"You are in {build['cwd']}. The next build undoes your edits: keep them as a patch.", err=True)
    os.chdir(build["cwd"])
    program = os.environ.get("SHELL", "/bin/sh")
    # Start-up files would put other Pythons and compilers in front of the build's.
    no_start_up = {"bash": ["--norc"], "zsh": ["--no-rcs"], "fish": ["--no-config"]}.get(Path(program).name, [])
    os.execvpe(program, [program, *no_start_up], {**inherited("TERM"), **build["env"], "PS1": f"({recipe} build) $ "})


@click.command()
@click.option("--older-than", type=click.FloatRange(0), metavar="DAYS", help="Remove what was last used before then.")
@click.option("--all", "everything", is_flag=True, help="Remove everything, compiled trees too.")
@json_option
def clean(older_than: float | None, everything: bool, as_json: bool) -> None:
    """Show the cache's sizes, and prune it."""
    age = 0 if everything else older_than
    usage = prune(cache_root(), age)
    if as_json:
        say_json(cache=cache_root(), parts=[asdict(part) for part in usage])
        return
    say(str(cache_root()))
    rows = [
        (f"  {p.name}", megabytes(p.size), "in use" if p.in_use else f"freed {megabytes(p.freed)}" * bool(p.freed))
        for p in usage
    ]
    say_table([*rows, ("  total", megabytes(sum(part.size for part in usage)), "")])
    if age is None:
        say("Nothing was removed. Prune with --older-than DAYS or --all.")
