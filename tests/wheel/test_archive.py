"""The wheel reader and writer, judged by `zipfile`, `installer`, pip and uv."""

import base64
import hashlib
import re
import stat
import struct
import subprocess
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from installer.sources import WheelFile

from support.sandbox import write_files
from support.wheels import PURE, members, python_312, run_python, uv, venv_with, write_wheel
from tt_wheels.errors import BadInput, Failed
from tt_wheels.system import parallel
from tt_wheels.wheel import metadata, reader, zipio
from tt_wheels.wheel.reader import open_wheel

FILES = {"demo/__init__.py": "VALUE = 1\n", "demo/é.txt": "text", "demo/empty": ""}
names = st.text("ab,\"é中 .-'", min_size=1, max_size=6).map(lambda name: f"demo/x{name}x")
contents = st.binary(max_size=200) | st.builds(
    lambda data, times: data * times, st.binary(max_size=9), st.integers(0, 9999)
)


def resaved(path, folder):
    with open_wheel(path) as wheel:
        return wheel.save(folder)


def judge(path):
    with WheelFile.open(path) as source:
        source.validate_record()
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None


def rezipped(source, folder, *, method=zipfile.ZIP_DEFLATED, rename=str, extra=()):
    folder.mkdir()
    with zipfile.ZipFile(folder / source.name, "w", method) as archive, warnings.catch_warnings(action="ignore"):
        for name, data in [*extra, *reversed(members(source).items())]:
            archive.writestr(rename(name), data)
    return folder / source.name


@given(
    st.dictionaries(names, contents, max_size=6),
    st.dictionaries(names, contents, max_size=3),
    st.booleans(),
    st.booleans(),
)
def test_any_edit_gives_a_valid_and_stable_wheel(before, added, streamed, zip64):
    with tempfile.TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipio, "WHOLE", 50 if streamed else zipio.WHOLE)
        patch.setattr(zipio, "CHUNK", 64 if streamed else zipio.CHUNK)
        patch.setattr(zipio, "ZIP64_FROM", 100 if zip64 else zipio.ZIP64_FROM)
        with open_wheel(write_wheel(Path(scratch), before)) as wheel:
            for name, data in added.items():
                wheel.put(name, data)
            saved = wheel.save(Path(scratch, "once"))
        judge(saved)
        assert {name: data for name, data in members(saved).items() if name.startswith("demo/")} == before | added
        assert resaved(saved, Path(scratch, "twice")).read_bytes() == saved.read_bytes()


@given(st.integers(0, 10**6), st.integers(1, 255))
def test_a_changed_byte_is_refused_or_harmless(position, flip):
    with tempfile.TemporaryDirectory() as scratch:
        path = write_wheel(Path(scratch), FILES)
        clean, data = members(resaved(path, Path(scratch, "clean"))), bytearray(path.read_bytes())
        data[position % len(data)] ^= flip
        path.write_bytes(data)
        try:
            assert members(resaved(path, Path(scratch, "out"))) == clean
        except (BadInput, Failed) as error:
            assert path.name in str(error)


@pytest.mark.parametrize("member", range(len(FILES) + 3))
def test_a_member_that_overlaps_the_next_is_refused(tmp_path, member):
    path = write_wheel(tmp_path, FILES)
    data = bytearray(path.read_bytes())
    for signature, place in ((b"PK\3\4", 18), (b"PK\1\2", 20)):  # both headers claim one byte more
        start = [found.start() for found in re.finditer(signature, data)][member] + place
        struct.pack_into("<I", data, start, struct.unpack_from("<I", data, start)[0] + 1)
    path.write_bytes(data)
    with pytest.raises(BadInput, match="overlaps"):
        resaved(path, tmp_path / "out")


@pytest.mark.parametrize("place", [8, 14, 18, 22, 26, 30])
def test_a_header_that_differs_from_the_directory_is_refused(tmp_path, place):
    path = write_wheel(tmp_path, FILES)
    data = bytearray(path.read_bytes())
    data[place] ^= 1
    path.write_bytes(data)
    with pytest.raises(BadInput, match="differs from the directory"):
        resaved(path, tmp_path / "out")


def _other_hash(text, encode):
    sha256 = base64.urlsafe_b64encode(hashlib.sha256(b"text").digest()).rstrip(b"=").decode()
    return text.replace(f"sha256={sha256}", encode(b"text"))


SPELLINGS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "a byte-order mark": lambda text: "\ufeff" + text,
    "blank lines and folders": lambda text: f"demo/,,\n\n{text}\n",
    "no last newline": str.rstrip,
    "quotes and ./": lambda text: text.replace("demo/empty", '"./demo/empty"'),
    "backslashes": lambda text: text.replace("demo/", "demo\\"),
    "no size": lambda text: text.replace(",4\n", ",\n"),
    "hex": lambda text: _other_hash(text, lambda data: f"sha256={hashlib.sha256(data).hexdigest()}"),
    "padded sha512": lambda text: _other_hash(
        text, lambda data: f"sha512={base64.b64encode(hashlib.sha512(data).digest()).decode()}"
    ),
}
WRITERS = {
    "stored": {"method": zipfile.ZIP_STORED},
    "bzip2": {"method": zipfile.ZIP_BZIP2},
    "folder entries": {"extra": [("demo/", b"")]},
    "a signature": {"extra": [("demo-1.0.dist-info/RECORD.jws", b"{}")]},
    "./ names": {"rename": lambda name: f"./{name}"},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_any_spelling_of_record_gives_the_same_bytes(tmp_path, spelling):
    clean = resaved(write_wheel(tmp_path / "a", FILES), tmp_path / "b")
    other = resaved(write_wheel(tmp_path / "c", FILES, respell=SPELLINGS[spelling]), tmp_path / "d")
    assert other.read_bytes() == clean.read_bytes()


@pytest.mark.parametrize("writer", WRITERS)
def test_any_zip_writer_gives_the_same_members(tmp_path, writer):
    source = write_wheel(tmp_path, FILES)
    other = resaved(rezipped(source, tmp_path / "other", **WRITERS[writer]), tmp_path / "out")
    judge(other)
    assert list(members(other).items()) == list(members(resaved(source, tmp_path / "clean")).items())


@pytest.mark.parametrize(
    ("respell", "named"),
    [
        (lambda text: text.replace("é.txt,sha256=", "é.txt,sha256=x"), "another hash or size for demo/é.txt"),
        (lambda text: text.replace("é.txt,sha256=", "é.txt,md5="), "no hash of sha256 or better for demo/é.txt"),
        (lambda text: "".join(x for x in text.splitlines(True) if "empty" not in x), "does not list demo/empty"),
        (lambda text: text + "demo/gone,sha256=x,1\n", "lists demo/gone"),
    ],
)
def test_a_wrong_record_is_refused(box, respell, named):
    output = box.run("repair", write_wheel(box.root, FILES, respell=respell), code=1)
    assert "RECORD" in output and named in output and not box.house.exists()


@pytest.mark.parametrize("name", ["../evil", "/etc/evil", "demo/../../evil", "..\\evil", "C:\\evil"])
def test_a_path_that_leaves_the_wheel_is_refused(tmp_path, name):
    with pytest.raises(BadInput, match="leaves the wheel"):
        resaved(write_wheel(tmp_path, {name: "x"}), tmp_path / "out")


def test_a_member_held_twice_is_refused(tmp_path):
    twice = rezipped(write_wheel(tmp_path, FILES), tmp_path / "twice", extra=[("demo/empty", b"other")])
    with pytest.raises(BadInput, match="demo/empty twice"):
        resaved(twice, tmp_path / "out")


@pytest.mark.parametrize("command", ["repair", "audit"])
def test_a_truncated_wheel_is_named(box, command):
    path = write_wheel(box.root, FILES)
    path.write_bytes(path.read_bytes()[:-40])
    assert box.run(command, path, code=2).startswith(f"error: {path} is not a readable wheel")


@pytest.mark.parametrize(("limit", "value"), [("MAX_MEMBERS", 3), ("MAX_UNPACKED_BYTES", 50)])
def test_the_limits_hold_before_anything_is_inflated(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(reader, limit, value)
    monkeypatch.delattr(zipio.Deflated, "inflated")
    with pytest.raises(BadInput, match="the limit is"):
        resaved(write_wheel(tmp_path, FILES), tmp_path / "out")


def test_symlinks_become_copies_or_are_refused(tmp_path):
    links = dict.fromkeys(["demo/one", "demo/two"], stat.S_IFLNK | 0o777)
    saved = resaved(
        write_wheel(tmp_path, {**FILES, "demo/one": "two", "demo/two": "é.txt"}, modes=links), tmp_path / "out"
    )
    assert members(saved)["demo/one"] == b"text"
    for target in ("/etc/passwd", "one", "../../x"):
        with pytest.raises(BadInput, match="is a symlink"):
            resaved(write_wheel(tmp_path, {"demo/one": "two", "demo/two": target}, modes=links), tmp_path / "out")


def test_the_bytes_do_not_depend_on_the_number_of_cores(tmp_path, monkeypatch):
    contents = {f"demo/{number}": str(number).encode() * 9000 * (number % 7) for number in range(40)}
    results = set()
    for cores in (1, 2, 16):
        monkeypatch.setattr(parallel, "cores", lambda cores=cores: cores)
        with open_wheel(write_wheel(tmp_path, FILES)) as wheel:
            for name in contents:
                wheel.put(name, write_files(tmp_path / "files", contents) / name)
            saved = wheel.save(tmp_path / str(cores))
        assert contents.items() <= members(saved).items()
        results.add(saved.read_bytes())
    assert len(results) == 1


def test_an_interrupted_save_leaves_nothing(tmp_path, monkeypatch):
    with open_wheel(write_wheel(tmp_path, FILES)) as wheel:
        monkeypatch.setattr(zipio.Deflated, "raw", lambda self: (_ for _ in ()).throw(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            wheel.save(tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_metadata_edit_keeps_every_other_byte(tmp_path, newline):
    text = "Name: demo\nX-Odd: a\n wrapped\nRequires-Dist: old\nVersion: 1.0\n\nRequires-Dist: prose\n".replace(
        "\n", newline
    )
    with open_wheel(write_wheel(tmp_path, {"demo-1.0.dist-info/METADATA": text})) as wheel:
        metadata.set_requirements(wheel, ["new"])
        assert wheel.read("demo-1.0.dist-info/METADATA").decode() == text.replace("old", "new")


def _both_installers(tmp_path, wheel, code, expected):
    python = venv_with(tmp_path / "venv", wheel)
    assert run_python(python, code) == expected
    python = venv_with(tmp_path / "venv")
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile", "--no-index", wheel],
        check=True,
    )
    assert run_python(python, code) == expected


def test_pip_and_uv_install_zip64_sizes_and_offsets(tmp_path, monkeypatch):
    monkeypatch.setattr(zipio, "ZIP64_FROM", 20)
    wheel = resaved(write_wheel(tmp_path, {**FILES, "demo/big.py": "SIZE = 2 " + "#" * 99}, tag=PURE), tmp_path / "out")
    _both_installers(tmp_path, wheel, "import demo.big; print(demo.VALUE + demo.big.SIZE)", "3")


@pytest.mark.slow
def test_more_than_65535_members_are_written(tmp_path):
    files = {f"demo/{number}": "" for number in range(65_600)}
    saved = resaved(write_wheel(tmp_path, files, tag=PURE, requires=["other"]), tmp_path / "out")
    with zipfile.ZipFile(saved) as archive:
        assert set(files) < set(archive.namelist())
    # METADATA comes after all those, so uv reads it only if it is told of every member.
    other = write_wheel(tmp_path / "links", {}, name="other", tag=PURE)
    options = ["--quiet", "--no-cache", "--no-index", "--find-links", other.parent, "--python", python_312()]
    assert "other==1.0" in uv("pip", "compile", *options, "-", input=str(saved))
