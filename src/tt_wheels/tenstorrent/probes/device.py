"""Run add and matmul on a mesh, and return what each chip computed. The caller judges it."""

import os
from collections.abc import Callable

from tt_wheels.smoke.probes.probe_kit import files_in_use

Matrix = list[list[float]]


def main(step: Callable[[str], None], shape: list[int] | None, a: Matrix, b: Matrix) -> dict[str, object]:
    step("import ttnn")
    import ttnn

    step("count the devices")
    devices = ttnn.get_num_devices()
    step("open the mesh")
    mesh = ttnn.open_mesh_device(mesh_shape=ttnn.MeshShape(*shape)) if shape else ttnn.open_mesh_device()

    def upload(matrix: Matrix) -> object:
        flat = [value for row in matrix for value in row]
        tensor = ttnn.Tensor(flat, [len(matrix), len(matrix[0])], ttnn.bfloat16, ttnn.ROW_MAJOR_LAYOUT)
        return ttnn.to_device(tensor.to(ttnn.TILE_LAYOUT), mesh)

    def download(tensor: object) -> list[Matrix]:
        return [ttnn.from_device(part).to(ttnn.ROW_MAJOR_LAYOUT).to_list() for part in ttnn.get_device_tensors(tensor)]

    try:
        step("write the tensors, and read one back")
        left, right = upload(a), upload(b)
        results = {"copy": download(left)}
        step("add")
        results["add"] = download(ttnn.add(left, right))
        step("matmul")
        results["matmul"] = download(ttnn.matmul(left, right))
        chips = mesh.get_num_devices()
        files = files_in_use(os.getpid())
        step("close the mesh")
    finally:
        ttnn.close_mesh_device(mesh)
    redirects = [name for name in ("TT_METAL_SIMULATOR", "TT_METAL_MOCK_CLUSTER_DESC_PATH") if os.environ.get(name)]
    return {"devices": devices, "chips": chips, "results": results, "files": files, "redirects": redirects}
