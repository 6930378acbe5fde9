"""Show the results of a smoke test."""

from pathlib import Path

from tt_wheels.cli.console import say_table, show_error
from tt_wheels.records import BenchRow, LevelResult, levels_to_show
from tt_wheels.wheelhouse import failures, verdict


def smoke_summary(levels: list[LevelResult]) -> str:
    failed = failures.failed_levels(levels)
    if failed:
        return f"FAILED at {failed[0].level}"
    passed = verdict.passed_levels(levels)
    if not passed:
        return "not run"
    that_apply = [result.level for result in levels_to_show(levels)]
    if passed == that_apply[: len(passed)]:
        return f"passed up to {passed[-1]}"
    return f"passed {', '.join(passed)}"


def _details(result: LevelResult) -> list[str]:
    lines = []
    for check in result.checks:
        if check.status == "not run" and result.status == "passed":
            lines.append(f"not run: {check.name}: {check.reason}")
    lines += result.notes
    for warning in result.warnings:
        lines.append(f"warning: {warning}")
    return lines


def show_levels(levels: list[LevelResult]) -> None:
    rows: list[tuple[str, str]] = []
    for result in levels_to_show(levels):
        if result.level == "simulator" and result.cause == "not asked for":
            rows.append((result.level, f"{result.status}: {result.reason} (--simulate)"))
        elif result.reason:
            rows.append((result.level, f"{result.status}: {result.reason}"))
        else:
            passed = sum(check.status == "passed" for check in result.checks)
            noun = "check" if passed == 1 else "checks"
            rows.append((result.level, f"{result.status} ({passed} {noun}, {result.seconds:.0f} s)"))
        for line in _details(result):
            rows.append(("", line))
    say_table(rows)


def show_failures(levels: list[LevelResult], logs: Path) -> None:
    """Show the failures of earlier runs, as the last thing on the screen."""
    failed = failures.failed_levels(levels)
    if failed:
        show_error(failures.explained(failed, logs), label="warning")


def _figure(row: BenchRow, key: str) -> str:
    text = f"{row[key]:.1f}"
    published = row.get("reference") or {}
    if key in published:
        text += f" (published {published[key]})"
    return text


def show_bench(rows: list[BenchRow]) -> None:
    table = [["tokens in/out", "concurrency", "median TTFT ms", "median TPOT ms", "tokens/s"]]
    for row in rows:
        cells = [f"{row['input']}/{row['output']}", str(row["concurrency"])]
        if "not_run" in row:
            cells += [f"not run: {row['not_run']}", "", ""]
        else:
            cells += [_figure(row, "ttft_ms"), _figure(row, "tpot_ms"), _figure(row, "tokens_per_s")]
        table.append(cells)
    say_table(table)
