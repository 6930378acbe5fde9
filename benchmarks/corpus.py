"""Audit and repair published wheels. Only the confirmed faults may be found, and sound wheels must not change."""

import hashlib
import shutil
import subprocess
import tomllib
import zipfile
from collections import Counter
from pathlib import Path

from packaging.utils import parse_wheel_filename

from benchmarks.measure import target
from support.wheels import SCRIPTS, python_312
from tt_wheels.audit import audit
from tt_wheels.elf import policy
from tt_wheels.errors import BadInput
from tt_wheels.network import pylock, uv
from tt_wheels.network.download import download, file_name
from tt_wheels.recipe.model import Recipe
from tt_wheels.system.process import Runner
from tt_wheels.wheel.reader import open_wheel

CORPUS = Path(__file__).with_suffix(".toml")


class Wrong(Exception):
    """tt-wheels did not do what the corpus expects."""


def _index_entries(names):
    """Return every wheel of the corpus's releases on the user's index, by file name."""
    pins = set()
    for name in names:
        project, version, _, _ = parse_wheel_filename(name)
        pins.add(f"{project}=={version}")
    process = uv.resolve(Runner(), python_312(), sorted(pins), "--no-deps", "--universal")
    if not process.ok:
        raise process.failure()
    entries = {}
    for package in tomllib.loads(process.stdout)["packages"]:
        for entry in package.get("wheels", []):
            entries[file_name(pylock.url_of(entry))] = entry
    return entries


def _repair(wheel, exclude, out):
    options = [f"--exclude={glob}" for glob in exclude]
    command = [SCRIPTS / "tt-wheels", "repair", wheel, "-w", out, *options]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise Wrong(f"repair exited {done.returncode}: {done.stderr.strip()}")
    (repaired,) = out.glob("*.whl")
    return repaired


def _check_audit(wheel, expected, exclude):
    with open_wheel(wheel) as opened:
        report = audit(wheel, opened, Recipe.model_validate({"repair": {"exclude": exclude}}))
    found = {f"{fault.code}:{fault.subject}": fault.message for fault in report.faults}
    problems = [f"new fault {name}: {found[name]}" for name in found if name not in expected]
    problems += [f"vanished fault {name}" for name in expected if name not in found]
    if problems:
        raise Wrong("; ".join(problems))


def _payload(wheel):
    """Return the hash and the executable bit of each file outside .dist-info."""
    files = {}
    with zipfile.ZipFile(wheel) as archive:
        for info in archive.infolist():
            if info.is_dir() or info.filename.partition("/")[0].endswith(".dist-info"):
                continue
            with archive.open(info) as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
            files[info.filename] = (digest, bool(info.external_attr >> 16 & 0o111))
    return files


def _tags(wheel):
    return parse_wheel_filename(wheel.name)[3]


def _check_left_alone(wheel, exclude, out):
    repaired = _repair(wheel, exclude, out)
    differences = _payload(wheel).items() ^ _payload(repaired).items()
    if differences:
        raise Wrong(f"repair changed {', '.join(sorted(dict(differences)))}")
    lost = _tags(wheel) - _tags(repaired)
    if lost:
        raise Wrong(f"repair dropped the true tags {', '.join(sorted(map(str, lost)))}")
    _check_audit(repaired, {}, [])


def _check_fixed(wheel, faults, out):
    """Check that repair fixes the faults. Missing libraries are excluded, so this host's libraries do not matter."""
    exclude = []
    for fault in faults:
        code, _, library = fault.partition(":")
        if code == "missing-library":
            exclude.append(library)
    _check_audit(_repair(wheel, exclude, out), {}, exclude)


def _check(wheel, corpus, out):
    """Return the outcome, or raise Wrong."""
    project = parse_wheel_filename(wheel.name)[0]
    faults = corpus["faults"].get(project, {})
    _check_audit(wheel, faults, [])
    if not any(policy.is_for_this_host(tag.platform) for tag in _tags(wheel)):
        return "audited only"
    if faults:
        _check_fixed(wheel, faults, out)
        return "faulty, and sound once repaired"
    _check_left_alone(wheel, corpus["exclude"].get(project, []), out)
    return "sound, and left alone"


def run(folder):
    corpus = tomllib.loads(CORPUS.read_text())
    entries = _index_entries(corpus["wheels"])
    outcomes = Counter()
    for name in corpus["wheels"]:
        scratch = folder / "scratch"
        scratch.mkdir()
        try:
            if name not in entries:
                raise Wrong("the index does not have it")
            download(Runner(), pylock.url_of(entries[name]), scratch / name, pylock.hashes_of(entries[name]))
            outcome = _check(scratch / name, corpus, scratch / "out")
            print(f"{name}: {outcome}", flush=True)
        except (Wrong, BadInput) as error:
            outcome = "wrong"
            print(f"{name}: WRONG: {error}", flush=True)
        outcomes[outcome] += 1
        shutil.rmtree(scratch)
    for outcome, count in outcomes.most_common():
        print(f"{count:3} {outcome}")
    repaired = outcomes.total() - outcomes["wrong"] - outcomes["audited only"]
    return [
        target("wheels audited and repaired", repaired, least=50),
        target("wheels with a wrong result", outcomes["wrong"], most=0),
    ]
