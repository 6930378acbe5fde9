"""A server gives right answers. It is started from the wheels, or is already running at --url."""

from collections.abc import Iterator

import pytest

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import does_not_apply
from tt_wheels.smoke.request import API_KEY_VARIABLE, Findings, SmokeRequest
from tt_wheels.system.environment import pasted_key
from tt_wheels.tenstorrent import device
from tt_wheels.tenstorrent.cards import Host
from tt_wheels.tenstorrent.environment import hub_env
from tt_wheels.tenstorrent.meshes import mesh_shape
from tt_wheels.tenstorrent.serving import answers, bench, judgement, on_card
from tt_wheels.tenstorrent.serving.arguments import has_option
from tt_wheels.tenstorrent.serving.client import DEFAULT_MODEL, Client, NoSuchEndpoint
from tt_wheels.tenstorrent.serving.defaults import SERVING_SET, default_model

pytestmark = pytest.mark.needs("ttnn")


@pytest.fixture(scope="module")
def own_server(smoke: SmokeRequest, request: pytest.FixtureRequest) -> Iterator[on_card.CardServer]:
    device.require_card(smoke.paths, Host())
    settings = smoke.options
    missing = set(SERVING_SET) - smoke.wheels.keys()
    if missing:
        pytest.skip(f"the set has no {', '.join(sorted(missing))}")
    if not settings.serve:
        pytest.skip("it downloads weights; ask for it with --serve")
    if not settings.mesh:
        pytest.skip("serving needs the name of a mesh, such as --mesh P150")
    device.require_architecture(settings.mesh, Host())
    venv: Venv = request.getfixturevalue("venv")
    model = settings.model or default_model(settings.mesh)
    shape = mesh_shape(settings.mesh)
    assert shape
    env = device.env_for_mesh(venv, Host(), shape)
    with on_card.on_card(venv, env, settings.mesh, model, settings.serve_args) as started:
        yield started


@pytest.fixture(scope="module")
def server(smoke: SmokeRequest, request: pytest.FixtureRequest) -> Client:
    options = smoke.options
    if options.url:
        url = options.url.rstrip("/").removesuffix("/v1")
        return Client(url, options.timeout, pasted_key(API_KEY_VARIABLE))
    started: on_card.CardServer = request.getfixturevalue("own_server")
    return started.client


@pytest.fixture(scope="module")
def model(server: Client, smoke: SmokeRequest) -> str:
    """The model to ask. A dead server or a 401 fails here, which stops the other checks."""
    listed = list(server.models())
    chosen = smoke.options.model
    if chosen and smoke.options.url:
        return chosen
    wanted = chosen or DEFAULT_MODEL
    if listed and wanted not in listed:  # another default, or the name that --served-model-name gave it
        return listed[0]
    return wanted


@pytest.fixture(scope="module")
def chat_answer(server: Client, model: str) -> object:
    question = [{"role": "user", "content": "What is the capital of France?"}]
    body = {"model": model, "messages": question, "max_tokens": 32, "temperature": 0}
    return server.field("/v1/chat/completions", body, "choices", 0, "message", "content")


@pytest.mark.any_server
def test_health(server: Client, model: str, smoke: SmokeRequest) -> None:
    try:
        server.call("/health")
    except NoSuchEndpoint:
        if not smoke.options.url:
            raise
        does_not_apply("this server has no /health")


@pytest.mark.any_server
def test_model_is_listed(server: Client, model: str) -> None:
    listed = list(server.models())
    if model not in listed:
        pytest.fail(f"/v1/models lists {listed}, not {model}")


@pytest.mark.any_server
def test_completion_names_Paris(server: Client, model: str, smoke: SmokeRequest) -> None:
    body = {"model": model, "prompt": "The capital of France is", "max_tokens": 16, "temperature": 0}
    try:
        text = server.field("/v1/completions", body, "choices", 0, "text")
    except NoSuchEndpoint:
        if not smoke.options.url:
            raise
        does_not_apply("this server has no /v1/completions")
    if "Paris" not in str(text):
        pytest.fail(f"the capital of France came back as {text!r}")


@pytest.mark.any_server
def test_chat_names_Paris(chat_answer: object) -> None:
    if "Paris" not in str(chat_answer):
        pytest.fail(f"the capital of France came back as {chat_answer!r}")


def test_it_runs_on_the_card_and_the_mesh(
    own_server: on_card.CardServer, smoke: SmokeRequest, findings: Findings
) -> None:
    findings.warnings += own_server.warnings
    if own_server.architecture:
        findings.tested["architecture"] = own_server.architecture
    findings.notes.append(f"The server opened {on_card.opened_cards(own_server, Host())}.")
    mesh = smoke.options.mesh
    assert mesh
    findings.notes.append(on_card.opened_mesh(own_server.process.output, mesh))


def test_answers_match_the_CPU(own_server: on_card.CardServer, model: str, venv: Venv, findings: Findings) -> None:
    arguments = venv.request.options.serve_args
    if has_option(arguments, "speculative-config"):
        does_not_apply("with speculative decoding, the plugin gives no log-probabilities")
    rule = judgement.FOR_REAL_WEIGHTS
    continuations = answers.ask(own_server.client, model, judgement.TEXT_PROMPTS, rule.likeliest)
    trust_code = has_option(arguments, "trust-remote-code")
    try:
        steps = answers.beside_the_cpu(venv, own_server.weights, continuations, hub_env(), trust_code=trust_code)
    except answers.NoReference as error:
        does_not_apply(str(error))
    findings.notes.append(judgement.judge(steps, rule))


@pytest.mark.on_request("bench")
@pytest.mark.any_server
def test_bench(
    server: Client,
    model: str,
    chat_answer: object,
    smoke: SmokeRequest,
    request: pytest.FixtureRequest,
    findings: Findings,
) -> None:
    if "vllm" not in smoke.wheels:
        pytest.fail("--bench runs `vllm bench serve`, and the folder has no vllm wheel")
    if bench.is_one_token_repeated(chat_answer):
        does_not_apply("the server repeats one token, as one on a mock does, so its speed would mean nothing")
    venv: Venv = request.getfixturevalue("venv")
    settings = smoke.options
    shapes = bench.read_shapes(settings.shapes)
    context = server.models().get(model, {}).get("max_model_len")
    sequences = None if smoke.options.url else bench.sequences_of(settings.serve_args)
    is_comparable = shapes.model == model and shapes.mesh.lower() == (settings.mesh or "").lower()
    for shape in shapes.shape:
        row = shape.model_dump()
        if not is_comparable:
            del row["reference"]
        reason = bench.past_capacity(shape, context, sequences)
        if reason:
            row["not_run"] = reason
        else:
            row.update(bench.measure(venv, hub_env(), server, model, shape))
        findings.bench.append(row)
