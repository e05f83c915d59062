"""Tells the host's lack of memory from the package's faults."""

import re

from fa_ci.records.events import OutOfMemory
from fa_ci.records.messages import emit
from fa_ci.records.targets import Emulation
from fa_ci.worker.tracebacks import places

_REFUSED = re.compile(r"DefaultCPUAllocator: (can't allocate|not enough) memory|std::bad_alloc|Cannot allocate memory")
_MORE_THAN_ANY_HOST = 1 << 40


def is_of_the_host(error: BaseException) -> bool:
    """An allocation that the GPU could not make either, or that no machine could, is the package's fault."""
    emulation = Emulation.current()
    limit = emulation.target.memory_gib << 30 if emulation and emulation.target else _MORE_THAN_ANY_HOST
    for each in places.chain(error):
        if isinstance(each, MemoryError) or (isinstance(each, (RuntimeError, OSError)) and _REFUSED.search(str(each))):
            asked = re.search(r"allocate (\d+) bytes", str(each))
            return (int(asked[1]) if asked else getattr(each, "_total_size", 0)) <= limit  # the latter is numpy's
    return False


def tell_of(error: BaseException, what: str) -> bool:
    """Tell the host if its memory has run out, and say whether it has."""
    if has_run_out := is_of_the_host(error):
        emit(OutOfMemory(what))
    return has_run_out
