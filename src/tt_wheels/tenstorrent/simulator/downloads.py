"""Download the simulator and the SFPI that a ttnn names. Each is checked by its hash, and kept."""

import contextlib
import json
import platform
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import Error
from tt_wheels.network.download import download
from tt_wheels.recipe.named import shell_variables
from tt_wheels.smoke.environment import kept
from tt_wheels.smoke.request import TryAgain
from tt_wheels.system.environment import pasted_key
from tt_wheels.system.files import digest_of, sha256_of, write_whole
from tt_wheels.system.process import Runner
from tt_wheels.tenstorrent import sfpi

PIN_IN_THE_WHEEL = "ttnn/tt_metal/tt-llk/tests/ttsim-version"
TAG_IN_THE_CHECKOUT = "https://raw.githubusercontent.com/tenstorrent/tt-metal/{ref}/tt_metal/ttsim-version"
RELEASE_API = "https://api.github.com/repos/tenstorrent/ttsim/releases/tags/{tag}"
REPOSITORY = "https://github.com/tenstorrent/ttsim"
_OWN_LIBRARY = "name a library with --simulator FILE"
_OWN_SFPI = "build with `--with tt-sfpi --source tt-sfpi=FILE`"


@dataclass(frozen=True)
class NamedLibrary:
    version: str
    url: str
    sha256: str


@contextlib.contextmanager
def _or_not_run(what: str, fix: str) -> Iterator[None]:
    """Turn a failed download, which is no fault of the wheels, into a check that was not run."""
    try:
        yield
    except (Error, OSError) as error:
        raise TryAgain(f"{what} cannot be downloaded ({error}); try again, or {fix}") from None


def _file_name(chip: str) -> str:
    if platform.machine() == "x86_64":
        return f"libttsim_{chip}.so"
    return f"libttsim_{chip}_{platform.machine()}.so"


def _text_at(runner: Runner, url: str, scratch: Path, token: str | None = None) -> str:
    download(runner, url, scratch / "answer", {}, token)
    return (scratch / "answer").read_text(errors="replace").strip()


def _release_from_github(runner: Runner, tag: str, scratch: Path) -> str:
    """Without a token, all who share an address share GitHub's limit, as the runners of GitHub Actions do."""
    token = pasted_key("GH_TOKEN") or pasted_key("GITHUB_TOKEN")
    fix = "check the token in GH_TOKEN or GITHUB_TOKEN" if token else "set GH_TOKEN to any GitHub token"
    with _or_not_run(f"the hash of the simulator {tag}", f"{fix}, or {_OWN_LIBRARY}"):
        return _text_at(runner, RELEASE_API.format(tag=tag), scratch, token)


def _digest_in(release: str, name: str) -> str | None:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        digests = {asset["name"]: asset["digest"] for asset in json.loads(release)["assets"]}
        found = re.fullmatch(r"sha256:([0-9a-f]{64})", digests[name])
        if found:
            return found[1]
    return None


def _tag_in_checkout(runner: Runner, ref: str, scratch: Path) -> str:
    with _or_not_run(f"the name of the simulator for tt-metal {ref}", _OWN_LIBRARY):
        tag = _text_at(runner, TAG_IN_THE_CHECKOUT.format(ref=ref), scratch)
    if not re.fullmatch(r"v[\w.-]+", tag):
        raise TryAgain(f"tt_metal/ttsim-version of tt-metal {ref} holds no tag; {_OWN_LIBRARY}")
    return tag


def named_release(runner: Runner, site_packages: Path, ref: str, suffix: str, folder: Path) -> NamedLibrary:
    """Return the simulator that this ttnn names. `ref` is ttnn's tag or commit, and `suffix` is such as "bh_x2".

    From ttnn 0.80 on, only the checkout names it. GitHub gives each hash that the wheel does not.
    """
    name = _file_name(suffix)
    pin = {}
    if (site_packages / PIN_IN_THE_WHEEL).is_file():
        pin = shell_variables((site_packages / PIN_IN_THE_WHEEL).read_bytes())
    remembered = folder / f"{digest_of([ref, name, pin])[:16]}.json"
    with contextlib.suppress(OSError, ValueError, TypeError):
        return NamedLibrary(**json.loads(remembered.read_text()))
    tag = f"v{pin['ttsim_version']}" if "ttsim_version" in pin else _tag_in_checkout(runner, ref, folder)
    sha256 = pin.get(name.removeprefix("lib").replace(".", "_") + "_hash")
    if not sha256:
        sha256 = _digest_in(_release_from_github(runner, tag, folder), name)
    if not sha256:
        raise TryAgain(f"the simulator's release {tag} has no {name} with a hash; {_OWN_LIBRARY}")
    url = f"{pin.get('ttsim_repo', REPOSITORY)}/releases/download/{tag}/{name}"
    release = NamedLibrary(tag.removeprefix("v"), url, sha256)
    write_whole(remembered, json.dumps(vars(release)))
    return release


def library(runner: Runner, release: NamedLibrary, folder: Path) -> Path:
    file = folder / f"{digest_of(release.sha256)[:16]}.so"
    if not file.is_file() or sha256_of(file) != release.sha256:
        with _or_not_run(f"the simulator {release.version}", _OWN_LIBRARY):
            download(runner, release.url, file, {"sha256": release.sha256})
    return file


def compiler(runner: Runner, needed: sfpi.Needed | None, folder: Path) -> Path:
    """Return the folder of the SFPI that ttnn names, unpacked under `folder`."""
    from tt_wheels.source.unpack import unpack  # slow to import, and most smoke tests download nothing

    sha256 = needed and needed.sha256_of(sfpi.ARCHIVE)
    if not needed or not sha256:
        raise TryAgain(f"this ttnn names no archive of SFPI for {platform.machine()}; {_OWN_SFPI}")
    entry = folder / digest_of(sha256)[:16]
    files = kept.sealed_files(entry)
    kept.keep_newest(folder)
    if not any(files.iterdir()):
        archive = entry / "sfpi.txz"
        with _or_not_run(f"SFPI {needed.version}", _OWN_SFPI):
            download(runner, needed.url_of(sfpi.ARCHIVE), archive, {"sha256": sha256})
            unpack(archive, files)
        archive.unlink()
        kept.seal(entry)
    return files / "sfpi"
