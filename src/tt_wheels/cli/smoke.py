"""`tt-wheels smoke`."""

import contextlib
import os
from pathlib import Path
from typing import Any

import click

from tt_wheels.cli.console import json_option, say, say_json, say_table
from tt_wheels.cli.journal import ConsoleJournal
from tt_wheels.cli.options import (
    FILE,
    FOLDER,
    check_levels,
    recipes_option,
    require_option,
    up_to_option,
    wheelhouse_argument,
)
from tt_wheels.errors import BadInput
from tt_wheels.pipeline import smoke as pipeline
from tt_wheels.recipe.book import load
from tt_wheels.records import Level, LevelResult
from tt_wheels.release import evidence
from tt_wheels.release.wheelhouse import Wheelhouse
from tt_wheels.stages.smoke.request import DEFAULT_TIMEOUT, SmokeOptions


def show_levels(levels: list[LevelResult]) -> None:
    rows: list[tuple[str, str]] = []
    for result in levels:
        passed = sum(check.status == "passed" for check in result.checks)
        detail = f": {result.reason}" if result.reason else f" ({passed} checks, {result.seconds:.0f} s)"
        rows.append((result.level, result.status + detail))
        if result.status == "passed":
            rows += [("", f"not run: {c.name}: {c.reason}") for c in result.checks if c.status == "not run"]
    say_table(rows)


def _show_bench(rows: list[dict[str, Any]]) -> None:
    def cell(row: dict[str, Any], key: str) -> str:
        return f"{row[key]:.1f}" + (
            f" (published {row['reference'][key]})" if key in (row.get("reference") or {}) else ""
        )

    table = [("tokens in/out", "concurrency", "median TTFT ms", "median TPOT ms", "tokens/s")]
    for row in rows:
        figures = (
            [f"not run: {row['not_run']}", "", ""]
            if "not_run" in row
            else [cell(row, k) for k in ("ttft_ms", "tpot_ms", "tokens_per_s")]
        )
        table.append((f"{row['input']}/{row['output']}", str(row["concurrency"]), figures[0], figures[1], figures[2]))
    say()
    say_table(table)


@click.command()
@wheelhouse_argument
@require_option
@up_to_option
@click.option("--mesh", envvar="MESH_DEVICE", show_envvar=True, help="The mesh to open: a name such as P150, or 1x2.")
@click.option("--serve", is_flag=True, help="Also start a server and ask it a question. Downloads weights.")
@click.option("--model", help="The model to serve or to ask for.")
@click.option("--url", help="Test a running OpenAI-compatible server instead. Its key goes in TT_WHEELS_API_KEY.")
@click.option("--bench", is_flag=True, help="Also measure the server.")
@click.option("--shapes", type=FILE, help="A TOML file of shapes for --bench.")
@click.option(
    "--timeout", type=click.FloatRange(1), default=DEFAULT_TIMEOUT, show_default=True, help="Seconds for each step."
)
@click.option("--evidence", "evidence_folder", type=FOLDER, help="Where the evidence goes, if not DIR/evidence.")
@recipes_option
@json_option
def smoke(
    folder: Path,
    require: Level | None,
    evidence_folder: Path | None,
    own_folders: tuple[Path, ...],
    as_json: bool,
    **chosen: Any,
) -> None:
    """Install a folder of wheels in a fresh venv, and test it as far as this host allows."""
    check_levels(require, chosen["up_to"])
    chosen["serve"] = chosen["serve"] or chosen["bench"] or bool(chosen["model"]) or require == "serve"
    options, journal, book = SmokeOptions(**chosen), ConsoleJournal(), load(own_folders)
    if options.url and not options.url.startswith(("http://", "https://")):
        raise BadInput(f"--url {options.url} is not an HTTP address", "Write it as http://127.0.0.1:8000.")
    uses_wheels = not options.url or options.bench
    if not evidence_folder and folder.is_dir() and not os.access(folder, os.W_OK):
        raise BadInput(f"{folder} is read-only, so the evidence cannot go there", "Name a place with --evidence.")
    with Wheelhouse.opened(folder, journal) if uses_wheels else contextlib.nullcontext() as house:
        result = pipeline.smoke(
            journal, book, house.folder if house else None, house.manifest() if house else None, options
        )
        file = evidence.save(result, evidence_folder or folder / evidence.FOLDER)
    if as_json:
        say_json(**dict(result), file=file)
    else:
        show_levels([level for level in result.levels if level.level == "serve" or not options.url])
        if result.bench:
            _show_bench(result.bench)
        say(f"\nThis tested the server at {result.url}, and proves nothing of any wheel." * bool(result.url))
        say(f"evidence: {file}")
    evidence.demand(result.levels, require, journal.logs)
