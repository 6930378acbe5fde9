"""The excerpt of a failed command shows its cause, on the logs of real tools. test_card_faults.py has ttnn's."""

import sys
from pathlib import Path

import pytest

from support.sandbox import need, write_files
from tt_wheels.errors import Failed
from tt_wheels.system.excerpt import cause_in
from tt_wheels.system.process import Runner

# As a build backend does: the tool's output, and then a long traceback.
CALLS = """
import subprocess, sys
def deep(depth):
    return deeper(depth - 1) if depth else subprocess.check_call(sys.argv[1:], stdout=sys.stderr)
def deeper(depth):
    return deep(depth)
deep(20)
"""
CMAKE = "cmake_minimum_required(VERSION 3.15)\nproject(a NONE)\nfind_package(TheCause REQUIRED)"
CASES = {
    "a header": (["gcc", "-c", "a.c"], {"a.c": "#include <TheCause.h>"}),
    "many errors": (["gcc", "-c", "a.c"], {"a.c": "TheCause a;\n" + "later b;\n" * 30}),
    "a symbol": (["gcc", "a.c"], {"a.c": "int TheCause(void); int main(void) { return TheCause(); }"}),
    "a package": (["cmake", "."], {"CMakeLists.txt": CMAKE}),
    "an exception": ([sys.executable, "a.py"], {"a.py": "import TheCause"}),
}


@pytest.mark.parametrize("case", CASES)
def test_the_cause_is_shown_although_a_traceback_follows(tmp_path, case):
    command, files = CASES[case]
    need(command[0])
    with pytest.raises(Failed) as caught:
        Runner().run([sys.executable, "-c", CALLS, *command], cwd=write_files(tmp_path, files))
    lines = caught.value.excerpt.splitlines()
    assert "TheCause" in "\n".join(lines[:3]) and "CalledProcessError" in lines[-1] and len(lines) < 20


@pytest.mark.parametrize("log", sorted(Path(__file__).with_name("logs").glob("*.log")), ids=lambda log: log.stem)
def test_the_cause_leads_in_a_stored_log(log):
    assert "the_cause" in "\n".join(cause_in(log.read_text() + "more output\n" * 20).splitlines()[:3])


def test_a_numbered_list_is_not_taken_for_native_frames():
    log = Path(__file__).with_name("logs").joinpath("setuptools.log").read_text()
    assert cause_in(log) == log.strip("\n")
