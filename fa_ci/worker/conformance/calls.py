"""Calls the implementation as a case says, and brings what it returns into the inputs' layout."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from fa_ci.records.conformance import Spec
from fa_ci.worker.conformance import caches
from fa_ci.worker.conformance.bounds import WrongError
from fa_ci.worker.conformance.inputs import Inputs, dtype_of
from fa_ci.worker.conformance.memory import Arena

# In the order of the signatures.
_TRAINING = {
    "dropout_p": 0.0,
    "softmax_scale": None,
    "causal": False,
    "window_size": (-1, -1),
    "softcap": 0.0,
    "alibi_slopes": None,
    "deterministic": False,
    "return_attn_probs": False,
}
_DECODING = {
    **dict.fromkeys(("k", "v", "rotary_cos", "rotary_sin", "cache_seqlens", "cache_batch_idx", "cache_leftpad")),
    "block_table": None,
    "softmax_scale": None,
    "causal": False,
    "window_size": (-1, -1),
    "softcap": 0.0,
    "rotary_interleaved": True,
    "alibi_slopes": None,
    "num_splits": 0,
    "return_softmax_lse": False,
}
_SDPA = {"attn_mask": None, "dropout_p": 0.0, "is_causal": False}


@dataclass
class Answer:
    tensors: dict[str, torch.Tensor]
    dropout_mask: Any = None


@dataclass
class Call:
    function: Callable[..., Any]
    spec: Spec
    inputs: Inputs
    device: str
    arena: Arena = field(init=False)

    def __call__(self) -> Answer:
        """Call the function on fresh copies of the inputs, and check that it did not change them."""
        self.arena = Arena(self.device)
        with torch.set_grad_enabled(self.spec.backward):
            answer = self._decode() if self.spec.function == "kvcache" else self._attend()
        self.arena.check()
        return answer

    def _place(self, name: str, values: torch.Tensor, role: str, *, batched: bool = True) -> torch.Tensor:
        spec = self.spec
        layout = spec.layout if spec.only in ("", role) else ""
        if (layout == "shared" and role not in ("k", "v")) or (layout == "inner" and "cache" in name):
            layout = ""
        return self.arena.place(name, values, layout, row_axis=int(batched))

    def _sequences(self, name: str, flat: torch.Tensor, lengths: tuple[int, ...], role: str) -> torch.Tensor:
        if self.spec.is_varlen:
            return self._place(name, flat, role, batched=False)
        return self._place(name, flat.reshape(len(lengths), lengths[0], *flat.shape[1:]), role)

    def _integers(self, name: str, values: Any) -> torch.Tensor:
        return self.arena.place(name, torch.as_tensor(values, dtype=torch.int32))

    def _attend(self) -> Answer:
        spec, inputs = self.spec, self.inputs
        table = None
        if "qkv" in spec.function:
            leaves = [self._sequences("qkv", torch.stack([inputs.q, inputs.k, inputs.v], 1), spec.q, "q")]
        elif "kvpacked" in spec.function:
            kv = torch.stack([inputs.k, inputs.v], 1)
            leaves = [self._sequences("q", inputs.q, spec.q, "q"), self._sequences("kv", kv, spec.k, "k")]
        elif spec.page:
            cache = caches.Cache(spec)
            keys = [self._place(f"{name} cache", cache.fill(getattr(inputs, name)), name) for name in "kv"]
            leaves, table = (
                [self._sequences("q", inputs.q, spec.q, "q"), *keys],
                self._integers("block_table", cache.table),
            )
        else:
            parts = (("q", spec.q), ("k", spec.k), ("v", spec.k))
            leaves = [self._sequences(name, getattr(inputs, name), lengths, name) for name, lengths in parts]
        leaves = [each.detach().requires_grad_(spec.backward) for each in leaves]
        returned = self._sdpa(leaves) if spec.function == "sdpa" else self._flash(leaves, table)
        answer = self._unpack(returned, 3)
        if spec.backward:
            answer.tensors |= self._gradients(returned[0] if spec.lse else returned, leaves)
        return answer

    def _sdpa(self, leaves: list[torch.Tensor]) -> Any:
        spec, mask = self.spec, self.inputs.mask
        options: dict[str, Any] = {"dropout_p": spec.dropout, "is_causal": spec.causal}
        options |= {"attn_mask": None if mask is None else self.arena.place("attn_mask", mask)}
        named = {"scale": spec.scale} if spec.scale else {}
        named |= {"enable_gqa": True} if spec.group > 1 else {}
        out = self._invoke([each.transpose(1, 2) for each in leaves], _SDPA, options, named)
        return out.transpose(1, 2) if isinstance(out, torch.Tensor) and out.dim() == 4 else out

    def _flash(self, leaves: list[torch.Tensor], table: torch.Tensor | None) -> Any:
        spec = self.spec
        lengths: list[Any] = []
        if spec.is_varlen:
            sides = {"q": spec.q} if "qkv" in spec.function else {"q": spec.q, "k": spec.k}
            lengths += [
                self._integers(f"cu_seqlens_{side}", [0, *itertools.accumulate(each)]) for side, each in sides.items()
            ]
            lengths += [max(each) + spec.slack for each in sides.values()]
        options = {"dropout_p": spec.dropout, "deterministic": spec.deterministic, "return_attn_probs": spec.lse}
        named = {} if table is None else {"block_table": table}
        return self._invoke([*leaves, *lengths], _TRAINING, self._scoring() | options, named)

    def _decode(self) -> Answer:
        spec, inputs = self.spec, self.inputs
        cache = caches.Cache(spec)
        stores = [self._place(f"{name} cache", cache.fill(getattr(inputs, name)), name) for name in "kv"]
        options = self._scoring() | {"num_splits": spec.splits, "return_softmax_lse": spec.lse}
        if spec.lengths != "none":
            options["cache_seqlens"] = spec.k[0] if spec.lengths == "int" else self._integers("cache_seqlens", spec.k)
        indices = {"block_table": cache.table, "cache_batch_idx": cache.slots, "cache_leftpad": cache.padding}
        options |= {name: self._integers(name, values) for name, values in indices.items() if values is not None}
        if spec.new:
            lengths = (spec.new,) * len(spec.q)
            options |= {name: self._sequences(name, getattr(inputs, f"new_{name}"), lengths, name) for name in "kv"}
        if spec.rotary:
            options |= {f"rotary_{name}": self.arena.place(name, getattr(inputs, name)) for name in ("cos", "sin")}
            options["rotary_interleaved"] = not spec.halves
        q = self._sequences("q", inputs.q, spec.q, "q")
        answer = self._unpack(self._invoke([q, *stores], _DECODING, options, {}), 2)
        written = tuple(each.to(self.device) for each in cache.places(new=True))
        answer.tensors |= {"new keys": stores[0][written], "new values": stores[1][written]}
        for store in stores:
            self.arena.expect(store, written)
        return answer

    def _scoring(self) -> dict[str, Any]:
        spec, slopes = self.spec, self.inputs.slopes
        return {
            "softmax_scale": spec.scale or None,
            "causal": spec.causal,
            "window_size": (spec.left, spec.right),
            "softcap": spec.softcap,
            "alibi_slopes": None if slopes is None else self.arena.place("alibi_slopes", slopes),
        }

    def _invoke(
        self, leading: list[Any], defaults: dict[str, Any], options: dict[str, Any], named: dict[str, Any]
    ) -> Any:
        """Call the function. An option at its default is left out, so the defaults are tested too."""
        if self.spec.positional:
            return self.function(*leading, *(defaults | options).values(), **named)
        given = {k: v for k, v in options.items() if isinstance(v, torch.Tensor) or v != defaults[k]}
        return self.function(*leading, **given, **named)

    def _unpack(self, returned: Any, count: int) -> Answer:
        spec = self.spec
        if spec.lse and not (isinstance(returned, (tuple, list)) and len(returned) == count):
            raise WrongError(f"asked for the log-sum-exp, it should return {count} values")
        out, *rest = returned if spec.lse else [returned]
        batch, heads = (len(spec.q), spec.q[0]) if not spec.is_varlen else (sum(spec.q),), spec.heads * spec.group
        _expect("out", out, (*batch, heads, spec.v_dim or spec.dim), dtype_of(spec))
        answer = Answer({"out": out.detach().flatten(0, -3)})
        if spec.lse:
            _expect("lse", rest[0], (*batch[:-1], heads, batch[-1]), torch.float32)
            answer.tensors["lse"] = rest[0].detach().transpose(-1, -2).flatten(0, -2)
            answer.dropout_mask = rest[-1]
        return answer

    def _gradients(self, out: torch.Tensor, leaves: list[torch.Tensor]) -> dict[str, torch.Tensor]:
        if not out.requires_grad:
            raise WrongError("out carries no gradient. Raise NotImplementedError if there is no backward pass")
        d_out = self._sequences("dout", self.inputs.d_out, self.spec.q, "dout")
        found = torch.autograd.grad(out, leaves, d_out, allow_unused=True)
        # Autograd leaves out the gradient of what the output does not depend on.
        found = [torch.zeros_like(leaf) if each is None else each for each, leaf in zip(found, leaves, strict=True)]
        flat = [each if self.spec.is_varlen else each.flatten(0, 1) for each in found]
        parts = [part for each in flat for part in (each.unbind(1) if each.dim() == 4 else [each])]
        return dict(zip(("dq", "dk", "dv"), parts, strict=True))


def _expect(name: str, value: Any, shape: tuple[int, ...], dtype: torch.dtype) -> None:
    if not isinstance(value, torch.Tensor):
        raise WrongError(f"{name} is a {type(value).__name__}, not a tensor")
    if (tuple(value.shape), value.dtype) != (shape, dtype):
        raise WrongError(f"{name} is {value.dtype} of shape {tuple(value.shape)}, not {dtype} of shape {shape}")
