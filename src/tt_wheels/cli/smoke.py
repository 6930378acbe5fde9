"""`tt-wheels smoke`."""

import sys
from pathlib import Path

import click

from tt_wheels.cli.console import json_option, say, say_json
from tt_wheels.cli.levels import end_with_verdict, show_bench, show_levels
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
from tt_wheels.records import Evidence
from tt_wheels.smoke.job import SmokeJob, run_job
from tt_wheels.smoke.request import DEFAULT_TIMEOUT, SmokeOptions
from tt_wheels.smoke.run import wheelhouse_verdict
from tt_wheels.smoke.ssh.remote_test import FAR_END_FLAG, run_at_far_end, smoke_over_ssh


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


def _venv_folder(ctx: click.Context, param: click.Parameter, value: str | None) -> Path | None:
    if value is None:
        return None
    if isinstance(ctx.params.get("ssh_host"), str):  # then it lies on that machine, where commands start at home
        return Path(value.removeprefix("~/"))
    return EXISTING_FOLDER.convert(value, param, ctx)


def _be_the_far_end(ctx: click.Context, param: click.Parameter, value: bool) -> None:
    if value:
        run_at_far_end(ConsoleReporter(), sys.stdin.buffer.read())
        ctx.exit()


@click.command()
@wheelhouse_argument
@require_option
@up_to_option
@click.option(
    "--ssh", "ssh_host", metavar="HOST", is_eager=True, help="Test on another machine, and bring its evidence back."
)
@click.option(FAR_END_FLAG, is_flag=True, hidden=True, is_eager=True, expose_value=False, callback=_be_the_far_end)
@click.option(
    "--venv", metavar="DIRECTORY", callback=_venv_folder, help="Test this environment as it is, in place of the wheels."
)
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
    ssh_host: str | None,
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
    job = SmokeJob(
        recipes=load_recipes(reporter, own_folders, no_shipped_recipes),
        options=options,
        folder=folder,
        uses_wheels=not venv and (bench or not url),
        venv=venv,
        python=python,
        evidence_folder=evidence_folder,
    )
    if ssh_host is None:
        result, file = run_job(reporter, job)
    else:
        result, file = smoke_over_ssh(reporter, job, ssh_host)
    if as_json:
        say_json(**dict(result), file=file, verdict=wheelhouse_verdict(reporter, folder, result))
    else:
        _show(result, file, venv)
        wheelhouse_verdict(reporter, folder, result)
    end_with_verdict(result.levels, required, reporter.logs)
