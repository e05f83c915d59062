"""Imports vLLM's Triton attention unchanged. The rest of vLLM needs gigabytes, so small modules stand in for it."""

import ast
import enum
import importlib
import importlib.util
import logging
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import torch
import triton
import triton.language as tl

ROOT = Path(importlib.util.find_spec("vllm").submodule_search_locations[0])


def _module(name, **members):
    sys.modules[name] = ModuleType(name)
    vars(sys.modules[name]).update(members, __path__=[str(ROOT.joinpath(*name.split(".")[1:]))])


def _quantisation_modes():
    tree = ast.parse((ROOT / "v1/kv_cache_interface.py").read_text())
    modes = next(node for node in tree.body if getattr(node, "name", "") == "KVQuantMode")
    members = {node.targets[0].id: node.value.value for node in modes.body if isinstance(node, ast.Assign)}
    return enum.IntEnum("KVQuantMode", members)


_platform = SimpleNamespace(
    fp8_dtype=lambda: torch.float8_e4m3fn,
    is_cuda=lambda: True,
    is_cuda_alike=lambda: True,
    is_rocm=lambda: False,
    is_xpu=lambda: False,
    has_device_capability=lambda least: torch.cuda.get_device_capability() >= divmod(least, 10),
    is_device_capability_family=lambda family: torch.cuda.get_device_capability()[0] == family // 10,
)
for _package in ("vllm", "vllm.utils", "vllm.v1", "vllm.v1.attention", "vllm.v1.attention.ops"):
    _module(_package)
_module("vllm.envs", VLLM_BATCH_INVARIANT=False)
_module("vllm.logger", init_logger=logging.getLogger)
_module("vllm.platforms", current_platform=_platform)
_module("vllm.triton_utils", triton=triton, tl=tl)
_module("vllm.v1.kv_cache_interface", KVQuantMode=_quantisation_modes())
_module(
    "vllm.utils.mem_utils",
    get_max_shared_memory_bytes=lambda gpu=0: torch.cuda.get_device_properties(gpu).shared_memory_per_block_optin,
)

unified = importlib.import_module("vllm.v1.attention.ops.triton_unified_attention")
prefill = importlib.import_module("vllm.v1.attention.ops.triton_prefill_attention")
merging = importlib.import_module("vllm.v1.attention.ops.triton_merge_attn_states")
