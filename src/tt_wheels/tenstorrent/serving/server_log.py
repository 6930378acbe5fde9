"""Find in a server's log why it failed, and in which wheels the error was raised.

The HTTP answer and the last lines only say that the engine died. The cause is in the engine's own traceback.
"""

import itertools
import re
from dataclasses import dataclass, field

from tt_wheels.errors import Failed
from tt_wheels.smoke.contents import installed_files
from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.tenstorrent import mock

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PREFIX = re.compile(r"(?:\((?P<process>\w+) pid=\d+\) ?)?(?:(?P<severity>[A-Z]+) [\d-]+ [\d:]+ \[[^\]]*\] ?)?")
_FRAME = re.compile(r'\s+File "(?P<file>[^"]+)", line (?P<line>\d+),? in (?P<function>.+)')
_ONLY_A_SYMPTOM = re.compile(r"EngineDeadError|Engine core initialization failed|CalledProcessError|in subprocess")
_BAD_CALL = re.compile(r"TypeError: (?:(?P<owner>\w+)\.)?(?P<function>\w+)\(\) (?:got|missing|takes)")
_BAD_NAME = re.compile(r"(?:No module named|cannot import name '\w+' from|AttributeError: module) '(\w+)")
_MESSAGE_LINES = 4
_FRAMES_SHOWN = 6


@dataclass(frozen=True)
class Frame:
    file: str
    """Relative to site-packages, if it is there."""
    line: int
    function: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}, in {self.function}"


@dataclass
class Traceback:
    is_the_engines: bool
    frames: list[Frame] = field(default_factory=list)
    """The innermost comes last."""
    message: list[str] = field(default_factory=list)
    was_handled: bool = False

    @property
    def error(self) -> str:
        return mock.error_summary("\n".join(self.message[:_MESSAGE_LINES]))


def _frame(text: str) -> Frame | None:
    found = _FRAME.match(text)
    if not found:
        return None
    return Frame(found["file"].rpartition("site-packages/")[2], int(found["line"]), found["function"])


def _by_writer(log: str) -> dict[tuple[str, str], list[str]]:
    """Return the lines of each process at each severity, without their prefixes, so that no two tracebacks mix."""
    lines: dict[tuple[str, str], list[str]] = {}
    for line in _COLOUR.sub("", log).splitlines():
        prefix = _PREFIX.match(line)
        assert prefix  # every part of it is optional
        writer = (prefix["process"] or "", prefix["severity"] or "")
        lines.setdefault(writer, []).append(line[prefix.end() :])
    return lines


def _parse(lines: list[str], is_the_engines: bool) -> list[Traceback]:
    found: list[Traceback] = []
    is_open = False
    for line in lines:
        if line.endswith("Traceback (most recent call last):"):
            found.append(Traceback(is_the_engines))
            is_open = True
        elif found and line.startswith("During handling of the above exception"):
            found[-1].was_handled = True
        elif is_open and found[-1].message:
            # Only ttnn's messages go on over several lines; after any other comes the rest of the log.
            is_open = bool(line.strip()) and "TT_" in found[-1].message[0]
            if is_open:
                found[-1].message.append(line)
        elif is_open:
            frame = _frame(line)
            if frame:
                found[-1].frames.append(frame)
            elif line and not line.startswith(" "):
                found[-1].message.append(line)
    return found


def _first_error(log: str) -> Traceback | None:
    causes = []
    for (process, severity), lines in _by_writer(log).items():
        if severity not in ("", "ERROR", "CRITICAL"):
            continue
        for traceback in _parse(lines, process.startswith("EngineCore")):
            is_whole = traceback.frames and traceback.message
            if is_whole and not traceback.was_handled and not _ONLY_A_SYMPTOM.search(traceback.error):
                causes.append(traceback)
    causes.sort(key=lambda cause: not cause.is_the_engines)
    return next(iter(causes), None)


def _dumped_stacks(log: str) -> list[list[Frame]]:
    """Return the stack that faulthandler wrote for each thread, with the innermost frame last."""
    stacks = []
    for dump in log.split("(most recent call first):\n")[1:]:
        frames = itertools.takewhile(bool, map(_frame, dump.splitlines()))
        stacks.append(list(filter(None, frames))[::-1])
    return stacks


class _Wheels:
    """Tells which wheel of the set a file or a name comes from."""

    def __init__(self, venv: Venv) -> None:
        self.venv = venv

    def _owners(self) -> dict[str, str]:
        owners = {}
        for name, wheel in self.venv.request.wheels.items():
            owners.update(dict.fromkeys(installed_files(wheel.path), name))
        return owners

    def along(self, frames: list[Frame]) -> list[str]:
        """Return the wheels that a call went through, from the innermost outward."""
        owners = self._owners()
        names = [owners[frame.file] for frame in reversed(frames) if frame.file in owners]
        return list(dict.fromkeys(names))

    def named_by(self, error: str) -> list[str]:
        """Return the wheels that define the name in a failed call or import. Their code is in no frame."""
        call = _BAD_CALL.match(error)
        module = _BAD_NAME.search(error)
        names = []
        for file, name in self._owners().items():
            if module and file.startswith(f"{module[1]}/"):
                names.append(name)
            elif call and file.endswith(".py"):
                code = (self.venv.root_of(name) / file).read_text(errors="replace")
                has_owner = not call["owner"] or re.search(rf"class {call['owner']}\b", code)
                if has_owner and f"def {call['function']}(" in code:
                    names.append(name)
        # vLLM has a class of the same name for most architectures.
        return sorted(set(names), key=lambda name: (name == "vllm", name))

    def described(self, names: list[str]) -> list[str]:
        versions = self.venv.versions()
        return [f"{name} {versions.get(name, '')}".strip() for name in names]


def _blame(wheels: _Wheels, frames: list[Frame], error: str) -> str:
    if mock.missing_kernel(error):
        return f"The kernel is missing from {wheels.described(['ttnn'])[0]}."
    callers = wheels.along(frames)
    names = list(dict.fromkeys([*callers[:1], *wheels.named_by(error), *callers[1:]]))
    described = wheels.described(names[:2])
    if len(described) == 2:
        return f"The traceback involves {described[0]} and {described[1]}. The cause may be in another wheel."
    if described:
        return f"It was raised under {described[0]}."
    return ""


def _with_frames(message: str, frames: list[Frame], next_step: str) -> Failed:
    failure = Failed(message, next_step)
    failure.excerpt = "\n".join(f"  {frame}" for frame in frames[-_FRAMES_SHOWN:])
    return failure


def explain(symptom: Failed, log: str, venv: Venv, *, hung: bool) -> Failed | None:
    """Return the failure's cause, or None if the log tells no more than the symptom does."""
    for name in venv.request.wheels:  # so that an editable install's files read as a wheel's do
        log = log.replace(f'"{venv.root_of(name)}/', '"site-packages/')
    wheels = _Wheels(venv)
    cause = _first_error(log)
    if cause:
        message = f"{cause.error} (at {cause.frames[-1]})\n{symptom}"
        return _with_frames(message, cause.frames, _blame(wheels, cause.frames, cause.error))
    for frames in _dumped_stacks(log):
        callers = wheels.along(frames)
        if set(callers) - {"vllm"}:  # vLLM's own threads wait all the time
            verb = "hangs" if hung else "crashed"
            where = f"That is in {wheels.described(callers[:1])[0]}."
            return _with_frames(f"the server {verb} at {frames[-1]}\n{symptom}", frames, where)
    return None
