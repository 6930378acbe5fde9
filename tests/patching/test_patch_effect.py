"""A patch is judged by its effect: afterwards the tree is what git made the diff from, or nothing has changed."""

import itertools
import os
import random
import shutil
import subprocess

import pytest

from support.sandbox import write_files
from support.toys import GREETING_PATCH, one_line_diff
from support.wheels import members
from tt_wheels.errors import Error
from tt_wheels.patching import apply_all
from tt_wheels.patching.checkout import patch_files
from tt_wheels.recipe.patches import read_patch
from tt_wheels.recipe.recipes import load
from tt_wheels.system.process import Runner

SEEDS = int(os.environ.get("RANDOM_DIFFS", "60"))
NAMES = ["top.py", "pkg/a.py", "pkg/deep/b.py", "pkg/with space.py", "pkg/é.py"]


def git(folder, *arguments):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", *arguments]
    return subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True).stdout


def state(tree):
    found = {}
    for path in tree.rglob("*"):
        name = path.relative_to(tree).as_posix()
        if path.is_symlink():
            found[name] = path.readlink()
        elif path.is_file() and not name.startswith(".git/"):
            found[name] = (path.read_bytes(), os.access(path, os.X_OK))
    return found


def function(name, limit):
    return f"def {name}():\n    a = 1\n    b = 2\n    c = 3\n    limit = {limit}\n    d = 4\n    e = 5\n    f = 6\n\n\n"


def random_text(rng):
    """Its parts look alike, so that a hunk often fits in more than one place."""
    text = "".join(function(f"f{number}", rng.choice([16, 32])) for number in range(rng.randint(1, 4)))
    text += rng.choice(["", "-- \n", "last = 1"])
    return text.replace("\n", rng.choice(["\n", "\n", "\r\n"])).encode()


def change_lines(rng, path):
    lines = path.read_bytes().splitlines(keepends=True)
    end = b"\r\n" if lines[0].endswith(b"\r\n") else b"\n"
    place = rng.randrange(len(lines))
    limits = [number for number, line in enumerate(lines) if b"limit" in line]
    kind = rng.choice(["limit", "limit", "add", "repeat", "remove"])
    if kind == "limit":
        place = rng.choice(limits)
        lines[place] = (b"    limit = 32" if b"16" in lines[place] else b"    limit = 16") + end
    elif kind == "add":
        lines.insert(place, rng.choice([b"added = 1", b"++ b/x", b"Versions: 1"]) + end)
    elif kind == "repeat":
        lines.insert(place, lines[place].rstrip() + end)
    else:
        del lines[place]
    path.write_bytes(b"".join(lines))


def change_tree(rng, tree):
    """Returns whether it made a change that is not to text."""
    is_binary = False
    for number, name in enumerate(rng.sample(NAMES, rng.randint(1, 3))):
        path = tree / name
        new = path.with_name(f"new{number}.py")
        kind = rng.choice(["lines"] * 6 + ["new", "empty", "delete", "rename", "mode", "link", "binary"])
        if kind == "lines":
            change_lines(rng, path)
        elif kind == "new":
            new.write_bytes(random_text(rng))
        elif kind == "empty":
            new.touch()
        elif kind == "delete":
            path.unlink()
        elif kind == "rename":
            path.rename(new)
        elif kind == "mode":
            path.chmod(0o755)
        elif kind == "link":
            new.symlink_to(path.name)
        else:
            new.write_bytes(b"\0" + rng.randbytes(40))
            is_binary = True
    return is_binary


def as_lf(data):
    return data.replace(b"\r\n", b"\n")


def as_crlf(data):
    return as_lf(data).replace(b"\n", b"\r\n")


DIFF = ["diff", "HEAD~", "HEAD"]
MADE = [DIFF, [*DIFF, "--binary"], [*DIFF, "--no-prefix"], [*DIFF, "-U1"], ["format-patch", "-1", "--stdout"]]
SAVED = [
    bytes,
    as_lf,
    as_crlf,
    lambda data: b"\xef\xbb\xbf" + as_crlf(data),
    lambda data: b"Why: a test\n\n" + as_crlf(data),
    lambda data: b"Why: a test\r\n\r\n" + data,
    lambda data: data.replace(b"\n \n", b"\n\n"),
    lambda data: data + b"\n\n",
]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_random_diff_gives_gits_own_tree_or_stops(tmp_path, seed):
    rng = random.Random(seed)
    theirs = write_files(tmp_path / "theirs", {name: random_text(rng) for name in NAMES})
    ours = shutil.copytree(theirs, tmp_path / "ours")
    before = state(ours)
    git(theirs, "init")
    git(theirs, "add", "--all")
    git(theirs, "commit", "--message=Before")
    may_stop = change_tree(rng, theirs)
    git(theirs, "add", "--all")
    git(theirs, "commit", "--message=After\n\n- a list\n+ in the message")
    command = rng.choice(MADE)
    data = rng.choice(SAVED)(git(theirs, *command))
    if seed % 6 == 0:  # what loses a part of the diff
        may_stop = True
        data = rng.choice([data.rstrip(), git(theirs, *DIFF, "-U0")])
    (tmp_path / "1.patch").write_bytes(data)

    def apply():
        patches = [read_patch(tmp_path / "1.patch")]
        if seed % 2:
            return patch_files(patches, ours, None, write=True)[0][0].status
        return apply_all(Runner(), patches, ours, None)[0].status

    try:
        status = apply()
    except Error:
        assert may_stop
        assert state(ours) == before
        return
    assert (status, state(ours)) == ("applied", state(theirs))
    try:
        assert apply() == "already applied"
    except Error:
        assert may_stop
    assert state(ours) == state(theirs)


DAMAGE = [
    lambda line: line.replace(b"-", "\N{EN DASH}".encode(), 1),
    lambda line: line.replace(b" ", "\N{NO-BREAK SPACE}".encode(), 1),
    lambda line: line[1:],
    lambda line: b" " + line,
    lambda line: b"> " + line,
    lambda line: b"A remark.\n" + line,
    lambda line: b"",
]


@pytest.mark.parametrize("command", [DIFF, ["format-patch", "-1", "--stdout"], "plain"])
def test_a_diff_with_a_damaged_header_is_applied_whole_or_not_at_all(tmp_path, command):
    before = {name: function("f", 16) * 2 for name in ("a.py", "b.py")} | {"c.py": function("f", 16)}
    theirs = write_files(tmp_path / "theirs", before)
    git(theirs, "init")
    git(theirs, "add", "--all")
    git(theirs, "commit", "--message=Before")
    write_files(theirs, {name: text.replace("16", "32") for name, text in before.items()})
    git(theirs, "commit", "--all", "--message=After")
    lines = git(theirs, *(DIFF if command == "plain" else command)).splitlines(keepends=True)
    if command == "plain":
        lines = [line for line in lines if not line.startswith((b"diff ", b"index "))]
    headers = [number for number, line in enumerate(lines) if line.startswith((b"@@", b"diff ", b"--- ", b"+++ "))]
    for case, (number, damage) in enumerate(itertools.product(headers, DAMAGE)):
        text = b"".join([*lines[:number], damage(lines[number]), *lines[number + 1 :]])
        try:
            apply_text(tmp_path / str(case), before, text)
        except Error:
            assert state(tmp_path / f"{case}/tree") == {name: (old.encode(), False) for name, old in before.items()}
        else:
            assert state(tmp_path / f"{case}/tree") == state(theirs), text.decode()


def test_notes_below_a_diff_and_the_next_commits_message_are_no_damage(tmp_path):
    second = f"From {'1' * 40} Mon Sep 17 00:00:00 2001\nSubject: b\n\n-x was wrong\n---\n"
    text = one_line_diff("a.py", "a", "b") + "Notes:\n- tested\n---\n" + second + one_line_diff("b.py", "a", "b")
    assert apply_text(tmp_path, {"a.py": "a\n", "b.py": "a\n"}, text) == "applied"


def apply_text(tmp_path, files, text, name="1.patch"):
    tree = write_files(tmp_path / "tree", files)
    patch = read_patch(write_files(tmp_path, {name: text}) / name)
    return apply_all(Runner(), [patch], tree, None)[0].status


RAISE_LIMIT = (
    "--- a/m.py\n+++ b/m.py\n@@ -2,7 +2,7 @@{}\n     a = 1\n     b = 2\n     c = 3\n"
    "-    limit = 16\n+    limit = 32\n     d = 4\n     e = 5\n     f = 6\n"
)


@pytest.mark.parametrize(
    ("top", "before", "after", "status"),
    [
        ("", (16, 32), (32, 32), "applied"),
        ("import os\n", (16, 32), (32, 32), "applied"),
        ("", (32, 16), (32, 16), "already applied"),
        ("import os\n", (32, 8), (32, 8), "already applied"),
    ],
)
def test_lines_that_look_alike_do_not_mislead(tmp_path, top, before, after, status):
    def text(limits):
        return top + function("prefill", limits[0]) + function("decode", limits[1])

    assert apply_text(tmp_path, {"m.py": text(before)}, RAISE_LIMIT.format("")) == status
    assert (tmp_path / "tree/m.py").read_text() == text(after)


@pytest.mark.parametrize(("heading", "limit"), [("", 16), (" def prefill():", 8)])
def test_a_misfit_is_not_taken_for_applied_because_of_another_function(tmp_path, heading, limit):
    text = function("prefill", limit).replace("b = 2", "b = 0") + function("decode", 32)
    with pytest.raises(Error, match=r"m\.py:2"):
        apply_text(tmp_path, {"m.py": text}, RAISE_LIMIT.format(heading))


EDIT = one_line_diff("pkg/a.py", "a", "b")
SUBMODULE = "diff --git a/umd b/umd\nindex 1111111..2222222 160000\n"
SUBMODULE += one_line_diff("umd", f"Subproject commit {'1' * 40}", f"Subproject commit {'2' * 40}")


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("Only in b/pkg: new.py\n" + EDIT, "new.py"),
        (EDIT + "Only in a/pkg: old.py\n", "old.py"),
        (EDIT + "+by_hand\n", "by_hand"),
        (EDIT + "\n+by_hand\n", "by_hand"),
        (EDIT + "Binary files a/logo.png and b/logo.png differ\n", "logo.png"),
        (EDIT + "Symbolic links a/link and b/link differ\n", "link"),
        (EDIT + SUBMODULE, "umd"),
        (EDIT + "--- /dev/null\n+++ pkg/new.py\n@@ -0,0 +1 @@\n+new\n", "pkg/new.py"),
        (EDIT + "--- a/long.py\n+++ b/long.py\n@@ -1,0 +2 @@\n+between\n", "long.py"),
    ],
)
def test_a_diff_that_would_take_effect_in_part_is_refused(tmp_path, text, part):
    files = {"pkg/a.py": "a\n", "long.py": "1\n2\n", "umd/file": ""}
    with pytest.raises(Error, match=part):
        apply_text(tmp_path, files, text)
    assert state(tmp_path / "tree") == {name: (text.encode(), False) for name, text in files.items()}


@pytest.mark.parametrize("body", ["pass", "return 'text'", "raise SystemExit"])
def test_a_program_that_returns_no_bytes_stops_the_build(tmp_path, body):
    with pytest.raises(Error):
        apply_text(tmp_path, {"a.py": "a\n"}, f"# File: a.py\ndef edit(source):\n    {body}\n", "1.py")
    assert (tmp_path / "tree/a.py").read_text() == "a\n"


@pytest.mark.parametrize(
    ("header", "advice"),
    [
        ("Version: <1", "`Versions:`"),
        ("  Versions: <1", "`Versions:`"),
        ("versions = <1", "`Versions:`"),
        ("Versions:\n  <1", "no value"),
        ("Versions: <1\nVersions: >0", "`Versions: <1` is not read"),
        ("Optinal: yes", "`Optional:`"),
        ("Optional: y", "`Optional: yes`"),
        ("Affects: the build", "`Affects: build`"),
        ("Build_Without: torch", "`Build-Without:`"),
        ("File: a.py", ".py patch"),
    ],
)
def test_a_header_with_no_effect_is_named(tmp_path, header, advice):
    write_files(tmp_path, {"1.patch": f"MIME-Version: 1.0\nSubject: x\nWhy: y\n{header}\n{EDIT}"})
    (warning,) = read_patch(tmp_path / "1.patch").warnings
    assert advice in warning and "1.patch" in warning


@pytest.mark.parametrize(
    "place", ["patches/vllm/series/1.patch", "Patches/vllm/1.patch", "vllm/1.patch", "vllm/1.patch.txt", "vllm/1.DIFF"]
)
def test_a_misplaced_patch_is_named(tmp_path, place):
    write_files(tmp_path, {"mine.toml": "", place: EDIT})
    (warning,) = load([tmp_path]).warnings
    assert place in warning and "patches/SOURCE/" in warning


def test_a_name_in_build_without_is_left_out_or_named(toys):
    project = toys.plugin / "pyproject.toml"
    project.write_text(project.read_text().replace("requires = []", 'requires = ["Not_On_The_Index"]'))
    diff = "--- /dev/null\n+++ b/src/new.py\n@@ -0,0 +1 @@\n+new\n"
    toys.add_patch("vllm-tt-plugin", "1.patch", f"Build-Without: not-on-the-index, trch\n{diff}")
    for _ in ("cold", "warm"):
        warnings = toys.json("build", "--no-smoke", "vllm-tt-plugin", "--source=vllm-tt-plugin=plugin")["warnings"]
        (warning,) = [warning for warning in warnings if "Build-Without" in warning]
        assert "trch" in warning


def test_a_build_names_what_a_patch_says_in_vain(toys):
    unshipped = "--- /dev/null\n+++ b/tools/new.py\n@@ -0,0 +1 @@\n+new\n"
    toys.add_patch("vllm", "2.patch", f"Version: <0.1\n{GREETING_PATCH}{unshipped}Optional: yes\n")
    warnings = "\n".join(toys.json("build", "--no-smoke", "vllm")["warnings"])
    assert "`Versions:`" in warnings and "tools/new.py" in warnings and "`Optional: yes` is not read" in warnings
    assert members(toys.wheel("vllm"))["vllm/__init__.py"] == b"GREETING = 'patched'\n"
