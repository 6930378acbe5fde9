"""`tt-wheels index` and `publish`."""

from pathlib import Path

import click

from tt_wheels.cli.console import json_option, say, say_json
from tt_wheels.cli.options import FILE, FOLDER, LEVEL, wheelhouse_argument
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.levels import Level
from tt_wheels.publish import run
from tt_wheels.publish.notes import read_notes
from tt_wheels.publish.place import folder_url
from tt_wheels.wheelhouse.failures import failed_levels

base_url_option = click.option(
    "--base-url",
    metavar="URL",
    callback=lambda context, option, typed: typed and folder_url(typed),
    help="Where the folder will be served. Its page then installs from there, locked by hash.",
)
notes_option = click.option("--notes", type=FILE, help="Your own title and text for the page, in Markdown.")


@click.command()
@wheelhouse_argument
@click.option("-o", "--output", type=FOLDER, required=True, help="The folder to serve.")
@base_url_option
@notes_option
def index(folder: Path, output: Path, base_url: str | None, notes: Path | None) -> None:
    """Copy a wheelhouse with a package index and its release page, whatever was tested."""
    run.index(folder, output, base_url, read_notes(notes), ConsoleReporter())
    say(f"the page is {output / 'index.html'}, and the index is {output / 'simple'}")


@click.command()
@wheelhouse_argument
@click.option("--folder", "target", type=FOLDER, help="Publish to a folder, with an index and a page.")
@click.option("--hf", metavar="OWNER/NAME", help="Publish to wheels/ in a Hugging Face repository.")
@click.option("--private", is_flag=True, help="Create that repository as a private one, and refuse a public one.")
@click.option("--github", metavar="OWNER/NAME", help="Publish as a GitHub release, with gh.")
@click.option("--tag", help="The existing tag of that release.")
@click.option(
    "--require",
    "required",
    type=LEVEL,
    multiple=True,
    help="A level that must have passed. May be repeated.  [default: device, or import for a set with no hardware]",
)
@click.option(
    "--allow-private-index",
    is_flag=True,
    envvar="TT_WHEELS_ALLOW_PRIVATE_INDEX",
    help="Go on although the lock names a private index.",
)
@base_url_option
@notes_option
@click.option("--dry-run", is_flag=True, help="Check the set and list its files, but send nothing.")
@json_option
def publish(
    folder: Path,
    target: Path | None,
    hf: str | None,
    private: bool,
    github: str | None,
    tag: str | None,
    required: tuple[Level, ...],
    allow_private_index: bool,
    base_url: str | None,
    notes: Path | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Ship a complete and tested set."""
    if not (target or hf or github):
        raise click.UsageError("say where to: --folder, --hf or --github")
    if bool(github) != bool(tag):
        raise click.UsageError("--github and --tag go together")
    if private and not hf:
        raise click.UsageError("--private goes with --hf; a GitHub release is as private as its repository")
    if base_url and not target:
        raise click.UsageError("--base-url goes with --folder; the addresses of --hf and --github are known")
    request = run.PublishRequest(
        target, hf, github, tag or "", required, allow_private_index, dry_run, base_url, read_notes(notes), private
    )
    reporter = ConsoleReporter()
    release, places = run.publish(folder, request, reporter)
    failed = [f"these wheels FAILED at {result.level}: {result.reason}" for result in failed_levels(release.levels)]
    if as_json:
        for text in failed:
            reporter.warn(text)
        say_json(dry_run=dry_run, places=places, wheels=release.manifest.wheel_hashes, warnings=reporter.warnings)
        return
    for name in release.manifest.wheel_hashes:
        say(f"  {name}")
    verb = "would be published" if dry_run else "published"
    for place in places:
        say(f"{verb} to {place}")
    if release.caveat:
        say(f"Their page says: {release.caveat}")
    for text in failed:
        reporter.warn(text)
