"""A user's adapter: a file of functions, each of which names the arguments that it wants."""

from __future__ import annotations

import difflib
import importlib.util
import inspect
import sys
from collections.abc import Collection, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from fa_ci.records.apis import ADAPTER, FUNCTIONS_OF
from fa_ci.records.conformance import FEATURES, Spec
from fa_ci.worker.apis.base import Adapter, Prepared
from fa_ci.worker.apis.call import Call, unpack

_NOT_FOR_USERS = ("form", "packed", "positional", "mask")
_SCALES = {"q_scale": "q_descale", "k_scale": "k_descale", "v_scale": "v_descale"}
ARGUMENTS = (*(each.name for each in fields(Call) if each.name not in _NOT_FOR_USERS), "window_size", *_SCALES)


class AdapterError(Exception):
    """The adapter's file is not as fa-ci needs it."""


class UsersFile(Adapter):
    name = ADAPTER
    has_autograd = False

    def __init__(self, path: Path) -> None:
        found = importlib.util.spec_from_file_location("fa_ci_adapter", path)
        assert found and found.loader
        super().__init__(importlib.util.module_from_spec(found))
        sys.modules[found.name] = self.module
        try:
            found.loader.exec_module(self.module)
        except SyntaxError as error:
            if error.filename != found.origin:
                raise  # it is in the package
            raise AdapterError(f"{path.name}:{error.lineno}: {error.msg}") from None

        forms = [form for form in FUNCTIONS_OF[ADAPTER] if inspect.isfunction(getattr(self.module, form, None))]
        if not forms:
            raise AdapterError(f"{path.name} defines none of the functions {', '.join(FUNCTIONS_OF[ADAPTER])}")
        self._arguments = {form: list(inspect.signature(self.function(form)).parameters) for form in forms}
        for form, names in self._arguments.items():
            _check_names(f"{form}() in {path.name} names the argument", names, ARGUMENTS)
        unsupported = getattr(self.module, "UNSUPPORTED", ())
        unsupported = [unsupported] if isinstance(unsupported, str) else list(unsupported)
        _check_names(f"UNSUPPORTED in {path.name} names the feature", unsupported, FEATURES)
        self.absent = frozenset([*unsupported, "positional-arguments"])
        self.page_size = getattr(self.module, "PAGE_SIZE", self.page_size)
        if type(self.page_size) is not int or self.page_size < 1:
            raise AdapterError(f"PAGE_SIZE in {path.name} must be a whole number above 0, not {self.page_size!r}")

    def lacks(self, spec: Spec) -> str | None:
        if spec.form not in self._arguments:
            return f"the adapter has no function {spec.form}"
        if spec.lengths:
            return "seqlens_k is a tensor"
        if spec.form == "paged" and any(q > k for q, k in zip(spec.q, spec.k, strict=True)):
            return "a paged cache holds the keys of its queries"
        for names in _needed(spec):
            if not set(names) & set(self._arguments[spec.form]):
                return f"the adapter's {spec.form} does not take {names[0]}"
        return super().lacks(spec)

    def prepare(self, call: Call) -> Prepared:
        function = self.function(call.form)
        named = {name: _value(call, name) for name in self._arguments[call.form]}
        return lambda: unpack(function(**named), call, 2)

    def fp8_dtype(self) -> torch.dtype:
        """An MI300 has a type of its own."""
        is_mi300 = torch.cuda.is_available() and "gfx94" in getattr(
            torch.cuda.get_device_properties(0), "gcnArchName", ""
        )
        return torch.float8_e4m3fnuz if is_mi300 else super().fp8_dtype()


def _check_names(what: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, 1, cutoff=0.5)
            advice = f"Did you mean '{close[0]}'?" if close else f"There are {', '.join(known)}."
            raise AdapterError(f"{what} '{name}', which fa-ci does not know. {advice}")


def _value(call: Call, name: str) -> Any:
    if name == "softmax_scale" and call.softmax_scale is None:
        return call.q.shape[-1] ** -0.5
    if name in _SCALES:
        descale = getattr(call, _SCALES[name])
        return None if descale is None else descale[0, :1]
    return getattr(call, name)


def _needed(spec: Spec) -> Iterator[tuple[str, ...]]:
    """Yield, for each option of the case, the arguments of which the adapter has to name one."""
    by_argument = {
        "causal": spec.causal,
        "softmax_scale": spec.scale,
        "softcap": spec.softcap,
        "alibi_slopes": spec.alibi,
        "sinks": spec.sinks,
        "dropout_p": spec.dropout,
        "deterministic": spec.deterministic,
        "return_lse": spec.lse,
        "block_table": spec.page,
        "cache_batch_idx": spec.slots,
        "cache_leftpad": spec.leftpad,
        "new_k": spec.new,
        "rotary_cos": spec.rotary,
        "rotary_interleaved": spec.halves,
        "num_splits": spec.splits,
        "k_descale": spec.fp8 == "heads",
        "q_descale": spec.fp8 == "heads",
    }
    yield from ((name,) for name, is_used in by_argument.items() if is_used)
    if spec.left >= 0:
        yield "window_left", "window_size"
    if spec.right >= 0:
        yield "window_right", "window_size"
    if spec.fp8:
        yield "k_scale", "k_descale"
    if spec.fp8 == "tensor":
        yield "q_scale", "q_descale"
    if spec.dropout and spec.lse:
        yield ("a request for dropout's mask",)
