"""Run a project's own CMake and Ninja script on this host, and package the result."""

import shlex
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tt_wheels.builders import preflight
from tt_wheels.builders.base import Builder, Problem
from tt_wheels.builders.cmake import compiling, kept_tree, libraries, ninja, toolchain
from tt_wheels.builders.overlay.builder import foreseen_overlay, overlay_for
from tt_wheels.builders.overlay.choice import NeedsCompile
from tt_wheels.builders.pep517 import BackendRequest, first_lines, needless_headers, packaging_request
from tt_wheels.builders.workspace import Environment, Workspace
from tt_wheels.recipe import model
from tt_wheels.recipe.job import Job
from tt_wheels.records import RawWheel, SourceFacts
from tt_wheels.source import LocatedSource
from tt_wheels.system import owned
from tt_wheels.system.cache.keys import field_digests, unkeyed
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.reporter import Reporter
from tt_wheels.system.tools import printed_version

_CCACHE_LOG = "ccache.log"


@dataclass(frozen=True)
class CompileCommand:
    command: list[str]
    environment: Environment
    tools: dict[str, str]
    own_toolchain: bytes
    """The content of a toolchain file that is outside the source."""


@dataclass(frozen=True)
class CompileRequest:
    compile: CompileCommand
    packaging: BackendRequest
    inputs: kept_tree.Inputs
    ccache_flags: list[str] = unkeyed("ccache gives the compiler's own bytes")
    speed_variables: dict[str, str] = unkeyed("jobs, ccache and distcc change only the time")


def compile_table(workspace: Workspace) -> model.Compile:
    assert workspace.job.recipe.compile
    return workspace.job.recipe.compile


def _own_toolchain(workspace: Workspace) -> Path | None:
    file = Path(toolchain.named_in_command(compile_table(workspace)) or "")
    if file.is_absolute() and file.is_file():
        return file
    return None


def _tools(workspace: Workspace, facts: SourceFacts, packaging: BackendRequest) -> dict[str, str]:
    compilers = facts.compilers
    if _own_toolchain(workspace):  # it is no part of the source, so it may have changed since
        compilers = toolchain.compilers(workspace.project, compile_table(workspace))
    tools = {"python": packaging.python.version, **packaging.tools}
    for program in ("cmake", "ninja", *compilers):
        tools[program] = printed_version([program])
    return tools


def _compile_command(workspace: Workspace, facts: SourceFacts, tools: dict[str, str]) -> CompileCommand:
    settings = compile_table(workspace)
    script, *arguments = settings.command
    flags = [flag for flag in libraries.optional_flags(settings) if flag in facts.flags]
    own_toolchain = _own_toolchain(workspace)
    return CompileCommand(
        command=[str(workspace.project / script), *arguments, *flags],
        environment=workspace.environment(workspace.filled(settings.env)),
        tools=tools,
        own_toolchain=own_toolchain.read_bytes() if own_toolchain else b"",
    )


def _compile(reporter: Reporter, request: CompileRequest) -> None:
    name = request.packaging.name
    folders = request.packaging.folders
    command = request.compile.command
    env = request.compile.environment.whole(request.speed_variables)
    folders.forget_build()
    folders.save_for_shell(env, request.packaging.passed_on)
    with reporter.step(f"{name}: compile") as runner, kept_tree.compiling(runner, folders, request.inputs):
        on_line = ninja.BuildProgress(runner, folders.project)
        process = runner.run(
            [*command, *request.ccache_flags], cwd=folders.project, env=env, on_line=on_line, check=False
        )
        if not process.ok:
            raise process.failure(
                f"Fix it and run again: the compile resumes. `tt-wheels shell {name}` enters its tree."
            )


def _patches_steer_the_build(workspace: Workspace) -> bool:
    steering = (*kept_tree.STEER_THE_BUILD, Path(compile_table(workspace).command[0]).name)
    return any(name.endswith(steering) for patch in workspace.job.patches for name in patch.files)


class CmakeBuilder(Builder[CompileRequest]):
    compiles = True
    installs_build_requirements = True
    work_folder = "work/compile"  # it is worth hours, so no other builder may use it

    def __init__(self, why_compiled: str = "") -> None:
        self.why_compiled = why_compiled

    def takes(self, job: Job, asked: str | None) -> bool:
        return bool(job.recipe.compile)

    def settle(self, cache: StepCache, job: Job, located: LocatedSource, outputs: Sequence[Path]) -> Builder[Any]:
        if job.releases is None:
            return self
        try:
            return overlay_for(cache, job, located, outputs)
        except NeedsCompile as reason:
            return CmakeBuilder(str(reason))

    def foresee(self, job: Job, outputs: Sequence[Path]) -> Builder[Any]:
        if job.releases is None:
            return self
        try:
            return foreseen_overlay(job, outputs)
        except NeedsCompile as reason:
            return CmakeBuilder(str(reason))

    def clear_tree(self, workspace: Workspace) -> None:
        """The objects stay, so that Ninja resumes."""
        workspace.top.mkdir(parents=True, exist_ok=True)
        owned.make_writable(workspace.top)

    def tidy(self, workspace: Workspace) -> None:
        workspace.remove_environment()

    def lay_out(self, cache: StepCache, workspace: Workspace, located: LocatedSource) -> SourceFacts:
        facts = super().lay_out(cache, workspace, located)
        settings = compile_table(workspace)
        flags = []
        if compiling.has_script(workspace, settings):
            help_text = compiling.script_help(workspace, settings)
            optional = filter(None, [*settings.optional_flags, settings.ccache_flag])
            flags = [flag for flag in optional if compiling.lists_flag(help_text, flag)]
        update = {
            "flags": flags,
            "compilers": toolchain.compilers(workspace.project, settings),
            "is_provisional": facts.is_provisional or not shutil.which("cmake"),
        }
        return facts.model_copy(update=update)

    def request(self, workspace: Workspace, located: LocatedSource, facts: SourceFacts) -> CompileRequest:
        settings = compile_table(workspace)
        packaging = packaging_request(workspace, facts, settings.package_env)
        tools = _tools(workspace, facts, packaging)
        conditions = field_digests(_compile_command(replace(workspace, version=None), facts, tools))
        del conditions["environment.variables.PATH"]  # `tools` has the programs that it leads to

        has_ccache = bool(shutil.which("ccache"))
        stats = str(workspace.scratch / _CCACHE_LOG)
        speed_variables = compiling.launcher_env(workspace.options, str(workspace.folder), stats, has_ccache=has_ccache)
        speed_variables["CMAKE_BUILD_PARALLEL_LEVEL"] = str(compiling.job_count(workspace, settings))
        speed_variables["NINJA_STATUS"] = ninja.STATUS
        variables = field_digests(workspace.filled({**workspace.job.recipe.env, **settings.env}))
        # Repair compresses the wheel, sooner and better than the backend would.
        config = packaging.setuptools_config + "[bdist_wheel]\ncompression=stored\n"
        return CompileRequest(
            compile=_compile_command(workspace, facts, tools),
            packaging=replace(packaging, setuptools_config=config),
            inputs=kept_tree.Inputs(
                conditions=conditions,
                script=Path(settings.command[0]).name,
                variables=variables,
                untracked_outputs=settings.untracked_outputs,
                system_packages=packaging.system_packages,
            ),
            ccache_flags=[flag for flag in facts.flags if has_ccache and flag == settings.ccache_flag],
            speed_variables=speed_variables,
        )

    def recorded_tools(self, request: CompileRequest) -> dict[str, str]:
        return first_lines(request.compile.tools)

    def warnings_before_build(self, request: CompileRequest) -> list[str]:
        tree = request.packaging.folders.top
        changed = kept_tree.changed_conditions(tree, request.inputs.conditions)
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

    def warnings_after_build(self, workspace: Workspace, facts: SourceFacts, raw: RawWheel) -> list[str]:
        return needless_headers(workspace.job, facts, raw)

    def check_host(self, workspace: Workspace) -> list[Problem]:
        libraries = preflight.host_libraries(workspace, compile_table(workspace))
        return [*preflight.compilers(workspace), *libraries, *preflight.room(workspace)]

    def check_checkout(self, workspace: Workspace) -> list[Problem]:
        if _patches_steer_the_build(workspace):  # only the patched copy can tell the rest
            return preflight.submodules(workspace)
        settings = compile_table(workspace)
        problems = [*preflight.submodules(workspace), *preflight.source(workspace, settings)]
        if compiling.offers_help(workspace, settings):  # any other script might start to build, in the user's folder
            problems += preflight.flags(workspace, settings)
        return problems

    def check_tree(self, workspace: Workspace, facts: SourceFacts | None) -> list[Problem]:
        settings = compile_table(workspace)
        return [
            *preflight.submodules(workspace),
            *preflight.source(workspace, settings),
            *preflight.flags(workspace, settings),
        ]

    def steps(self, workspace: Workspace) -> list[str]:
        settings = compile_table(workspace)
        command = shlex.join(settings.command + libraries.optional_flags(settings))
        jobs = compiling.job_count(workspace, settings)
        steps = [
            *super().steps(workspace),
            f"compile in {workspace.tree} with {command}, {jobs} jobs ({settings.cost})",
        ]
        if self.why_compiled:
            steps.append(f"no overlay: {self.why_compiled}")
        return steps
