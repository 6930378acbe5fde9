"""Plant each of a porter's mistakes in each shape of model, and print its error as a multiple of the limit."""

from benchmarks.measure import target
from support.faults import FAULTS, RULE, SHAPES, errors
from support.wheels import python_312, uv

SEEDS = 20


def _cell(error):
    if error is None:
        return ""
    verdict = "caught" if error > RULE.limit else "**missed**"
    return f"{verdict}, {error / RULE.limit:.1f}"


def report(found):
    clean = {shape: max(found[shape, None, seed] for seed in range(SEEDS)) / RULE.limit for shape in SHAPES}
    print(f"| Fault | {' | '.join(SHAPES)} |\n|{'---|' * (len(SHAPES) + 1)}")
    print(f"| None, the worst of {SEEDS} seeds | {' | '.join(f'{share:.2f}' for share in clean.values())} |")
    for fault in FAULTS:
        print(f"| {fault} | {' | '.join(_cell(found.get((shape, fault, 0))) for shape in SHAPES)} |")
    smallest = min(error for (_, fault, _), error in found.items() if fault)
    return [
        target("the largest clean error over the limit", max(clean.values()), most=1),
        target("the smallest faulty error over the limit", smallest / RULE.limit, least=1),
    ]


def run(folder):
    python = folder / "venv/bin/python"
    uv("venv", "--quiet", "--python", python_312(), folder / "venv")
    uv("pip", "install", "--quiet", "--python", python, "torch==2.11.0", "transformers==5.12.1")
    return report(errors(python, folder, SEEDS))
