"""Run a project's own CMake and Ninja script on this host, and package the result."""

import shlex
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from tt_wheels.builders import preflight
from tt_wheels.builders.base import Problem, Route
from tt_wheels.builders.cmake import compiling, kept_tree, toolchain
from tt_wheels.builders.pep517 import BackendRequest, backend_request, first_lines, needless_headers
from tt_wheels.builders.workspace import BuildOptions, Environment, Workspace
from tt_wheels.recipe import model
from tt_wheels.recipe.job import Job
from tt_wheels.records import RawWheel, SourceFacts
from tt_wheels.source import LocatedSource
from tt_wheels.system import owned
from tt_wheels.system.cache.keys import field_digests, unkeyed
from tt_wheels.system.cache.store import StageCache
from tt_wheels.system.globs import matches_any
from tt_wheels.system.reporter import Reporter
from tt_wheels.system.tools import printed_version

_CCACHE_LOG = "ccache.log"


@dataclass(frozen=True)
class CompileCommand:
    command: list[str]
    environment: Environment
    tools: dict[str, str]
    own_toolchain: bytes
    """The content of a toolchain file that lies outside the source."""


@dataclass(frozen=True)
class CompileRequest:
    compile: CompileCommand
    packaging: BackendRequest
    version: str | None
    conditions: dict[str, str]
    """Digests of all that can change an object, beside the source's files and version."""
    ccache_flags: list[str] = unkeyed("ccache gives the compiler's own bytes")
    speed_variables: dict[str, str] = unkeyed("jobs, ccache and distcc change only the time")


def compile_table(space: Workspace) -> model.Compile:
    assert space.job.recipe.compile
    return space.job.recipe.compile


def _own_toolchain(space: Workspace) -> Path | None:
    file = Path(toolchain.named_in_command(compile_table(space)) or "")
    if file.is_absolute() and file.is_file():
        return file
    return None


def _tools(space: Workspace, facts: SourceFacts, packaging: BackendRequest) -> dict[str, str]:
    own_toolchain = _own_toolchain(space)
    compilers = toolchain.compilers_in(own_toolchain) if own_toolchain else facts.compilers
    tools = {"python": packaging.python.version, **packaging.tools}
    for program in ("cmake", "ninja", *compilers):
        tools[program] = printed_version([program])
    return tools


def _compile_command(space: Workspace, facts: SourceFacts, tools: dict[str, str]) -> CompileCommand:
    settings = compile_table(space)
    script, *arguments = settings.command
    flags = [flag for flag in settings.optional_flags if flag in facts.flags]
    own_toolchain = _own_toolchain(space)
    return CompileCommand(
        command=[str(space.project / script), *arguments, *flags],
        environment=space.environment(space.filled(settings.env)),
        tools=tools,
        own_toolchain=own_toolchain.read_bytes() if own_toolchain else b"",
    )


def _compile(reporter: Reporter, request: CompileRequest) -> None:
    name = request.packaging.name
    folders = request.packaging.folders
    command = request.compile.command
    env = request.compile.environment.whole(request.speed_variables)
    folders.forget_build()
    kept_tree.make_fit(folders.tree, Path(command[0]), request.conditions, request.version)
    folders.save_for_shell(env, request.packaging.passed_on)
    with reporter.step(f"{name}: compile") as runner:
        on_line = compiling.ninja_progress(runner)
        process = runner.run(
            [*command, *request.ccache_flags], cwd=folders.project, env=env, on_line=on_line, check=False
        )
        if not process.ok:
            raise compiling.compile_failure(
                process, f"Fix it and run again: the compile resumes. `tt-wheels shell {name}` enters its tree."
            )


def _patches_steer_the_build(space: Workspace) -> bool:
    steering = [*kept_tree.STEER_THE_BUILD, f"*{Path(compile_table(space).command[0]).name}"]
    for patch in space.job.patches:
        if any(matches_any(name, steering) for name in patch.files):
            return True
    return False


class Compile(Route[CompileRequest]):
    compiles = True

    def takes(self, job: Job, asked: str | None) -> bool:
        return bool(job.recipe.compile)

    def workspace(self, job: Job, folder: Path, options: BuildOptions) -> Workspace:
        tree = folder / "work/compile"  # it is worth hours, so no other route may use it
        return Workspace(folder, tree, tree, job.origin.subdirectory, job, options)

    def clear_tree(self, space: Workspace) -> None:
        """The objects stay, so that Ninja resumes."""
        space.tree.mkdir(parents=True, exist_ok=True)
        owned.make_writable(space.tree)

    def tidy(self, space: Workspace) -> None:
        space.remove_environment()

    def lay_out(self, cache: StageCache, space: Workspace, located: LocatedSource) -> SourceFacts:
        facts = super().lay_out(cache, space, located)
        settings = compile_table(space)
        flags = []
        if compiling.has_script(space, settings):
            help_text = compiling.script_help(space, settings)
            optional = filter(None, [*settings.optional_flags, settings.ccache_flag])
            flags = [flag for flag in optional if compiling.lists_flag(help_text, flag)]
        update = {
            "flags": flags,
            "compilers": toolchain.compilers_in(toolchain.toolchain_file(space.project, settings)),
            "is_provisional": facts.is_provisional or not shutil.which("cmake"),
        }
        return facts.model_copy(update=update)

    def request(self, space: Workspace, located: LocatedSource, facts: SourceFacts) -> CompileRequest:
        settings = compile_table(space)
        packaging = backend_request(space, facts, space.filled(settings.package_env))
        tools = _tools(space, facts, packaging)
        conditions = field_digests(_compile_command(replace(space, version=None), facts, tools))
        del conditions["environment.variables.PATH"]  # `tools` has the programs that it leads to

        has_ccache = bool(shutil.which("ccache"))
        stats = str(space.scratch / _CCACHE_LOG)
        speed_variables = compiling.launcher_env(space.options, str(space.folder), stats, has_ccache=has_ccache)
        speed_variables["CMAKE_BUILD_PARALLEL_LEVEL"] = str(compiling.job_count(space, settings))
        speed_variables["NINJA_STATUS"] = compiling.NINJA_STATUS
        return CompileRequest(
            compile=_compile_command(space, facts, tools),
            packaging=packaging,
            version=space.version,
            conditions=conditions,
            ccache_flags=[flag for flag in facts.flags if has_ccache and flag == settings.ccache_flag],
            speed_variables=speed_variables,
        )

    def recorded_tools(self, request: CompileRequest) -> dict[str, str]:
        return first_lines(request.compile.tools)

    def warnings_before_build(self, request: CompileRequest) -> list[str]:
        tree = request.packaging.folders.tree
        changed = kept_tree.changed_conditions(tree, request.conditions)
        if not changed:
            return []
        return [
            f"the compiled objects in {tree} will be deleted, and everything compiled again, because this changed: "
            f"{', '.join(changed)}. To keep them, press Ctrl-C and give this build another TT_WHEELS_CACHE"
        ]

    def build(self, reporter: Reporter, request: CompileRequest, out: Path) -> RawWheel:
        from tt_wheels.builders import pep517_hooks  # slow to import, and a warm run builds nothing

        venv = pep517_hooks.set_up(reporter, request.packaging)
        _compile(reporter, request)
        ccache = compiling.ccache_counts(request.packaging.folders.scratch / _CCACHE_LOG)
        return pep517_hooks.build_wheel(reporter, venv, out).model_copy(update={"ccache": ccache})

    def warnings_after_build(self, space: Workspace, facts: SourceFacts, raw: RawWheel) -> list[str]:
        return needless_headers(space.job, facts, raw)

    def check_host(self, space: Workspace) -> list[Problem]:
        libraries = preflight.host_libraries(space, compile_table(space))
        return [*preflight.compilers(space), *libraries, *preflight.room(space)]

    def check_checkout(self, space: Workspace) -> list[Problem]:
        if _patches_steer_the_build(space):  # only the patched copy can tell the rest
            return preflight.submodules(space)
        settings = compile_table(space)
        problems = [*preflight.submodules(space), *preflight.source(space, settings)]
        if compiling.offers_help(space, settings):  # any other script might start to build, in the user's folder
            problems += preflight.flags(space, settings)
        return problems

    def check_tree(self, space: Workspace, facts: SourceFacts | None) -> list[Problem]:
        settings = compile_table(space)
        return [*preflight.submodules(space), *preflight.source(space, settings), *preflight.flags(space, settings)]

    def steps(self, space: Workspace) -> list[str]:
        settings = compile_table(space)
        command = shlex.join(settings.command + settings.optional_flags)
        jobs = compiling.job_count(space, settings)
        return [*super().steps(space), f"compile in {space.tree} with {command}, {jobs} jobs ({settings.cost})"]
