"""Hides the user's own checkout, which an editable install or PYTHONPATH would let a run import from."""

import importlib.machinery
import os
import sys
from typing import Any

_OWN_FINDERS = (importlib.machinery.BuiltinImporter, importlib.machinery.FrozenImporter, importlib.machinery.PathFinder)


def hide(checkout: str | None, module: str | None, cache: str) -> None:
    """Also hide an editable install of `module` from anywhere else. The cache and any site-packages stay."""

    def is_hidden(path: str | None) -> bool:
        if not path or not checkout:
            return False
        real = os.path.join(os.path.realpath(path), "")
        is_installed = "-packages/" in real or real.startswith((os.path.join(cache, ""), sys.base_prefix))
        return real.startswith(os.path.join(checkout, "")) and not is_installed

    class Filtered:
        def __init__(self, finder: Any) -> None:
            self.finder = finder

        def __getattr__(self, name: str) -> Any:
            return getattr(self.finder, name)

        def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
            spec = self.finder.find_spec(name, path, target)
            if spec is None or (spec.origin or "").startswith(os.path.join(cache, "")):
                return spec
            places = [spec.origin, *(spec.submodule_search_locations or ())]
            return None if name.partition(".")[0] == module or any(map(is_hidden, places)) else spec

    sys.path[:] = [entry for entry in sys.path if not is_hidden(entry)]
    sys.meta_path[:] = [each if _is_harmless(each) else Filtered(each) for each in sys.meta_path]


def _is_harmless(finder: Any) -> bool:
    return finder in _OWN_FINDERS or "editable" not in str(getattr(finder, "__module__", "")).lower()
