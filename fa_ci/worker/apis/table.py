"""The one list of calling conventions."""

import importlib
import inspect
import os
from pathlib import Path
from types import ModuleType

from fa_ci.records.apis import ADAPTER, FUNCTIONS_OF
from fa_ci.records.variables import ADAPTER_VARIABLE
from fa_ci.worker.apis.base import Adapter
from fa_ci.worker.apis.flash_attn import FlashAttn
from fa_ci.worker.apis.flash_attn_3 import FlashAttn3
from fa_ci.worker.apis.flash_attn_4 import FlashAttn4
from fa_ci.worker.apis.sdpa import Sdpa
from fa_ci.worker.apis.users_file import AdapterError, UsersFile, give_up

_BUNDLED: dict[str, type[Adapter]] = {each.name: each for each in (FlashAttn, Sdpa, FlashAttn3, FlashAttn4)}


def open_adapter(module: str, api: str | None) -> Adapter:
    """`api` is a convention's name or an adapter's path. With none, the module's functions decide."""
    imported = importlib.import_module(module)
    if api is None or api in _BUNDLED:
        return _BUNDLED[api or _recognise(imported)](imported)
    try:
        return UsersFile(Path(os.environ[ADAPTER_VARIABLE] if api == ADAPTER else api))
    except AdapterError as error:
        give_up(str(error))


def _recognise(module: ModuleType) -> str:
    functions = [getattr(module, name) for name in FUNCTIONS_OF["flash-attn"].values() if hasattr(module, name)]
    if not functions:
        return "sdpa" if hasattr(module, "scaled_dot_product_attention") else "flash-attn"
    arguments = inspect.signature(functions[0]).parameters if inspect.isfunction(functions[0]) else {}
    if "pack_gqa" not in arguments or "alibi_slopes" in arguments:
        return "flash-attn"
    return "flash-attn-4" if "learnable_sink" in arguments else "flash-attn-3"
