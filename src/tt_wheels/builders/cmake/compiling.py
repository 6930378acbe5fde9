"""Helpers of the builders that compile: the number of jobs, ccache, distcc, and a failed compile's cause."""

import os
import re
from collections import Counter
from pathlib import Path

from tt_wheels.builders.workspace import BuildOptions, Workspace
from tt_wheels.recipe.model import Compile
from tt_wheels.system.parallel import cores
from tt_wheels.system.process import Runner


def memory_gb() -> float:
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = Path("/sys/fs/cgroup/memory.max")
    if limit.exists() and limit.read_text().strip().isdigit():
        total = min(total, int(limit.read_text()))
    return total / 1e9


def jobs_that_fit_in_memory(settings: Compile) -> int:
    return int(memory_gb() / settings.memory_gb_per_job)


def job_count(workspace: Workspace, settings: Compile) -> int:
    fitting = min(cores(), jobs_that_fit_in_memory(settings))
    return workspace.options.jobs or max(fitting, 1)


def has_script(workspace: Workspace, settings: Compile) -> bool:
    return os.access(workspace.project / settings.command[0], os.X_OK)


def offers_help(workspace: Workspace, settings: Compile) -> bool:
    script = workspace.project / settings.command[0]
    return script.is_file() and b"--help" in script.read_bytes()


def script_help(workspace: Workspace, settings: Compile) -> str:
    script = workspace.project / settings.command[0]
    return Runner().run([script, "--help"], cwd=workspace.project, env=workspace.env(), check=False, timeout=8).output


def lists_flag(help_text: str, flag: str) -> bool:
    name = re.escape(flag.partition("=")[0])
    return bool(re.search(rf"(?<![\w-]){name}(?![\w-])", help_text))


def launcher_env(options: BuildOptions, base: str, stats: str, *, has_ccache: bool) -> dict[str, str]:
    """Return the variables that put ccache, distcc or both in front of the compilers."""
    # With paths made relative, another machine's objects are hits too.
    env = {"CCACHE_BASEDIR": base, "CCACHE_NOHASHDIR": "1", "CCACHE_STATSLOG": stats}
    env["CCACHE_NODIRECT"] = "1"  # its direct mode misses a new header that hides another
    launcher = None
    if options.ccache_remote:
        env["CCACHE_REMOTE_STORAGE"] = options.ccache_remote
        env["CCACHE_SECONDARY_STORAGE"] = options.ccache_remote  # its name before 4.7, as on Ubuntu 22.04
    if options.distcc:
        launcher = "distcc"
        env["CCACHE_PREFIX"] = "distcc"
        env["DISTCC_HOSTS"] = options.distcc
    if has_ccache:
        launcher = "ccache"
    if launcher:
        env["CMAKE_C_COMPILER_LAUNCHER"] = launcher
        env["CMAKE_CXX_COMPILER_LAUNCHER"] = launcher
    return env


def ccache_counts(stats: Path) -> dict[str, int]:
    if not stats.exists():
        return {}
    counts = Counter(stats.read_text(errors="replace").splitlines())
    hits = counts["direct_cache_hit"] + counts["preprocessed_cache_hit"]
    return {"hits": hits, "misses": counts["cache_miss"]}
