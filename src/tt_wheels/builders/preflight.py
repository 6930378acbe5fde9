"""The preflight checks of the builders that compile. Each returns all the problems that it finds."""

import importlib.util
import os
import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from tt_wheels.builders.base import Problem
from tt_wheels.builders.cmake import compiling, libraries, toolchain
from tt_wheels.builders.container import engine as containers
from tt_wheels.builders.workspace import Workspace
from tt_wheels.recipe.model import Compile, Container, Library
from tt_wheels.system import git
from tt_wheels.system.files import size_of
from tt_wheels.system.globs import matches_any
from tt_wheels.system.process import Runner
from tt_wheels.system.python import find_python
from tt_wheels.system.tools import command_in, install_command, version_line

_SUBMODULE_MODE = "160000"
_LEAST_CMAKE = re.compile(r"(?im)^\s*cmake_minimum_required\s*\(\s*VERSION\s+(\d+(\.\d+)+)")
_HAS_HEADERS = "import os, sysconfig; print(os.path.exists(sysconfig.get_path('include') + '/Python.h'))"


def _has_any_cxx() -> bool:
    for folder in map(Path, os.get_exec_path()):
        if any(folder.glob("clang++*")) or any(folder.glob("[cg]++*")):
            return True
    return False


def _version_of(program: str) -> Version | None:
    found = re.search(r"\d+(\.\d+)+", version_line(program))
    if not found:
        return None
    return Version(found[0])


def _remote_ccache(workspace: Workspace) -> list[Problem]:
    if not workspace.options.ccache_remote:
        return []
    version = _version_of("ccache")
    if not version or version >= Version("4.4"):
        return []
    return [Problem(f"ccache {version} ignores --ccache-remote", "install ccache 4.4 or later", fatal=False)]


def compilers(workspace: Workspace) -> list[Problem]:
    programs = ["cmake", "ninja"]
    if workspace.options.ccache_remote:
        programs.append("ccache")
    if workspace.options.distcc:
        programs.append("distcc")
    chosen_cxx = command_in(os.environ, "CXX", "c++") if os.environ.get("CXX") else []
    programs += chosen_cxx[:1]

    problems = []
    for program in programs:
        if not shutil.which(program):
            problems.append(Problem(f"{program} is not installed", install_command(Path(program).name)))
    if not chosen_cxx and not _has_any_cxx():
        problems.append(Problem("no C++ compiler is installed", install_command("c++")))
    target = workspace.job.target
    if "True" not in Runner().run([find_python(target).executable, "-c", _HAS_HEADERS]).stdout:
        problems.append(
            Problem(f"Python {target.python} has no headers", install_command(f"python{target.python}-dev"))
        )
    if re.search(r"\s", str(workspace.tree)):
        fix = "set TT_WHEELS_CACHE to a path without one"
        problems.append(Problem(f"the compile breaks on the space in {workspace.tree}", fix))
    return problems + _remote_ccache(workspace)


def _install_libraries(*wanted: Library) -> str:
    if shutil.which("dnf"):
        return install_command(" ".join(library.dnf for library in wanted))
    return install_command(" ".join(library.apt for library in wanted))


def _library_fix(workspace: Workspace, library: Library) -> str:
    fix = _install_libraries(library)
    if library.unless_flag:
        fix += f", or add {library.unless_flag} to recipe.{workspace.job.name}.compile.command"
    return fix


def _missing_compilers(names: Sequence[str], named_by: str, fix: str | None = None) -> list[Problem]:
    problems = []
    for compiler in names:
        if not shutil.which(compiler):
            cause = f"{compiler}, which {named_by} names, is not installed"
            problems.append(Problem(cause, fix or f"install it, or correct {named_by}"))
    return problems


def host_libraries(workspace: Workspace, settings: Compile) -> list[Problem]:
    """Warn of each missing library. CMake stops if this version of the source needs it."""
    own_toolchain = None
    if toolchain.named_in_command(settings):
        own_toolchain = toolchain.toolchain_file(workspace.project, settings)
    problems = _missing_compilers(toolchain.compilers_in_command(settings), "the recipe's `command`")
    if own_toolchain and not own_toolchain.is_relative_to(workspace.project):
        problems += _missing_compilers(toolchain.compilers_in(own_toolchain), str(own_toolchain))
    wanted = libraries.wanted(settings)
    if problems or not wanted:
        return problems
    if not shutil.which("cmake"):
        names = ", ".join(library.name for library in wanted)
        return [
            Problem(f"CMake cannot yet be asked whether it finds {names}", _install_libraries(*wanted), fatal=False)
        ]
    env = {**workspace.env(), **workspace.filled(settings.env)}
    for library in libraries.not_found(wanted, env, own_toolchain):
        problems.append(Problem(f"CMake does not find {library.name}", _library_fix(workspace, library), fatal=False))
    return problems


def container(image: str, settings: Container) -> list[Problem]:
    problems = []
    if not importlib.util.find_spec("cibuildwheel"):
        problems.append(Problem("cibuildwheel is not installed", "pip install 'cibuildwheel>=4.4,<5'"))
    engine = containers.engine()
    if not engine:
        problems.append(Problem("neither docker nor podman answers", install_command("podman")))
    elif not containers.image_id(image):
        fix = shlex.join([engine, "pull", image])
        if image == settings.image and settings.make_image:
            fix = f"in a checkout, run `{settings.make_image}`; or name another with --image"
        problems.append(Problem(f"{engine} has no image {image}", fix))
    return problems


def _disk(workspace: Workspace, settings: Compile) -> list[Problem]:
    existing = next(filter(Path.exists, [workspace.folder, *workspace.folder.parents]))
    free = shutil.disk_usage(existing).free / 1e9
    if free >= max(settings.least_disk_gb, settings.advised_disk_gb):
        return []
    taken = size_of(workspace.tree) / 1e9  # by a compile that resumes
    usable = free + taken
    found = f"the disk of {workspace.folder} has {free:.1f} GB free"
    fix = "free some space, or set TT_WHEELS_CACHE to a larger disk"
    if taken:
        fix = "free some space outside that folder, which holds the compile so far; `uv cache prune` may help"
    if usable < settings.least_disk_gb:
        return [Problem(f"{found}, and the compile needs at least {settings.least_disk_gb:g} GB", fix)]
    if usable < settings.advised_disk_gb:
        return [Problem(f"{found}, and the compile may take {settings.advised_disk_gb:g} GB", fix, fatal=False)]
    return []


def _memory(workspace: Workspace, settings: Compile) -> list[Problem]:
    jobs = compiling.job_count(workspace, settings)
    fitting = compiling.jobs_that_fit_in_memory(settings)
    if jobs <= fitting or workspace.options.distcc:
        return []
    fix = "use a machine with more memory"
    if fitting:
        fix = f"pass --jobs {fitting}"
    memory = compiling.memory_gb()
    return [
        Problem(f"{memory:.0f} GB of memory is too little for {jobs} jobs of {settings.memory_gb_per_job:g} GB", fix)
    ]


def room(workspace: Workspace) -> list[Problem]:
    settings = workspace.job.recipe.compile
    if not settings:
        return []
    return [*_disk(workspace, settings), *_memory(workspace, settings)]


def submodules(workspace: Workspace) -> list[Problem]:
    """Find the empty submodules, except those under the recipe's `ignores`."""
    tree = workspace.tree
    declared = git.ask(tree, "config", "--file=.gitmodules", "-z", "--get-regexp", r"\.path$") or ""
    paths = [entry.partition("\n")[2] for entry in declared.split("\0")[:-1]]
    staged = git.ask(tree, "ls-files", "--stage", "-z", "--", *paths) if paths else None
    linked = [row.partition("\t")[2] for row in (staged or "").split("\0") if row.startswith(_SUBMODULE_MODE)]
    update = ["git", "-C", workspace.job.origin.location, "submodule", "update", "--init", "--recursive"]
    clone = "this tree does not record its commit, so build from a `git clone --recurse-submodules`"
    problems = []
    for path in paths:
        if matches_any(f"{path}/", workspace.job.recipe.ignores) or any((tree / path).glob("*")):
            continue
        if path in linked:
            problems.append(Problem(f"the submodule {path} is empty", shlex.join([*update, path])))
        elif (tree / path).is_dir():  # as in an archive that a git host made
            problems.append(Problem(f"the submodule {path} is empty", clone))
        elif not linked:  # the entry may be stale, so this only warns
            problems.append(Problem(f"the submodule {path} is missing", clone, fatal=False))
    return problems


def _toolchain(workspace: Workspace, settings: Compile) -> list[Problem]:
    file = toolchain.toolchain_file(workspace.project, settings)
    if not file or not file.is_relative_to(workspace.project):
        return []
    hint = None if toolchain.named_in_command(settings) else settings.install_hint
    return _missing_compilers(toolchain.compilers_in(file), file.name, hint)


def _cmake_version(workspace: Workspace) -> list[Problem]:
    lists = workspace.project / "CMakeLists.txt"
    installed = _version_of("cmake")
    if not installed or not lists.is_file():
        return []
    wanted = _LEAST_CMAKE.search(lists.read_text(errors="replace"))
    if not wanted or installed >= Version(wanted[1]):
        return []
    return [Problem(f"CMake is {installed}, and the source needs {wanted[1]}", "run `uv tool install cmake`")]


def source(workspace: Workspace, settings: Compile) -> list[Problem]:
    """Check for the build script, for the CMake that the source needs, and for the compilers that it names."""
    if not compiling.has_script(workspace, settings):
        cause = f"{workspace.job.origin} has no executable {settings.command[0]}"
        return [Problem(cause, "check the source", of_host=False)]
    return [*_cmake_version(workspace), *_toolchain(workspace, settings)]


def flags(workspace: Workspace, settings: Compile) -> list[Problem]:
    if not compiling.has_script(workspace, settings):
        return []
    name, *arguments = settings.command
    help_text = compiling.script_help(workspace, settings)
    problems = []
    for flag in arguments:
        if flag.startswith("-") and not compiling.lists_flag(help_text, flag):
            fix = f"set recipe.{workspace.job.name}.compile.command in a --recipes folder"
            problems.append(Problem(f"`{name} --help` does not list {flag}", fix, of_host=False))
    return problems
