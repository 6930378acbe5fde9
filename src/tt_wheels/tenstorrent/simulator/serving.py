"""Serve a small model on the simulator, and judge its answers against the CPU's."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import show_progress
from tt_wheels.smoke.request import Findings
from tt_wheels.tenstorrent.serving import judgement, without_card
from tt_wheels.tenstorrent.serving.arguments import has_option
from tt_wheels.tenstorrent.serving.server import ServerFailed
from tt_wheels.tenstorrent.serving.small_model import SmallModel
from tt_wheels.tenstorrent.simulator.operations import error_in

ANSWERING_TAKES_STEPS = 6  # how many times --timeout the request may take: it compiles most of the kernels
_PLUGIN_SETTINGS = {"trace_mode": "none", "enable_model_warmup": False}


def check(
    venv: Venv, device_env: Mapping[str, str], model: SmallModel, findings: Findings, growing: Sequence[Path] = ()
) -> None:
    timeout = venv.request.options.timeout * ANSWERING_TAKES_STEPS
    stand_in = without_card.StandIn(
        "simulator", device_env, timeout, _PLUGIN_SETTINGS, {"max-model-len": "128"}, growing
    )
    show_progress("starting the server")
    try:
        with without_card.serving(venv, stand_in, model, findings) as client:
            show_progress("waiting for its answers")
            continuations = judgement.ask(client, model.folder, judgement.token_prompts(model.vocabulary))
    except ServerFailed as failure:
        raise error_in(failure.output, "serving") or failure from None
    trust_code = has_option(model.arguments, "trust-remote-code")
    findings.notes.append(judgement.judge(venv, model.folder, continuations, {}, trust_code=trust_code))
