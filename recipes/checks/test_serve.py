"""A server gives a real answer: one that we start from the wheels, or any at --url."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

import bench
import card
from host_probe.cards import Host
from quiet import QUIET
from server import DEFAULT_MODEL, NoSuchEndpoint, Server, started
from tt_wheels.host.environment import NETWORK, inherited
from tt_wheels.stages.smoke.request import SmokeRequest
from tt_wheels.stages.smoke.venv import Venv

pytestmark = [pytest.mark.any_server, pytest.mark.needs("ttnn")]
MAX_SEQUENCES = 32
STARTING_TAKES_STEPS = 6  # the download, the weights' conversion, and the first compile of each kernel


def _hub_env() -> dict[str, str]:
    """The caller's own cache of weights and its login, since the probes' HOME is thrown away."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser()
    return {
        "HF_HOME": str(cache / "huggingface"),
        **inherited("HF_HOME", "HF_HUB_*", "HF_TOKEN", "HF_ENDPOINT", *NETWORK),
    }


@pytest.fixture(scope="module")
def server(smoke: SmokeRequest, request: pytest.FixtureRequest) -> Iterator[Server]:
    options = smoke.options
    if options.url:
        url = options.url.rstrip("/").removesuffix("/v1")
        yield Server(url, options.model, options.timeout, os.environ.get("TT_WHEELS_API_KEY"))
        return
    card.require_card(smoke, Host())
    if lacking := {"vllm", "vllm-tt-plugin", "tt-metal-models"} - smoke.wheels.keys():
        pytest.skip(f"the set lacks {', '.join(sorted(lacking))}")
    if not options.serve:
        pytest.skip("it downloads weights; ask for it with --serve")
    if not options.mesh:
        pytest.skip("serving needs the name of a mesh, such as --mesh P150")
    venv: Venv = request.getfixturevalue("venv")
    model, home = options.model or DEFAULT_MODEL, venv.new_folder()
    env = {**card.card_env(venv, Host()), **_hub_env(), "MESH_DEVICE": options.mesh, "HF_MODEL": model}
    command: list[str | Path] = [
        venv.folder / "bin/vllm",
        "serve",
        model,
        "--block-size=64",
        f"--max-num-seqs={MAX_SEQUENCES}",
    ]
    with started(
        venv.runner("serve"), command, venv.env(home, env), home, options.timeout * STARTING_TAKES_STEPS
    ) as url:
        yield Server(url, model, options.timeout)


@pytest.fixture(scope="module")
def answering(server: Server) -> Server:
    """A dead server or a 401 is named once, here, and stops the rest."""
    server.call("/v1/models")
    return server


def test_health(answering: Server, smoke: SmokeRequest) -> None:
    try:
        answering.call("/health")
    except NoSuchEndpoint:
        if not smoke.options.url:
            raise
        pytest.skip("this server has no /health")


def test_model_is_listed(answering: Server) -> None:
    assert answering.model in answering.models, f"/v1/models lists {list(answering.models)}, not {answering.model}"


def test_completion_names_Paris(answering: Server, smoke: SmokeRequest) -> None:
    body = {"model": answering.model, "prompt": "The capital of France is", "max_tokens": 16, "temperature": 0}
    try:
        text = answering.field("/v1/completions", body, "choices", 0, "text")
    except NoSuchEndpoint:
        if not smoke.options.url:
            raise
        pytest.skip("this server has no /v1/completions")
    assert "Paris" in str(text), f"the capital of France came back as {text!r}"


def test_chat_names_Paris(answering: Server) -> None:
    question = [{"role": "user", "content": "What is the capital of France?"}]
    body = {"model": answering.model, "messages": question, "max_tokens": 32, "temperature": 0}
    text = answering.field("/v1/chat/completions", body, "choices", 0, "message", "content")
    assert "Paris" in str(text), f"the capital of France came back as {text!r}"


@pytest.mark.on_request("bench")
def test_bench(
    answering: Server, smoke: SmokeRequest, venv: Venv, record_property: Callable[[str, object], None]
) -> None:
    options = smoke.options
    assert "vllm" in smoke.wheels, "--bench runs `vllm bench serve`, and the folder has no vllm wheel"
    shapes = bench.read_shapes(options.shapes)
    context = answering.models.get(answering.model, {}).get("max_model_len")
    is_comparable = (shapes.model, shapes.mesh.lower()) == (answering.model, (options.mesh or "").lower())
    for shape in shapes.shape:
        row = shape.model_dump(exclude=set() if is_comparable else {"reference"})
        if reason := bench.past_capacity(shape, context, None if options.url else MAX_SEQUENCES):
            record_property("bench", {**row, "not_run": reason})
        else:
            record_property("bench", row | bench.measure(venv, {**QUIET, **_hub_env()}, answering, shape))
