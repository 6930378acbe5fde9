"""The commits between a good and a bad one, and which of them to try next."""

from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import BadInput
from tt_wheels.system import git
from tt_wheels.system.process import Runner


@dataclass(frozen=True)
class Commit:
    sha: str
    subject: str

    def __str__(self) -> str:
        return f"{self.sha[:12]} ({self.subject})"


def find_commit(repository: Path, ref: str, shown: str) -> Commit:
    line = git.ask(
        repository, "log", "-1", "--no-show-signature", "--format=%H %s", "--end-of-options", f"{ref}^{{commit}}", "--"
    )
    if not line:
        raise BadInput(f"{shown} has no commit {ref}", "Name a commit, a tag or a branch.")
    sha, _, subject = line.partition(" ")
    return Commit(sha, subject)


def merge_bases(repository: Path, good: Commit, bad: Commit) -> list[str]:
    """Return the commits that must pass for the fault to lie on the way to `bad`. For an ancestor, that is `good`."""
    bases = (git.ask(repository, "merge-base", "--all", good.sha, bad.sha) or "").split()
    if not bases:
        raise BadInput(
            f"{good} and {bad} have no commit in common", "Name commits of one history, and fetch all of it."
        )
    if bad.sha in bases:
        raise BadInput(f"{bad} does not come after {good}", "Name the older, good commit first.")
    return bases


class Suspects:
    """The commits that may be the first bad one."""

    def __init__(self, repository: Path, good: Commit, bad: Commit) -> None:
        self._repository = repository
        self._passed = [good.sha]
        self._skipped: set[str] = set()
        self.first_bad = bad.sha
        """The earliest commit that was seen to fail."""

    def _list(self, *options: str) -> list[str]:
        listing = git.git(Runner(), self._repository, "rev-list", *options, self.first_bad, "--not", *self._passed)
        return [line.partition(" ")[0] for line in listing.stdout.splitlines()]

    def __len__(self) -> int:
        return int(self._list("--count")[0])

    def others(self) -> list[str]:
        """Return the suspects beside `first_bad`, the oldest first."""
        return self._list("--topo-order", "--reverse")[:-1]

    def next_to_try(self) -> str | None:
        """Return the commit that best halves the suspects, of those that may build."""
        for sha in self._list("--bisect-all"):
            if sha != self.first_bad and sha not in self._skipped:
                return sha
        return None

    def passed(self, sha: str) -> None:
        self._passed.append(sha)

    def failed(self, sha: str) -> None:
        self.first_bad = sha

    def skipped(self, sha: str) -> None:
        self._skipped.add(sha)
