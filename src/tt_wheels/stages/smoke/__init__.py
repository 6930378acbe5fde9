"""Run the pytest checks that fit a set of wheels, and sum them up by level."""

import json
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

from tt_wheels.host.process import Runner
from tt_wheels.records import NOT_ASKED_FOR, Check, Level, LevelResult, Status
from tt_wheels.stages.smoke.request import SmokeRequest


def _level_result(level: Level, lines: list[dict[str, Any]], request: SmokeRequest) -> LevelResult:
    checks = [Check.model_validate(line) for line in lines if line["status"]]
    if not checks:
        is_above = get_args(Level).index(level) > get_args(Level).index(request.options.up_to)
        reason = "--url tests only a server" if request.options.url else "no check fits these wheels"
        return LevelResult(level=level, status="not run", reason=NOT_ASKED_FOR if is_above else reason)
    order: list[Status] = ["failed", "passed", "not run"]
    decisive = min(checks, key=lambda check: order.index(check.status))
    return LevelResult(
        level=level,
        status=decisive.status,
        reason=decisive.reason.partition("\n")[0],
        seconds=round(sum(line["seconds"] for line in lines), 1),
        checks=checks,
    )


def run_checks(
    runner: Runner, checks: Path, request: SmokeRequest, on_level: Callable[[str], None]
) -> tuple[list[LevelResult], list[dict[str, Any]]]:
    """The result of each level, and the benchmark's rows."""
    request_file = request.scratch / "request.json"
    request_file.write_text(request.model_dump_json())
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    env |= {"TT_WHEELS_SMOKE_REQUEST": str(request_file), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "120"}
    command: list[str | Path] = [sys.executable, "-P", "-m", "pytest", "-c", checks / "pytest.ini", checks]
    command += ["-p", f"{__name__}.plugin", "--confcutdir", checks]

    def on_line(line: str) -> None:
        if started := re.search(r"^level: (\w+)$", line):
            on_level(started[1])

    process = runner.run(command, env=env, on_line=on_line, check=False)
    if process.handle.returncode not in (0, 1):  # 1 is a failed check; any other leaves checks unaccounted for
        raise process.failure("The checks themselves did not finish.")
    results = request.scratch / "results.jsonl"
    if not results.exists():
        raise process.failure("The checks themselves did not start.")
    lines = [json.loads(line) for line in results.read_text().splitlines()]
    levels = [_level_result(level, [x for x in lines if x["level"] == level], request) for level in get_args(Level)]
    return levels, [row for line in lines for row in line["bench"]]
