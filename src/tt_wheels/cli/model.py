"""`tt-wheels model` and `bundle`."""

import shlex
from pathlib import Path

import click

from tt_wheels import arguments
from tt_wheels.cli.console import json_option, say, say_json
from tt_wheels.cli.options import FILE, FOLDER, recipes_option, wheelhouse_argument
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.recipe.recipes import known_name, load
from tt_wheels.smoke_options import read_options
from tt_wheels.system.python import Target
from tt_wheels.tenstorrent import model_spec
from tt_wheels.wheelhouse.folder import Wheelhouse


@click.command()
@click.argument("repository", metavar="REPO")
@click.option("--mesh", required=True, help="The device, such as P300X2 or T3K.")
@click.option("--spec", type=FILE, help="A release_model_spec.json, in place of the index's newest.")
@json_option
def model(repository: str, mesh: str, spec: Path | None, as_json: bool) -> None:
    """Print how Tenstorrent serves a model, as a recipe file."""
    reporter = ConsoleReporter()
    if spec:
        loaded = model_spec.read_spec(spec.parent, spec.name)
    else:
        loaded = model_spec.download_spec(reporter, Target(load().python))
    repository = model_spec.find_repository(loaded, repository)
    device = model_spec.find_device(loaded, repository, mesh)
    model_spec.refuse_if_broken(loaded, repository, device)
    implementation = model_spec.default_implementation(loaded.entries()[repository][device])
    table = model_spec.model_table(loaded, repository, device, implementation)
    if as_json:
        say_json(**dict(table))
    else:
        click.echo(model_spec.as_recipe_file(table), nl=False)


@click.command()
@wheelhouse_argument
@click.option("--model", "name", required=True, help="A [model.NAME] of the recipes, or a Hugging Face id.")
@click.option("--mesh", help="The mesh, if not the model's own.")
@click.option("-o", "--out", type=FOLDER, required=True, help="The folder to write.")
@recipes_option
@json_option
def bundle(folder: Path, name: str, mesh: str | None, out: Path, recipes: tuple[Path, ...], as_json: bool) -> None:
    """Write the inputs of a tt-model bundle, and pack them if tt-model is installed. Nothing is uploaded."""
    from tt_wheels.tenstorrent.bundle.write import make_bundle  # slow to import, and `model` has no use for it

    reporter = ConsoleReporter()
    loaded = arguments.load_recipes(reporter, recipes)
    if "/" not in name:
        name = known_name(name, loaded.models, "model")
    settings = read_options(loaded, {"mesh": mesh, "model": name})
    with Wheelhouse.opened(folder, reporter) as wheelhouse:
        made = make_bundle(loaded, wheelhouse, Path(name).name.lower(), settings, out.absolute(), reporter)
    if as_json:
        say_json(**dict(made), warnings=reporter.warnings)
    elif made.bundle:
        say(f"tt-model wrote the bundle to {made.bundle}. It has not been installed, served or uploaded.")
    else:
        say(f"The inputs are in {out}. tt-model is not installed; where it is, this packs them:")
        say(shlex.join(made.command))
