"""Take ttnn as far as a mock cluster allows: the host side of each operation. No kernel runs."""

from collections.abc import Callable
from typing import Any

from tt_wheels.smoke.probes.probe_kit import import_without_optional

HEADS = 4
HEAD_SIZE = 64
TOKENS = 1024  # enough to use every core, as serving does


def _operations(ttnn: Any, mesh: Any) -> dict[str, Callable[[], object]]:
    """Return the operations that serving a Llama uses."""

    def tiled(*shape: int) -> Any:
        return ttnn.empty(list(shape), ttnn.bfloat16, ttnn.TILE_LAYOUT, mesh)

    def embedding() -> object:
        tokens = ttnn.empty([1, TOKENS], ttnn.uint32, ttnn.ROW_MAJOR_LAYOUT, mesh)
        table = ttnn.empty([1024, HEAD_SIZE], ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT, mesh)
        return ttnn.embedding(tokens, table, layout=ttnn.TILE_LAYOUT)

    square = tiled(1, 1, TOKENS, TOKENS)
    heads = tiled(1, HEADS, TOKENS, HEAD_SIZE)
    return {
        "add": lambda: ttnn.add(square, square),
        "matmul": lambda: ttnn.matmul(square, square),
        "RMS norm": lambda: ttnn.rms_norm(square, weight=tiled(1, TOKENS)),
        "softmax": lambda: ttnn.softmax(square, -1),
        "embedding": embedding,
        "attention": lambda: ttnn.transformer.scaled_dot_product_attention(heads, heads, heads),
    }


def main(step: Callable[[str], None], values: list[float]) -> dict[str, object]:
    step("import ttnn")
    ttnn = import_without_optional("ttnn", "torch")  # torch would take most of the time

    step("count the devices")
    count = ttnn.get_num_devices()
    cluster = ttnn.cluster.get_cluster_type().name

    step("tile a tensor")
    tensor = ttnn.Tensor(values, [32, len(values) // 32], ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT)
    round_trip = []
    for row in tensor.to(ttnn.TILE_LAYOUT).to(ttnn.ROW_MAJOR_LAYOUT).to_list():
        round_trip += row

    step("open a mesh")
    # An N300 dispatches from Ethernet cores by default, but on a mock ttnn then checks against the wrong grid.
    dispatch = ttnn.DispatchCoreConfig(ttnn.DispatchCoreType.WORKER)
    mesh = ttnn.open_mesh_device(mesh_shape=ttnn.MeshShape(1, count), dispatch_core_config=dispatch)
    opened = mesh.get_num_devices()

    errors: dict[str, str | None] = {}
    step("make tensors")
    for name, operation in _operations(ttnn, mesh).items():
        step(f"run {name}")
        try:
            operation()
            errors[name] = None
        except Exception as error:
            errors[name] = f"{type(error).__name__}: {error}"

    step("close the mesh")
    ttnn.close_mesh_device(mesh)
    return {"devices": count, "cluster": cluster, "values": round_trip, "opened": opened, "errors": errors}
