"""A user's adapter: a file of functions, each of which names the arguments that it wants."""

from __future__ import annotations

import difflib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

import torch

from fa_ci.records.apis import ADAPTER, FUNCTIONS_OF
from fa_ci.records.conformance import FEATURES, Spec
from fa_ci.records.events import BadAdapter
from fa_ci.records.messages import emit
from fa_ci.records.targets import Target
from fa_ci.worker import gaps
from fa_ci.worker.apis.base import Adapter, Prepared
from fa_ci.worker.apis.call import Call, Returned, unpack
from fa_ci.worker.tracebacks import places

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
        except Exception as error:
            if mistake := self._mistake(error):
                raise AdapterError(mistake) from None
            raise

        self._arguments = {form: _arguments_of(function) for form, function in self._functions(path.name).items()}
        for form, names in self._arguments.items():
            _check_names(f"{form}() in {path.name} names the argument", names, ARGUMENTS)
        unsupported = getattr(self.module, "UNSUPPORTED", ())
        unsupported = list(unsupported) if isinstance(unsupported, (list, tuple, set, frozenset)) else [unsupported]
        _check_names(f"UNSUPPORTED in {path.name} names the feature", unsupported, FEATURES)
        self.absent = frozenset([*unsupported, "positional-arguments"])
        self.page_size = getattr(self.module, "PAGE_SIZE", self.page_size)
        if type(self.page_size) is not int or self.page_size < 1:
            raise AdapterError(f"PAGE_SIZE in {path.name} must be a whole number above 0, not {self.page_size!r}")

    def _functions(self, file: str) -> dict[str, Callable[..., Any]]:
        forms, defined = FUNCTIONS_OF[ADAPTER], vars(self.module)
        found = {form: defined[form] for form in forms if defined.get(form) and not inspect.ismodule(defined[form])}
        for form, function in found.items():
            if not callable(function):
                raise AdapterError(f"{form} in {file} is a {type(function).__name__}, and has to be a function")
        for name, value in defined.items():
            is_its_own = inspect.isfunction(value) and value.__module__ == self.module.__name__ and name[0] != "_"
            close = difflib.get_close_matches(name.lower(), forms.keys() - found.keys(), 1, cutoff=0.8)
            if is_its_own and close:
                raise AdapterError(f"{file} defines {name}(). Did you mean '{close[0]}'? Start a helper's name with _.")
        if not found:
            raise AdapterError(f"{file} defines none of the functions {', '.join(forms)}")
        return found

    def _mistake(self, error: Exception) -> str | None:
        """Word an error that was raised on one of the adapter's own lines."""
        place = places.of_error(error)
        if place is None or place.file != self.module.__file__ or gaps.behind(error):
            return None
        return f"{Path(place.file).name}:{place.line}: {type(error).__name__}: {error}"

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

        def run() -> Returned:
            try:
                return unpack(function(**named), call, 2)
            except (NameError, ImportError) as error:  # any other can come of a change in the package
                if mistake := self._mistake(error):
                    give_up(mistake)
                raise

        return run

    def fp8_dtype(self) -> torch.dtype:
        return getattr(torch, target.fp8_type) if (target := Target.in_use()) else super().fp8_dtype()


def give_up(mistake: str) -> NoReturn:
    emit(BadAdapter(mistake))
    sys.exit(f"error: {mistake}")


def _arguments_of(function: Callable[..., Any]) -> list[str]:
    """Leave out those that `functools.partial` has given a value."""
    return [name for name in inspect.signature(function).parameters if name not in getattr(function, "keywords", ())]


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
