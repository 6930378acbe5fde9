"""The MESH_DEVICE patch, ordinary diffs, and `tt-wheels patch`."""

import ast
import difflib
import runpy

import pytest

from support.sandbox import PROJECT, snapshot, write_files
from support.toys import GREETING_PATCH, one_line_diff
from support.wheels import members

MESH_PATCH = PROJECT / "patches/tt-metal/0001-mesh-device-names.py"
CONFTEST = "models/tt_transformers/conftest.py"
WANTED = {
    "P100": (1, 1),
    "P150": (1, 1),
    "P150x2": (1, 2),
    "P300": (1, 2),
    "P150x4": (1, 4),
    "P300x2": (1, 4),
    "BHGLX": (8, 4),
    "BH-Galaxy": (8, 4),
}
LOOKUP = 'def device_params(request):\n    mesh_device = {}.get(os.environ.get("MESH_DEVICE"), 4)  # é\n'
LAYOUTS = {
    "one line": LOOKUP.format('{"N150": (1, 1), "TG": (8, 4)}'),
    "a key a line": LOOKUP.format(
        '{  # why\n        "N150": (1, 1),  # one\n        # next\n        "TG": (8, 4),\n    }'
    ),
    "no last comma": LOOKUP.format('{\n        "N150": (1, 1)\n    }'),
    "some present": LOOKUP.format("{'N150': (1, 1), 'P150': (1, 1), 'BHGLX': (8, 4)}"),
    "getenv": LOOKUP.format('{"N150": (1, 1)}').replace("environ.get", "getenv").rstrip(),
    "CRLF, tabs and a mark": "\ufeff"
    + LOOKUP.format('{\n\t\t"N150": (1, 1),\n\t}').replace("\n", "\r\n").replace("    ", "\t"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_names_are_added_and_every_other_byte_is_kept(layout):
    before = LAYOUTS[layout].encode()
    edit = runpy.run_path(MESH_PATCH)["edit"]
    after = edit(before)
    table = next(node for node in ast.walk(ast.parse(after)) if isinstance(node, ast.Dict))
    assert ast.literal_eval(table).items() >= {**WANTED, "N150": (1, 1)}.items()
    assert len(table.keys) == len(ast.literal_eval(table))
    assert {op[0] for op in difflib.SequenceMatcher(None, before, after, False).get_opcodes()} == {"equal", "insert"}
    assert after.count(b"#") == before.count(b"#")
    assert edit(after) == after


def test_patch_shows_its_diff_and_does_nothing_the_second_time(box):
    checkout = box.miniature("tt-metal")
    before = snapshot(checkout)
    assert '+    mesh_device = {"P100": (1, 1)' in box.run("patch", checkout, "--check", code=1)
    assert snapshot(checkout) == before
    assert f"+++ b/{CONFTEST}" in box.run("patch", checkout)
    after = snapshot(checkout)
    assert [str(name) for name in after if after[name] != before.get(name)] == [CONFTEST]
    assert "already applied" in box.run("patch", checkout) and "already applied" in box.run(
        "patch", checkout, "--check"
    )
    assert snapshot(checkout) == after


@pytest.mark.parametrize(
    ("files", "cause"),
    [({CONFTEST: "x = 1\n"}, "MESH_DEVICE lookup"), ({CONFTEST: "def ("}, "Syntax Error"), ({"other": ""}, CONFTEST)],
)
def test_patch_fails_clearly_without_the_lookup(box, files, cause):
    assert cause in box.run("patch", write_files(box.root / "checkout", files), code=1)


def test_a_checkout_gets_all_patches_or_none(box):
    checkout = box.miniature("tt-metal")
    before = snapshot(checkout)
    write_files(
        box.root, {"mine/patches/tt-metal/0002-bad.patch": one_line_diff("models/common/naming.py", "absent", "x")}
    )
    assert "0002-bad.patch does not apply" in box.run("patch", checkout, "--recipes=mine", code=1)
    assert snapshot(checkout) == before


def test_a_patch_for_other_versions_is_left_out_of_a_checkout(box):
    diff = "Versions: <0.70\n" + one_line_diff("models/common/naming.py", "absent", "x")
    write_files(box.root, {"mine/patches/tt-metal/0002-old.patch": diff})
    assert "0002-old.patch: left out" in box.run("patch", box.tt_metal(), "--recipes=mine")


MAILED = "From 0 Mon Sep 17 00:00:00 2001\nSubject: [PATCH] Rename\n\nWhy: a test\n---\n a | 2 +-\n\n{}-- \n2.39.5\n\n"
SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "a byte-order mark": lambda text: "\ufeff" + text,
    "format-patch": MAILED.format,
    "no last newline": str.rstrip,
    "all of them": lambda text: "\ufeff" + MAILED.format(text).replace("\n", "\r\n").rstrip(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_diff_applies_however_it_was_saved(box, way):
    checkout = box.miniature("tt-metal")
    diff = one_line_diff("models/common/naming.py", 'PREFIX = "TT"', 'PREFIX = "XX"')
    write_files(box.root, {"mine/patches/tt_metal/0002-rename.patch": SAVED[way](diff)})
    box.run("patch", checkout, "--recipes=mine")
    assert (checkout / "models/common/naming.py").read_bytes() == b'PREFIX = "XX"\n'


def test_a_misfit_in_white_space_alone_is_named(box):
    diff = one_line_diff("models/common/naming.py", 'PREFIX = "TT"', 'PREFIX = "XX"').replace("\n", "  \n")
    write_files(box.root, {"mine/patches/tt-metal/0002-rename.patch": diff})
    assert "in white space" in box.run("patch", box.miniature("tt-metal"), "--recipes=mine", code=1)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("vllm/1.patch", GREETING_PATCH.encode("utf-16"), "UTF-8"),
        ("vllm/1.patch", "Versions: soon\n" + GREETING_PATCH, "Versions:"),
        ("vllm/1.patch", GREETING_PATCH.replace("@@ -1 +1", "@@ -1,5 +1,5"), "not a sound diff"),
        ("vllm/1.patch", GREETING_PATCH.replace("src/", "../"), "inside the source"),
        ("vllm/1.patch", "", "is empty"),
        ("../1.patch", GREETING_PATCH, "patches/SOURCE/"),
        ("vllm/1.txt", GREETING_PATCH, "not named as a patch"),
        ("vlm/1.patch", GREETING_PATCH, "patches/vllm/"),
    ],
)
def test_an_unusable_patch_is_named_with_its_cause(box, name, content, cause):
    write_files(box.root / "mine/patches", {name: content})
    output = box.run("build", "--dry-run", "--recipes=mine", code=2)
    assert name.removeprefix("../") in output and cause in output


def test_a_patch_reaches_the_wheel_even_if_the_cache_lies_in_a_repository(toys):
    toys.git(toys.root, "init")
    toys.add_patch("vllm", "0002-greet.patch", GREETING_PATCH)
    toys.add_patch("vllm", "0003-later.patch", "Versions: >=0.30\n" + one_line_diff("absent.py", "a", "b"))
    assert "falling back to the stock build" in toys.build("vllm")
    assert members(toys.wheel("vllm"))["vllm/__init__.py"] == b"GREETING = 'patched'\n"
    assert [patch["status"] for patch in toys.record("vllm")["patches"]] == ["not applied", "applied", "out of range"]


def test_a_range_holds_for_a_source_that_states_its_own_version(toys):
    toys.reach_github()
    toys.add_patch("vllm-tt-plugin", "1.patch", "Versions: >=9\n" + one_line_diff("absent.py", "a", "b"))
    toys.add_patch("vllm-tt-plugin", "2.py", '''"""File: entry_points.txt"""\ndef edit(s): return s + b"#"\n''')
    toys.build("vllm-tt-plugin")
    assert [patch["status"] for patch in toys.record("vllm-tt-plugin")["patches"]] == ["out of range", "applied"]


def test_a_patch_that_upstream_has_taken_is_reported(toys):
    toys.release_vllm("0.27.0", {"src/vllm/__init__.py": "GREETING = 'patched'\n"})
    toys.add_patch("vllm", "0002-greet.patch", GREETING_PATCH)
    assert "0002-greet.patch changes nothing here" in toys.build("vllm", "--pin=vllm=0.27.0")


def test_a_patch_that_does_not_reach_its_wheel_is_an_error(toys):
    toys.release_vllm("0.27.0", {"tools/unshipped.py": "a\n"})
    patch = toys.add_patch("vllm", "0002-lost.patch", one_line_diff("tools/unshipped.py", "a", "b"))
    assert "0002-lost.patch did not reach" in toys.build("vllm", "--pin=vllm=0.27.0", code=1)
    patch.write_text("Affects: build\n" + patch.read_text())
    toys.build("vllm", "--pin=vllm=0.27.0")
    toys.add_patch("tt-metal", "0002-docs.patch", one_line_diff("docs/a.rst", "a", "b"))
    assert "would reach no wheel" in toys.build("ttnn", code=1)


def test_a_build_that_ships_the_unpatched_file_is_an_error(toys):
    toys.release_vllm("0.27.0", {"before.py": "open('src/vllm/__init__.py', 'w').write(\"GREETING = 'hello'\\n\")"})
    toys.add_patch("vllm", "0002-greet.patch", "Affects: build\n" + GREETING_PATCH)
    assert "src/vllm/__init__.py unpatched" in toys.build("vllm", "--pin=vllm=0.27.0", code=1)


def test_the_optional_mesh_patch_only_warns_in_a_build(toys):
    write_files(toys.metal, {CONFTEST: "x = 1\n"})
    assert "optional patch 0001-mesh-device-names.py was not applied" in toys.build(
        "ttnn", "tt-metal-models", f"--source=tt-metal-models={toys.metal}"
    )
    assert toys.record("tt-metal-models")["patches"][0]["status"] == "not applied"
