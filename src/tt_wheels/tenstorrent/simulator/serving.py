"""Serve a small model on the simulator, and judge its answers against the CPU's."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import Findings, show_progress
from tt_wheels.tenstorrent.serving import judgement, variables
from tt_wheels.tenstorrent.serving.server import ServerFailed, vllm_serving
from tt_wheels.tenstorrent.serving.small_model import SmallModel
from tt_wheels.tenstorrent.simulator.errors import error_in

ANSWERING_TAKES_STEPS = 6  # how many times --timeout the request may take: it compiles most of the kernels
_CONFIG = json.dumps({"tt": {"trace_mode": "none", "enable_model_warmup": False}})


def check(
    venv: Venv, device_env: Mapping[str, str], model: SmallModel, findings: Findings, growing: Sequence[Path] = ()
) -> None:
    env, left_out = variables.without_a_card(venv, device_env)
    if left_out:
        findings.notes.append(f"Variables that are left out without a card: {', '.join(left_out)}.")
    arguments = ["--max-model-len=128", "--additional-config", _CONFIG]
    timeout = venv.request.options.timeout * ANSWERING_TAKES_STEPS
    show_progress("starting the server")
    try:
        with vllm_serving(venv, "simulator", model.folder, arguments, env, timeout, growing) as server:
            show_progress("waiting for its answers")
            continuations = judgement.ask(server.client, model.folder, judgement.TOKEN_PROMPTS)
    except ServerFailed as failure:
        raise error_in(failure.output, "serving") or failure from None
    findings.notes.append(judgement.judge(venv, model.folder, continuations, {}))
