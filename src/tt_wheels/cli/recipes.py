"""`tt-wheels patch`, `pin` and `schema`."""

import json
from pathlib import Path

import click

from tt_wheels.arguments import load_recipes
from tt_wheels.build import pins as pinning
from tt_wheels.cli.console import json_option, say, say_json, say_table
from tt_wheels.cli.options import EXISTING_FOLDER, recipes_option, shipped_option
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.patching.checkout import patch_checkout
from tt_wheels.recipe import reference
from tt_wheels.recipe.recipes import Recipes
from tt_wheels.records import PatchResult


def _outcome(result: PatchResult, check: bool) -> str:
    if result.status == "already applied":
        return "already applied; nothing to do"
    if result.status != "applied":
        return f"left out, as {result.reason}"
    if check:
        return "would be applied"
    return "applied"


@click.command()
@click.argument("checkout", type=EXISTING_FOLDER)
@click.option("--check", is_flag=True, help="Change nothing, and exit 1 if a patch is still to be applied.")
@click.option("--for", "source", metavar="SOURCE", help="Whose patches to apply, if the checkout does not tell.")
@recipes_option
@json_option
def patch(checkout: Path, check: bool, source: str | None, recipes: tuple[Path, ...], as_json: bool) -> int:
    """Apply the patches to your own checkout, and show the diff."""
    reporter = ConsoleReporter()
    loaded = load_recipes(reporter, recipes)
    results, diff = patch_checkout(loaded, checkout, source, reporter, write=not check)
    if as_json:
        say_json(written=bool(diff) and not check, patches=results, diff=diff)
    else:
        click.echo(diff, nl=False)
        for result in results:
            say(f"{result.name}: {_outcome(result, check)}", err=True)
    if check and diff:
        return 1
    return 0


def _show_moves(moves: list[pinning.Move], as_json: bool) -> None:
    if as_json:
        say_json(moved=[{"source": move.source, "file": move.file, **move.pin.model_dump()} for move in moves])
        return
    for move in moves:
        parts = [f"{key} {value}" for key, value in move.pin if value]
        say(f"{move.file}: {move.source} is now {', '.join(parts)}")


def _show_upstream(found: list[pinning.Upstream], recipes: Recipes, as_json: bool) -> None:
    sets = {name: named.tested for name, named in recipes.sets.items()}
    if as_json:
        say_json(sources=found, sets=sets)
        return
    rows = [("source", "pinned", "newest")]
    for upstream in found:
        newest = "up to date"
        if upstream.problem:
            newest = f"unknown: {upstream.problem}"
        elif upstream.is_newer:
            newest = str(upstream.newest)
        rows.append((upstream.source, upstream.pinned, newest))
    say_table(rows)
    if recipes.hardware:
        say("These need not belong together. `tt-wheels build --set newest --dry-run` shows the newest that do.")
    if sets:
        say()
        say_table([("set", "tested"), *sets.items()])


@click.command()
@click.argument("pins", metavar="[NAME=VERSION]...", nargs=-1)
@recipes_option
@shipped_option
@json_option
def pin(pins: tuple[str, ...], recipes: tuple[Path, ...], no_shipped_recipes: bool, as_json: bool) -> None:
    """Show newer upstream versions. With NAME=VERSION, try the patches and move that pin in its recipe file."""
    reporter = ConsoleReporter()
    loaded = load_recipes(reporter, recipes, shipped_recipes=not no_shipped_recipes)
    if pins:
        _show_moves(pinning.move_pins(loaded, pins, recipes, reporter), as_json)
    else:
        _show_upstream(pinning.look_upstream(loaded, reporter), loaded, as_json)


@click.command()
@click.option("--markdown", is_flag=True, help="Print the reference page instead.")
def schema(markdown: bool) -> None:
    """Print the JSON Schema of recipe files."""
    if markdown:
        click.echo(reference.markdown(), nl=False)
    else:
        click.echo(json.dumps(reference.json_schema(), indent=1))
