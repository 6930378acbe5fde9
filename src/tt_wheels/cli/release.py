"""`tt-wheels verify`, `diff`, `index` and `publish`."""

from pathlib import Path

import click

from tt_wheels.cli.console import json_option, megabytes, say, say_json
from tt_wheels.cli.reporter import ConsoleReporter
from tt_wheels.cli.levels import show_levels
from tt_wheels.cli.options import FOLDER, LEVEL, UserPath, recipes_option, wheelhouse_argument
from tt_wheels.errors import Failed
from tt_wheels.host.cache import scratch_folder
from tt_wheels.levels import Level
from tt_wheels.pipeline.rebuild import rebuild as build_again
from tt_wheels.recipe.recipes import load
from tt_wheels.release import diff as differences
from tt_wheels.release import publish as publishing
from tt_wheels.release import verify as verifying
from tt_wheels.release.site import Release, write_site
from tt_wheels.release.wheelhouse import Wheelhouse

_FILES_SHOWN = 8


@click.command()
@wheelhouse_argument
@click.option("--rebuild", is_flag=True, help="Also build every wheel again, and name each member that differs.")
@recipes_option
@json_option
def verify(folder: Path, rebuild: bool, own_folders: tuple[Path, ...], as_json: bool) -> int:
    """Check a wheelhouse against its manifest and its evidence."""
    reporter = ConsoleReporter()
    with Wheelhouse.opened(folder, reporter) as house:
        verdict = verifying.verify(house)
        if rebuild and not verdict.problems:
            verdict = verdict.model_copy(update={"problems": build_again(load(own_folders), house, reporter)})
    if as_json:
        say_json(**dict(verdict))
        return int(bool(verdict.problems))
    show_levels(verdict.levels)
    if verdict.evidence_not_counted:
        say(f"evidence files that do not count, being for other wheels or a --url: {verdict.evidence_not_counted}")
    for missing in verdict.missing:
        say(f"incomplete: it lacks {missing}", colour="yellow")
    if verdict.problems:
        raise _unverified(folder, verdict.problems)
    say(f"{folder} matches its manifest{', and a rebuild gave the same bytes' * rebuild}", colour="green")
    return 0


@click.command()
@click.argument("old", type=UserPath(exists=True))
@click.argument("new", type=UserPath(exists=True))
@json_option
def diff(old: Path, new: Path, as_json: bool) -> None:
    """Compare two wheelhouses, or two wheels."""
    found = differences.diff(old, new)
    if as_json:
        say_json(wheels=found)
        return
    for each in found:
        if not (each.old and each.new):
            say(f"{each.name}: {f'added, {each.new.version}' if each.new else 'removed'}")
            continue
        facts = [
            (what, show(getattr(each.old, what)), show(getattr(each.new, what)))
            for what, show in (("version", str), ("platform", str), ("size", megabytes))
        ]
        lines = [f"{what}: {before} -> {after}" for what, before, after in facts if before != after]
        for what, changes in (("requirement", each.requirements), ("vendored", each.vendored), ("file", each.files)):
            for verb, names in changes:
                shown = names[:_FILES_SHOWN] if what == "file" else names
                lines += [f"{what} {verb}: {name}" for name in shown]
                lines += [f"and {len(names) - len(shown)} more {verb}; --json lists them"] * (shown != names)
        say("\n  ".join([f"{each.name}:{'' if lines else ' the same'}", *lines]))


def _unverified(folder: Path, problems: list[str]) -> Failed:
    return Failed("\n  - ".join([f"{folder} does not verify:", *problems]), "Build or copy it again.")


@click.command()
@wheelhouse_argument
@click.option("-o", "--output", type=FOLDER, required=True, help="The folder to serve.")
def index(folder: Path, output: Path) -> None:
    """Copy a wheelhouse with a package index and its release page, whatever was tested."""
    reporter = ConsoleReporter()
    with Wheelhouse.opened(folder, reporter) as house:
        if problems := verifying.file_problems(house, house.required_manifest()):
            raise _unverified(folder, problems)
        write_site(Release.of(house), output, reporter)
    say(f"the page is {output / 'index.html'}, and the index is {output / 'simple'}")


@click.command()
@wheelhouse_argument
@click.option("--folder", "target", type=FOLDER, help="Publish to a folder, with an index and a page.")
@click.option("--hf", metavar="OWNER/NAME", help="Publish to wheels/ in a Hugging Face repository.")
@click.option("--github", metavar="OWNER/NAME", help="Publish as a GitHub release, with gh.")
@click.option("--tag", help="The existing tag of that release.")
@click.option(
    "--require",
    "required",
    type=LEVEL,
    multiple=True,
    default=["device"],
    show_default=True,
    help="A level that must have passed. May be repeated.",
)
@click.option(
    "--allow-private-index",
    is_flag=True,
    envvar="TT_WHEELS_ALLOW_PRIVATE_INDEX",
    help="Go on although the lock names a private index.",
)
@click.option("--dry-run", is_flag=True, help="Check the set and list its files, but send nothing.")
@json_option
def publish(
    folder: Path,
    target: Path | None,
    hf: str | None,
    github: str | None,
    tag: str | None,
    required: tuple[Level, ...],
    allow_private_index: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Ship a complete and tested set."""
    if not (target or hf or github):
        raise click.UsageError("say where to: --folder, --hf or --github")
    if bool(github) != bool(tag):
        raise click.UsageError("--github and --tag go together")
    reporter, places = ConsoleReporter(), []
    with Wheelhouse.opened(folder, reporter) as house:
        release = publishing.admit(house, required, allow_private_index=allow_private_index)
        if target:
            places.append(str(target))
            if not dry_run:
                write_site(release, target, reporter)
        if hf and dry_run:
            places.append(f"{hf} on Hugging Face")
        elif hf:
            with reporter.step(f"upload to {hf}"), scratch_folder() as scratch:
                write_site(release, scratch / "site", reporter)
                places.append(publishing.to_hub(release, scratch / "site", hf))
        if github and dry_run:
            publishing.github_assets(release)
            places.append(f"{github} {tag}")
        elif github and tag:
            with reporter.step(f"upload to {github}") as runner:
                places.append(publishing.to_github(runner, release, github, tag))
    if as_json:
        say_json(dry_run=dry_run, places=places, wheels=release.manifest.wheel_hashes)
        return
    for name in release.manifest.wheel_hashes:
        say(f"  {name}")
    for place in places:
        say(f"{'would be published' if dry_run else 'published'} to {place}")
    if not release.ran_on_a_card:
        say("No card has run these wheels, and their page says so.")
