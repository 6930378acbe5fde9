"""The pytest side of the smoke test: fixtures, the order of levels, and a record of each check.

A file test_LEVEL.py holds a level's checks, and a skip means "not run".
"""

import functools
import os
import sys
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import cast

import pytest

from tt_wheels.errors import Error, MissingOnHost
from tt_wheels.host import process
from tt_wheels.host.files import tells_of_full_disk
from tt_wheels.host.redact import conceal, note_secrets_of_environment
from tt_wheels.levels import ADVISORY, LADDER, Level
from tt_wheels.records import HOST_FAULT, BenchRow, Check, Status
from tt_wheels.smoke.forked import Probe
from tt_wheels.smoke.imports import Loaded, import_the_set, modules_of_the_set
from tt_wheels.smoke.request import REQUEST_VARIABLE, Outcome, SmokeRequest
from tt_wheels.smoke.venv import Venv

_MARKERS = (
    "needs(*wheels): only for a set that holds these",
    "on_request(setting): only when this setting is on",
    "any_server: also for --url",
    "last: after the level's other checks",
)
_STOP_NOTHING = ("mock", "rehearsal")  # hardware may well work where its mock does not
_begun: set[Level] = set()
_stopped_at: dict[Level, str] = {}


@dataclass
class Findings:
    """What a check has to tell, beside passing or failing."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    bench: list[BenchRow] = field(default_factory=list)


_FINDINGS = pytest.StashKey[Findings]()


@functools.cache
def _request() -> SmokeRequest:
    return SmokeRequest.model_validate_json(os.environ[REQUEST_VARIABLE])


@pytest.fixture(scope="session")
def smoke() -> SmokeRequest:
    return _request()


@pytest.fixture(scope="session")
def venv() -> Venv:
    """The environment under test. Its `python` and `site_packages` are public."""
    made = Venv(_request())
    made.install()
    return made


@pytest.fixture(scope="session")
def spare_cores(venv: Venv) -> Iterator[ThreadPoolExecutor]:
    """For work beside the checks. Compiling comes first, since every probe gains by it."""
    count = len(os.sched_getaffinity(0)) - 1
    pool = ThreadPoolExecutor(max(count, 1))
    if count and venv.request.runs("import"):
        pool.submit(venv.compile_ahead, modules_of_the_set(venv))
    yield pool
    with process.all_stopped():
        pool.shutdown(cancel_futures=True)


@pytest.fixture(scope="session")
def after_imports() -> dict[str, Probe]:
    """Probes that need much of what `loaded` imports. Add them before the level `import`."""
    return {}


@pytest.fixture(scope="session")
def loaded(venv: Venv, after_imports: dict[str, Probe], spare_cores: ThreadPoolExecutor) -> Loaded:
    """It asks for `spare_cores` so that the compiling has begun."""
    return import_the_set(venv, after_imports)


@pytest.fixture
def findings(request: pytest.FixtureRequest) -> Findings:
    made = Findings()
    request.node.stash[_FINDINGS] = made
    return made


def _level(item: pytest.Item) -> Level:
    return cast(Level, item.path.stem.removeprefix("test_"))


def _fits(item: pytest.Item) -> bool:
    options = _request().options
    for mark in item.iter_markers("on_request"):
        if not options.settings.get(mark.args[0]):
            return False
    if options.url:
        return bool(item.get_closest_marker("any_server"))
    for mark in item.iter_markers("needs"):
        if not set(mark.args) <= _request().wheels.keys():
            return False
    return _request().runs(_level(item))


def _place(item: pytest.Item) -> tuple[int, bool]:
    return LADDER.index(_level(item)), bool(item.get_closest_marker("last"))


def pytest_configure(config: pytest.Config) -> None:
    sys.dont_write_bytecode = True  # or pytest writes into the user's folder of checks
    note_secrets_of_environment()
    _request().outcomes_file.touch()
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items[:] = sorted(filter(_fits, items), key=_place)


def pytest_runtest_setup(item: pytest.Item) -> None:
    level = _level(item)
    for stopped, reason in _stopped_at.items():
        if stopped != level or stopped == "install":
            pytest.skip(reason)
    if level not in _begun:
        _begun.add(level)
        sys.stderr.write(f"level: {level}\n")


def _clean(text: str) -> str:
    return conceal(text).encode(errors="replace").decode()


def _verdict(error: BaseException) -> tuple[Status, str]:
    if isinstance(error, pytest.skip.Exception | MissingOnHost):
        return "not run", str(error)
    if isinstance(error, Error):
        parts = [str(error), error.excerpt, error.next_step]
        return "failed", "\n".join(filter(None, parts))
    if isinstance(error, AssertionError | pytest.fail.Exception):
        return "failed", str(error)
    return "failed", repr(error)


def _check(item: pytest.Item, call: pytest.CallInfo[None]) -> Check | None:
    name = item.name.removeprefix("test_").replace("_", " ")
    if call.excinfo:
        status, reason = _verdict(call.excinfo.value)
        if status == "failed" and tells_of_full_disk(reason) and _level(item) not in ADVISORY:
            status = "not run"
            reason = f"{HOST_FAULT}: a disk is full\n{reason}"
        return Check(name=name, status=status, reason=_clean(reason))
    if call.when == "call":
        return Check(name=name, status="passed")
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    level = _level(item)
    check = _check(item, call)
    if check and check.status == "failed" and level not in _STOP_NOTHING:
        _stopped_at.setdefault(level, f"{level} failed")
    elif call.when == "setup" and check and level == "install":  # there is no venv
        _stopped_at.setdefault(level, check.reason)

    found = Findings()
    if call.when == "call":
        found = item.stash.get(_FINDINGS, found)
    outcome = Outcome(
        level=level,
        seconds=call.duration,
        check=check,
        notes=list(map(_clean, found.notes)),
        warnings=list(map(_clean, found.warnings)),
        bench=found.bench,
    )
    with _request().outcomes_file.open("ab") as file:
        file.write(outcome.model_dump_json().encode() + b"\n")
    return report
