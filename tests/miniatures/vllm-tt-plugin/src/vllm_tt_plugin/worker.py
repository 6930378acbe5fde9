"""Imported only by the engine's process, by the name that the platform gives."""

import ast
import os

import ttnn
from vllm.v1.kv_cache_interface import FullAttentionSpec
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

from vllm_tt_plugin.model_runner import TTModelRunner
from vllm_tt_plugin.platform import register_tt_models

register_tt_models()

MESHES = {
    "N150": (1, 1),
    "P100": (1, 1),
    "P150": (1, 1),
    "N300": (1, 2),
    "P150x2": (1, 2),
    "P300": (1, 2),
    "N150x4": (1, 4),
    "P150x4": (1, 4),
    "P300x2": (1, 4),
    "T3K": (1, 8),
    "P150x8": (1, 8),
    "TG": (8, 4),
}
TRACE_MODES = ("all", "decode_only", "none")
TRACE_BYTES = 50_000_000


def mesh_shape():
    name = os.environ.get("MESH_DEVICE")
    if name is None:
        return (1, ttnn.get_num_devices())
    if name.startswith("("):
        return ast.literal_eval(name)
    if name not in MESHES:
        raise ValueError(f"MESH_DEVICE={name} is neither a tuple nor one of {', '.join(MESHES)}")
    return MESHES[name]


class TTWorker(WorkerBase):
    mesh_device = None

    def init_device(self):
        trace_mode = self.vllm_config.additional_config.get("tt", {}).get("trace_mode", "all")
        if trace_mode not in TRACE_MODES:
            raise ValueError(f"trace_mode is {trace_mode!r}, and not one of {TRACE_MODES}")
        options = {}
        if trace_mode != "none":
            options["trace_region_size"] = TRACE_BYTES
        self.mesh_device = ttnn.open_mesh_device(ttnn.MeshShape(*mesh_shape()), **options)
        grid = tuple(self.mesh_device.shape)
        print(f"multidevice with {self.mesh_device.get_num_devices()} devices and grid {grid} is created", flush=True)
        self.model_runner = TTModelRunner(self.vllm_config, self.mesh_device, trace_mode)

    def load_model(self):
        self.model_runner.load_model()

    def get_supported_tasks(self):
        return ("generate",)

    def get_kv_cache_spec(self):
        """The scheduler counts blocks by this. The miniature model keeps its own cache."""
        spec = FullAttentionSpec(
            block_size=self.cache_config.block_size,
            num_kv_heads=self.model_config.get_total_num_kv_heads(),
            head_size=self.model_config.get_head_size(),
            dtype=self.model_config.dtype,
        )
        return {"every_layer": spec}

    def determine_available_memory(self):
        """Room for every sequence at full length, so that none is ever preempted."""
        spec = self.get_kv_cache_spec()["every_layer"]
        blocks_each = self.model_config.max_model_len // spec.block_size + 2
        return spec.page_size_bytes * blocks_each * self.scheduler_config.max_num_seqs

    def initialize_from_config(self, kv_cache_config):
        self.cache_config.num_gpu_blocks = kv_cache_config.num_blocks

    def compile_or_warm_up_model(self):
        return CompilationTimes(language_model=0.0, encoder=0.0)

    def execute_model(self, scheduler_output):
        return self.model_runner.execute_model(scheduler_output)

    def shutdown(self):
        if self.mesh_device is not None:
            ttnn.close_mesh_device(self.mesh_device)
            self.mesh_device = None
