"""Run the operations that serving a Llama uses, on one chip. The caller judges the results.

Each result goes into a file at once, because the simulator ends the process at any of its limits.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

Matrix = list[list[float]]


def main(
    step: Callable[[str], None], results: str, a: Matrix, b: Matrix, c: Matrix, ids: list[int], epsilon: float
) -> None:
    step("import ttnn")
    import ttnn

    step("open the mesh")
    mesh = ttnn.open_mesh_device(mesh_shape=ttnn.MeshShape(1, 1))

    def on_host(matrix: Matrix, *outer: int) -> Any:
        values = [value for row in matrix for value in row]
        return ttnn.Tensor(values, [*outer, len(matrix), len(matrix[0])], ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT)

    def tiled(matrix: Matrix) -> Any:
        return ttnn.to_device(on_host(matrix, 1, 1).to(ttnn.TILE_LAYOUT), mesh)

    def rms_norm() -> Any:
        # A weight in rows is one tile wide.
        weight = ttnn.to_device(on_host([b[0][:32], b[0][32:]], 1, 1), mesh)
        return ttnn.rms_norm(tiled(a), weight=weight, epsilon=epsilon)

    def embedding() -> Any:
        tokens = ttnn.to_device(ttnn.Tensor(ids, [1, len(ids)], ttnn.uint32, ttnn.ROW_MAJOR_LAYOUT), mesh)
        return ttnn.embedding(tokens, ttnn.to_device(on_host(a), mesh), layout=ttnn.TILE_LAYOUT)

    operations: dict[str, Callable[[], Any]] = {
        "add": lambda: ttnn.add(tiled(a), tiled(b)),
        "matmul": lambda: ttnn.matmul(tiled(a), tiled(b)),
        "RMS norm": rms_norm,
        "softmax": lambda: ttnn.softmax(tiled(a), -1),
        "embedding": embedding,
        "attention": lambda: ttnn.transformer.scaled_dot_product_attention(tiled(a), tiled(b), tiled(c)),
    }
    for name, operation in operations.items():
        step(name)
        rows = ttnn.from_device(operation()).to(ttnn.ROW_MAJOR_LAYOUT).to_list()
        while isinstance(rows[0][0], list):
            rows = rows[0]
        Path(results, f"{name}.json").write_text(json.dumps(rows))

    step("close the mesh")
    ttnn.close_mesh_device(mesh)
