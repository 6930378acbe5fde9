"""`tt-wheels smoke --ssh`: run a job on another machine, and bring back its evidence and its logs."""

import contextlib
import importlib.metadata
import sys
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from pydantic import TypeAdapter

import tt_wheels
from tt_wheels.errors import BadInput, Error, Failed, MissingOnHost
from tt_wheels.network.pylock import files_of
from tt_wheels.network.uv import uv, uv_from_cache
from tt_wheels.recipe import shipped
from tt_wheels.recipe.folders import CHECKS
from tt_wheels.records import Evidence
from tt_wheels.smoke.request import API_KEY_VARIABLE
from tt_wheels.smoke.run import Interrupted, SmokeJob, run_job
from tt_wheels.smoke.ssh import connection
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.system.cache.store import scratch_folder
from tt_wheels.system.environment import inherited
from tt_wheels.system.files import readable_size
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse import evidence
from tt_wheels.wheelhouse.folder import Wheelhouse, wheels_by_name
from tt_wheels.wheelhouse.lock.files import DEPENDENCIES, PYLOCK
from tt_wheels.wheelhouse.manifest import MANIFEST

FAR_END_FLAG = "--job-from-ssh"
_LIBRARIES = "libraries"
_WHEELHOUSE = "wheelhouse"


@dataclass(frozen=True)
class _Upload:
    """A folder of links to the files that are sent, laid out as on the other machine."""

    here: Path
    there: Path

    def add(self, path: Path, name: str) -> Path:
        """Add a file or a folder, and return its path on the other machine."""
        link = self.here / name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(path.resolve())
        return self.there / name


def _wheelhouse_files(folder: Path) -> list[Path]:
    """Return the files that a smoke test reads. No other file of the folder is sent."""
    files = list(wheels_by_name(folder).values())
    for name in (MANIFEST, PYLOCK, DEPENDENCIES):
        if (folder / name).exists():
            files.append(folder / name)
    return files


def _warn_of_local_paths(reporter: Reporter, lock: Path, host: str) -> None:
    outside = []
    with contextlib.suppress(OSError, ValueError):  # a damaged lock is for the test to report
        for file in files_of(*tomllib.loads(lock.read_text()).get("packages", [])):
            if file.get("path", "").startswith(("/", "..")):
                outside.append(file["path"])
    if outside:
        reporter.warn(
            f"the lock names files outside the wheelhouse, such as {outside[0]}, which are not sent; "
            f"unless {host} has them too, build with --with-dependencies"
        )


def _pack(job: SmokeJob, files: list[Path], upload: _Upload) -> SmokeJob:
    """Add the job's files to the upload, and return the job as the other machine must see it."""
    for file in files:
        upload.add(file, f"{_WHEELHOUSE}/{file.name}")

    check_folders = []
    for number, folder in enumerate(job.recipes.check_folders):
        check_folders.append(upload.add(folder, f"own/{number}/{CHECKS}"))
    # A smoke test needs no source, and the URL of one may hold a password.
    recipes = replace(job.recipes, sources={}, sets={}, models={}, patch_files={}, files={}, own_keys={}, warnings=[])

    sent = {}
    for name, option in job.options:
        if isinstance(option, Path):
            sent[name] = upload.add(option, f"{name}/{option.name}")
    return replace(
        job,
        recipes=replace(recipes, check_folders=check_folders),
        options=job.options.model_copy(update=sent),
        folder=upload.there / _WHEELHOUSE,
    )


def _keys_for(options: SmokeOptions) -> dict[str, str]:
    """Return the one secret variable that this test can need, if any."""
    if options.url:
        return inherited(API_KEY_VARIABLE)
    if options.serve:
        return inherited("HF_TOKEN")
    return {}


def _stopped(host: str, code: int, logs: Path) -> Error:
    """Return an error with the far end's exit code. The far end has already shown the cause."""
    message = f"the smoke test on {host} stopped before it had a result (exit code {code})"
    error: Error = Failed(message)
    for kind in (BadInput, MissingOnHost):
        if code == kind.exit_code:
            error = kind(message)
    error.log = logs
    return error


def _run_there(reporter: Reporter, remote: connection.Remote, job: SmokeJob, files: list[Path]) -> Evidence:
    with scratch_folder() as scratch:
        upload = _Upload(scratch / "upload", remote.inbox)
        with reporter.step(f"pack tt-wheels for Python {remote.target.python} on {remote.target.cpu}") as runner:
            make_portable(runner, remote.target, upload.here / _LIBRARIES, scratch)
        job = _pack(job, files, upload)
        with reporter.step(f"copy to {remote.host}") as runner:
            sent = remote.send(runner, upload.here)
        reporter.note(f"  sent {readable_size(sent)}")

    code = remote.run_python(
        ["-m", "tt_wheels", "smoke", FAR_END_FLAG],
        libraries=upload.there / _LIBRARIES,
        stdin=TypeAdapter(SmokeJob).dump_json(replace(job, evidence_folder=remote.outbox)).decode(),
        env=_keys_for(job.options),
    )
    fetched = reporter.logs / "remote"
    with reporter.step(f"fetch the results from {remote.host}") as runner:
        remote.fetch(runner, fetched)
    results = list(evidence.stored(fetched).values())
    if code is None:
        raise Interrupted(results[0]) if results else KeyboardInterrupt
    if code != 0 or not results:
        raise _stopped(remote.host, code, fetched)
    return results[0]


def smoke_over_ssh(host: str, reporter: Reporter, job: SmokeJob, wheelhouse: Wheelhouse | None) -> Evidence:
    """Do as `smoke_here` does, on `host`. The job's venv and URL are as that machine sees them."""
    files = []
    python = job.recipes.python
    if wheelhouse:
        files = _wheelhouse_files(wheelhouse.folder)
        manifest = wheelhouse.manifest()
        if manifest:
            python = manifest.python
            _warn_of_local_paths(reporter, wheelhouse.folder / PYLOCK, host)
    with connection.connected(host, job.python or python, reporter) as remote:
        return _run_there(reporter, remote, job, files)


def run_at_far_end(reporter: Reporter, text: bytes) -> None:
    """Run the job on the other machine. The logs go beside the evidence, to be fetched with it."""
    job = TypeAdapter(SmokeJob).validate_json(text)
    if job.venv:
        job = replace(job, venv=job.venv.resolve())
    reporter.logs = job.evidence_folder or reporter.logs
    run_job(reporter, job)


_NOT_FOR_SMOKE = ("build", "jinja2", "libcst", "patchelf", "rich")


def _requirements() -> list[str]:
    """Return the libraries that `smoke` needs. uv skips those of the extras by their markers."""
    lines = importlib.metadata.requires("tt-wheels") or []
    return [line for line in lines if Requirement(line).name not in _NOT_FOR_SMOKE]


def _installed_versions() -> list[str]:
    versions: dict[str, str] = {}
    for distribution in importlib.metadata.distributions():
        versions.setdefault(distribution.name, distribution.version)  # the first is the one that is imported
    return [f"{name}=={version}" for name, version in versions.items()]


def _install_libraries(runner: Runner, target: Target, folder: Path, scratch: Path) -> None:
    """Install the libraries at this machine's versions, for the other machine's Python and CPU."""
    (scratch / "requirements.txt").write_text("\n".join(_requirements()))
    (scratch / "constraints.txt").write_text("\n".join(_installed_versions()))
    command = ["pip", "install", "--requirements=requirements.txt", "--constraints=constraints.txt"]
    command += [f"--target={folder}", "--only-binary=:all:", f"--python={sys.executable}"]
    command += [f"--python-version={target.python}", f"--python-platform={target.cpu}-manylinux_2_28"]
    if not uv_from_cache(runner, *command, cwd=scratch).ok:
        uv(runner, *command, cwd=scratch)


def make_portable(runner: Runner, target: Target, folder: Path, scratch: Path) -> None:
    """Fill `folder`, to be put on the other Python's path. Our own files are links."""
    _install_libraries(runner, target, folder, scratch)
    package = folder / "tt_wheels"
    (package / "data").mkdir(parents=True)
    (package / "data/recipes").symlink_to(shipped.RECIPES)
    for path in Path(tt_wheels.__file__).parent.iterdir():
        if path.name != "data":
            (package / path.name).symlink_to(path)
