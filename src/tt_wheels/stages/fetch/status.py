"""Whether a checkout differs from its commit. `git status` looks at every file again, so its answer is kept."""

from collections.abc import Sequence
from pathlib import Path

from tt_wheels.host import git
from tt_wheels.host.cache import StageCache
from tt_wheels.host.process import Runner
from tt_wheels.stages.fetch.listing import Listing
from tt_wheels.stages.fetch.stamps import stamp_of


def _what_git_knows(repository: Path) -> list[str | None]:
    """The commit, the settings and the index. git never edits an index: it writes a new file."""
    known = [git.ask(repository, "rev-parse", "HEAD"), git.ask(repository, "config", "--list")]
    index = git.ask(repository, "rev-parse", "--git-path", "index")
    if index and (repository / index).exists():
        known.append(stamp_of((repository / index).stat()).hex())
    return known


def is_dirty(cache: StageCache, listing: Listing, paths: Sequence[str], all_stamps: str | None) -> bool:
    """`all_stamps` is from the ledger. Without it, git is asked."""
    if listing.has_untracked:
        return True

    def ask_git(_: Path | None = None) -> bool:
        status = git.git(Runner(), listing.folder, "status", "--porcelain", "--untracked-files=no", "--", *paths)
        return bool(status.stdout)

    if not all_stamps:
        return ask_git()
    repositories = {str(folder): _what_git_knows(folder) for folder in listing.repositories}
    inputs = {"files": all_stamps, "paths": paths, "repositories": repositories}
    return cache.get_or_make("status", inputs, bool, ask_git).record
