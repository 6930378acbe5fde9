"""The errors that end a command, each with its exit code and a next step."""

from pathlib import Path


class Error(Exception):
    exit_code = 1

    def __init__(self, message: str, next_step: str = "") -> None:
        super().__init__(message)
        self.next_step = next_step
        self.step = ""
        self.log: Path | None = None
        self.excerpt = ""
        """The lines of output that explain the failure."""
        self.traceback = ""
        """Where an unexpected error arose. `--debug` shows it."""


class Failed(Error):
    """A build or a check failed."""


class CheckFailed(Failed):
    """A smoke test or `verify` failed. No sign of a full disk in its text changes that."""


class PatchMisfit(Failed):
    """A patch that is not optional does not apply."""


class OwnBug(Error):
    """A probe of ours crashed in its own code. That says nothing of the wheels."""


class BadInput(Error):
    """Bad usage, or a file that cannot be read."""

    exit_code = 2


class MissingOnHost(Error):
    """Something that was required is missing on this machine."""

    exit_code = 3


class HostFault(MissingOnHost):
    """The host, the cache or the user's settings kept a check from running. A smoke test then exits 3."""


class Unreachable(MissingOnHost):
    """A source's host does not answer. A build that is not strict skips the recipe."""
