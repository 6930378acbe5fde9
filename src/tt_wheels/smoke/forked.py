"""Run several probes in forks of one process, so that a slow import happens only once."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tt_wheels.smoke.environment.venv import ProbeFailed, Venv
from tt_wheels.smoke.probes.probe_kit import ENDED_WELL, IN_A_FORK


@dataclass(frozen=True)
class Probe:
    script: Path
    env: Mapping[str, str] = field(default_factory=dict)
    arguments: Mapping[str, object] = field(default_factory=dict)

    def run_alone(self, venv: Venv) -> Any:
        return venv.probe(self.script, self.env, **self.arguments)


def run_and_fork(venv: Venv, first: Probe, others: Mapping[str, Probe]) -> tuple[Any, dict[str, Any]]:
    """Run `first`, and then each of the others in a fork of its process. Return all answers.

    Only the forks that succeeded have an answer. A library need not survive a fork, so a failure
    there proves nothing: run that probe alone.
    """
    folders = {}
    forks = []
    for name, probe in others.items():
        folder = venv.probe_folder(probe.arguments)
        folders[name] = folder
        forks.append({"script": str(probe.script), "folder": str(folder), "env": venv.env(folder, probe.env)})
    first_folder = venv.probe_folder(first.arguments)
    (first_folder / "forks.json").write_text(json.dumps(forks))
    try:
        first_answer = venv.probe_in(first_folder, first.script, first.env)
    except ProbeFailed as error:
        if not error.probe_step.startswith(IN_A_FORK):
            raise
        first_answer = first.run_alone(venv)

    answers = {}
    for name, folder in folders.items():
        if (folder / ENDED_WELL).exists():
            answers[name] = json.loads((folder / "answer.json").read_text())
    return first_answer, answers
