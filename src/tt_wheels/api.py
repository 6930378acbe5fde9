"""Build, repair and test wheels from Python. The command line calls these same functions.

They print nothing, and work from any thread. A failed check is a result. `BadInput`, `MissingOnHost` and `Failed` are
raised for work that could not be done.
"""

import functools
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from tt_wheels import arguments
from tt_wheels.arguments import Assignments, Levels, OneOrMore, StrPath, as_list
from tt_wheels.errors import BadInput as BadInput
from tt_wheels.errors import Error as Error
from tt_wheels.errors import Failed as Failed
from tt_wheels.errors import MissingOnHost as MissingOnHost
from tt_wheels.records import Evidence, Finding
from tt_wheels.repair import Options
from tt_wheels.repair.batch import Batch
from tt_wheels.smoke.run import SmokeJob, run_job, smoke_here, wheelhouse_verdict
from tt_wheels.smoke.ssh.remote_test import smoke_over_ssh
from tt_wheels.smoke_options import LevelKeywords, SmokeKeywords, read_options
from tt_wheels.system.causes import explaining_errors
from tt_wheels.system.files import user_path
from tt_wheels.system.redact import conceal
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheel.sbom import Vendored
from tt_wheels.wheel.zipio import EARLIEST
from tt_wheels.wheelhouse.audit_file import audit_file
from tt_wheels.wheelhouse.manifest import Manifest

if TYPE_CHECKING:
    from tt_wheels.build.planning.dry_run import PlannedSteps
    from tt_wheels.build.run import Delivery

Route = Literal["source", "prebuilt", "container"]


@dataclass(frozen=True)
class BuildResult:
    wheelhouse: Path
    python: str
    delivered: bool
    """False after a dry run, and if `install` or `import` failed. The wheelhouse then has its earlier wheels."""
    levels: Levels
    warnings: Sequence[str]
    plan: Sequence["PlannedSteps"] = ()
    """Only for a dry run."""
    newest_set: str | None = None
    """The pins that `named_set="newest"` chose, as the text of a recipe file."""
    _delivery: "Delivery | None" = None

    @property
    def manifest(self) -> Manifest:
        """The manifest of the wheels that were built."""
        if not self._delivery:
            raise AttributeError("a dry run has no manifest")
        return self._delivery.manifest


@explaining_errors()
def build(
    wheelhouse: StrPath = "wheelhouse",
    *,
    names: OneOrMore[str] = (),
    recipes: OneOrMore[StrPath] = (),
    shipped_recipes: bool = True,
    named_set: str | None = None,
    pins: Assignments = (),
    sources: Assignments = (),
    pulls: Mapping[str, int | Sequence[int]] | OneOrMore[str] = (),
    with_recipes: OneOrMore[str] = (),
    without: OneOrMore[str] = (),
    python: str | None = None,
    route: Route | None = None,
    image: str | None = None,
    jobs: int | None = None,
    ccache_remote: str | None = None,
    distcc: str | None = None,
    slim: bool = False,
    cpu_torch: bool = False,
    with_dependencies: bool = False,
    allow_mismatch: bool = False,
    strict: bool = False,
    dry_run: bool = False,
    smoke: bool = True,
    _reporter: Reporter | None = None,
    **testing: Unpack[LevelKeywords],
) -> BuildResult:
    """Build a set of wheels, smoke-test it, and replace the folder `wheelhouse`.

    names: Build only these recipes, and keep the set's other wheels.
    recipes, shipped_recipes: Folders of your own recipes, and whether they lie on top of the shipped ones.
    named_set: A set of pins, or "newest".
    pins, sources, pulls: By source or recipe: another version, another tree, and pull requests to apply.
    with_recipes, without: Wheels to take in, and to leave out.
    python: The version of CPython, such as "3.10".
    route, image: Compile here, package a compiled checkout, or compile in a container of this image.
    jobs, ccache_remote, distcc: The number of compile jobs, the URL of a shared ccache, and distcc's hosts.
    slim: Drop symbols, debug sections, docs and tests.
    cpu_torch, with_dependencies: Lock CPU torch; gather every dependency, for a host with no network.
    allow_mismatch: Only warn if the wheels' versions do not belong together.
    strict: Raise, and do not skip, a recipe that this host cannot build.
    dry_run: Only return the plan.
    smoke: Test the wheels, with `up_to`, `require`, `mesh`, `model`, `serve_args`, `serve_env`, `simulate` and
        `simulator`, which `api.smoke` describes.
    """
    # Building is slow to import, and the far end of --ssh lacks its libraries.
    from tt_wheels.build import run as building
    from tt_wheels.build.planning.dry_run import describe_plan
    from tt_wheels.build.planning.plan import Choices, asking_the_index, make_plan
    from tt_wheels.build.planning.unused_changes import unused_changes
    from tt_wheels.builders.workspace import BuildOptions

    if testing.get("require") and not smoke:
        raise BadInput("--require needs the smoke test", "Leave out --no-smoke.")
    arguments.check_python(python)
    reporter = arguments.or_silent(_reporter)
    folder = user_path(wheelhouse)
    loaded = arguments.load_recipes(reporter, recipes, shipped_recipes=shipped_recipes)
    smoke_options = read_options(loaded, testing)
    request = building.BuildRequest(
        wheelhouse=folder,
        options=BuildOptions(jobs, ccache_remote, distcc, image, outputs=[folder]),
        strict=strict,
        allow_mismatch=allow_mismatch,
        resolver_flags=("--torch-backend=cpu",) if cpu_torch else (),
        with_dependencies=with_dependencies,
        smoke=smoke_options if smoke else None,
    )
    choices = Choices(
        names=as_list(names),
        added=as_list(with_recipes),
        removed=as_list(without),
        named_set=named_set,
        pins=arguments.as_texts(pins),
        sources=arguments.as_texts(sources),
        pulls=arguments.pulls_as_texts(pulls),
        route=route,
        python=python,
        slim=slim,
    )

    newest_set = None
    if named_set == "newest" and named_set not in loaded.sets:
        from tt_wheels.tenstorrent.newest import with_newest_set  # other builds need not import it

        loaded, newest_set = with_newest_set(loaded, choices, reporter)
    plan = make_plan(loaded, choices, asking_the_index(reporter), None if dry_run else reporter)
    for note in plan.notes:
        reporter.note(note)
    for warning in plan.warnings:
        reporter.warn(warning)
    for warning in unused_changes(plan):
        reporter.remark(warning)

    result = BuildResult(
        folder.absolute(), plan.target.python, delivered=False, levels={}, warnings=(), newest_set=newest_set
    )
    if dry_run:
        steps = describe_plan(plan, request.options, reporter, allow_mismatch=allow_mismatch, strict=strict)
        result = replace(result, plan=steps)
    else:
        delivery = building.build(plan, request, reporter)
        levels = arguments.by_name(delivery.levels)
        result = replace(result, delivered=delivery.is_delivered, levels=levels, _delivery=delivery)
    return replace(result, warnings=tuple(map(conceal, reporter.warnings)))


@dataclass(frozen=True)
class AuditResult:
    file: str
    size: int
    platform: str
    """The tag that the contents earn."""
    platform_reason: str | None
    host_libraries: list[str]
    sizes: dict[str, int]
    licences: list[str]
    findings: list[Finding]
    not_judged: list[str]
    """The questions that the wheel's own files cannot answer."""
    sound: bool
    """No finding is a fault."""

    @property
    def faults(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "fault"]


@explaining_errors()
def audit(
    wheel: StrPath, *, exclude: OneOrMore[str] = (), recipes: OneOrMore[StrPath] = (), _reporter: Reporter | None = None
) -> AuditResult:
    """Say whether a wheel is sound, and why not. `exclude` has globs of the libraries that the host supplies."""
    loaded = arguments.load_recipes(arguments.or_silent(_reporter), recipes)
    report = audit_file(user_path(wheel), loaded, as_list(exclude))
    return AuditResult(sound=not report.faults, **dict(report))


@dataclass(frozen=True)
class SmokeResult:
    levels: Levels
    """The results of this run."""
    verdict: Levels
    """The results over all evidence for these wheels, which `verify` and `publish` go by."""
    evidence: Evidence
    file: Path | None
    warnings: Sequence[str]


@explaining_errors()
def smoke(
    wheelhouse: StrPath = "wheelhouse",
    *,
    recipes: OneOrMore[StrPath] = (),
    shipped_recipes: bool = True,
    python: str | None = None,
    venv: StrPath | None = None,
    ssh: str | None = None,
    evidence: StrPath | None = None,
    _reporter: Reporter | None = None,
    **testing: Unpack[SmokeKeywords],
) -> SmokeResult:
    """Install a folder of wheels in a fresh venv, and test it.

    recipes, shipped_recipes, python: As for `api.build`. The recipes' folders may hold your own checks.
    up_to, only: Run no level above this one; install, and run only these levels.
    require: Levels to ask for. Their results say whether they passed.
    mesh: A name such as "P150", or a shape such as "1x2".
    simulate, simulator: Also run real kernels on the simulator that ttnn names, or on this library.
    serve, model: Also serve on a card; a `[model.NAME]` of the recipes, a Hugging Face id or a folder.
    serve_args, serve_env: Arguments and variables for `vllm serve`.
    bench, shapes: Also measure the server, with the shapes of this TOML file.
    url, venv: Test this running server, or this environment as it is, in place of the wheels.
    ssh: Test on this machine, and bring its evidence back.
    timeout: The seconds that each step may take.
    evidence: The folder for the evidence, if not the wheelhouse's own.
    """
    url = testing.get("url")
    if url and testing.get("only"):
        raise BadInput("--url tests only a server, and takes no --only", "Leave one of them out.")
    if venv and (url or python):
        raise BadInput("--venv goes with neither --url nor --python", "Leave one of them out.")
    if url and (testing.get("serve_args") or testing.get("serve_env")):
        raise BadInput("--serve-arg and --serve-env cannot reach the server at --url", "Start that server with them.")
    if url and not url.startswith(("http://", "https://")):
        raise BadInput(f"--url {url} is not an HTTP address", "Write it as http://127.0.0.1:8000.")
    arguments.check_python(python)
    reporter = arguments.or_silent(_reporter)
    loaded = arguments.load_recipes(reporter, recipes, shipped_recipes=shipped_recipes)
    options = read_options(loaded, testing, SmokeKeywords)
    job = SmokeJob(
        recipes=loaded,
        options=options,
        folder=user_path(wheelhouse),
        uses_wheels=not venv and (options.bench or not url),
        venv=_venv_folder(venv, is_remote=ssh is not None),
        python=python,
        evidence_folder=user_path(evidence) if evidence else None,
    )
    tested, file = run_job(reporter, job, smoke_here if ssh is None else functools.partial(smoke_over_ssh, ssh))
    verdict = wheelhouse_verdict(reporter, job.folder, tested)
    warnings = tuple(map(conceal, reporter.warnings))
    return SmokeResult(
        arguments.by_name(tested.levels), arguments.by_name(verdict), tested, file and file.absolute(), warnings
    )


def _venv_folder(venv: StrPath | None, *, is_remote: bool) -> Path | None:
    if not venv:
        return None
    if is_remote:  # commands there start in the home folder
        return Path(str(venv).removeprefix("~/"))
    return user_path(venv).resolve()


@dataclass(frozen=True)
class RunResult:
    exit_code: int
    """Negative if a signal ended the command."""
    chips: str


@explaining_errors()
def run(
    command: OneOrMore[StrPath],
    wheelhouse: StrPath = "wheelhouse",
    *,
    mock: bool = False,
    simulate: bool = False,
    simulator: StrPath | None = None,
    mesh: str | None = None,
) -> RunResult:
    """Run a program and its arguments in the installed set, with this process's folder, streams and variables.

    mock, simulate, simulator: On a mock, on the simulator that ttnn names, or on this library. Otherwise on the card.
    mesh: A name such as "P300", or a shape such as "1x2".
    """
    from tt_wheels.tenstorrent.running import prepared  # other sets need not import it

    typed: list[StrPath] = as_list(command)
    words = [os.fspath(word) for word in typed]
    reporter = arguments.or_silent(None)
    with prepared(reporter, words, user_path(wheelhouse), mesh, simulator, mock=mock, simulate=simulate) as ready:
        return RunResult(subprocess.call(words, env=ready.env, pass_fds=[ready.lock]), ready.chips)


@dataclass(frozen=True)
class VerifyResult:
    problems: Sequence[str]
    """Empty if all is well."""
    complete: bool
    missing: Sequence[str]
    levels: Levels
    evidence_not_counted: int
    warnings: Sequence[str]


@explaining_errors()
def verify(
    wheelhouse: StrPath = "wheelhouse",
    *,
    rebuild: bool = False,
    recipes: OneOrMore[StrPath] = (),
    _reporter: Reporter | None = None,
) -> VerifyResult:
    """Check a wheelhouse against its manifest and its evidence. With `rebuild`, build each wheel again and compare."""
    from tt_wheels.build.rebuild import verify_wheelhouse  # slow to import, and `smoke` has no use for it

    reporter = arguments.or_silent(_reporter)
    loaded = arguments.load_recipes(reporter, recipes)
    found = verify_wheelhouse(user_path(wheelhouse), loaded, reporter, rebuilding=rebuild)
    return VerifyResult(
        problems=found.problems,
        complete=found.complete,
        missing=found.missing,
        levels=arguments.by_name(found.levels),
        evidence_not_counted=found.evidence_not_counted,
        warnings=tuple(map(conceal, reporter.warnings)),
    )


@dataclass(frozen=True)
class RepairResult:
    path: Path
    vendored: Sequence[Vendored]
    dropped: Sequence[str]
    warnings: Sequence[str]


@explaining_errors()
def repair(
    wheel: StrPath,
    out_dir: StrPath,
    *,
    exclude: OneOrMore[str] = (),
    lib_dirs: OneOrMore[StrPath] = (),
    add_libs: OneOrMore[str] = (),
    plat: str = "auto",
    only_plat: bool = False,
    disable_isa_ext_check: bool = False,
    slim: bool = False,
    epoch: int = EARLIEST,
) -> RepairResult:
    """Make a Linux wheel portable, and write the result into `out_dir`.

    exclude: Globs of the libraries that are left to the host.
    lib_dirs, add_libs: Folders to search first; libraries to ship that only dlopen names.
    plat, only_plat: The platform to meet, and whether to add no better tag.
    disable_isa_ext_check: Tag files that are marked for a newer CPU all the same.
    slim, epoch: Drop duplicate libraries, symbols and debug sections; the date of the members.
    """
    typed: list[StrPath] = as_list(lib_dirs)
    folders = [user_path(folder) for folder in typed]
    options = Options(plat, only_plat, as_list(exclude), folders, as_list(add_libs), disable_isa_ext_check)
    batch = Batch([user_path(wheel)], user_path(out_dir), options, slim=slim, epoch=epoch, only_explain=False)
    (outcome,) = batch.run()
    if outcome.error:
        raise outcome.error
    assert outcome.file
    return RepairResult(
        outcome.file.absolute(), tuple(outcome.vendored), tuple(outcome.dropped), tuple(outcome.warnings)
    )
