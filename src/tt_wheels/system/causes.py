"""Turn an error of the operating system into one of ours, with its cause and a next step."""

import contextlib
from collections.abc import Iterator

from tt_wheels.errors import BadInput, Error, Failed, MissingOnHost
from tt_wheels.system.files import tells_of_full_disk
from tt_wheels.system.redact import conceal, note_secrets_of_environment

_REFUSALS = ("Permission denied", "Operation not permitted", "dubious ownership")


def _from_the_system(error: OSError) -> Error:
    cause = error.strerror or str(error)
    next_step = "Check the path and its permissions."
    if error.filename:
        return BadInput(f"{error.filename}: {cause}", next_step)
    return Failed(cause, next_step)


def _is_about_a_shared_cache(text: str) -> bool:
    if not any(refusal in text for refusal in _REFUSALS):
        return False
    from tt_wheels.system.cache.store import (
        cache_root,  # too slow to import for every command
        is_another_users,  # too slow to import for every command
    )

    return str(cache_root()) in text and is_another_users(cache_root())


def explained(error: Error | OSError) -> Error:
    if isinstance(error, OSError):
        error = _from_the_system(error)
    text = f"{error}\n{error.excerpt}"  # it may be a child process that names the cause
    if tells_of_full_disk(text):
        next_step = "A disk is full. Run `tt-wheels clean --all`, or move the output, TT_WHEELS_CACHE or TMPDIR."
        full = MissingOnHost(str(error), next_step)
        full.step, full.log, full.excerpt = error.step, error.log, error.excerpt
        return full
    if _is_about_a_shared_cache(text):
        error.next_step = (
            "A cache is one user's, and another has written to this one. Name your own in TT_WHEELS_CACHE."
        )
    return error


@contextlib.contextmanager
def explaining_errors() -> Iterator[None]:
    """Let only our own errors leave the block, and no secret in their messages."""
    note_secrets_of_environment()
    try:
        yield
    except (Error, OSError) as error:
        failure = explained(error)
        failure.args = (conceal(str(failure)),)
        raise failure from None
