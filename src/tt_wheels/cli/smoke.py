"""`tt-wheels smoke`."""

from pathlib import Path

import click

from tt_wheels.cli.console import json_option, say, say_json
from tt_wheels.cli.levels import show_bench, show_levels
from tt_wheels.cli.loading import load_recipes
from tt_wheels.cli.options import (
    EXISTING_FOLDER,
    FILE,
    FOLDER,
    check_levels,
    python_option,
    recipes_option,
    require_option,
    shipped_option,
    up_to_option,
    wheelhouse_argument,
)
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.errors import BadInput
from tt_wheels.levels import Level
from tt_wheels.pipeline import smoke as pipeline
from tt_wheels.pipeline.smoke_venv import smoke_venv
from tt_wheels.records import Evidence
from tt_wheels.release import evidence
from tt_wheels.smoke.request import DEFAULT_TIMEOUT, SmokeOptions


def _show(result: Evidence, file: Path | None, venv: Path | None) -> None:
    levels = result.levels
    if result.url:
        levels = [level for level in levels if level.level == "serve"]
    show_levels(levels)
    if result.bench:
        say()
        show_bench(result.bench)
    say()
    if result.url:
        say(f"This tested the server at {result.url}, and proves nothing of any wheel.")
    if venv:
        say(f"This tested {venv} as it is, and counts for no wheel.")
    if file:
        say(f"evidence: {file}")


@click.command()
@wheelhouse_argument
@require_option
@up_to_option
@click.option("--venv", type=EXISTING_FOLDER, help="Test this environment as it is, in place of the wheels.")
@click.option("--mesh", envvar="MESH_DEVICE", show_envvar=True, help="The mesh to open: a name such as P150, or 1x2.")
@click.option("--serve", is_flag=True, help="Also start a server and ask it a question. Downloads weights.")
@click.option("--model", help="The model to serve or to ask for.")
@click.option("--serve-arg", "serve_arguments", multiple=True, metavar="ARG", help="Passed on to `vllm serve`.")
@click.option("--url", help="Test a running OpenAI-compatible server instead. Its key goes in TT_WHEELS_API_KEY.")
@click.option("--bench", is_flag=True, help="Also measure the server.")
@click.option("--shapes", type=FILE, help="A TOML file of shapes for --bench.")
@click.option(
    "--timeout", type=click.FloatRange(1), default=DEFAULT_TIMEOUT, show_default=True, help="Seconds for each step."
)
@click.option("--evidence", "evidence_folder", type=FOLDER, help="Where the evidence goes, if not DIR/evidence.")
@recipes_option
@shipped_option
@python_option
@json_option
def smoke(
    folder: Path,
    required: tuple[Level, ...],
    up_to: Level,
    venv: Path | None,
    mesh: str | None,
    serve: bool,
    model: str | None,
    serve_arguments: tuple[str, ...],
    url: str | None,
    bench: bool,
    shapes: Path | None,
    timeout: float,
    evidence_folder: Path | None,
    own_folders: tuple[Path, ...],
    no_shipped_recipes: bool,
    python: str | None,
    as_json: bool,
) -> None:
    """Install a folder of wheels in a fresh venv, and test it as far as this host allows."""
    check_levels(required, up_to)
    if venv and (url or python):
        raise click.UsageError("--venv goes with neither --url nor --python")
    if url and serve_arguments:
        raise click.UsageError("--serve-arg cannot reach the server at --url, which already runs")
    if url and not url.startswith(("http://", "https://")):
        raise BadInput(f"--url {url} is not an HTTP address", "Write it as http://127.0.0.1:8000.")
    options = SmokeOptions(
        up_to=up_to,
        timeout=timeout,
        url=url,
        settings={
            "mesh": mesh,
            "serve": serve or bench or bool(model or serve_arguments) or "serve" in required,
            "model": model,
            "serve_arguments": list(serve_arguments),
            "bench": bench,
            "shapes": str(shapes) if shapes else None,
        },
    )
    reporter = ConsoleReporter()
    recipes = load_recipes(reporter, own_folders, no_shipped_recipes)
    file = None
    if venv:
        result = smoke_venv(reporter, recipes, venv, options)
        if evidence_folder:
            file = evidence.save(result, evidence_folder)
    else:
        result, file = pipeline.smoke(
            reporter,
            recipes,
            folder,
            options,
            uses_wheels=bench or not url,
            python=python,
            evidence_folder=evidence_folder,
        )
    if as_json:
        say_json(**dict(result), file=file)
    else:
        _show(result, file, venv)
    evidence.demand(result.levels, required, reporter.logs)
