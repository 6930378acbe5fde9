"""Serve a small model on the simulator, and judge its answers against the CPU's."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tt_wheels.smoke.environment.venv import Venv
from tt_wheels.smoke.fixtures import show_progress
from tt_wheels.smoke.request import Findings
from tt_wheels.tenstorrent.environment import PROBES
from tt_wheels.tenstorrent.serving import answers, judgement, without_card
from tt_wheels.tenstorrent.serving.arguments import has_option
from tt_wheels.tenstorrent.serving.server import ServerFailed
from tt_wheels.tenstorrent.serving.small_model import SmallModel
from tt_wheels.tenstorrent.simulator.operations import error_in

ANSWERING_TAKES_STEPS = 6  # how many times --timeout the request may take: it compiles most of the kernels
_PLUGIN_SETTINGS = {"trace_mode": "none", "enable_model_warmup": False}
_RULE = judgement.FOR_EXACT_WEIGHTS
_UNSEEN = (
    "This check cannot see traces, sampling on the chip, positions past 66, images, or the rounding of real weights."
)


def _stand_in(
    venv: Venv, env: Mapping[str, str], model: SmallModel, growing: Sequence[Path], skipped: Path
) -> without_card.StandIn:
    options = {"max-model-len": "128", "max-logprobs": str(_RULE.likeliest)}
    if not has_option(model.arguments, "worker-extension-cls"):
        options["worker-extension-cls"] = "tt_wheels_skip_warm_up.Extension"
    return without_card.StandIn(
        level="simulator",
        env={**env, "TT_WHEELS_SKIPPED_WARM_UP": str(skipped)},
        timeout=venv.request.options.timeout * ANSWERING_TAKES_STEPS,
        plugin_settings=_PLUGIN_SETTINGS,
        options=options,
        growing=growing,
        modules=PROBES / "in_server",
    )


def check(
    venv: Venv, device_env: Mapping[str, str], model: SmallModel, findings: Findings, growing: Sequence[Path] = ()
) -> None:
    skipped = venv.new_folder() / "skipped"
    stand_in = _stand_in(venv, device_env, model, growing, skipped)
    show_progress("starting the server")
    try:
        with without_card.serving(venv, stand_in, model, findings) as client:
            show_progress("waiting for its answers")
            prompts = judgement.token_prompts(model.vocabulary)
            continuations = answers.ask(client, model.folder, prompts, _RULE.likeliest)
    except ServerFailed as failure:
        raise error_in(failure.output, "serving") or failure from None
    finally:
        if skipped.exists():
            findings.notes.append("The generator's warmup_model_prefill was skipped; the rehearsal runs it.")
    trust_code = has_option(model.arguments, "trust-remote-code")
    steps = answers.beside_the_cpu(venv, model.folder, continuations, {}, trust_code=trust_code)
    findings.notes += [judgement.judge(steps, _RULE), _UNSEEN]
