"""The pytest plugin of the smoke test. It orders the checks by level, and writes down how each one ended.

A file test_LEVEL.py holds a level's checks.
"""

import contextlib
import functools
import sys
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import cast

import pytest

from tt_wheels.errors import Error, HostFault, MissingOnHost, OwnBug
from tt_wheels.levels import LADDER, LEVELS, Level
from tt_wheels.records import Check
from tt_wheels.smoke import own_environment
from tt_wheels.smoke.environment.install import damaged_dependencies
from tt_wheels.smoke.fixtures import FINDINGS, FULL_DISK, DoesNotApply, smoke_request
from tt_wheels.smoke.request import CheckReport, Collected, Findings, TryAgain
from tt_wheels.system.files import digest_of, tells_of_full_disk
from tt_wheels.system.redact import conceal, note_secrets_of_environment

pytest_plugins = ["tt_wheels.smoke.fixtures"]

_PACKAGE = Path(__file__).resolve().parents[1]
_MARKERS = (
    "needs(*wheels): only for a set that holds these",
    "on_request(option): only when this option is on",
    "any_server: also for --url",
    "last: after the level's other checks",
)
_PHASES = pytest.StashKey[list[pytest.CallInfo[None]]]()

_files: list[Path] = []
_names: dict[pytest.Item, str] = {}
_begun: set[Level] = set()
_stopped_at: dict[Level, BaseException] = {}


def _level(item: pytest.Item) -> Level:
    return cast(Level, item.path.stem.removeprefix("test_"))


def _is_ours(item: pytest.Item) -> bool:
    return item.path.resolve().is_relative_to(_PACKAGE)


def _is_asked_for(item: pytest.Item) -> bool:
    options = smoke_request().options
    return all(getattr(options, mark.args[0]) for mark in item.iter_markers("on_request"))


def _fits(item: pytest.Item) -> bool:
    return _is_asked_for(item) and _applies(item)


def _applies(item: pytest.Item) -> bool:
    request = smoke_request()
    if request.options.url:
        return bool(item.get_closest_marker("any_server"))
    for mark in item.iter_markers("needs"):
        if not set(mark.args) <= request.wheels.keys():
            return False
    return request.runs(_level(item))


def _place(item: pytest.Item) -> tuple[int, bool]:
    return LADDER.index(_level(item)), bool(item.get_closest_marker("last"))


def pytest_configure(config: pytest.Config) -> None:
    sys.dont_write_bytecode = True  # or pytest writes into the user's folder of checks
    note_secrets_of_environment()
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)


def pytest_pycollect_makemodule(module_path: Path) -> None:
    _files.append(module_path)


def pytest_itemcollected(item: pytest.Item) -> None:
    """Name each check. No two of a level may share a name."""
    taken = {name for other, name in _names.items() if _level(other) == _level(item)}
    plain = item.name.removeprefix("test_").replace("_", " ")
    name = plain
    number = 1
    while name in taken:
        number += 1
        name = f"{plain} ({number})"
    _names[item] = _clean(name)


def _not_yet_run(item: pytest.Item) -> Check:
    link, _, name_in_folder = item.nodeid.partition("/")
    of_folder = smoke_request().linked_folders.get(link, [])
    identities = [digest_of([identity, name_in_folder])[:16] for identity in of_folder]
    return Check(name=_names[item], status="not run", identities=identities)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items[:] = sorted(filter(_fits, items), key=_place)


def pytest_collection_finish(session: pytest.Session) -> None:
    if session.testsfailed:  # a file of checks does not import, and pytest says why
        return
    # Not from the session's items, from which a user's conftest.py can remove ours.
    checks = [(_level(item), _not_yet_run(item)) for item in sorted(filter(_fits, _names), key=_place)]
    with_checks = {item.path for item in _names}
    warnings = []
    for file in _files:
        if file not in with_checks:
            warnings.append(f"{file.resolve()} has no check that pytest can run: name a function test_NAME")
    not_asked_for = [_level(item) for item in _names if _applies(item) and not _is_asked_for(item)]
    collected = Collected(checks=checks, warnings=warnings, not_asked_for=not_asked_for)
    smoke_request().collected_file.write_text(collected.model_dump_json())


@functools.cache
def _clean_environment() -> own_environment.CheckEnvironment:
    return own_environment.clean(smoke_request())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    with contextlib.ExitStack() as stack:
        if not _is_ours(item):
            stack.enter_context(_clean_environment().in_use())
        return (yield)


def pytest_runtest_setup(item: pytest.Item) -> None:
    level = _level(item)
    for stopped, ending in _stopped_at.items():
        if stopped != level or stopped == "install":
            raise ending
    if level not in _begun:
        _begun.add(level)
        sys.stderr.write(f"level: {level}\n")


def _clean(text: str) -> str:
    return conceal(text).encode(errors="replace").decode()


def _message(error: BaseException) -> str:
    if isinstance(error, Error):
        return "\n".join(filter(None, [str(error), error.excerpt, error.next_step]))
    if isinstance(error, AssertionError | pytest.fail.Exception):
        return str(error)
    return repr(error)


def _hints(cause: str) -> list[str]:
    """Return the signs that the host may be at fault. They are guesses, so the failure stands."""
    hints = []
    if tells_of_full_disk(cause):
        hints.append(f"hint: perhaps {FULL_DISK}")
    damaged = " ".join(damaged_dependencies(smoke_request()))
    if damaged:
        hints.append(f"hint: the files of {damaged} differ from their RECORD; try `uv cache clean {damaged}`")
    return hints


def _ending(error: BaseException) -> dict[str, object]:
    if isinstance(error, HostFault):
        return {"status": "not run", "cause": "host", "reason": _clean(f"the fault is this host's: {error}")}
    if isinstance(error, OwnBug):
        return {"status": "not run", "cause": "tt-wheels", "reason": _clean(f"a bug in tt-wheels: {_message(error)}")}
    if isinstance(error, pytest.skip.Exception | MissingOnHost):
        return {"status": "not run", "reason": _clean(str(error))}
    message = _message(error)
    return {"status": "failed", "reason": _clean("\n".join([message, *_hints(message)]))}


def _check(item: pytest.Item) -> Check:
    errors = [phase.excinfo.value for phase in item.stash[_PHASES] if phase.excinfo]
    ending = max(map(_ending, errors), key=lambda each: each["status"] == "failed", default={"status": "passed"})
    check = _not_yet_run(item).model_copy(update=ending)
    proves = _level(item) not in smoke_request().proven_by_us and check.status != "not run"
    if _is_ours(item) or check.cause:
        proves = not any(isinstance(error, DoesNotApply) for error in errors)
    return check.model_copy(update={"proves": proves})


def _record(item: pytest.Item) -> None:
    level = _level(item)
    check = _check(item)
    phases = item.stash[_PHASES]
    if check.status == "failed" and LEVELS[level].chips not in ("mock", "simulator"):
        _stopped_at.setdefault(level, pytest.skip.Exception(f"{level} failed"))
    elif level == "install" and phases[0].excinfo and _is_ours(item):  # there is no venv
        _stopped_at.setdefault(level, phases[0].excinfo.value)

    found = item.stash.get(FINDINGS, Findings())
    found = replace(found, notes=list(map(_clean, found.notes)), warnings=list(map(_clean, found.warnings)))
    found.try_again |= any(phase.excinfo and phase.excinfo.errisinstance(TryAgain) for phase in phases)
    outcome = CheckReport(level=level, seconds=sum(phase.duration for phase in phases), check=check, found=found)
    with smoke_request().outcomes_file.open("ab") as file:
        file.write(outcome.model_dump_json().encode() + b"\n")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    item.stash.setdefault(_PHASES, []).append(call)
    if call.when == "teardown":
        _record(item)
    return report
