"""Writes a script that makes one launch with nothing but Triton and torch, for a report to Triton's makers."""

from __future__ import annotations

import builtins
import inspect
import math
import os
import re
import tempfile
import textwrap
import types
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language as tl

from fa_ci.records.variables import EVENTS_VARIABLE, value_of
from fa_ci.worker.device import storages
from fa_ci.worker.executors import caching
from fa_ci.worker.launches.launch import Contents, Launch
from fa_ci.worker.sanitizer.compiled.options import worth_naming
from fa_ci.worker.sanitizer.judging import Difference

_MOST_BYTES = 64 << 20  # of the values beside a script
_STEERS_THE_BACK_END = ("TRITON_HIP_USE_", "AMDGCN_USE_")
_VIEW = """
def view(storage, dtype, shape, strides, offset):
    return storage.view(dtype).as_strided(shape, strides, offset)
"""


class _InexpressibleError(Exception):
    """The launch depends on something that a script cannot spell out."""


def write(launch: Launch, description: str, *, start: Contents | None, wrong: Difference | None) -> str:
    """Return the script's name, or nothing. It lies beside the file of events, with its values if it needs any."""
    events = value_of(EVENTS_VARIABLE)
    sizes = {address: len(each) for address, each in launch.storages().items()}
    if not events or (start and sum(sizes.values()) > _MOST_BYTES):
        return ""
    try:
        with storages.unseen():
            text = _script(launch, description, sizes, has_values=start is not None, wrong=wrong)
    except _InexpressibleError:
        return ""
    prefix = re.sub(r"\W", "_", launch.kernel.__name__, flags=re.ASCII)[:60]
    handle, path = tempfile.mkstemp(".py", f"{prefix}-", os.path.dirname(events))
    with open(handle, "w", encoding="utf-8") as file:
        file.write(text)
    os.chmod(path, 0o644)  # a container's user is not the host's
    if start is not None:
        _save_values(launch, start, Path(path).with_suffix(".pt"))
    return os.path.basename(path)


def _save_values(launch: Launch, start: Contents, path: Path) -> None:
    launch.restore(start)
    launch.execute_a_sample(range(math.prod(launch.grid)))
    with storages.unseen():
        before, after = ([torch.from_numpy(each[at].copy()) for at in start] for each in (start, launch.storages()))
        expected = {number: each for number, each in enumerate(after) if not each.equal(before[number])}
        torch.save({"start": before, "expected": expected}, path)


def _script(
    launch: Launch, description: str, sizes: dict[int, int], *, has_values: bool, wrong: Difference | None
) -> str:
    definitions = _Definitions(list(sizes))
    kernel = definitions.name_of(launch.kernel)
    arguments = {name: definitions.text_of(value) for name, value in launch.arguments.items()}
    options = {name: repr(value) for name, value in worth_naming(launch.specialisation.options).items()}
    variables = {name: value for name, value in os.environ.items() if name.startswith(_STEERS_THE_BACK_END)}
    if has_values:
        memory = [
            'values = torch.load(pathlib.Path(__file__).with_suffix(".pt"))',
            'storages = [each.to("cuda") for each in values["start"]]',
        ]
    else:
        memory = [
            f'storages = [torch.zeros(size, dtype=torch.uint8, device="cuda") for size in {list(sizes.values())}]'
        ]
    lines = [
        *textwrap.wrap(description, 118, initial_indent="# ", subsequent_indent="# "),
        "import os\nimport pathlib\nimport types\n",
        *([f"os.environ.update({variables!r})\n"] if variables else []),
        "import torch\nimport triton\nimport triton.language as tl\n",
        *definitions.lines,
        _VIEW + "\n",
        *memory,
        "arguments = dict(",
        *(f"    {name}={text}," for name, text in (options | arguments).items()),
        ")",
        f"{kernel}[{tuple(launch.grid)}](**arguments)",
        "torch.cuda.synchronize()",
        *(_comparison(launch, list(sizes), wrong) if wrong else []),
    ]
    return "\n".join([*lines, ""])


def _comparison(launch: Launch, addresses: list[int], wrong: Difference) -> list[str]:
    region = next(each for each in launch.memory.regions if each.name == wrong.argument)
    number, dtype = addresses.index(region.start), region.tensor.dtype
    # Half the distance of the element that the description names.
    distance = abs(float(wrong.first.replace("nothing", "nan")) - float(wrong.second.replace("nothing", "nan")))
    tolerance = distance / 2 if math.isfinite(distance) else 1e-2
    return [
        "# The expected values are what the kernel's source says, computed on a CPU.",
        f'expected = values["expected"].get({number}, values["start"][{number}]).view({dtype}).double()',
        f"found = storages[{number}].cpu().view({dtype}).double()",
        f"torch.testing.assert_close(found, expected, rtol=0, atol={tolerance:.3g}, equal_nan=True)",
    ]


def source_of(kernel: Any) -> str:
    """Return a kernel's source with that of the helpers that it names."""
    sources, waiting = {}, [kernel]
    while waiting:
        function = waiting.pop()
        if id(function) not in sources and not _is_tritons(function):
            sources[id(function)] = function.src
            waiting += [value for _, value in _globals_of(function) if isinstance(value, triton.runtime.JITFunction)]
    return "\n".join(sources.values())


def _is_tritons(value: Any) -> bool:
    module = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
    return str(module).partition(".")[0] in ("triton", "math")


def _globals_of(function: Any) -> list[tuple[tuple[str, ...], Any]]:
    """Return the globals that a function names. One of another module of the package has its dotted name."""
    scope, found = function.fn.__globals__ | dict(inspect.getclosurevars(function.fn).nonlocals), []
    for names in caching.dotted_names(function.src):
        if names[0] in scope and not hasattr(builtins, names[0]):
            value, length = scope[names[0]], 1
            while isinstance(value, types.ModuleType) and not _is_tritons(value) and length < len(names):
                value, length = getattr(value, names[length], None), length + 1
            found.append((names[:length], value))
    return found


class _Definitions:
    """Collects the lines that define a kernel and all that it reaches, in one module."""

    def __init__(self, addresses: list[int]) -> None:
        self._addresses = addresses
        self.lines: list[str] = []
        self._values: dict[str, object] = {"tl": tl, "triton": triton, "torch": torch}

    def _is_new(self, name: str, value: object) -> bool:
        if name in ("view", "values", "storages", "arguments") or self._values.get(name, value) is not value:
            raise _InexpressibleError  # two modules have different things of one name
        is_new = name not in self._values
        self._values[name] = value
        return is_new

    def name_of(self, function: Any) -> str:
        name = function.fn.__name__
        if self._is_new(name, function):
            for names, value in _globals_of(function):
                self._define(names, value)
            unspecialised = [each.name for each in function.params if each.do_not_specialize]
            options = {"do_not_specialize": unspecialised, "noinline": function.noinline}
            given = ", ".join(f"{option}={value!r}" for option, value in options.items() if value)
            self.lines.append(f"\n@triton.jit{f'({given})' if given else ''}\n{function.src}")
        return name

    def _define(self, names: tuple[str, ...], value: Any) -> None:
        for length in range(1, len(names)):
            if self._is_new(module := ".".join(names[:length]), types.ModuleType):
                self.lines.append(f"{module} = types.ModuleType({module!r})")
        try:
            text, name = self.text_of(value), ".".join(names)
        except _InexpressibleError:
            if isinstance(value, triton.runtime.JITFunction | tl.constexpr):
                raise
            return  # a kernel cannot use such a global, so a local variable has the same name
        if text != name and self._is_new(name, value):
            self.lines.append(f"{name} = {text}")

    def text_of(self, value: Any) -> str:
        if value is None or type(value) in (bool, int, str):
            return repr(value)
        if type(value) is float:
            return repr(value) if math.isfinite(value) else f'float("{value}")'
        if type(value) is tuple:
            return f"({''.join(f'{self.text_of(each)}, ' for each in value)})"
        if isinstance(value, tl.constexpr):
            return f"tl.constexpr({self.text_of(value.value)})"
        if isinstance(value, tl.dtype):
            return f"tl.dtype({value.name!r})"
        if isinstance(value, torch.Tensor):
            return self._view_of(value)
        if _is_tritons(value) and hasattr(value, "__name__"):
            return self._imported(value)
        if isinstance(value, triton.runtime.JITFunction):
            return self.name_of(value)
        raise _InexpressibleError

    def _imported(self, value: Any) -> str:
        is_a_module = isinstance(value, types.ModuleType)
        module = value.__name__ if is_a_module else value.__module__
        if (line := f"import {module}") not in self.lines and module not in ("triton", "triton.language"):
            self.lines.insert(0, line)
        return module if is_a_module else f"{module}.{value.__name__}"

    def _view_of(self, tensor: Any) -> str:
        storage = tensor.untyped_storage()
        if not storage.nbytes():
            return f'torch.empty({tuple(tensor.shape)}, dtype={tensor.dtype}, device="cuda")'
        if storage.data_ptr() not in self._addresses or storage.nbytes() % tensor.element_size():
            raise _InexpressibleError
        place = f"{tuple(tensor.shape)}, {tensor.stride()}, {tensor.storage_offset()}"
        return f"view(storages[{self._addresses.index(storage.data_ptr())}], {tensor.dtype}, {place})"
