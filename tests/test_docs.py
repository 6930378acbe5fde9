"""The manual's commands and examples run as they are written, and its links and quoted messages exist."""

import os
import re
import subprocess
import sys
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

from support.sandbox import PROJECT
from support.wheels import SCRIPTS, python_312

PAGES = [
    PROJECT / "README.md",
    PROJECT / "CHANGELOG.md",
    PROJECT / "wheelhouse/README.md",
    *sorted(PROJECT.glob("docs/**/*.md")),
]


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks(page, language):
    return [token.content for token in tokens(PROJECT / page) if token.type == "fence" and token.info == language]


def links(page):
    for token in tokens(page):
        for child in token.children or []:
            if child.type == "link_open" and "://" not in child.attrs["href"]:
                yield unquote(child.attrs["href"])


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(PROJECT)))
def test_no_link_is_dead(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_to_every_page():
    linked = {PROJECT / link.partition("#")[0] for link in links(PROJECT / "README.md")}
    assert set(PROJECT.glob("docs/**/*.md")) <= linked


def test_each_message_of_the_troubleshooting_page_is_in_the_code():
    files = [PROJECT / "nox", *PROJECT.glob("src/**/*.py")]
    code = re.sub(r'"\s+f?"', "", "".join(file.read_text() for file in files))
    messages = re.findall(r"(?m)^\| `(.*?)` \|", (PROJECT / "docs/troubleshooting.md").read_text())
    assert messages
    for message in messages:
        for part in message.split("..."):
            assert part.strip(" ,") in code, message


@pytest.mark.slow
def test_the_commands_of_getting_started_run_on_the_toy_set(toys):
    text = "".join(blocks("docs/getting-started.md", "console"))
    install, *commands = re.findall(r"(?m)^\$ (.*)", text)
    programs = toys.root / "bin"
    programs.mkdir()
    (programs / "uv").symlink_to(SCRIPTS / "uv")
    (programs / "python3.12").symlink_to(python_312())
    tools = {"UV_TOOL_DIR": str(toys.root / "tools"), "UV_TOOL_BIN_DIR": str(programs)}
    path = f"{programs}:{os.environ['PATH']}"
    subprocess.run(["bash", "-ec", install], cwd=PROJECT, env={**os.environ, **tools, "PATH": path}, check=True)
    assert (programs / "tt-wheels").exists()

    toys.reach_github()
    env = {**toys.env, "PATH": path, "TT_WHEELS_UP_TO": "import"}  # the toy ttnn has no mock
    env.pop("VIRTUAL_ENV", None)
    env.pop("UV_PYTHON", None)  # nox names its own venv in these two
    done = subprocess.run(["bash", "-ec", "\n".join(commands)], cwd=toys.root, env=env, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith("wheelhouse matches its manifest\n")
    subprocess.run([toys.root / ".venv/bin/python", "-c", "import models, ttnn, vllm, vllm_tt_plugin"], check=True)


def test_the_example_of_the_api_runs(full_set):
    (example,) = blocks("docs/reference/interface.md", "python")
    (full_set.root / "my-recipes").symlink_to(full_set.recipes)
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=full_set.root, env=full_set.env, text=True)
    assert printed.splitlines() == ["passed", "[]", "True"]
