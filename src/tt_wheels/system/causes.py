"""Turn any exception into one of our three kinds of error, with its cause and a next step."""

import contextlib
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

from tt_wheels.errors import BadInput, CheckFailed, Error, Failed, MissingOnHost
from tt_wheels.system import owned
from tt_wheels.system.files import tells_of_full_disk
from tt_wheels.system.redact import conceal, note_secrets_of_environment

_REFUSALS = ("Permission denied", "Operation not permitted", "dubious ownership")
_WORD_THAT_IS_NOT_UTF8 = re.compile(r"[^\s,\"']*[\udc80-\udcff][^\s,\"']*")
# The cache's module is imported late: it is slow to import, and `repair` in a container lacks its libraries.
_NO_CACHE = (ImportError, OSError, Error)


def note_step(error: Exception, title: str, log: Path | None) -> None:
    """Record the step in which an exception arose, unless an inner step already has."""
    if not vars(error).get("step"):
        vars(error).update(step=title, log=log)


def _from_the_system(error: OSError) -> Error:
    cause = error.strerror or str(error)
    next_step = "Check the path and its permissions."
    if error.filename:
        return BadInput(f"{error.filename}: {cause}", next_step)
    return Failed(cause, next_step)


def _is_from_a_parser(error: Exception) -> bool:
    files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
    return any(file.parent.name in ("json", "tomllib", "tomlkit") for file in files)


def _from_python(error: Exception) -> Error:
    if isinstance(error, OSError):
        return _from_the_system(error)
    if isinstance(error, UnicodeEncodeError):
        word = _WORD_THAT_IS_NOT_UTF8.search(error.object)
        if word:
            name = word[0].encode(errors="surrogateescape").decode(errors="backslashreplace")
            return BadInput(f"{name} is not valid UTF-8", "Rename it, or leave it out.")
    if isinstance(error, RecursionError) and _is_from_a_parser(error):
        return BadInput(
            "some JSON or TOML is nested too deeply to be read", "Check the files and options that you gave."
        )
    cause = "".join(traceback.format_exception_only(error)).strip()
    return Failed(f"unexpected {cause}", "This may be a bug in tt-wheels. --debug shows the traceback.")


def _new_log() -> Path:
    from tt_wheels.system.cache.store import new_log_folder

    folder = new_log_folder()
    folder.mkdir(parents=True)
    owned.tag(folder)
    return folder / "error.log"


def _converted(error: Exception) -> Error:
    """Return our error for another exception. Its traceback goes into the step's log, or into a new one."""
    ours = _from_python(error)
    ours.step = vars(error).get("step", "")
    ours.traceback = conceal("".join(traceback.format_exception(error)))
    log = vars(error).get("log")
    if log or not isinstance(error, OSError):  # a missing or closed file needs no log of its own
        with contextlib.suppress(*_NO_CACHE):
            log = log or _new_log()
            with log.open("a", errors="backslashreplace") as opened:
                opened.write(ours.traceback)
            ours.log = log
    return ours


def _is_about_a_shared_cache(text: str) -> bool:
    if any(refusal in text for refusal in _REFUSALS):
        with contextlib.suppress(*_NO_CACHE):
            from tt_wheels.system.cache.store import cache_root, is_another_users

            return str(cache_root()) in text and is_another_users(cache_root())
    return False


def explained(error: Exception) -> Error:
    """Return the error to show for any exception."""
    if not isinstance(error, Error):
        error = _converted(error)
    if error.log and not error.log.exists():  # the step has run no command
        error.log = None
    text = f"{error}\n{error.excerpt}"  # a child process may be the one that names the cause
    if tells_of_full_disk(text) and not isinstance(error, CheckFailed):
        full = MissingOnHost(str(error))
        vars(full).update(vars(error))
        full.next_step = "A disk is full. `tt-wheels clean` shows what the cache holds; or move the output or TMPDIR."
        return full
    if _is_about_a_shared_cache(text):
        error.next_step = "Another user has written to this cache. Name your own in TT_WHEELS_CACHE."
    return error


@contextlib.contextmanager
def explaining_errors() -> Iterator[None]:
    """Let only our own errors leave the block, with no secret in their messages."""
    note_secrets_of_environment()
    try:
        yield
    except Exception as error:
        failure = explained(error)
        failure.args = (conceal(str(failure)),)
        raise failure from None
