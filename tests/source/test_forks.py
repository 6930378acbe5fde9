"""Forks, and the git hosts that serve them."""

import contextlib
import http.server
import ssl
import subprocess
import threading

import pytest

from support.sandbox import CLOSED_PORT, need, write_files
from support.toys import toy_project
from support.wheels import members
from tt_wheels.errors import MissingOnHost, Unreachable
from tt_wheels.network import git_remote
from tt_wheels.system.process import Runner


def test_a_forks_commit_is_built_though_a_version_stands_beside_it(toys):
    fork = toy_project(toys.root / "fork", "ttnn", {"src/ttnn/__init__.py": "FORK = 1\n"}, version="0.78.0")
    commit = toys.commit(fork)
    first = '[source.ttnn]\ngit = "https://example.invalid/ttnn"\nversion = "0.78.0"\n[recipe.ttnn]\nrelease = true\n'
    write_files(toys.root / "first", {"ttnn.toml": first})
    second = f'[source.ttnn]\ngit = "{fork}"\ncommit = "{commit}"\nversion = "0.78.0"\n'
    write_files(toys.root / "second", {"ttnn.toml": second})
    del toys.env["TT_WHEELS_RECIPES"]
    toys.build("--no-shipped-recipes", "--recipes=first")
    assert toys.record("ttnn")["official"]
    toys.build("--no-shipped-recipes", "--recipes=first", "--recipes=second")
    assert members(toys.wheel("ttnn"))["ttnn/__init__.py"] == b"FORK = 1\n"
    assert toys.record("ttnn")["commit"] == commit and not toys.record("ttnn")["official"]


@pytest.mark.slow
def test_a_fork_with_no_tags_is_a_marked_guess_until_upstream_answers(toys):
    upstream = toys.vllm_tree(toys.root / "upstream", "0.1.dev1")
    toys.commit(upstream, tag="v0.15.0")
    toys.commit(upstream, tag="v0.24.0")
    toys.git(toys.root, "clone", "--no-tags", upstream, "fork")
    toys.commit(toys.root / "fork", {"src/vllm/tt.py": ""})
    toys.commit(upstream, tag="v0.25.1")
    arguments = ["vllm", "vllm-tt-plugin", "--source=vllm=fork", "--source=vllm-tt-plugin=plugin"]

    assert "expects vllm 0.25.1, which cannot be checked" in toys.build(*arguments)
    record = toys.record("vllm")
    assert record["version"].startswith("0.25.1+empty.guessed.") and record["source"]["guessed"]
    toys.run("verify", "--rebuild")
    toys.run("index", "--output=site")
    assert "version guessed" in (toys.root / "site/index.html").read_text()

    toys.redirect("https://github.com/vllm-project/vllm", upstream.as_uri())
    assert "expects vllm 0.25.1, and the set has vllm 0.24.0" in toys.build(*arguments)
    assert toys.record("vllm")["version"].startswith("0.24.0+empty.g") and "guessed" not in toys.wheel("vllm").name


@contextlib.contextmanager
def answering(status, certificate=None):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

        def do_CONNECT(self):
            self.send_error(status)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_only_a_network_that_is_down_is_unreachable(box, monkeypatch):
    need("openssl")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", box.env["GIT_CONFIG_GLOBAL"])
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    pem = box.root / "server.pem"
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test", "-keyout", pem]
    subprocess.run([*request, "-out", pem], check=True, capture_output=True)

    with pytest.raises(Unreachable):
        git_remote.look_up(Runner(), f"http://127.0.0.1:{CLOSED_PORT}/certificates", "main")
    with answering(200, pem) as host, pytest.raises(MissingOnHost, match="certificate"):
        git_remote.look_up(Runner(), f"https://{host}/x", "main")
    for status in (401, 403):
        with answering(status) as host, pytest.raises(MissingOnHost, match="login"):
            git_remote.look_up(Runner(), f"http://{host}/x", "main")
    with answering(407) as proxy, pytest.raises(MissingOnHost, match="login"):
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("NO_PROXY", "")
        monkeypatch.setenv("https_proxy", f"http://{proxy}")
        git_remote.look_up(Runner(), f"https://127.0.0.1:{CLOSED_PORT}/x", "main")
