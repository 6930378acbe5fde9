"""`api.audit`, `api.smoke` and `api.verify`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.calls import arguments
from tt_wheels.calls.arguments import Assignments, Levels, StrPath
from tt_wheels.calls.lists import OneOrMore, as_list
from tt_wheels.errors import BadInput
from tt_wheels.levels import Level
from tt_wheels.records import Evidence, Finding
from tt_wheels.smoke.job import SmokeJob, run_job
from tt_wheels.smoke.request import DEFAULT_TIMEOUT
from tt_wheels.smoke.run import wheelhouse_verdict
from tt_wheels.smoke.ssh.remote_test import smoke_over_ssh
from tt_wheels.system.causes import explaining_errors
from tt_wheels.system.files import user_path
from tt_wheels.system.redact import conceal
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse.audit_file import audit_file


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
    """Say whether a wheel is sound, and why not. Change nothing."""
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
    up_to: Level = "serve",
    require: OneOrMore[Level] = (),
    mesh: str | None = None,
    model: str | None = None,
    serve_args: OneOrMore[str] = (),
    serve_env: Assignments = (),
    simulate: bool = False,
    simulator: StrPath | None = None,
    serve: bool = False,
    bench: bool = False,
    shapes: StrPath | None = None,
    url: str | None = None,
    venv: StrPath | None = None,
    ssh: str | None = None,
    timeout: float = DEFAULT_TIMEOUT,
    evidence: StrPath | None = None,
    _reporter: Reporter | None = None,
) -> SmokeResult:
    """Install a folder of wheels in a fresh venv, and test it. The arguments are `smoke`'s options."""
    if venv and (url or python):
        raise BadInput("--venv goes with neither --url nor --python", "Leave one of them out.")
    if url and (serve_args or serve_env):
        raise BadInput("--serve-arg and --serve-env cannot reach the server at --url", "Start that server with them.")
    if url and not url.startswith(("http://", "https://")):
        raise BadInput(f"--url {url} is not an HTTP address", "Write it as http://127.0.0.1:8000.")
    arguments.check_python(python)
    reporter = arguments.or_silent(_reporter)
    loaded = arguments.load_recipes(reporter, recipes, shipped_recipes=shipped_recipes)
    options = arguments.smoke_options(
        loaded,
        up_to=up_to,
        require=require,
        mesh=mesh,
        model=model,
        serve_args=serve_args,
        serve_env=serve_env,
        simulate=simulate,
        simulator=simulator,
        serve=serve,
        bench=bench,
        shapes=shapes,
        url=url,
        timeout=timeout,
    )
    job = SmokeJob(
        recipes=loaded,
        options=options,
        folder=user_path(wheelhouse),
        uses_wheels=not venv and (bench or not url),
        venv=_venv_folder(venv, is_remote=ssh is not None),
        python=python,
        evidence_folder=user_path(evidence) if evidence else None,
    )
    if ssh is None:
        run, file = run_job(reporter, job)
    else:
        run, file = smoke_over_ssh(reporter, job, ssh)
    if file:
        file = file.absolute()
    verdict = wheelhouse_verdict(reporter, job.folder, run)
    warnings = tuple(map(conceal, reporter.warnings))
    return SmokeResult(arguments.by_name(run.levels), arguments.by_name(verdict), run, file, warnings)


def _venv_folder(venv: StrPath | None, *, is_remote: bool) -> Path | None:
    if not venv:
        return None
    if is_remote:  # commands there start in the home folder
        return Path(str(venv).removeprefix("~/"))
    return user_path(venv).resolve()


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
