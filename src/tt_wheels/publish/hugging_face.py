"""Publish to Hugging Face, in one commit that changes only our own files."""

from __future__ import annotations

import importlib.util
import posixpath
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from tt_wheels.errors import BadInput, Failed, MissingOnHost
from tt_wheels.publish.page import ReleasePage
from tt_wheels.publish.place import Place
from tt_wheels.publish.site import write_site
from tt_wheels.system.files import files_under
from tt_wheels.system.redact import redact
from tt_wheels.system.reporter import Reporter
from tt_wheels.wheelhouse.manifest import MANIFEST, Manifest

if TYPE_CHECKING:
    from huggingface_hub import CommitOperation, HfApi

HUB_FOLDER = "wheels"
_FRONT_PAGE = "README.md"
_OUR_PAGE = f"{HUB_FOLDER}/README.md"
_TAGS = "---\ntags:\n- wheels\n---\n\n"
_INTRODUCTION = f"The files are in `{HUB_FOLDER}/`.\n\n".encode()

Reader = Callable[[str], bytes | None]
"""Returns a file of the repository, or None if it is missing."""


def _new_front_page(read: Reader, page: bytes, reporter: Reporter) -> bytes | None:
    """Return the front page with our text refreshed and the user's kept, or None if it stays as it is."""
    front = read(_FRONT_PAGE)
    if front is None:
        return _TAGS.encode() + _INTRODUCTION + page
    earlier_page = read(_OUR_PAGE)
    if earlier_page and earlier_page in front:
        return front.replace(earlier_page, page)
    if _INTRODUCTION in front:
        reporter.warn(
            f"the repository's {_FRONT_PAGE} differs from the last published page, so it is kept, and it may "
            "describe earlier wheels. To get a new page, delete it there and publish again"
        )
    return None


def _uploads(page: bytes, site: Path, read: Reader, reporter: Reporter) -> dict[str, Path | bytes]:
    uploads: dict[str, Path | bytes] = {}
    for name in files_under(site):
        if not name.startswith("."):
            uploads[f"{HUB_FOLDER}/{name}"] = site / name
    uploads[_OUR_PAGE] = page
    front_page = _new_front_page(read, page, reporter)
    if front_page:
        uploads[_FRONT_PAGE] = front_page
    return uploads


def _published_earlier(read: Reader) -> set[str]:
    """Return the files that the repository's manifest lists."""
    text = read(f"{HUB_FOLDER}/{MANIFEST}")
    if text is None:
        return set()
    return {f"{HUB_FOLDER}/{name}" for name in Manifest.model_validate_json(text).hashes}


def _operations(api: HfApi, page: bytes, site: Path, repository: str, reporter: Reporter) -> list[CommitOperation]:
    from huggingface_hub import CommitOperationAdd, CommitOperationDelete

    present = set(api.list_repo_files(repository))

    def read(name: str) -> bytes | None:
        if name not in present:
            return None
        return Path(api.hf_hub_download(repository, name, cache_dir=site / ".earlier")).read_bytes()

    uploads = _uploads(page, site, read, reporter)
    ours = _published_earlier(read)
    operations: list[CommitOperation] = []
    for name, content in uploads.items():
        operations.append(CommitOperationAdd(name, content))
    foreign = []
    for name in sorted(present - uploads.keys()):
        if name in ours:
            operations.append(CommitOperationDelete(name))
        elif posixpath.dirname(name) == HUB_FOLDER and name.endswith(".whl"):
            foreign.append(name)
    if foreign:
        raise BadInput(
            f"{repository} holds wheels that tt-wheels did not publish: {', '.join(foreign)}",
            "Delete them there: given two wheels of a project, tools pick one without a warning.",
        )
    return operations


def check_ready() -> None:
    if not importlib.util.find_spec("huggingface_hub"):
        raise MissingOnHost("huggingface_hub is not installed", "--hf needs it: run `pip install huggingface-hub`.")


def _create_repository(api: HfApi, repository: str, *, private: bool) -> None:
    if not private:
        api.create_repo(repository, exist_ok=True)
        return
    api.create_repo(repository, exist_ok=True, private=True)
    if not api.repo_info(repository).private:  # the hub ignores `private` for a repository that exists
        raise BadInput(
            f"{repository} exists and is public, so nothing was sent",
            "Make it private in its settings on the hub, or leave out --private.",
        )


def to_hub(release: ReleasePage, site: Path, repository: str, reporter: Reporter, *, private: bool) -> str:
    """Publish, and return the commit's URL. `site` is a folder to work in. After a failure it can be run again."""
    import huggingface_hub

    api = huggingface_hub.HfApi()
    url = f"{api.endpoint}/{repository}/resolve/main/{HUB_FOLDER}"
    place = Place(url, has_index=False, login="For a private repository, set HF_TOKEN first.")
    write_site(release, site, place, reporter)
    page = release.render("release.md", place).encode()
    stack = release.manifest.wheels[-1]
    message = f"Publish {stack.name} {stack.version}"
    try:
        _create_repository(api, repository, private=private)
        operations = _operations(api, page, site, repository, reporter)
        return str(api.create_commit(repository, operations, commit_message=message).commit_url)
    except BadInput:
        raise
    except Exception as error:  # the client raises its own, its HTTP library's and Xet's
        raise Failed(
            redact(f"publishing to {repository} failed: {error}"),
            "Check `hf auth whoami`, and run it again.",
        ) from None
