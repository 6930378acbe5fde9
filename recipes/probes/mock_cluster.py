"""Take ttnn as far as a mock cluster allows: no kernel runs on one."""

from collections.abc import Callable


def main(step: Callable[[str], None], values: list[float]) -> dict[str, object]:
    step("import ttnn")
    import ttnn

    step("count the devices")
    count, cluster = ttnn.get_num_devices(), ttnn.cluster.get_cluster_type().name
    step("tile a tensor")
    tiled = ttnn.Tensor(values, [32, len(values) // 32], ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT).to(ttnn.TILE_LAYOUT)
    rows = tiled.to(ttnn.ROW_MAJOR_LAYOUT).to_list()
    answer = {"devices": count, "cluster": cluster, "values": [value for row in rows for value in row]}
    step("open a mesh")
    try:
        mesh = ttnn.open_mesh_device(mesh_shape=ttnn.MeshShape(1, count))
    except RuntimeError as error:
        if "placeholder compiler" not in str(error):
            raise
        return {**answer, "opened": None}
    answer["opened"] = mesh.get_num_devices()
    step("close the mesh")
    ttnn.close_mesh_device(mesh)
    return answer
