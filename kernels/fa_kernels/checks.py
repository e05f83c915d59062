"""Refuses bad arguments by name. Values that live on the GPU are not read: that would wait for it."""

from typing import Any

import torch

from fa_kernels import device, fp8, tiles
from fa_kernels.problem import UNBOUNDED

MAX_HEAD_DIM = tiles.WIDEST_TILE
MAX_IN_A_CACHE = 576, 512  # of the keys and of the values, as in latent attention
_HALVES = (torch.float16, torch.bfloat16)
_FP8 = tuple(fp8.FORMATS)


def tensor(name: str, value: Any, shape: tuple[Any, ...], dtypes: tuple[Any, ...], like: torch.Tensor | None) -> None:
    """In `shape`, a number must match and a word is free."""
    if not isinstance(value, torch.Tensor):
        raise ValueError(f"{name} must be a tensor, not {type(value).__name__}")
    if not _matches(value.shape, shape):
        raise ValueError(f"{name} must have the shape ({', '.join(map(str, shape))}), not {tuple(value.shape)}")
    if value.dtype not in dtypes:
        raise ValueError(f"{name} must be {' or '.join(map(str, dtypes))}, not {value.dtype}")
    if like is not None and value.device != like.device:
        raise ValueError(f"{name} must be on {like.device} like the other tensors, not on {value.device}")


def _matches(found: tuple[int, ...], wanted: tuple[Any, ...]) -> bool:
    if len(found) != len(wanted):
        return False
    for at, size in enumerate(wanted):  # noqa: SIM110 - a generator takes twice as long, in every call
        if type(size) is not str and size != found[at]:
            return False
    return True


def first(name: str, value: Any, shape: tuple[Any, ...], widest: int = MAX_HEAD_DIM) -> None:
    """The tensor that sets the dtype, the device and the head dim for the others."""
    tensor(name, value, shape, _HALVES + _FP8, None)
    if not (value.is_cuda or (device.EMULATED and value.device.type == "cpu")):
        raise ValueError(f"{name} must be on a GPU, not on {value.device}")
    if not 1 <= value.shape[-1] <= widest:
        raise ValueError(f"{name} must have a head dim from 1 to {widest}, not {value.shape[-1]}")


def keys(name: str, value: Any, leading: tuple[Any, ...], q: torch.Tensor) -> None:
    tensor(name, value, (*leading, "kv_heads", q.shape[-1]), (q.dtype, *_FP8) if q.dtype in _HALVES else (q.dtype,), q)
    if value.shape[-2] == 0 or q.shape[-2] % value.shape[-2]:
        raise ValueError(f"{name} has {value.shape[-2]} heads, which does not divide the {q.shape[-2]} heads of q")


def values(name: str, value: Any, k: torch.Tensor, widest: int = MAX_HEAD_DIM) -> None:
    """As the keys, but for their head dim."""
    tensor(name, value, (*k.shape[:-1], "value_dim"), (k.dtype,), k)
    if not 1 <= value.shape[-1] <= widest:
        raise ValueError(f"{name} must have a head dim from 1 to {widest}, not {value.shape[-1]}")


def descales(given: tuple[Any, Any, Any], q: torch.Tensor, k: torch.Tensor, batch: int) -> None:
    for name, value, of in zip("qkv", given, (q, k, k), strict=True):
        if value is not None:
            tensor(f"{name}_descale", value, (batch, k.shape[-2]), (torch.float32,), q)
            if of.dtype not in _FP8:
                raise ValueError(f"{name}_descale is for a tensor in fp8, and {name} is {of.dtype}")


def batched(q: Any, k: Any, v: Any) -> None:
    """The tensors of `flash_attn_func`."""
    if not _are_usual(q, k, v):
        first("q", q, ("batch", "len_q", "heads", "dim"))
        keys("k", k, (q.shape[0], "len_k"), q)
        values("v", v, k)


def _are_usual(q: Any, k: Any, v: Any) -> bool:
    """Whether they are sound, with v like k. A short call would spend a fifth of its time on the checks by name."""
    if not (isinstance(q, torch.Tensor) and isinstance(k, torch.Tensor) and isinstance(v, torch.Tensor)):
        return False
    of_q, of_k = q.shape, k.shape
    if len(of_q) != 4 or len(of_k) != 4 or not (q.is_cuda and q.device == k.device == v.device):
        return False
    (batch, _, heads, dim), (kv_batch, _, kv_heads, kv_dim) = of_q, of_k
    if batch != kv_batch or dim != kv_dim or not 1 <= dim <= MAX_HEAD_DIM or kv_heads == 0 or heads % kv_heads:
        return False
    return v.shape == of_k and q.dtype in _HALVES and q.dtype == k.dtype == v.dtype


def same(name: str, value: Any, like: torch.Tensor) -> None:
    tensor(name, value, tuple(like.shape), (like.dtype,), like)


def indices(name: str, value: Any, shape: tuple[Any, ...], q: torch.Tensor) -> torch.Tensor | None:
    if value is None:
        return None
    tensor(name, value, shape, (torch.int32,), q)
    return value.contiguous()


def offsets(name: str, value: Any, size: int | str, q: torch.Tensor) -> torch.Tensor:
    tensor(name, value, (size,), (torch.int32,), q)
    if value.shape[0] == 0:
        raise ValueError(f"{name} must hold at least the leading 0")
    return value.contiguous()


def count(name: str, value: Any) -> int:
    if isinstance(value, torch.Tensor) and value.numel() == 1 and not value.is_floating_point():
        value = int(value)
    if not (isinstance(value, (int, torch.SymInt)) or hasattr(type(value), "__index__")) or value < 0:
        raise ValueError(f"{name} must be a whole number of 0 or more, not {value!r}")
    return value if isinstance(value, (int, torch.SymInt)) else int(value)


def window(window_size: Any, causal: bool) -> tuple[int, int]:
    if type(window_size) is tuple and window_size == (-1, -1):
        return UNBOUNDED, 0 if causal else UNBOUNDED
    if isinstance(window_size, torch.Tensor):  # as flash-attn's own tests pass it
        window_size = window_size.tolist()
    if not isinstance(window_size, (tuple, list)) or len(window_size) != 2:
        raise ValueError(f"window_size must be (left, right), not {window_size!r}")
    left, right = _side(window_size[0]), _side(window_size[1])
    return left, 0 if causal else right


def _side(keys: Any) -> int:
    return UNBOUNDED if keys == -1 else min(count("window_size", keys), UNBOUNDED)


def slopes(value: Any, batch: int, q: torch.Tensor) -> torch.Tensor | None:
    if value is None:
        return None
    per_batch = isinstance(value, torch.Tensor) and value.dim() == 2
    tensor("alibi_slopes", value, (batch, q.shape[-2]) if per_batch else (q.shape[-2],), (torch.float32,), q)
    return value.detach().contiguous()


def sinks(value: Any, q: torch.Tensor) -> torch.Tensor | None:
    if value is None:
        return None
    tensor("sinks", value, (q.shape[-2],), (torch.float32, *_HALVES), q)
    return value.float().contiguous()


def numbers(dropout_p: float, softcap: float, k: torch.Tensor) -> None:
    if dropout_p and k.dtype in _FP8:
        raise ValueError("dropout_p does not go with fp8, which is for inference")
    if not 0 <= dropout_p < 1:
        raise ValueError(f"dropout_p must be at least 0 and below 1, not {dropout_p}")
    if not softcap >= 0:
        raise ValueError(f"softcap must be 0 (off) or more, not {softcap}")


def pages(name: str, value: torch.Tensor) -> None:
    if value.shape[1] == 0 or value.shape[1] % tiles.SMALLEST_SIDE:
        raise ValueError(f"{name} must have pages of a multiple of {tiles.SMALLEST_SIDE} keys, not {value.shape[1]}")


def held_by_the_table(longest: int, table: torch.Tensor, k: torch.Tensor) -> int:
    """How many keys a sequence can hold."""
    capacity = table.shape[1] * k.shape[1]
    if longest > capacity:
        raise ValueError(f"max_seqlen_k is {longest}, and block_table holds {capacity} keys for each sequence")
    return capacity


def caches(q: torch.Tensor, k_cache: Any, v_cache: Any, table: Any, slots: Any, padding: Any) -> int:
    """How many keys a sequence can hold."""
    keys("k_cache", k_cache, ("slots", "capacity") if table is None else ("pages", "page_size"), q)
    values("v_cache", v_cache, k_cache, MAX_IN_A_CACHE[1])
    for name, cache in (("k_cache", k_cache), ("v_cache", v_cache)):
        if cache.stride(-1) != 1 and cache.shape[-1] > 1:
            raise ValueError(f"{name} must be contiguous in its last dimension, since it is used in place")
    if table is None:
        if slots is None and k_cache.shape[0] < q.shape[0]:
            raise ValueError(f"k_cache has {k_cache.shape[0]} slots for a batch of {q.shape[0]}")
        return k_cache.shape[1]
    if slots is not None or padding is not None:
        raise ValueError("block_table does not go with cache_batch_idx or cache_leftpad")
    pages("k_cache", k_cache)
    return table.shape[1] * k_cache.shape[1]


def new_tokens(k: Any, v: Any, k_cache: torch.Tensor, v_cache: torch.Tensor, batch: int) -> int:
    if k is None and v is None:
        return 0
    tensor("k", k, (batch, "new", *k_cache.shape[2:]), (k_cache.dtype,), k_cache)
    tensor("v", v, (*k.shape[:-1], v_cache.shape[-1]), (k.dtype,), k)
    return k.shape[1]


def filled(value: Any, appending: bool, appended: int, capacity: int, q: torch.Tensor) -> torch.Tensor | None:
    if value is None and appending:
        raise ValueError("cache_seqlens is needed to know where k and v go")
    if appended > capacity:
        raise ValueError(f"k has {appended} tokens, and the cache holds {capacity}")
    if value is None or isinstance(value, torch.Tensor):
        return indices("cache_seqlens", value, (q.shape[0],), q)
    if count("cache_seqlens", value) + appended > capacity:
        raise ValueError(f"cache_seqlens of {value} and {appended} new tokens exceed the cache's {capacity}")
    return torch.full((q.shape[0],), value, dtype=torch.int32, device=q.device)


def rotary(cos: Any, sin: Any, k: Any, q: torch.Tensor, filled: Any) -> tuple[torch.Tensor | None, torch.Tensor | None]:
    if cos is None and sin is None:
        return None, None
    tensor("rotary_cos", cos, ("positions", "rotary_dim / 2"), (q.dtype, torch.float32), q)
    same("rotary_sin", sin, cos)
    if k is None:
        raise ValueError("rotary_cos applies only together with new k and v")
    if k.dtype in _FP8:
        raise ValueError("rotary_cos does not go with an fp8 cache: rotate q and k before you quantise them")
    if not 0 < 2 * cos.shape[1] <= q.shape[-1]:
        raise ValueError(f"rotary_cos turns {2 * cos.shape[1]} dims, and the head dim is {q.shape[-1]}")
    if not isinstance(filled, torch.Tensor) and filled + k.shape[1] > len(cos):
        raise ValueError(f"rotary_cos has {len(cos)} positions, and the new keys reach {filled + k.shape[1]}")
    return cos.contiguous(), sin.contiguous()
