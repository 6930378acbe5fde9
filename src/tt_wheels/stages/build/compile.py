"""Run a project's own CMake and Ninja script on this host."""

import os
import re
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from tt_wheels.errors import Failed
from tt_wheels.host.process import EXCERPT_LINES, Process, Runner
from tt_wheels.recipe.model import Compile
from tt_wheels.stages.build.workspace import Workspace

_NINJA_COUNT = re.compile(r"\s*\[(\d+)/(\d+)\] ")
_FIRST_ERRORS = (
    r":\d+: (fatal )?error:|undefined reference|Killed signal",
    r"^CMake Error",
    r"^FAILED: ",
    r"^(error|ERROR)\b",
)


def memory_gb() -> float:
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if limit.exists() else ""
    return min(total, int(text) if text.isdigit() else total) / 1e9


def job_count(space: Workspace, settings: Compile) -> int:
    fitting = min(len(os.sched_getaffinity(0)), int(memory_gb() / settings.memory_gb_per_job))
    return space.tuning.jobs or max(fitting, 1)


def script_command(space: Workspace, settings: Compile) -> list[str]:
    return [str(space.project / settings.command[0]), *settings.command[1:]]


def script_help(space: Workspace, settings: Compile) -> str:
    script = script_command(space, settings)[0]
    return Runner().run([script, "--help"], cwd=space.project, env=space.env(), check=False, timeout=8).output


def lists_flag(help_text: str, flag: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(flag.partition('=')[0])}(?![\w-])", help_text))


def ninja_progress(runner: Runner) -> Callable[[str], None]:
    def on_line(line: str) -> None:
        if count := _NINJA_COUNT.match(line):
            runner.progress(int(count[1]), int(count[2]))

    return on_line


def compile_failure(process: Process, next_step: str) -> Failed:
    """Parallel jobs go on after an error, so the cause is the first one, not the end of the log."""
    error = process.failure(next_step)
    lines = process.output.splitlines()
    for pattern in _FIRST_ERRORS:
        first = next((number for number, line in enumerate(lines) if re.search(pattern, line)), None)
        if first is not None:
            shown = lines[first : first + EXCERPT_LINES]
            end = next((n for n, line in enumerate(shown) if _NINJA_COUNT.match(line)), len(shown))
            error.excerpt = "\n".join(shown[: end or 1])
            break
    return error


def launcher_env(space: Workspace, base: str, stats: str, *, has_ccache: bool) -> dict[str, str]:
    """Put ccache, distcc or both in front of the compilers."""
    tuning = space.tuning
    launcher = "ccache" if has_ccache else "distcc" if tuning.distcc else None
    env = {
        "CMAKE_C_COMPILER_LAUNCHER": launcher,
        "CMAKE_CXX_COMPILER_LAUNCHER": launcher,
        # With paths made relative, another machine's objects are hits too.
        "CCACHE_BASEDIR": base,
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_STATSLOG": stats,
        "CCACHE_REMOTE_STORAGE": tuning.ccache_remote,
        "CCACHE_PREFIX": tuning.distcc and "distcc",
        "DISTCC_HOSTS": tuning.distcc,
    }
    return {name: value for name, value in env.items() if value}


def ccache_counts(stats: Path) -> dict[str, int]:
    if not stats.exists():
        return {}
    counts = Counter(stats.read_text(errors="replace").splitlines())
    hits = counts["direct_cache_hit"] + counts["preprocessed_cache_hit"]
    return {"hits": hits, "misses": counts["cache_miss"]}


def run_compile(runner: Runner, space: Workspace, settings: Compile) -> dict[str, int]:
    """Compile in the kept tree, where Ninja resumes by itself, and return ccache's counts."""
    has_ccache = bool(shutil.which("ccache"))
    wanted = settings.optional_flags + ([settings.ccache_flag] if has_ccache and settings.ccache_flag else [])
    help_text = script_help(space, settings)
    flags = [flag for flag in wanted if lists_flag(help_text, flag)]
    stats = space.scratch / "ccache.log"
    env = {
        **space.env(),
        **launcher_env(space, str(space.shelf), str(stats), has_ccache=has_ccache),
        "CMAKE_BUILD_PARALLEL_LEVEL": str(job_count(space, settings)),
        "NINJA_STATUS": "[%f/%t] ",
        **space.filled(settings.env),
    }
    space.remember(env)
    command = [*script_command(space, settings), *flags]
    process = runner.run(command, cwd=space.project, env=env, on_line=ninja_progress(runner), check=False)
    if not process.ok:
        shell = f"`tt-wheels shell {space.job.name}`"
        raise compile_failure(process, f"Mend it and run again: the compile resumes. {shell} enters its tree.")
    return ccache_counts(stats)
