"""Resolve a set's dependencies. The result is cached until a requirement or a setting changes."""

import contextlib
import json
import tempfile
import tomllib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from email.parser import BytesHeaderParser
from pathlib import Path
from urllib.parse import urlsplit

import tomli_w
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from tt_wheels.errors import MissingOnHost
from tt_wheels.network import pylock
from tt_wheels.network.download import download, local_path
from tt_wheels.network.pylock import File, Lock, Package, files_of
from tt_wheels.network.settings import load_settings, resolver_inputs
from tt_wheels.network.uv import resolve, yanked_releases
from tt_wheels.system.cache.keys import code_digest, unkeyed
from tt_wheels.system.cache.store import StepCache, scratch_folder
from tt_wheels.system.files import sha256_of
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target, find_python
from tt_wheels.system.redact import redact_values
from tt_wheels.wheel.reader import read_metadata, write_shell
from tt_wheels.wheelhouse.lock import urls
from tt_wheels.wheelhouse.lock.files import LockOptions
from tt_wheels.wheelhouse.lock.gather import gather

RESOLVED = "resolved.toml"


@dataclass(frozen=True)
class ResolutionRequest:
    requirements: dict[str, object]
    """For each wheel, the parts of its metadata that decide the third-party packages."""
    options: LockOptions
    python: str
    settings: dict[str, str]
    code: str
    wheels: Sequence[Path] = unkeyed("only their metadata is read, and the lock gets their hashes later")


@dataclass(frozen=True)
class Resolution:
    private_indexes: list[str]
    warnings: list[str]
    local_files: dict[str, str]
    """The state of each file that came from a local folder, where it can be replaced under its name."""
    urls: dict[str, str]
    """The URL of each package that is required as `NAME @ URL`."""


def _state_of(path: str) -> str:
    try:
        status = Path(path).stat()
    except OSError:
        return "missing"
    return f"{status.st_size} {status.st_mtime_ns}"


def changed_files(resolution: Resolution) -> list[str]:
    return [path for path, state in resolution.local_files.items() if _state_of(path) != state]


def _without_satisfied_bound(line: str, ours: dict[str, Version]) -> str:
    """Return the requirement without its bound, if one of our wheels satisfies it. It then affects no choice."""
    requirement = Requirement(line)
    version = ours.get(canonicalize_name(requirement.name))
    if version and not requirement.url and requirement.specifier.contains(version, prereleases=True):
        return f"{requirement.name}{sorted(requirement.extras)}; {requirement.marker}"
    return line


def request_for(wheels: Sequence[Path], options: LockOptions) -> ResolutionRequest:
    """Return the request. It leaves out a wheel's code and local version, which change no third-party package."""
    settings = resolver_inputs()
    users_bounds = json.dumps([asdict(options), settings])
    requirements: dict[str, object] = {}
    ours: dict[str, Version] = {}
    for wheel in wheels:
        name, version, _, _ = parse_wheel_filename(wheel.name)
        ours[name] = version
    for wheel in wheels:
        name, version, _, tags = parse_wheel_filename(wheel.name)
        headers = BytesHeaderParser().parsebytes(read_metadata(wheel))
        deciding_version = version.public
        if str(version) in users_bounds:
            deciding_version = str(version)
        requirements[name] = {
            "version": deciding_version,
            "tags": sorted(map(str, tags)),
            "python": headers["Requires-Python"],
            "extras": headers.get_all("Provides-Extra"),
            "requires": [_without_satisfied_bound(line, ours) for line in headers.get_all("Requires-Dist", [])],
        }
    return ResolutionRequest(
        requirements, options, find_python(options.target).version, settings, code_digest(), wheels
    )


def _source_trees(lock: Lock) -> list[File]:
    return list(filter(None, map(pylock.source_tree_of, lock["packages"])))


def _local_versions_in(output: str, wheels: dict[str, Path]) -> list[str]:
    """Give our version of each wheel that was asked for by a local version, since ours ends in a digest."""
    sentences = []
    for wheel in wheels.values():
        name, version, _, _ = parse_wheel_filename(wheel.name)
        if f"{name}=={version.public}+" in output:
            sentences.append(f"The set has {name} {version}.")
    return sentences


def _run_resolver(runner: Runner, wheels: dict[str, Path], options: LockOptions) -> tuple[Lock, list[str]]:
    """Return the lock and its warnings. `wheels` maps a path in the wheelhouse to where the wheel is now."""
    # uv unpacks each local wheel into its cache to resolve it, so it is shown only their metadata.
    with tempfile.TemporaryDirectory() as scratch:
        metadata_only = Path(scratch).resolve()
        for name, wheel in wheels.items():
            write_shell(wheel, metadata_only / name)
        requirements = [f"./{name}" for name in wheels]
        python = find_python(options.target)
        flags = [f"--python-version={python.version}", *options.resolver_flags]
        process = resolve(
            runner, python.executable, requirements, *flags, cwd=metadata_only, constraints=options.constraints
        )
    if not process.ok:
        next_step = "The wheels do not install together; an [[edit]] in a recipe can change a bound."
        raise process.failure(" ".join([next_step, *_local_versions_in(process.output, wheels)]))
    lock = tomllib.loads(process.stdout)
    lock["requires-python"] = f"=={options.target.python}.*"
    for tree in _source_trees(lock):
        if "path" in tree:
            tree["path"] = str((metadata_only / tree["path"]).resolve())
    for file in files_of(*lock["packages"]):
        if "path" in file:
            path = (metadata_only / file["path"]).resolve()
            if path.is_relative_to(metadata_only):  # only our own files move with the wheelhouse
                path = path.relative_to(metadata_only)
            file["path"] = str(path)
        elif "sha256" in pylock.hashes_of(file):  # an index states it, and one on disk may hold gigabytes
            continue
        on_disk = wheels.get(file.get("path", "")) or local_path(pylock.url_of(file))
        if on_disk:
            file["hashes"] = {"sha256": sha256_of(on_disk)}
    return lock, yanked_releases(process)


def _is_elsewhere_on_disk(file: File) -> bool:
    return str(file.get("url", file.get("path"))).startswith(("/", "file:"))


def _local_files(lock: Lock) -> dict[str, str]:
    states = {}
    for file in filter(_is_elsewhere_on_disk, files_of(*lock["packages"])):
        path = str(local_path(pylock.url_of(file)))
        states[path] = _state_of(path)
    for package in lock["packages"]:
        if "directory" in package:
            for name in ("pyproject.toml", "setup.cfg", "setup.py"):  # they hold the folder's own requirements
                path = f"{package['directory']['path']}/{name}"
                states[path] = _state_of(path)
    return states


def _use_index_urls(runner: Runner, target: Target, packages: list[Package]) -> None:
    """Point each file at the index, if that has the same bytes."""
    pins = [pylock.pin_of(package) for package in packages]
    settings = load_settings(with_folders=False)
    process = resolve(runner, find_python(target).executable, pins, "--no-deps", settings=settings)
    if not process.ok and len(packages) > 1:  # some are only in the folder
        _use_index_urls(runner, target, packages[::2])
        _use_index_urls(runner, target, packages[1::2])
    on_index = {}
    for file in files_of(*tomllib.loads(process.stdout).get("packages", [])):
        sha256 = pylock.hashes_of(file).get("sha256")
        if sha256 and "url" in file:
            on_index[sha256] = file["url"]
    for file in files_of(*packages):
        url = on_index.get(pylock.hashes_of(file).get("sha256", ""))
        if url:
            file.pop("path", None)
            file["url"] = url


def prefer_the_index(runner: Runner, target: Target, lock: Lock) -> None:
    """Replace local files in the lock by the index's. pip's settings often add a folder that other hosts lack."""
    local = []
    for package in lock["packages"]:
        if any(map(_is_elsewhere_on_disk, files_of(package))) and not pylock.direct_url(package):
            local.append(package)
    if local and not load_settings().no_index:
        with contextlib.suppress(MissingOnHost):  # the folder serves without the index
            _use_index_urls(runner, target, local)


def _add_sha256(runner: Runner, target: Target, package: Package) -> None:
    """Hash the file to install, and drop the other files without a sha256. Some indexes give md5, which pip refuses."""
    if all("sha256" in pylock.hashes_of(file) for file in files_of(package)):
        return
    best = pylock.best_file(package, target)
    if "sha256" not in pylock.hashes_of(best):
        with scratch_folder() as scratch:
            sha256 = download(runner, pylock.url_of(best), scratch / "file", pylock.hashes_of(best))
        best["hashes"] = {"sha256": sha256}
    if "wheels" in package:
        package["wheels"] = [wheel for wheel in package["wheels"] if "sha256" in pylock.hashes_of(wheel)]
    if "sdist" in package and "sha256" not in pylock.hashes_of(package["sdist"]):
        del package["sdist"]


def _private_indexes(lock: Lock) -> list[str]:
    """Return the lock's hosts and folders that come from the user's settings, which others may be unable to reach."""
    settings = load_settings()
    configured = {urlsplit(index.url).hostname for index in settings.indexes}
    found = set()
    for file in [*files_of(*lock["packages"]), *_source_trees(lock)]:
        host = urlsplit(file.get("url", "")).hostname
        if _is_elsewhere_on_disk(file):
            found.add("a local folder")
        elif host and (settings.default_index or host in configured):
            found.add(host)
    return sorted(found)


def resolve_set(cache: StepCache, runner: Runner, request: ResolutionRequest, out: Path) -> Resolution:
    """Write RESOLVED into `out`, and the dependencies' wheels if the options ask for them."""
    options = request.options
    target = options.target
    ours = {wheel.name: wheel for wheel in request.wheels}
    lock, warnings = _run_resolver(runner, ours, options)
    if not options.with_dependencies:
        prefer_the_index(runner, target, lock)
    local_files = _local_files(lock)
    direct_urls = urls.urls_for_pip(lock, request.wheels)
    if options.with_dependencies:
        urls.refuse_to_gather(direct_urls)
        others = [package for package in lock["packages"] if package.get("archive", {}).get("path") not in ours]
        gathered = gather(cache, runner, target, others, out)
        lock, _ = _run_resolver(runner, ours | gathered, replace(options, resolver_flags=["--no-index"]))
    for package in lock["packages"]:
        _add_sha256(runner, target, package)
    (out / RESOLVED).write_text(tomli_w.dumps(redact_values(lock)))
    return Resolution(_private_indexes(lock), warnings, local_files, direct_urls)
