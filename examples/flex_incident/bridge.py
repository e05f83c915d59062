"""The changes to torch 2.5.1 that this example needs. They belong to the example, and fa-ci makes none of them.

Inductor 2.5.1 cannot call the released Triton 3.2 on any machine, because two interfaces changed. The commit of
PyTorch that met the overflow had followed those changes. The templates and their configurations stay as they are.
"""

import importlib
from typing import Any

import triton
from triton.compiler import compiler


def let_inductor_call_this_triton() -> None:
    if not triton.__version__.startswith("3.2"):
        return
    # Inductor takes this class for a dataclass, so it must not find it while it is being imported.
    attributes = vars(compiler).pop("AttrsDescriptor")
    hints: Any = importlib.import_module("torch._inductor.runtime.hints")
    compiler.AttrsDescriptor = attributes
    construct = compiler.ASTSource.__init__

    def hints_for_arguments(divisible_by_16: Any = (), equal_to_1: Any = (), *args: Any, **kwargs: Any) -> Any:
        known = {"tt.divisibility": tuple(divisible_by_16), "tt.equal_to": tuple(equal_to_1)}
        return attributes.from_dict({"cls": attributes.__name__, "arg_properties": known})

    def construct_with_names(self: Any, fn: Any, signature: Any, constants: Any = None, attrs: Any = None) -> None:
        names = dict(enumerate(fn.arg_names))  # Inductor gives positions
        types = {names.get(key, key): value for key, value in signature.items()}
        values = {names.get(key, key): value for key, value in (constants or {}).items()}
        construct(self, fn, types, values, attrs)

    hints.instance_descriptor = hints_for_arguments
    compiler.ASTSource.__init__ = construct_with_names


def take_one_stage() -> None:
    """Make PyTorch's own fix for ROCm. Release 2.5.1 has no `num_stages` among its `kernel_options`."""
    importlib.import_module("torch._inductor.lowering")  # the kernels can be imported only through it
    kernels: Any = importlib.import_module("torch._inductor.kernel.flex_attention")
    default = kernels._get_default_config_fwd
    kernels._get_default_config_fwd = lambda query: (*default(query)[:-1], 1)
