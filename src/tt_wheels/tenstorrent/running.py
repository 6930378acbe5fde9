"""`tt-wheels run`: the variables that put a command into the installed set, on a mock, the simulator or a card."""

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.arguments import StrPath
from tt_wheels.errors import BadInput, MissingOnHost
from tt_wheels.recipe.recipes import load
from tt_wheels.smoke.environment.lasting import lasting_set
from tt_wheels.smoke.environment.venv import InstalledSet
from tt_wheels.smoke.request import SetRequest
from tt_wheels.smoke.run import folder_subject
from tt_wheels.smoke_options import SmokeOptions, existing_file
from tt_wheels.system.cache.store import LOCKS, cache_root, held, scratch_folder
from tt_wheels.system.files import digest_of
from tt_wheels.system.reporter import Reporter
from tt_wheels.tenstorrent import device, mock
from tt_wheels.tenstorrent.cards import Host
from tt_wheels.tenstorrent.environment import QUIET, Chips
from tt_wheels.tenstorrent.simulator import session
from tt_wheels.wheelhouse.folder import Wheelhouse, wheels_by_name

STAND_INS = {"mock": mock.chips, "simulate": session.chips}
"""By the option that asks for each."""
_LEAD_ELSEWHERE = ("PYTHONHOME", "TT_METAL_SIMULATOR", "TT_METAL_MOCK_CLUSTER_DESC_PATH", "TT_METAL_RUNTIME_ROOT")
_ONLY_FROM_THE_SET = ("pytest", "pip", "pip3", "ipython", "jupyter", "vllm")
"""A copy from elsewhere on PATH would work on another Python's packages."""


@dataclass(frozen=True)
class Prepared:
    env: dict[str, str]
    chips: str
    lock: int
    """A file descriptor. While the command holds it, no other run changes the venv, and `clean` leaves it."""


def _card(wheels: list[Path], mesh: str | None) -> Chips:
    try:
        device.require_card(wheels, Host())
        device.require_architecture(mesh or "", Host())
    except MissingOnHost as error:
        raise MissingOnHost(str(error), "To work without a card, add --simulate, or --mock.") from None
    return Chips("this host's cards", {"MESH_DEVICE": mesh} if mesh else {})


def _variables(venv: Path, chips: Chips) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if name not in _LEAD_ELSEWHERE}
    if "TT_METAL_RUNTIME_ROOT" in chips.env:
        env = {**QUIET, **env}
    elif "TT_METAL_MOCK_CLUSTER_DESC_PATH" in os.environ:  # started from a mock's shell, whose kernels are empty
        env.pop("TT_METAL_CACHE", None)
    env.update(chips.env)
    if os.environ.get("MESH_DEVICE"):  # a test may ask for a part of the machine
        env["MESH_DEVICE"] = os.environ["MESH_DEVICE"]
    env["VIRTUAL_ENV"] = str(venv)
    env["PATH"] = os.pathsep.join([str(venv / "bin"), *os.get_exec_path()])
    env["UV_PYTHON"] = str(venv / "bin/python")  # nox names its own here, and uv prefers it to VIRTUAL_ENV
    env["UV_LINK_MODE"] = "copy"  # or an edit to a package that the command installs would reach uv's cache
    return env


def _require_command(name: str, venv: Path, env: dict[str, str]) -> None:
    if name in _ONLY_FROM_THE_SET and not (venv / "bin" / name).exists():
        raise BadInput(f"the set has no `{name}`", f"Run `uv pip install {name.removesuffix('3')}` in its place first.")
    if not shutil.which(name, path=env["PATH"]):
        raise BadInput(
            f"there is no command `{name}` in the set or on PATH",
            "To add a package, run `uv pip install NAME` in its place.",
        )


@contextlib.contextmanager
def prepared(
    reporter: Reporter, command: Sequence[str], folder: Path, mesh: str | None, simulator: StrPath | None, **asked: bool
) -> Iterator[Prepared]:
    """Install the set if need be, and set its chips up. `asked` says which of `STAND_INS` is wanted."""
    options = SmokeOptions(mesh=mesh, simulator=existing_file(simulator))
    kinds = [kind for kind in STAND_INS if asked[kind] or (kind == "simulate" and simulator)]
    if len(kinds) > 1:
        raise BadInput("--mock and the simulator exclude each other", "Leave one of them out.")
    if not command:
        raise BadInput("there is no command to run", "Name one, as in `tt-wheels run --simulate -- bash`.")
    with contextlib.ExitStack() as lasting:
        with contextlib.ExitStack() as setting_up:
            wheelhouse = setting_up.enter_context(Wheelhouse.opened(folder, reporter))
            chips = Chips("the CPU: the set has no ttnn", {})
            if "ttnn" not in wheels_by_name(folder):
                if kinds:
                    raise BadInput(f"{folder} has no ttnn, so --{kinds[0]} means nothing", "Leave it out.")
            elif not kinds:
                chips = _card(wheelhouse.wheels(), mesh)
            turn = cache_root() / LOCKS / f"run_{digest_of(str(wheelhouse.folder))[:16]}"
            setting_up.enter_context(held(turn, str(folder), reporter))
            scratch = setting_up.enter_context(scratch_folder())

            def describe() -> SetRequest:
                subject = folder_subject(reporter, load(), wheelhouse.folder, wheelhouse.manifest(), None)
                return subject.request(scratch, reporter.logs)

            request, place, lock = lasting.enter_context(lasting_set(reporter, wheelhouse.folder, describe))
            venv = InstalledSet(request.model_copy(update={"scratch": scratch, "logs": scratch}), place / "venv")
            if kinds:
                venv.link_python_libraries()
                chips = STAND_INS[kinds[0]](venv, options, place / kinds[0], reporter.note)
        env = _variables(venv.folder, chips)
        _require_command(command[0], venv.folder, env)
        yield Prepared(env, chips.description, lock.fileno())
