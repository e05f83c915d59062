"""The calling conventions by name. Each has a module in `worker/apis`."""

from typing import Literal

ADAPTER = "adapter"  # a user's file, which `variables.ADAPTER_VARIABLE` names

Precision = Literal["int8", "fp8"]

# The function that takes each form of a call. `paged` is queries laid end to end, over a paged cache.
FUNCTIONS_OF: dict[str, dict[str, str]] = {
    "flash-attn": {
        "dense": "flash_attn_func",
        "qkvpacked": "flash_attn_qkvpacked_func",
        "kvpacked": "flash_attn_kvpacked_func",
        "varlen": "flash_attn_varlen_func",
        "varlen_qkvpacked": "flash_attn_varlen_qkvpacked_func",
        "varlen_kvpacked": "flash_attn_varlen_kvpacked_func",
        "kvcache": "flash_attn_with_kvcache",
        "paged": "flash_attn_varlen_func",
    },
    "sdpa": {"sdpa": "scaled_dot_product_attention"},
    "flash-attn-3": {
        "dense": "flash_attn_func",
        "qkvpacked": "flash_attn_qkvpacked_func",
        "varlen": "flash_attn_varlen_func",
        "kvcache": "flash_attn_with_kvcache",
        "paged": "flash_attn_with_kvcache",
    },
    "flash-attn-4": {
        "dense": "flash_attn_func",
        "varlen": "flash_attn_varlen_func",
        "kvcache": "flash_attn_varlen_func",
        "paged": "flash_attn_varlen_func",
    },
    ADAPTER: {"dense": "dense", "varlen": "varlen", "kvcache": "kvcache", "paged": "paged"},
}
BUNDLED = tuple(name for name in FUNCTIONS_OF if name != ADAPTER)


def name_of(api: str) -> str:
    """Return the convention of an `api` as users write it: a bundled name, or the path of an adapter."""
    return api if api in BUNDLED else ADAPTER
