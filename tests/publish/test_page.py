"""The commands of the page and the card, run as they are written, and what else those say."""

import html
import json
import re
import subprocess
from pathlib import Path
from urllib.parse import urljoin

import pytest
import requests
from markdown_it import MarkdownIt

from support.sandbox import PROJECT, write_files
from support.schemas import sbom_error
from support.servers import serving_hub
from support.toys import VLLM
from support.wheels import SCRIPTS, python_312
from tt_wheels.errors import BadInput
from tt_wheels.hardware import NextSteps
from tt_wheels.publish.notes import Notes, read_notes
from tt_wheels.publish.page import ReleasePage, without_local_folders
from tt_wheels.publish.place import Place, folder_url
from tt_wheels.records import BuiltAgainst, Check, Evidence, LevelResult
from tt_wheels.smoke_options import SmokeOptions
from tt_wheels.tenstorrent.hardware import HARDWARE
from tt_wheels.wheelhouse.manifest import Manifest, read_record
from tt_wheels.wheelhouse.next_steps import next_steps
from tt_wheels.wheelhouse.set_sbom import set_sbom

PUBLISH = ["publish", "--require=import", "--allow-private-index", "--notes=notes.md"]
NOTES = "\ufeff# Our *own* set\r\n\r\nAsk **Ops**. <script>alert(1)</script> [x](javascript:alert(1))\r\n"
SERVING_WHEELS = [Path(f"{name}-1-py3-none-any.whl") for name in ("ttnn", "vllm", "vllm_tt_plugin", "tt_metal_models")]
TOY_COMMAND = """
import json, os, sys
def main():
    import models.tt_transformers.tt.generator_vllm, ttnn
    from vllm.platforms import current_platform
    seen = [type(current_platform).__name__, os.environ["MESH_DEVICE"], os.environ["HF_MODEL"], *sys.argv[1:3]]
    print(json.dumps(seen))
"""
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def blocks(page):
    return [html.unescape(text) for text in re.findall(r"(?s)<pre[^>]*>(?:<code[^>]*>)?(.*?)</", page)]


def run_as_written(toys, folder, *scripts):
    """In a shell that has uv, Python and the toys' index, and nothing of this project's."""
    folder.mkdir(exist_ok=True)
    env = {**toys.env, "PIP_INDEX_URL": toys.env["UV_DEFAULT_INDEX"], "PIP_NO_CACHE_DIR": "1", "UV_NO_CACHE": "1"}
    env["PATH"] = f"{toys.root}/bin:{Path(python_312()).parent}:/usr/bin:/bin"
    done = subprocess.run(["sh", "-ec", "\n".join(scripts)], cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[-1]) == ["TTPlatform", "P150", MODEL, "serve", MODEL]


def check_text(toys, page):
    assert "Our own set</h1>" in page and "<strong>Ops</strong>" in page
    assert "<script" not in page and 'href="javascript' not in page
    assert str(toys.root) not in page
    for need in ("tt-kmd", "hugepage", "SFPI 7.72.0"):
        assert need in page


def check_links(page, url):
    links = [urljoin(url, link) for link in re.findall(r'href="([^"#]+)"', page)]
    ours = [link for link in links if link.startswith(url)]
    assert {"pylock.toml", "requirements.txt", "Containerfile"} < {link.rpartition("/")[2] for link in ours}
    with requests.Session() as session:
        session.trust_env = False
        assert [link for link in ours if not session.get(link).ok] == []


@pytest.mark.slow
def test_the_commands_of_every_place_run_as_written(toys):
    toys.reach_github()
    files = {**VLLM, "src/vllm/cli.py": TOY_COMMAND, "entry_points.txt": "[console_scripts]\nvllm = vllm.cli:main\n"}
    toys.vllm_tree(toys.root / "my vllm", "0.25.1", files)
    report = toys.run("build", "--up-to=import", "--source=vllm=my vllm")
    write_files(toys.root, {"notes.md": NOTES})
    releases = toys.stand_in_for_gh()
    (toys.root / "bin/uv").symlink_to(SCRIPTS / "uv")
    url = f"{toys.server.url}/our%20site/"

    with serving_hub({}) as hub:
        toys.env |= {"HF_ENDPOINT": hub.url, "HF_TOKEN": "hf_test", "HF_HUB_DISABLE_XET": "1"}
        toys.env["HF_HOME"] = str(toys.root / "hf")
        places = ["--folder=our site", f"--base-url={url}", "--hf=team/model", "--github=team/wheels", "--tag=v1"]
        toys.run(*PUBLISH, *places)
        card = MarkdownIt().render(hub.files["README.md"].decode())
        check_text(toys, card)
        check_links(card, hub.url)
        run_as_written(toys, toys.root / "from the hub", *blocks(card))

    release_notes = MarkdownIt().render((releases / "team/wheels/v1/notes.md").read_text())
    run_as_written(toys, toys.root / "from the release", *blocks(release_notes))

    page = (toys.root / "our site/index.html").read_text()
    check_text(toys, page)
    check_links(page, url)
    with_uv, with_pip, serve = blocks(page)
    run_as_written(toys, toys.root / "with uv", with_uv, serve)
    run_as_written(toys, toys.root / "with pip", with_pip, serve)
    assert report.split()[-len(serve.split()) :] == serve.split()

    toys.run("index", "our site", "-o", "copy")
    assert not (toys.root / "copy/pylock.remote.toml").exists()
    in_a_copy, from_any_url, serve = blocks((toys.root / "copy/index.html").read_text())
    run_as_written(toys, toys.root / "copy", in_a_copy, serve)
    assert from_any_url.replace('"$URL"', url.rstrip("/")) == with_pip

    wheel = next(toys.root.glob("our site/vllm-*.whl"))
    wheel.write_bytes(wheel.read_bytes().replace(b"RECORD", b"RECORE"))
    with pytest.raises(AssertionError, match="Hash mismatch"):
        run_as_written(toys, toys.root / "changed", blocks(page)[0])


def test_a_venv_that_cannot_be_made_stops_the_install(tmp_path):
    """The lines are pasted into a shell without -e, in which another venv is active."""
    log = tmp_path / "calls"
    for name in ("uv", "pip", "python3.12"):
        write_files(tmp_path, {f"bin/{name}": f'#!/bin/sh\necho "$@" >> {log}\nexit 1\n'})
        (tmp_path / "bin" / name).chmod(0o755)
    write_files(tmp_path, {".venv/bin/activate": ""})
    manifest = Manifest(complete=True, python="3.12", hardware=None, wheels=[])
    for instruction in Place("https://example.invalid").instructions(manifest, is_hashed=True):
        subprocess.run(["/bin/sh", "-c", instruction.script], cwd=tmp_path, env={"PATH": str(tmp_path / "bin")})
    assert log.read_text().splitlines() == ["venv --python 3.12 .venv", "-m venv .venv"]


@pytest.mark.parametrize("template", ["release.html", "release.md"])
def test_the_install_comes_first_and_only_the_checks_are_folded(tmp_path, template):
    manifest = read_record(Manifest, PROJECT / "tests/formats/1/manifest.json")
    against = {"built_against": {"ttnn": BuiltAgainst(version="0.4.2", sha256="ab" * 32)}}
    manifest = manifest.model_copy(update={"wheels": [manifest.wheels[0].model_copy(update=against)]})
    check = Check(name="A named check", status="passed")
    levels = [
        LevelResult(level="rehearsal", status="failed", reason="A cause"),
        LevelResult(level="simulator", status="passed", checks=[check], notes=["A note"], warnings=["A warning"]),
    ]
    runs = {Path("run.json"): Evidence(created="", wheels={}, host={}, levels=levels)}
    ending = NextSteps(["A need"], "A remark", "a command")
    release = ReleasePage(
        write_files(tmp_path, {"pylock.toml": "packages = []"}), manifest, runs, "A caveat", ending, Notes()
    )

    unfolded = re.sub(r"(?s)<details>.*?</details>", "", release.render(template, Place(), evidence_folder=""))
    expected = ["A caveat", "failed the level rehearsal", "uv pip install", "A need", "A remark", "a command"]
    expected += ["A cause", "is not a card", "A warning", "A note", "ttnn 0.4.2"]
    assert sorted(expected, key=unfolded.index) == expected
    assert check.name not in unfolded

    sbom = set_sbom(manifest.wheels, {"packages": []})
    assert sbom_error(sbom) is None and f"ttnn 0.4.2 sha256:{'ab' * 32}" in sbom


def test_a_set_that_cannot_serve_gets_no_command():
    ending = HARDWARE.next_steps(SERVING_WHEELS[:2], [])
    assert ending.command is None
    assert "it has no vllm-tt-plugin, tt-metal-models" in ending.remark
    assert not HARDWARE.next_steps([Path("demo-1-py3-none-any.whl")], []).host_needs


@pytest.mark.parametrize(
    ("model", "argument", "is_given"),
    [
        ("team/large", "--max-model-len=8", True),
        ("/home/me/large", "--max-model-len=8", True),
        ("team/large", "--chat-template=/home/me/chat", False),
        ("team/large", "--api-key=secret", False),
    ],
)
def test_the_command_is_the_one_that_served_if_others_can_run_it(model, argument, is_given):
    tested = HARDWARE.tested(SmokeOptions(mesh="1x2", model=model, serve_args=[argument]))
    run = Evidence(created="", wheels={}, host={}, tested=tested, levels=[LevelResult(level="serve", status="passed")])
    command = HARDWARE.next_steps(SERVING_WHEELS, [run]).command
    assert [part in command for part in ("MESH_DEVICE='(1, 2)'", f"{model} ", argument)] == [
        True,
        "home" not in model,
        is_given,
    ]
    assert "secret" not in run.model_dump_json()


def test_a_wheelhouse_of_format_1_is_told_its_glibc():
    folder = PROJECT / "tests/formats/1"
    manifest = read_record(Manifest, folder / "manifest.json")
    compiled = manifest.wheels[0].model_copy(update={"file": "ttnn-1-cp312-cp312-manylinux_2_34_x86_64.whl"})
    ending = next_steps(folder, manifest.model_copy(update={"wheels": [compiled, *manifest.wheels[1:]]}))
    assert "Linux on x86_64, with glibc 2.34 or later" in ending.host_needs


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("no /home/me/my work/a.so, or '/tmp/b'", "no …/a.so, or '…/b'"),
        ("RPATH is /home/me/lib:/srv/me/lib64", "RPATH is …/lib:…/lib64"),
        ("demo @ file:///home/me/demo", "demo @ …/demo"),
        ("/v1/models at https://example.org/a/b, models/x/y.py, /dev/a/0", None),
    ],
)
def test_local_folders_are_not_shown(text, shown):
    assert without_local_folders(text) == (shown or text)


def test_notes_stay_text_in_the_card_too(tmp_path):
    write_files(tmp_path, {"notes.md": "- a\n\n  ```\n  one\n\n\n  # two <b>\n", "old.md": b"caf\xe9"})
    notes = read_notes(tmp_path / "notes.md")
    assert notes.title is None
    assert blocks(MarkdownIt().render(notes.html)) == ["one\n\n\n# two <b>\n"]
    with pytest.raises(BadInput, match=r"old\.md is not UTF-8"):
        read_notes(tmp_path / "old.md")


@pytest.mark.parametrize(
    "typed", ["example.org/a", "/srv/a", "https://me:pw@example.org", "https://a/?k=1", "http://["]
)
def test_a_base_url_must_be_a_public_folders(typed):
    with pytest.raises(BadInput, match="--base-url"):
        folder_url(typed)
