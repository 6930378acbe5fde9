"""The pytest side of the smoke stage: fixtures, the order of levels, and a record of each check.

A file test_LEVEL.py holds a level's checks. `@pytest.mark.needs(NAME, ...)` ties one to wheels of the set,
`on_request(OPTION)` to an option, and `any_server` lets it run for --url. A skip means "not run".
"""

import json
import os
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any, get_args

import pytest

from tt_wheels.errors import Error, HostLacks
from tt_wheels.host.redact import redact
from tt_wheels.records import Level
from tt_wheels.stages.smoke.request import SmokeRequest
from tt_wheels.stages.smoke.venv import Venv

_LEVELS = get_args(Level)
_NOT_A_GATE = "mock"  # a card may well work where the mock does not
_request = SmokeRequest.model_validate_json(Path(os.environ["TT_WHEELS_SMOKE_REQUEST"]).read_bytes())
_begun: set[str] = set()
_stopped_at: dict[str, str] = {}


@pytest.fixture(scope="session")
def smoke() -> SmokeRequest:
    return _request


@pytest.fixture(scope="session")
def venv() -> Venv:
    made = Venv(_request)
    made.install()
    return made


def _level(item: pytest.Item) -> str:
    return item.path.stem.removeprefix("test_")


def _fits(item: pytest.Item) -> bool:
    if not all(getattr(_request.options, mark.args[0]) for mark in item.iter_markers("on_request")):
        return False
    if _request.options.url:
        return bool(item.get_closest_marker("any_server"))
    needed = {name for mark in item.iter_markers("needs") for name in mark.args}
    return needed <= _request.wheels.keys() and _LEVELS.index(_level(item)) <= _LEVELS.index(_request.options.up_to)


def pytest_configure(config: pytest.Config) -> None:
    for marker in ("needs", "any_server", "on_request"):
        config.addinivalue_line("markers", marker)


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items[:] = sorted(filter(_fits, items), key=lambda item: _LEVELS.index(_level(item)))


def pytest_runtest_setup(item: pytest.Item) -> None:
    for level, reason in _stopped_at.items():
        if level != _level(item) or level == "install":
            pytest.skip(reason)
    if _level(item) not in _begun:
        _begun.add(_level(item))
        sys.stderr.write(f"level: {_level(item)}\n")


def _outcome(error: BaseException | None) -> tuple[str, str]:
    if error is None:
        return "passed", ""
    if isinstance(error, pytest.skip.Exception | HostLacks):
        return "not run", str(error)
    if isinstance(error, Error):
        return "failed", "\n".join(filter(None, [str(error), error.excerpt, error.next_step]))
    return "failed", str(error) if isinstance(error, AssertionError | pytest.fail.Exception) else repr(error)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
    report = yield
    status, reason = _outcome(call.excinfo.value if call.excinfo else None)
    level = _level(item)
    if status == "failed" and level != _NOT_A_GATE:
        _stopped_at.setdefault(level, f"{level} failed")
    elif status == "not run" and level == "install":
        _stopped_at.setdefault(level, reason)
    line = {
        "level": level,
        "name": item.name.removeprefix("test_").replace("_", " "),
        "status": status if call.when == "call" or call.excinfo else None,
        "reason": redact(reason).encode(errors="replace").decode(),
        "seconds": call.duration,
        "bench": [value for key, value in item.user_properties if key == "bench" and call.when == "call"],
    }
    with (_request.scratch / "results.jsonl").open("a") as results:
        results.write(json.dumps(line) + "\n")
    return report
