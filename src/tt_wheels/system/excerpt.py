"""Choose the lines of a failed command's output that show its cause."""

import re

LINES = 15
# C++ libraries print dozens.
_NATIVE_FRAME = re.compile(r"(?m)^(backtrace:| --- .*| *\d+\. (\S+|.*(::|0x|\.so\b).*))$\n?")
# The surest sign comes first. Parallel jobs and tracebacks go on printing after it.
_TOOL_ERRORS = (
    r":\d+: (fatal )?error:|undefined reference|Killed signal",
    r"^\s*CMake Error",
    r"meson\.build:\d+:\d+: ERROR:",
    r"^\s*error\[E\d+\]",
    r"^FAILED: ",
)
_ENDS_A_MESSAGE = re.compile(r"\s*\[\d+/\d+\] |Traceback ")
_RAISED = re.compile(r"(?m)^Traceback .*\n(?: .*\n)*(  File .*\n)(?:   .*\n)*((?:(?!Traceback )\S.*\n?){1,12})")


def _first_tool_error(lines: list[str]) -> list[str]:
    for pattern in _TOOL_ERRORS:
        for number, line in enumerate(lines):
            if not re.search(pattern, line):
                continue
            message = [line]
            for later in lines[number + 1 : number + LINES]:
                if _ENDS_A_MESSAGE.match(later):
                    break
                message.append(later)
            return message
    return []


def _last_lines(lines: list[str]) -> list[str]:
    """Start sooner if a program's own last error, such as that of setuptools, has a long explanation."""
    errors = [number for number, line in enumerate(lines) if line.startswith(("error", "ERROR"))]
    start = min([max(len(lines) - LINES, 0), *errors[-1:]])
    return lines[start : start + LINES]


def cause_in(output: str) -> str:
    """Return a tool's first error, and the first and last exception. Without either, return the last lines."""
    output = _NATIVE_FRAME.sub("", output)
    lines = _first_tool_error(output.splitlines())
    exceptions = _RAISED.findall(output)
    for place, message in exceptions[:1] + exceptions[1:][-1:]:
        lines += [line for line in (place + message).splitlines() if line not in lines]
    return "\n".join(lines or _last_lines(output.splitlines())).strip("\n")
