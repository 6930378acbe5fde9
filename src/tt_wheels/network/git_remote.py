"""Ask a git host for its refs, and explain git's failures."""

import re
from pathlib import Path

from tt_wheels.errors import Error, Failed, MissingOnHost, Unreachable
from tt_wheels.system.git import COMMIT, git
from tt_wheels.system.process import Process, Runner
from tt_wheels.system.redact import redact

_CERTIFICATE = re.compile(r"certificate|CAfile|Host key verification failed", re.IGNORECASE)
_LOGIN = re.compile(
    r"Authentication failed|could not read (Username|Password)|Permission denied \("
    r"|returned error: 40[137]|(response|code) 407"
)
_OFFLINE = re.compile(
    r"Could not resolve \w+|Failed to connect|Couldn't connect|Connection (refused|reset|timed out)"
    r"|Network is unreachable|No route to host|returned error: 5"
    r"|CONNECT tunnel failed(?!, response 407)|(?<!407 )from proxy after CONNECT"  # 407 is a wrong login
)
_ANSWER_SECONDS = 30


def no_such_ref(url: str, ref: str) -> Failed:
    return Failed(
        f"{redact(url)} has no ref {ref}", "Check the pin or the @REF; `git ls-remote URL` lists branches and tags."
    )


def failure(process: Process, url: str) -> Error:
    """Return the error for a failed command. Only a network that is down is `Unreachable`, which may skip a wheel."""
    shown = redact(url)
    message = re.sub(r"'[^'\s]*'", "", process.output)  # without URLs and paths, which may hold any word
    next_step = f"Check that `git ls-remote {shown}` works without a prompt."
    offline = _OFFLINE.search(process.output)
    if _CERTIFICATE.search(message):
        error: Error = MissingOnHost(
            f"git does not trust the certificate or host key of {shown}",
            "Name your authority's file in git's http.sslCAInfo, or add the host to ssh's known_hosts.",
        )
    elif _LOGIN.search(message):
        error = MissingOnHost(f"git has no login that {shown}, or the proxy before it, accepts", next_step)
    elif offline:
        return Unreachable(f"{shown} cannot be reached ({offline[0]})")
    elif process.timed_out:
        return Unreachable(f"{shown} cannot be reached (no answer)")
    else:
        error = Failed(f"git cannot fetch from {shown}", next_step)
    error.excerpt = process.tail
    return error


def list_refs(runner: Runner, url: str, *patterns: str) -> dict[str, str]:
    """Return the commit of each matching ref."""
    process = git(runner, Path.cwd(), "ls-remote", "--", url, *patterns, check=False, timeout=_ANSWER_SECONDS)
    if not process.ok:
        raise failure(process, url)
    commits = {}
    for line in process.stdout.splitlines():
        commit, name = line.split()
        commits[name.removesuffix("^{}")] = commit  # an annotated tag's commit follows the tag itself
    return commits


def list_tags(runner: Runner, url: str) -> dict[str, str]:
    refs = list_refs(runner, url, "refs/tags/*")
    return {name.removeprefix("refs/tags/"): commit for name, commit in refs.items()}


def look_up(runner: Runner, url: str, ref: str) -> tuple[str, bool]:
    """Return the commit that a ref names, which may be abbreviated, and whether the ref can move."""
    names = [f"refs/tags/{ref}", f"refs/heads/{ref}", ref]
    commits = list_refs(runner, url, *names, f"refs/tags/{ref}^{{}}", f"{ref}^{{}}")
    for name in names:
        if name in commits:
            return commits[name], not name.startswith("refs/tags/")
    if COMMIT.fullmatch(ref):
        return ref, False
    raise no_such_ref(url, ref)


def clone_history(runner: Runner, url: str, folder: Path) -> None:
    """Fetch the commits of all branches and tags, without their files."""
    list_refs(runner, url, "HEAD")  # a clone can have no deadline, so see that the host answers
    process = git(runner, Path.cwd(), "clone", "--bare", "--filter=tree:0", "--", url, folder, check=False)
    if not process.ok:
        raise failure(process, url)
