"""Virtual environments and resolving, through uv."""

import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import tomli_w
from uv import find_uv_bin

from tt_wheels.errors import Error, Unreachable
from tt_wheels.network import access
from tt_wheels.network.settings import Settings, load_settings
from tt_wheels.system import owned
from tt_wheels.system.process import Command, Process, Runner

# uv has one exit code for all of these, so only its words tell them apart.
_BAD_CERTIFICATE = re.compile(r"(?:invalid peer certificate|received fatal alert|received corrupt message).*")
_BAD_LOGIN = re.compile(r"401 Unauthorized|403 Forbidden|Missing credentials|(?i:proxy auth\w+ required)")
_OFFLINE = re.compile(
    r"error sending request|dns error|tcp connect error|network was disabled|connectivity is disabled"
)
_SERVER = re.compile(r"https?://([^/\s)`]+)")
_YANKED = re.compile(r"^warning: (.+ is yanked.*)", re.MULTILINE)
# Each of these would point uv at the caller's own Python packages.
_DROPPED = ("VIRTUAL_ENV", "PYTHONPATH", "PYTHONHOME")


def as_file_argument(location: str | Path) -> str:
    """Return a file's path as a URL, since uv splits a list of constraints files at spaces."""
    if "://" in str(location):
        return str(location)
    return Path(location).absolute().as_uri()


def _environment(settings: Settings) -> dict[str, str]:
    env = {name: value for name, value in settings.env.items() if name not in _DROPPED}
    env["UV_NO_WRAP"] = "1"
    if env.get("UV_LINK_MODE") not in ("copy", "clone"):  # with `symlink`, a venv's files would be outside it
        env["UV_LINK_MODE"] = "hardlink"
    env.pop("SSL_CERT_DIR", None)  # the bundle holds its certificates
    build_constraints = settings.build_constraints.files()
    if build_constraints:  # they also bound the builds that uv starts itself, for a dependency that has no wheel
        env["UV_BUILD_CONSTRAINT"] = " ".join(map(as_file_argument, build_constraints))
    return env


def _run(runner: Runner, arguments: Command, cwd: Path | None, settings: Settings) -> Process:
    """Run uv with a uv.toml of our own, so that it reads none of the user's."""
    env = _environment(settings)
    with access.certificate_bundle(settings) as bundle, tempfile.NamedTemporaryFile(suffix="-uv.toml") as config:
        tomli_w.dump(settings.config, config)
        config.flush()
        env["UV_CONFIG_FILE"] = config.name
        env["SSL_CERT_FILE"] = bundle
        return runner.run([find_uv_bin(), "--color=never", *arguments], cwd=cwd, env=env, check=False)


def _network_error(output: str) -> Error | None:
    servers = _SERVER.findall(output) or ["a package index"]
    certificate = _BAD_CERTIFICATE.search(output)
    if certificate:
        return access.bad_certificate(servers[-1], certificate[0])
    login = _BAD_LOGIN.search(output)
    if login:
        return access.bad_login(servers[-1], login[0])
    if _OFFLINE.search(output):
        return Unreachable("a package index cannot be reached", "Check the network, and uv's or pip's settings.")
    return None


def _settings_to_install() -> Settings:
    """Return the settings without `no-binary`. It has shaped the lock, and would now refuse our own wheels."""
    return load_settings().allowing_wheels()


def uv_from_cache(runner: Runner, *arguments: str | Path, cwd: Path | None = None) -> Process:
    return _run(runner, ["--offline", *arguments], cwd, _settings_to_install())


def uv(
    runner: Runner,
    *arguments: str | Path,
    cwd: Path | None = None,
    check: bool = True,
    settings: Settings | None = None,
) -> Process:
    """Run uv. A failure of the network, a certificate or a login is raised even without `check`."""
    settings = settings or _settings_to_install()
    process = _run(runner, arguments, cwd, settings)
    if process.ok:
        return process
    error = _network_error(process.output)
    if isinstance(error, Unreachable):
        from_cache = _run(runner, ["--offline", *arguments], cwd, settings)
        if from_cache.ok:
            return from_cache
    if error:
        error.excerpt = process.tail
        raise error
    if check:
        raise process.failure()
    return process


def yanked_releases(process: Process) -> list[str]:
    """Return a sentence for each yanked release that a resolve has chosen."""
    return _YANKED.findall(process.output)


def make_venv(runner: Runner, python: Path, folder: Path) -> Path:
    owned.remove_tree(folder)  # uv refuses to clear a venv that is half made
    uv(runner, "venv", "--quiet", "--no-project", "--python", python, folder)
    return folder / "bin/python"


def resolve(
    runner: Runner,
    python: Path,
    requirements: Iterable[str],
    *options: str,
    cwd: Path | None = None,
    constraints: Sequence[str] = (),
    settings: Settings | None = None,
) -> Process:
    """Resolve to a PEP 751 lock on stdout, in which a relative path stays relative to `cwd`."""
    settings = settings or load_settings()
    with tempfile.TemporaryDirectory() as scratch:
        wanted = Path(scratch, "requirements.in")
        wanted.write_text("\n".join(requirements))
        bounds = Path(scratch, "constraints.in")
        bounds.write_text("\n".join(constraints))
        command: list[str | Path] = ["pip", "compile", "--no-header", "--format=pylock.toml", "--python", python]
        if constraints:
            command.append(f"--constraints={as_file_argument(bounds)}")
        for file in settings.constraints.files():
            command.append(f"--constraints={as_file_argument(file)}")
        for file in settings.excludes.files():
            command.append(f"--excludes={as_file_argument(file)}")
        # The lock is too long for a log.
        process = uv(Runner(), *command, *options, wanted, cwd=cwd, check=False, settings=settings)
    if process.ok:
        runner.write("uv resolved the requirements\n")
    else:
        runner.write(process.output + "\n")
    return process
