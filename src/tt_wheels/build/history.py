"""The commits between a good and a bad one, and which of them to try next."""

from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import BadInput
from tt_wheels.system import git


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


class Suspects:
    """The commits that may be the first bad one. A set of commits is an integer, with a bit for each."""

    def __init__(self, repository: Path, good: Commit, bad: Commit) -> None:
        if good == bad or git.ask(repository, "merge-base", "--is-ancestor", good.sha, bad.sha) is None:
            raise BadInput(f"{good} is not an ancestor of {bad}", "Name the older, good commit first.")
        listing = git.ask(repository, "rev-list", "--topo-order", "--reverse", "--parents", f"{good.sha}..{bad.sha}")
        self._bit: dict[str, int] = {}
        self._with_ancestors: dict[str, int] = {}
        for number, line in enumerate((listing or "").splitlines()):
            sha, *parents = line.split()
            self._bit[sha] = 1 << number
            self._with_ancestors[sha] = self._bit[sha]
            for parent in parents:
                self._with_ancestors[sha] |= self._with_ancestors.get(parent, 0)
        self._suspects = self._with_ancestors[bad.sha]
        self._skipped = 0
        self.first_bad = bad.sha
        """The earliest commit that was seen to fail."""

    def __len__(self) -> int:
        return self._suspects.bit_count()

    def others(self) -> list[str]:
        """Return the suspects beside `first_bad`, the oldest first."""
        return [sha for sha, bit in self._bit.items() if bit & self._suspects and sha != self.first_bad]

    def next_to_try(self) -> str | None:
        """Return the commit that best halves the suspects that can be built."""
        testable = self._suspects & ~self._skipped
        total = testable.bit_count()

        def imbalance(sha: str) -> int:
            return abs(2 * (self._with_ancestors[sha] & testable).bit_count() - total)

        return min((sha for sha in self.others() if self._bit[sha] & testable), key=imbalance, default=None)

    def passed(self, sha: str) -> None:
        self._suspects &= ~self._with_ancestors[sha]

    def failed(self, sha: str) -> None:
        self._suspects &= self._with_ancestors[sha]
        self.first_bad = sha

    def skipped(self, sha: str) -> None:
        self._skipped |= self._bit[sha]
