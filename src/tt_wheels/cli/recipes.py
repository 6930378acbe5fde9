"""`tt-wheels patch`, `pin` and `schema`."""

import json
from pathlib import Path

import click

from tt_wheels.cli.console import json_option, say, say_json, say_table
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.cli.options import EXISTING_FOLDER, recipes_option
from tt_wheels.errors import Failed
from tt_wheels.host.git import nearest_version
from tt_wheels.pipeline import pin as pinning
from tt_wheels.recipe import reference
from tt_wheels.recipe.recipes import Recipes, known_name, load
from tt_wheels.stages.patch import patch_checkout


def _source_of_checkout(book: Recipes, checkout: Path) -> str:
    """Of the sources in git, the one whose patched files are there."""
    edited = {
        name: [f for p in book.patches(name) for f in p.files] for name, source in book.sources.items() if source.git
    }
    found = [name for name, files in edited.items() if any((checkout / file).exists() for file in files)]
    if len(found) != 1:
        files = ", ".join(file for files in edited.values() for file in files)
        raise Failed(
            f"{checkout} could be {' or '.join(found)}"
            if found
            else f"{checkout} has none of the files to patch: {files}",
            "Name the top folder of the checkout, and its source with --for.",
        )
    return found[0]


@click.command()
@click.argument("checkout", type=EXISTING_FOLDER)
@click.option("--check", is_flag=True, help="Change nothing, and exit 1 if a patch is still to be applied.")
@click.option("--for", "source", metavar="SOURCE", help="Whose patches to apply, if the checkout does not tell.")
@recipes_option
@json_option
def patch(checkout: Path, check: bool, source: str | None, own_folders: tuple[Path, ...], as_json: bool) -> int:
    """Apply the patches to your own checkout, and show the diff."""
    book = load(own_folders)
    name = known_name(source, book.sources, "source") if source else _source_of_checkout(book, checkout)
    version, _ = nearest_version(checkout, book.sources[name].tag)
    results, diff = patch_checkout(book.patches(name), checkout, version, write=not check)
    if as_json:
        say_json(written=bool(diff) and not check, patches=results, diff=diff)
    else:
        click.echo(diff, nl=False)
        for result in results:
            outcome = {
                "applied": "would be applied" if check else "applied",
                "already applied": "already mended; nothing to do",
            }.get(result.status, f"left out, as {result.reason}")
            say(f"{result.name}: {outcome}", err=True)
    return int(check and bool(diff))


@click.command()
@click.argument("pins", metavar="[NAME=VERSION]...", nargs=-1)
@recipes_option
@json_option
def pin(pins: tuple[str, ...], own_folders: tuple[Path, ...], as_json: bool) -> None:
    """Show what is newer upstream; or move a pin in its recipe file, and try the patches."""
    book, reporter = load(own_folders), ConsoleReporter()
    if pins:
        moves = pinning.move(book, pins, own_folders, reporter)
        if as_json:
            say_json(moved=[{"source": name, "file": file, **new.model_dump()} for name, new, file in moves])
        for name, new, file in moves * (not as_json):
            say(f"{file}: {name} is now {', '.join(f'{key} {value}' for key, value in new if value)}")
        return
    found = list(pinning.survey(book, reporter))
    if as_json:
        say_json(sources=found, sets={name: named.tested for name, named in book.sets.items()})
        return
    rows = [
        (u.source, u.pinned, f"unknown: {u.problem}" if u.problem else f"{u.newest}" if u.is_newer else "up to date")
        for u in found
    ]
    say_table([("source", "pinned", "newest"), *rows])
    say()
    say_table([("set", "tested"), *((name, named.tested) for name, named in book.sets.items())])


@click.command()
@click.option("--markdown", is_flag=True, help="Print the reference page instead.")
def schema(markdown: bool) -> None:
    """Print the JSON Schema of recipe files."""
    click.echo(reference.markdown() if markdown else json.dumps(reference.json_schema(), indent=1) + "\n", nl=False)
