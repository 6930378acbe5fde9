"""`tt-wheels model` and `bundle`."""

from pathlib import Path

import click

from tt_wheels.cli.console import json_option, say_json
from tt_wheels.cli.options import FILE
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.recipe.recipes import load
from tt_wheels.system.python import Target
from tt_wheels.tenstorrent import model_spec


@click.command()
@click.argument("repository", metavar="REPO")
@click.option("--mesh", required=True, help="The device, such as P300X2 or T3K.")
@click.option("--spec", type=FILE, help="A release_model_spec.json, in place of the index's newest.")
@json_option
def model(repository: str, mesh: str, spec: Path | None, as_json: bool) -> None:
    """Print how Tenstorrent serves a model, as a recipe file."""
    reporter = ConsoleReporter()
    if spec:
        loaded = model_spec.read_spec(spec)
    else:
        loaded = model_spec.download_spec(reporter, Target(load().python))
    repository = model_spec.find_repository(loaded, repository)
    device = model_spec.find_device(loaded, repository, mesh)
    implementation = model_spec.default_implementation(loaded.entries()[repository][device])
    table = model_spec.model_table(loaded, repository, device, implementation)
    if as_json:
        say_json(**dict(table))
    else:
        click.echo(model_spec.as_recipe_file(table), nl=False)
