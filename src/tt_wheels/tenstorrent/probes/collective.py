"""Give each chip a matrix of its own to multiply, and gather those over fabric. The caller judges the results."""

from collections.abc import Callable
from typing import Any

Matrix = list[list[float]]


def main(step: Callable[[str], None], parts: list[Matrix], b: Matrix) -> dict[str, list[Matrix]]:
    step("import ttnn")
    import ttnn

    step("start the fabric")
    shape = ttnn.MeshShape(1, len(parts))
    ttnn.set_fabric_config(ttnn.FabricConfig.FABRIC_1D)
    mesh = ttnn.open_mesh_device(mesh_shape=shape)

    def upload(matrices: list[Matrix]) -> Any:
        shards = []
        for matrix in matrices:
            values = [value for row in matrix for value in row]
            shard = ttnn.Tensor(values, [1, 1, len(matrix), len(matrix[0])], ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT)
            shards.append(shard.to(ttnn.TILE_LAYOUT))
        return ttnn.to_device(ttnn.from_host_shards(shards, shape), mesh)

    def download(tensor: Any) -> list[Matrix]:
        shards = ttnn.get_device_tensors(ttnn.from_device(tensor))
        return [shard.to(ttnn.ROW_MAJOR_LAYOUT).to_list()[0][0] for shard in shards]

    step("matmul")
    results = {"matmul": download(ttnn.matmul(upload(parts), upload([b] * len(parts))))}
    step("all_gather")
    results["all_gather"] = download(ttnn.all_gather(upload(parts), dim=2))
    step("close the mesh")
    ttnn.close_mesh_device(mesh)
    return results
