"""Bad input gives a message, never a traceback or a wrong cause. DAMAGED_INPUTS=1000 runs the whole series."""

import contextlib
import json
import os
import random
import re
import shutil
import signal
import struct
import subprocess
import sys
import tracemalloc
from unittest import mock

import pytest

from support.sandbox import PROJECT, write_files
from support.servers import serving_folder
from support.toys import Toys
from support.wheels import LINUX, PURE, gcc, members, write_wheel
from tt_wheels import cli
from tt_wheels.errors import BadInput
from tt_wheels.wheel import reader

pytestmark = pytest.mark.xdist_group("damaged input")  # so that the set is built once
SEEDS = int(os.environ.get("DAMAGED_INPUTS", "60"))
ODD_JSON = [None, True, 0, -1, 2, 1.5, 10**30, "", "x y", "../x", "\0", "é", "1.0.x", [], [2], [None], {}, {"a": 1}]
ODD_TOML = ["0", "-1", "nan", "inf", "true", '""', '"x y"', '"~nobody-here"', '"("', '"\\u0000"', "[]", "[2]", "{}"]
ODD_LINES = [b"Tag: x", b"Tag: a.-b-c", b"Tag:", b"Version: x", b"Name:", b"\xff", b"Requires-Dist: >", b" ", b"\0"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("built")
    with serving_folder(root) as server:
        toys = Toys(root, server.url)
        toys.reach_github()
        toys.run("build", "--up-to=install")
        yield toys


@pytest.fixture(scope="module")
def sound_wheel(tmp_path_factory):
    """Repaired, so that it also holds a vendored library and an SBOM."""
    root = tmp_path_factory.mktemp("wheel")
    library = gcc(root / "libpart.so", "int part() { return 1; }")
    code = '#include <stdio.h>\nint part(); int f() { return puts("x") + part(); }'
    extension = gcc(root / "ext.so", code, needs=[library], runpath=root)
    raw = write_wheel(root, {"demo/__init__.py": "x = 1\n" * 40, "demo/ext.so": extension})
    subprocess.run([sys.executable, "-m", "tt_wheels", "repair", raw, "-w", root / "out"], check=True)
    return next((root / "out").glob("*.whl"))


def run(*arguments, env=None):
    """In this process, so a traceback fails the test. Returns the exit code."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(sys, "argv", ["tt-wheels", *map(str, arguments)]))
        stack.enter_context(mock.patch.dict(os.environ, env or {}))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            stack.callback(signal.signal, number, signal.getsignal(number))
        ended = stack.enter_context(pytest.raises(SystemExit))
        cli.main()
    assert ended.value.code in (None, 0, 1, 2, 3)
    return ended.value.code or 0


def damage_bytes(rng, data):
    place = rng.choice([rng.randrange(len(data)), rng.randrange(min(len(data), 900)), -rng.randint(9, 700) % len(data)])
    filling = rng.choice([rng.randbytes(1), rng.randbytes(4), bytes(4), b"\xff" * 8, b"\xff\xff\xff\x7f"])
    overwritten = data[:place] + filling + data[place + len(filling) :]
    return rng.choice([overwritten] * 4 + [data[:place], data[:place] + data[place + 5 :]])


def damage_json(rng, data):
    if rng.random() < 0.1:
        return damage_bytes(rng, data)
    document = json.loads(data)
    places = []

    def visit(node):
        keys = node if isinstance(node, dict) else range(len(node))
        for key in keys:
            places.append((node, key))
            if isinstance(node[key], dict | list):
                visit(node[key])

    visit(document)
    node, key = rng.choice(places)
    if rng.random() < 0.15:
        del node[key]
    else:
        node[key] = rng.choice(ODD_JSON)
    return json.dumps(document).encode()


def damaged_wheel(rng, sound, folder):
    if rng.random() < 0.3:
        return write_files(folder, {sound.name: damage_bytes(rng, sound.read_bytes())}) / sound.name
    # RECORD is written anew, so that the damage gets past it.
    files = {name: data for name, data in members(sound).items() if not name.endswith("RECORD")}
    name = rng.choice([name for name in files if name.endswith((".so", "WHEEL", "METADATA", ".json"))])
    if name.endswith(".json"):
        files[name] = damage_json(rng, files[name])
    elif name.endswith(".so") or rng.random() < 0.3:
        files[name] = damage_bytes(rng, files[name])
    else:
        lines = files[name].split(b"\n")
        lines[rng.randrange(len(lines))] = rng.choice(ODD_LINES)
        files[name] = b"\n".join(lines)
    return write_wheel(folder, files, tag=LINUX)


def damaged_recipe(rng):
    text = rng.choice(sorted((PROJECT / "recipes").glob("*.toml"))).read_text()
    if rng.random() < 0.15:
        return damage_bytes(rng, text.encode())
    value = rng.choice(list(re.finditer(r'(?<== )("[^"\n]*"|\d+|true|\[.*\])', text)))
    return text[: value.start()] + rng.choice(ODD_TOML) + text[value.end() :]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_damage_gives_no_traceback(built, sound_wheel, tmp_path, seed):
    rng = random.Random(seed)
    env = {**built.env, "TT_WHEELS_RECIPES": ""}
    kind = ("wheel", "recipe", "manifest", "evidence")[seed % 4]
    if kind == "wheel":
        wheel = damaged_wheel(rng, sound_wheel, tmp_path)
        commands = [["audit", wheel], ["repair", wheel, "--slim", "-w", tmp_path / "out"], ["diff", sound_wheel, wheel]]
    elif kind == "recipe":
        write_files(tmp_path, {"mine.toml": damaged_recipe(rng)})
        plan = ["build", "--dry-run", "--recipes", tmp_path]
        commands = [plan, [*plan, "--from-source"], ["audit", built.wheel("ttnn"), "--recipes", tmp_path]]
    else:
        house = shutil.copytree(built.house, tmp_path / "house")
        file = house / "manifest.json"
        if kind == "evidence":
            file = next(house.glob("evidence/*.json"))
        file.write_bytes(damage_json(rng, file.read_bytes()))
        commands = [
            ["verify", house],
            ["index", house, "-o", tmp_path / "site"],
            ["publish", house, "--require=install", "--allow-private-index", "--folder", tmp_path / "published"],
        ]
        if seed % 20 in (2, 3):  # it starts uv and git, so only a fifth of them go through it
            commands.append(["build", "vllm", "--no-smoke", "--recipes", built.recipes, "-w", house])
    for command in commands:
        run(*command, env=env)


@pytest.mark.parametrize(
    "arguments",
    [
        ["patch", "~tt-metal"],
        ["build", "--dry-run", "-w", "~tt-metal"],
        ["build", "--dry-run", "--source=ttnn=~tt-metal"],
        ["build", "--dry-run", "--recipes=mine"],
        ["clean"],
    ],
)
def test_a_tilde_without_its_slash_is_named(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(write_files(tmp_path, {"mine/a.toml": '[source.tt-metal]\npath = "~tt-metal"\n'}))
    cache = "~tt-metal" if arguments == ["clean"] else str(tmp_path / "cache")
    assert run(*arguments, env={"TT_WHEELS_CACHE": cache}) == 2
    assert "~/tt-metal" in capsys.readouterr().err


@pytest.mark.parametrize(("old", "new"), [(".whl", " (1).whl"), (".whl", "(2).whl"), ("+", "%2B"), ("+", " ")])
def test_a_renamed_wheel_gets_its_name_told(built, tmp_path, capsys, old, new):
    house = shutil.copytree(built.house, tmp_path / "house")
    name = built.wheel("vllm").name
    renamed = (house / name).rename(house / name.replace(old, new))
    for command in (["audit", renamed], ["repair", renamed, "-w", tmp_path / "out"], ["verify", house]):
        assert run(*command, env=built.env)
        assert f"ename it to {name}" in capsys.readouterr().err


@pytest.mark.parametrize(("line", "cause"), [(b"Generator: \xe9", "UTF-8"), (b"Tag: py3.-none-any", "py3.-none-any")])
def test_a_bad_line_in_wheel_is_named(tmp_path, capsys, line, cause):
    wheel = write_wheel(tmp_path, {"demo-1.0.dist-info/WHEEL": b"Wheel-Version: 1.0\n" + line}, tag=PURE)
    assert run("audit", wheel) == 2
    assert cause in capsys.readouterr().err


def test_a_damaged_elf_offset_is_named(sound_wheel, tmp_path, capsys):
    data = members(sound_wheel)["demo/ext.so"]
    wheel = write_wheel(tmp_path, {"demo/ext.so": data[:32] + struct.pack("<Q", 2**63 - 9999) + data[40:]})
    assert run("audit", wheel)
    assert "demo/ext.so is a damaged ELF file" in "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("pattern", "old", "new"),
    [("manifest.json", '"version": "0.78.0"', '"version": "0.78.x"'), ("evidence/*.json", '"cards": []', '"cards": 2')],
)
def test_a_hand_edited_value_is_named_with_its_file(built, tmp_path, capsys, pattern, old, new):
    house = shutil.copytree(built.house, tmp_path / "house")
    file = next(house.glob(pattern))
    file.write_text(file.read_text().replace(old, new))
    assert run("index", house, "-o", tmp_path / "site", env=built.env) == 2
    assert f"{file} is damaged" in capsys.readouterr().err


def test_no_memory_for_a_job_is_refused(tmp_path, capsys):
    write_files(tmp_path, {"mine.toml": "[recipe.ttnn.compile]\nmemory-gb-per-job = 0\n"})
    assert run("build", "--dry-run", "--from-source", "--recipes", tmp_path) == 2
    assert "memory-gb-per-job" in capsys.readouterr().err


def test_what_macos_leaves_among_the_dependencies_is_no_problem(built, tmp_path):
    house = shutil.copytree(built.house, tmp_path / "house")
    write_files(house, {"dependencies/.DS_Store": "", "dependencies/._numpy.whl": ""})
    assert run("verify", house, env=built.env) == 0


@pytest.mark.slow
@pytest.mark.parametrize("how", ["closed", "without a reader"])
def test_a_build_needs_no_stderr(built, tmp_path, how):
    reading, writing = os.pipe()
    os.close(reading)
    options = {"preexec_fn": lambda: os.close(2)} if how == "closed" else {"stderr": writing}
    command = [sys.executable, "-m", "tt_wheels", "build", "--up-to=install", "--json", "-w", tmp_path / "house"]
    done = subprocess.run(command, env=built.env, stdout=subprocess.PIPE, check=True, **options)
    os.close(writing)
    assert json.loads(done.stdout)["manifest"]["complete"]


def test_too_many_members_are_refused_before_the_directory_is_read(tmp_path):
    directory = (b"PK\1\2" + bytes(24) + b"\1" + bytes(17) + b"a") * (reader.MAX_MEMBERS + 1)
    end = struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, len(directory), 0, 0)  # it even claims to have one
    wheel = write_files(tmp_path, {f"demo-1-{PURE}.whl": directory + end}) / f"demo-1-{PURE}.whl"
    tracemalloc.start()
    with pytest.raises(BadInput, match="500,001 members"):
        reader.read_metadata(wheel)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < len(directory)
