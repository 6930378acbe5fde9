"""Run a project's own CMake and Ninja script on this host, and package the result."""

import shlex
import shutil
from dataclasses import replace
from pathlib import Path

from tt_wheels.globs import matches_any
from tt_wheels.host.files import sha256_of
from tt_wheels.host.reporter import Reporter
from tt_wheels.host.tools import version_line
from tt_wheels.recipe import model
from tt_wheels.recipe.job import Job
from tt_wheels.records import RawWheel, SourceFacts
from tt_wheels.routes import compiling, kept_tree, preflight, toolchain
from tt_wheels.routes.backend import Backend, compiler_version
from tt_wheels.routes.base import Problem, SourceTree
from tt_wheels.routes.workspace import BuildOptions, Workspace

_CHANGE_THE_OBJECTS = {"command", "optional_flags", "ccache_flag", "env"}


def compile_table(space: Workspace) -> model.Compile:
    assert space.job.recipe.compile
    return space.job.recipe.compile


def _command(space: Workspace, has_ccache: bool) -> list[str | Path]:
    settings = compile_table(space)
    wanted = list(settings.optional_flags)
    if has_ccache and settings.ccache_flag:
        wanted.append(settings.ccache_flag)
    help_text = compiling.script_help(space, settings)
    flags = [flag for flag in wanted if compiling.lists_flag(help_text, flag)]
    return [space.project / settings.command[0], *settings.command[1:], *flags]


def _toolchain_compilers(space: Workspace) -> dict[str, str]:
    file = toolchain.toolchain_file(space.project, compile_table(space))
    return {program: version_line(program) for program in toolchain.compilers_in(file)}


def _patches_steer_the_build(space: Workspace) -> bool:
    steering = [*kept_tree.STEER_THE_BUILD, f"*{Path(compile_table(space).command[0]).name}"]
    for patch in space.job.patches:
        if any(matches_any(name, steering) for name in patch.files):
            return True
    return False


class Compile(Backend):
    compiles = True
    code = (*Backend.code, "tt_wheels.routes.kept_tree")

    def takes(self, job: Job, asked: str | None) -> bool:
        return bool(job.recipe.compile)

    def workspace(self, job: Job, folder: Path, options: BuildOptions) -> Workspace:
        tree = folder / "work/compile"  # it is worth hours, so no other route may use it
        return Workspace(job, folder, options, tree=tree, compiled=tree)

    def clear_tree(self, space: Workspace) -> None:
        """The objects stay, so that Ninja resumes."""
        space.tree.mkdir(parents=True, exist_ok=True)

    def tidy(self, space: Workspace) -> None:
        space.remove_environment()

    def tools(self, space: Workspace) -> dict[str, str]:
        tools = super().tools(space)
        tools["c++"] = compiler_version("CXX", "c++")
        tools["cmake"] = version_line("cmake")
        tools["ninja"] = version_line("ninja")
        return tools

    def _compile_inputs(self, space: Workspace) -> dict[str, object]:
        settings = compile_table(space)
        inputs = super().inputs(space)
        inputs["`compile` in the recipe"] = settings.model_dump(include=_CHANGE_THE_OBJECTS)
        own_toolchain = Path(toolchain.named_in_command(settings) or "")
        if own_toolchain.is_absolute() and own_toolchain.is_file():
            inputs["the toolchain file"] = sha256_of(own_toolchain)
        return inputs

    def inputs(self, space: Workspace) -> dict[str, object]:
        inputs = self._compile_inputs(space)
        inputs["`compile.package-env` in the recipe"] = compile_table(space).package_env
        return inputs

    def _conditions(self, space: Workspace) -> list[object]:
        """All that can change an object, beside the source's files."""
        return [
            self._compile_inputs(space),
            self.tools(space),
            _toolchain_compilers(space),
            replace(space, version=None).recipe_env(),
        ]

    def build(self, reporter: Reporter, tree: SourceTree, out: Path) -> RawWheel:
        compilers = _toolchain_compilers(tree.space)
        return super().build(reporter, tree, out).model_copy(update={"compilers": compilers})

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

    def packaging_variables(self, space: Workspace) -> dict[str, str]:
        return space.filled(compile_table(space).package_env)

    def before_packaging(self, reporter: Reporter, space: Workspace) -> dict[str, int]:
        settings = compile_table(space)
        has_ccache = bool(shutil.which("ccache"))
        stats = space.scratch / "ccache.log"
        env = {
            **space.env(),
            **compiling.launcher_env(space, str(space.folder), str(stats), has_ccache=has_ccache),
            "CMAKE_BUILD_PARALLEL_LEVEL": str(compiling.job_count(space, settings)),
            "NINJA_STATUS": compiling.NINJA_STATUS,
            **space.filled(settings.env),
        }
        space.forget_build()
        kept_tree.make_fit(space.tree, space.project / settings.command[0], self._conditions(space), space.version)
        space.save_for_shell(env)
        with reporter.step(f"{space.job.name}: compile") as runner:
            on_line = compiling.ninja_progress(runner)
            process = runner.run(_command(space, has_ccache), cwd=space.project, env=env, on_line=on_line, check=False)
            if not process.ok:
                raise compiling.compile_failure(
                    process,
                    f"Fix it and run again: the compile resumes. `tt-wheels shell {space.job.name}` enters its tree.",
                )
        return compiling.ccache_counts(stats)
