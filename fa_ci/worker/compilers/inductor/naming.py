"""A readable name and a line for a generated kernel. Inductor's own name lists every operator in it."""

import importlib
import re
from typing import Any

from fa_ci.worker.tracebacks import places

_KINDS = {"poi": "pointwise", "red": "reduction", "per": "reduction", "tem": "template", "for": "foreach"}
_MOST_WORDS = 7


def name_of(autotuner: Any) -> str:
    source = autotuner.fn.src
    if is_the_users(autotuner):
        return str(autotuner.fn.fn.__name__)
    if "SPARSE_KV_BLOCK_SIZE" in source:
        if "SPLIT_KV" in source:
            return "flex_decoding"
        return "flex_attention_backward" if "BLOCK_M1" in source else "flex_attention"
    name = re.sub(r"_\d+$", "", autotuner.inductor_meta.get("kernel_name") or autotuner.fn.__name__)
    if found := re.fullmatch(r"triton_([a-z]{3})(?:_fused)?_?(.*)", name):
        words = [_KINDS.get(found[1], found[1]), *filter(None, found[2].split("_"))]
        return "_".join(words[:_MOST_WORDS])
    return name


def place_of(autotuner: Any) -> places.Place | None:
    """Return the user's line. The kernel's own source is a file in Inductor's cache."""
    if is_the_users(autotuner):
        table = importlib.import_module("torch._higher_order_ops.triton_kernel_wrap").kernel_side_table
        for kernel in table.id_to_kernel.values():
            original = getattr(kernel, "base_fn", kernel.fn)  # an autotuner has the first
            if original.__name__ == autotuner.fn.fn.__name__:
                return places.Place(original.__code__.co_filename, original.__code__.co_firstlineno)
    return places.of_caller()


def is_the_users(autotuner: Any) -> bool:
    return "USER_AUTOTUNE" in str(autotuner.heuristic_type)
