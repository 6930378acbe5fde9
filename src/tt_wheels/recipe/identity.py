"""Tell one folder of checks from another, without putting its path into the evidence."""

import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from tt_wheels.system import git
from tt_wheels.system.files import digest_of, hashes_behind_links


def _identities(folder: Path) -> list[str]:
    # A fix keeps the path, a move keeps the contents, and a clone with a fix keeps the place in the repository.
    facts: list[object] = [str(folder.resolve()), hashes_behind_links(folder)]
    first_commits = shutil.which("git") and git.ask(folder, "rev-list", "--max-parents=0", "HEAD")
    if first_commits:
        facts.append([first_commits, git.ask(folder, "rev-parse", "--show-prefix")])
    return [digest_of(fact) for fact in facts]


def folder_identities(folders: Sequence[Path]) -> list[list[str]]:
    """Return some digests for each folder. A folder of another run is the same folder if it shares one of them."""
    found = [_identities(folder) for folder in folders]
    counts = Counter(identity for identities in found for identity in identities)
    distinct = []
    for path, *others in found:
        # What two of these folders share cannot tell them apart.
        distinct.append([path, *(identity for identity in others if counts[identity] == 1)])
    return distinct
