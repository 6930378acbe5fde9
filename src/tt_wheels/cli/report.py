"""The closing report of `tt-wheels build`."""

import os
import shlex
import shutil
import textwrap
from pathlib import Path

from uv import find_uv_bin

from tt_wheels.build.run import BuildRequest, Delivery
from tt_wheels.cli.audit import finding_rows
from tt_wheels.cli.console import say, say_table
from tt_wheels.cli.levels import show_levels, smoke_summary
from tt_wheels.hardware import NextSteps
from tt_wheels.records import WheelRecord
from tt_wheels.system.files import readable_size
from tt_wheels.wheelhouse.lock.files import PYLOCK
from tt_wheels.wheelhouse.manifest import Manifest
from tt_wheels.wheelhouse.next_steps import next_steps


def _uv_to_type() -> str:
    """Return the command by which the user's shell finds uv. Ours is on PATH only under nox."""
    ours = Path(find_uv_bin())
    folders = [folder for folder in os.get_exec_path() if Path(folder) != ours.parent]
    if shutil.which("uv", path=os.pathsep.join(folders)):
        return "uv"
    if ours.is_relative_to(Path.cwd()):
        ours = ours.relative_to(Path.cwd())
    return shlex.quote(str(ours))


def _show_remarks(wheel: WheelRecord) -> None:
    if wheel.slim:
        for text in wheel.dropped:
            say(f"{wheel.name}: --slim dropped {text}")
    for pull in wheel.pulls:
        if pull.is_in_pin:
            say(f"{wheel.name}: pull request {pull.number} is in the pin already")
    if wheel.why_compiled:
        say(f"{wheel.name} needed the compile: {wheel.why_compiled}")
    for file in wheel.overlay.files if wheel.overlay else []:
        say(f"{wheel.name}: {file.change} {file.origin}")
    if wheel.restored:
        count = len(wheel.restored)
        say(f"{wheel.name}: sources that its packaging left out, copied in: {count} (`restored` in the manifest)")
    compiles = sum(wheel.ccache.values())
    if compiles:
        hits = wheel.ccache["hits"]
        say(f"{wheel.name}: ccache hits: {hits} of {compiles} ({hits / compiles:.0%})")


def _show_new_findings(wheel: WheelRecord, previous: Manifest | None) -> None:
    """Show the findings that the last build did not have. Repeated warnings would hide a new one."""
    seen = []
    if previous:
        for earlier in previous.wheels:
            if earlier.name == wheel.name:
                seen += earlier.audit.findings
    new = [finding for finding in wheel.audit.findings if not finding.known and finding not in seen]
    if new:
        say(f"{wheel.name}: new in this build's audit:")
        say_table(finding_rows(new))


def _show_gaps(manifest: Manifest) -> None:
    if manifest.left_out:
        say(f"\nLeft out by choice: {', '.join(manifest.left_out)}")
    if manifest.missing:
        say("\nThe set is INCOMPLETE. These are missing:", colour="yellow")
    for each in manifest.missing:
        say(f"  {each.name}: {each.reason}. Fix: {each.mend}", colour="yellow")


def _show_how_to_install(delivery: Delivery, request: BuildRequest) -> None:
    place = shlex.quote(str(request.wheelhouse))
    uv = _uv_to_type()
    say("\nTo install:")
    say(f"  {uv} venv --python {shlex.quote(str(delivery.python.executable))}")
    offline = " --no-index" if request.with_dependencies else ""
    say(f"  {uv} pip install{offline} -r {place}/{PYLOCK} --python .venv")
    if not (request.with_dependencies or request.resolver_flags or delivery.manifest.constraints):
        say(f"or, with today's dependencies, untested: {uv} pip install {place}/*.whl --python .venv")


def _show_next_steps(ending: NextSteps) -> None:
    say("\nThe host needs:")
    for need in ending.host_needs:
        say(f"  {need}")
    if ending.remark:
        say(f"\n{ending.remark}")
    if ending.command:
        say("  . .venv/bin/activate")
        say(textwrap.indent(ending.command, "  "))


def show_delivery(delivery: Delivery, remarks: list[str]) -> None:
    request = delivery.request
    manifest = delivery.manifest
    rows = [("wheel", "size", "route", "smoke")]
    for wheel in manifest.wheels:
        route = f"{wheel.route}: {wheel.how}"
        rows.append((wheel.file, readable_size(wheel.size), route, smoke_summary(delivery.levels)))
    say()
    say_table(rows)
    for wheel in manifest.wheels:
        _show_remarks(wheel)
        _show_new_findings(wheel, delivery.previous)
    if any(result.status != "not run" for result in delivery.levels):
        say()
        show_levels(delivery.levels)
    _show_gaps(manifest)
    if remarks:
        say("\nPlease note:")
    for remark in remarks:
        say(f"  {remark}", colour="yellow")
    _show_how_to_install(delivery, request)
    _show_next_steps(next_steps(request.wheelhouse, manifest))
