"""Lays a case's inputs out on the device, calls the implementation, and brings its results into the inputs' layout."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from fa_ci.records.conformance import Spec
from fa_ci.worker.apis.base import Adapter
from fa_ci.worker.apis.call import Call, Returned, WrongError
from fa_ci.worker.conformance import caches
from fa_ci.worker.conformance.inputs import Inputs, capacity, dtype_of
from fa_ci.worker.conformance.memory import Arena


@dataclass
class Answer:
    tensors: dict[str, torch.Tensor]
    dropout_mask: Any = None


@dataclass
class Trial:
    adapter: Adapter
    spec: Spec
    inputs: Inputs
    device: str
    before_each_call: Callable[[], None]
    arena: Arena = field(init=False)

    def __call__(self) -> Answer:
        """Call the function on fresh copies of the inputs, and check that it did not change them."""
        self.before_each_call()
        spec = self.spec
        self.arena = Arena(self.device)
        with torch.set_grad_enabled(spec.backward):
            cache = caches.Cache(spec, self.adapter.reads_whole_tiles) if spec.uses_a_cache else None
            call = self._over_a_cache(cache) if cache else self._with_no_cache()
            self._add_lengths(call)
            self._add_options(call)
            returned = self.adapter.prepare(call)()
            answer = self._read(returned)
            if cache and spec.new:
                answer.tensors |= self._appended(call, cache)
            if spec.backward:
                answer.tensors |= self._gradients(returned.out, call)
        self.arena.check()
        return answer

    def _place(self, name: str, values: torch.Tensor, role: str, *, batched: bool = True) -> torch.Tensor:
        spec = self.spec
        layout = spec.layout if spec.only in ("", role) else ""
        if (layout == "shared" and role not in ("k", "v")) or (layout == "inner" and "cache" in name):
            layout = ""
        if spec.fp8 and (role != "q" or spec.fp8 != "cache"):
            values = values.to(self.adapter.fp8_dtype())
        return self.arena.place(name, values, layout, row_axis=int(batched))

    def _sequences(self, name: str, flat: torch.Tensor, lengths: tuple[int, ...], role: str) -> torch.Tensor:
        if self.spec.is_varlen:
            return self._place(name, flat, role, batched=False)
        return self._place(name, flat.reshape(len(lengths), lengths[0], *flat.shape[1:]), role)

    def _leaf(self, name: str, flat: torch.Tensor, lengths: tuple[int, ...], role: str) -> torch.Tensor:
        return self._sequences(name, flat, lengths, role).detach().requires_grad_(self.spec.backward)

    def _integers(self, name: str, values: Any) -> torch.Tensor | None:
        return None if values is None else self.arena.place(name, torch.as_tensor(values, dtype=torch.int32))

    def _plain(self, name: str, values: torch.Tensor | None) -> torch.Tensor | None:
        return None if values is None else self.arena.place(name, values)

    def _with_no_cache(self) -> Call:
        spec, inputs = self.spec, self.inputs
        if "qkv" in spec.function:
            packed = self._leaf("qkv", torch.stack([inputs.q, inputs.k, inputs.v], 1), spec.q, "q")
            q, k, v = packed.unbind(-3)
            return Call(form=spec.form, q=q, k=k, v=v, packed=packed)
        q = self._leaf("q", inputs.q, spec.q, "q")
        if "kvpacked" in spec.function:
            packed = self._leaf("kv", torch.stack([inputs.k, inputs.v], 1), spec.k, "k")
            k, v = packed.unbind(-3)
            return Call(form=spec.form, q=q, k=k, v=v, packed=packed)
        k, v = (self._leaf(name, getattr(inputs, name), spec.k, name) for name in "kv")
        return Call(form=spec.form, q=q, k=k, v=v)

    def _over_a_cache(self, cache: caches.Cache) -> Call:
        spec, inputs = self.spec, self.inputs
        k, v = (self._place(f"{name} cache", cache.fill(getattr(inputs, name)), name) for name in "kv")
        call = Call(form=spec.form, q=self._sequences("q", inputs.q, spec.q, "q"), k=k, v=v, num_splits=spec.splits)
        if spec.lengths != "none":
            call.seqlens_k = spec.k[0] if spec.lengths == "int" else self._integers("cache_seqlens", spec.k)
        call.block_table = self._integers("block_table", cache.table)
        call.cache_batch_idx = self._integers("cache_batch_idx", cache.slots)
        call.cache_leftpad = self._integers("cache_leftpad", cache.padding)
        if spec.new:
            lengths = (spec.new,) * len(spec.q)
            call.new_k = self._sequences("k", inputs.new_k, lengths, "k")
            call.new_v = self._sequences("v", inputs.new_v, lengths, "v")
        if spec.rotary:
            call.rotary_cos, call.rotary_sin = self._plain("cos", inputs.cos), self._plain("sin", inputs.sin)
            call.rotary_interleaved = not spec.halves
        return call

    def _add_lengths(self, call: Call) -> None:
        spec = self.spec
        call.max_seqlen_q, call.max_seqlen_k = max(spec.q) + spec.slack, max(spec.k) + spec.new + spec.slack
        if spec.page:  # a length that the table cannot hold is an error
            call.max_seqlen_k = min(call.max_seqlen_k, capacity(spec))
        if spec.is_varlen:
            call.cu_seqlens_q = self._integers("cu_seqlens_q", [0, *itertools.accumulate(spec.q)])
            call.cu_seqlens_k = self._integers("cu_seqlens_k", [0, *itertools.accumulate(spec.k)])

    def _add_options(self, call: Call) -> None:
        spec, inputs = self.spec, self.inputs
        call.causal, call.window_left, call.window_right = spec.causal, spec.left, spec.right
        call.softmax_scale, call.softcap = spec.scale or None, spec.softcap
        call.dropout_p, call.deterministic = spec.dropout, spec.deterministic
        call.return_lse, call.positional = spec.lse, spec.positional
        call.alibi_slopes, call.mask = self._plain("alibi_slopes", inputs.slopes), self._plain("attn_mask", inputs.mask)
        if inputs.sinks is not None:
            sinks = self.arena.place("sinks", inputs.sinks.to(self.adapter.sinks_dtype))
            call.sinks = sinks.detach().requires_grad_(spec.backward)
        for name, descale in inputs.descales.items():
            setattr(call, f"{name}_descale", self.arena.place(f"{name}_descale", descale))

    def _read(self, returned: Returned) -> Answer:
        spec = self.spec
        batch, heads = (len(spec.q), spec.q[0]) if not spec.is_varlen else (sum(spec.q),), spec.heads * spec.group
        _expect("out", returned.out, (*batch, heads, spec.v_dim or spec.dim), dtype_of(spec))
        answer = Answer({"out": returned.out.detach().flatten(0, -3)}, returned.dropout_mask)
        if spec.lse:
            _expect("lse", returned.lse, (*batch[:-1], heads, batch[-1]), torch.float32)
            answer.tensors["lse"] = returned.lse.detach().transpose(-1, -2).flatten(0, -2)
        return answer

    def _appended(self, call: Call, cache: caches.Cache) -> dict[str, torch.Tensor]:
        written = tuple(each.to(self.device) for each in cache.places(new=True))
        for store in (call.k, call.v):
            self.arena.expect(store, written)
        return {"new keys": call.k[written], "new values": call.v[written]}

    def _gradients(self, out: torch.Tensor, call: Call) -> dict[str, torch.Tensor]:
        if not out.requires_grad and not self.adapter.has_autograd:
            raise NotImplementedError("the output carries no gradient")
        if not out.requires_grad:
            raise WrongError("out carries no gradient. Raise NotImplementedError if there is no backward pass")
        d_out = self._sequences("dout", self.inputs.d_out, self.spec.q, "dout")
        given = (call.q, call.k, call.v, call.packed, call.sinks)
        leaves = [each for each in given if each is not None and each.is_leaf]
        found = torch.autograd.grad(out, leaves, d_out, allow_unused=True)
        # Autograd leaves out the gradient of what the output does not depend on.
        gradients = [torch.zeros_like(leaf) if each is None else each for each, leaf in zip(found, leaves, strict=True)]
        of_sinks = {} if call.sinks is None else {"dsinks": gradients.pop()}
        flat = [each if self.spec.is_varlen else each.flatten(0, 1) for each in gradients]
        parts = [part for each in flat for part in (each.unbind(1) if each.dim() == 4 else [each])]
        return dict(zip(("dq", "dk", "dv"), parts, strict=True)) | of_sinks


def _expect(name: str, value: Any, shape: tuple[int, ...], dtype: torch.dtype) -> None:
    if not isinstance(value, torch.Tensor):
        raise WrongError(f"{name} is a {type(value).__name__}, not a tensor")
    if (tuple(value.shape), value.dtype) != (shape, dtype):
        raise WrongError(f"{name} is {value.dtype} of shape {tuple(value.shape)}, not {dtype} of shape {shape}")
