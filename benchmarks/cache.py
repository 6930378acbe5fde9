"""Build ttnn and vLLM with empty caches, smoke test included, and then again with nothing changed."""

from benchmarks.measure import measure, target


def run(folder):
    env = {"TT_WHEELS_CACHE": str(folder / "cache"), "UV_CACHE_DIR": str(folder / "uv")}
    build = ["tt-wheels", "build", "ttnn", "vllm", "-w", folder / "wheelhouse"]
    cold = measure(*build, env=env)
    warm = measure(*build, "--no-smoke", env=env)
    print(f"cold, with the smoke test: {cold}\nwarm, without: {warm}")
    return [target("cold, in seconds", cold.wall, most=180), target("warm, in seconds", warm.wall, most=2)]
